#include "client/dropin/process_log.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/command.h"
#include "base/fs.h"
#include "base/thread.h"
#include "client/dropin/interpose/libc.h"
#include "client/dropin/interpose/objects.h"

#define SMALLEST_NVRTC (16 * MIB)

static _Atomic int64_t process_start_ns;
static _Atomic pid_t parent;
static atomic_bool has_called_tool;

static void note_start(void) {
    parent = getppid();
    process_start_ns = clock_monotonic_ns();
}

void process_log_append(struct run_record record) {
    if (!run_records_are_wanted()) return;
    int saved_errno = errno;
    /* Another library's constructor may compile before the one here runs. */
    if (!process_start_ns) note_start();
    char thread_name[16] = "";
    prctl(PR_GET_NAME, thread_name);
    record.pid = (uint32_t)getpid();
    record.parent = (uint32_t)parent;
    record.thread = (uint32_t)thread_id();
    record.process_start_ns = process_start_ns;
    record.command = command_of_self();
    record.thread_name = thread_name;
    record.end_ns = clock_monotonic_ns();
    run_record_append(&record);
    if (record.kind == RECORD_SERVED || record.kind == RECORD_DIRECT) has_called_tool = true;
    errno = saved_errno;
}

static bool list_if_large(const struct object *object, void *names) {
    uint64_t size = 0;
    for (size_t i = 0; i < object->segment_count; i++)
        if (object->segments[i].p_type == PT_LOAD) size += object->segments[i].p_filesz;
    char path[PATH_MAX];
    if (size < SMALLEST_NVRTC || !realpath(*object->path ? object->path : "/proc/self/exe", path))
        return false;
    list_add(names, path);
    list_add(names, object_soname(object));
    return false;
}

/* `kiln run` looks inside these for NVRTC, if no compile of the whole run has come to Kiln. */
static void log_large_objects(void) {
    struct list_builder names = LIST_BUILDER_UP_TO(MIB);
    object_find(list_if_large, &names, &(struct object){0});
    for (struct text_list rest = list_built(&names); rest.count && !names.items.error;) {
        const char *path = list_next(&rest), *soname = list_next(&rest);
        process_log_append((struct run_record){RECORD_LIBRARY, .label = path, .id = soname});
    }
    list_builder_free(&names);
}

__attribute__((constructor)) static void log_start(void) {
    if (!run_records_are_wanted()) return;
    pthread_atfork(NULL, NULL, note_start);
    process_log_append((struct run_record){.kind = RECORD_START});
    log_large_objects();
}

__attribute__((destructor)) static void log_exit(void) {
    if (libc_missing_import() || !run_records_are_wanted()) return;
    if (!has_called_tool) log_large_objects();
    process_log_append((struct run_record){.kind = RECORD_EXIT});
}
