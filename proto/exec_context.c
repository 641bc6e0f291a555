#include "proto/exec_context.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/text.h"

#define MAX_GROUPS 1024
#define IOPRIO_OF_THREAD 1 /* IOPRIO_WHO_PROCESS, which older headers lack */

/* The files in which a cgroup's limits show. Version 2 has no name for its controller. */
static const struct {
    const char *controller, *file;
    const char *unlimited; /* how the file starts if it sets no limit */
} cgroup_limits[] = {
    {"", "memory.max", "max"},
    {"", "memory.high", "max"},
    {"", "cpu.max", "max"},
    {"", "cpu.idle", "0"},
    {"", "cpuset.cpus", NULL},
    {"memory", "memory.limit_in_bytes", "922337203685"},
    {"cpu", "cpu.cfs_quota_us", "-1"},
    {"cpuset", "cpuset.cpus", NULL},
};

static uint64_t hash_number(uint64_t hash, uint64_t number) {
    return text_hash_bytes(hash, &number, sizeof number);
}

static uint64_t hash_file_identity(uint64_t hash, const char *path) {
    struct stat status = {0};
    stat(path, &status);
    return hash_number(hash_number(hash, status.st_dev), status.st_ino);
}

/* `controllers` are joined by commas. */
static bool has_controller(const char *controllers, const char *wanted) {
    if (!*controllers) return !*wanted;
    for (struct slice name; (name = text_next_item(&controllers, ",")).size;)
        if (slice_is(name, wanted)) return true;
    return false;
}

static bool cgroup_has_limit(const char *controllers, const char *group) {
    for (size_t i = 0; i < COUNT_OF(cgroup_limits); i++) {
        const char *unlimited = cgroup_limits[i].unlimited;
        char path[PATH_MAX], value[64];
        if (!has_controller(controllers, cgroup_limits[i].controller)) continue;
        text_format(path, sizeof path, "/sys/fs/cgroup/%s%s/%s", controllers, group,
                    cgroup_limits[i].file);
        if (!file_first_line(path, value, sizeof value) || !*value) continue;
        if (!unlimited || !text_after(value, unlimited)) return true;
    }
    return false;
}

/* `line` is "NUMBER:CONTROLLERS:PATH". Only the innermost cgroup with a limit counts, since a
 * desktop gives each terminal a cgroup that has none. */
static uint64_t hash_limiting_cgroup(uint64_t hash, char *line) {
    strsep(&line, ":");
    const char *controllers = strsep(&line, ":");
    if (!line) return hash;
    for (char *end = line + strlen(line); end && end > line + 1; end = strrchr(line, '/')) {
        *end = '\0';
        if (cgroup_has_limit(controllers, line))
            return text_hash(text_hash(hash, controllers), line);
    }
    return hash;
}

static uint64_t hash_cgroups(uint64_t hash) {
    struct buffer text = BUFFER_UP_TO(64 * KIB);
    file_read("/proc/self/cgroup", &text, &(struct error){0});
    const char *rest = buffer_string(&text);
    for (struct slice item; (item = text_next_item(&rest, "\n")).size;) {
        char line[PATH_MAX];
        text_format(line, sizeof line, "%.*s", (int)item.size, item.at);
        hash = hash_limiting_cgroup(hash, line);
    }
    buffer_free(&text);
    return hash;
}

/* A daemon raises its soft limits to the hard ones, except the stack's, which sets the size of
 * every thread's stack. */
static uint64_t hash_limits(uint64_t hash) {
    static const int resources[] = {RLIMIT_AS,     RLIMIT_DATA,  RLIMIT_CPU,  RLIMIT_FSIZE,
                                    RLIMIT_NOFILE, RLIMIT_NPROC, RLIMIT_STACK};
    for (size_t i = 0; i < COUNT_OF(resources); i++) {
        struct rlimit limit = {0};
        getrlimit(resources[i], &limit);
        hash = hash_number(hash, resources[i] == RLIMIT_STACK ? limit.rlim_cur : limit.rlim_max);
    }
    return hash;
}

static uint64_t hash_groups(uint64_t hash) {
    gid_t groups[MAX_GROUPS];
    int count = getgroups(MAX_GROUPS, groups);
    if (count > 0) hash = text_hash_bytes(hash, groups, (size_t)count * sizeof *groups);
    return hash_number(hash, getegid());
}

uint64_t exec_context_priority_tag(void) {
    uint64_t hash = hash_number(TEXT_HASH_START, (uint64_t)getpriority(PRIO_PROCESS, 0));
    return hash_number(hash, (uint64_t)(sched_getscheduler(0) & ~SCHED_RESET_ON_FORK));
}

uint64_t exec_context_mounts_tag(void) {
    char boot_id[64];
    struct stat mounts;
    if (!file_first_line("/proc/sys/kernel/random/boot_id", boot_id, sizeof boot_id) ||
        stat("/proc/self/ns/mnt", &mounts) < 0)
        return 0;
    return text_hash(TEXT_HASH_START ^ mounts.st_ino, boot_id);
}

uint32_t exec_context_tag(void) {
    uint64_t hash = hash_number(exec_context_priority_tag(), exec_context_mounts_tag());
    hash = hash_file_identity(hash, "/");
    hash = hash_file_identity(hash, "/proc/self/ns/net");
    hash = hash_file_identity(hash, "/proc/self/ns/pid");
    hash = hash_number(hash, (uint64_t)syscall(SYS_ioprio_get, IOPRIO_OF_THREAD, 0));
    hash = hash_cgroups(hash_limits(hash_groups(hash)));
    return (uint32_t)(hash >> 32 ^ hash) | 1;
}

uint64_t exec_context_memory_limit(void) {
    struct rlimit space = {RLIM_INFINITY, RLIM_INFINITY}, data = space;
    getrlimit(RLIMIT_AS, &space);
    getrlimit(RLIMIT_DATA, &data);
    return min_u64(space.rlim_cur, data.rlim_cur);
}
