#include "client/lib/in_process/imports.h"

#include <errno.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/object_memory.h"
#include "base/text.h"
#include "client/lib/in_process/destructors.h"
#include "client/lib/in_process/tool_threads.h"
#include "proto/limits.h"
#include "proto/placeholder_cwd.h"

static _Thread_local struct served_files *served;

struct served_files *imports_serve(struct served_files *files) {
    struct served_files *before = served;
    served = files;
    return before;
}

/* NVRTC is built against a glibc whose stat was __xstat. */
static int serve_xstat(int version, const char *path, struct stat *out) {
    (void)version;
    if (!served) return stat(path, out);
    char translated[PATH_MAX];
    path = path_without_placeholder_cwd(path, translated);
    struct file_status status = file_source_answer(served->source, path, NULL).status;
    errno = (int)status.error;
    if (status.error) return -1;
    *out = file_status_to_stat(&status);
    return 0;
}

static int serve_stat(const char *path, struct stat *out) {
    return serve_xstat(0, path, out);
}

struct open_header {
    struct buffer content;
    size_t position;
};

static ssize_t read_header(void *cookie, char *out, size_t capacity) {
    struct open_header *header = cookie;
    if (served && served->first_std_header == STD_JUST_OPENED)
        served->first_std_header = STD_INCLUDED;
    if (header->position >= header->content.size) return 0;
    size_t size = min_u64(capacity, header->content.size - header->position);
    memcpy(out, header->content.at + header->position, size);
    header->position += size;
    return (ssize_t)size;
}

static int seek_header(void *cookie, off64_t *offset, int whence) {
    struct open_header *header = cookie;
    if (whence != SEEK_SET)
        *offset += (off64_t)(whence == SEEK_END ? header->content.size : header->position);
    if (*offset < 0) return -1;
    header->position = (size_t)*offset;
    return 0;
}

static int close_header(void *cookie) {
    struct open_header *header = cookie;
    buffer_free(&header->content);
    free(header);
    return 0;
}

/* Returns an errno. A directory opens as empty: NVRTC sees its type in the status. */
static int fetch_header(const char *path, struct buffer *content) {
    struct file_answer answer = file_source_answer(served->source, path, content);
    /* The callback's bytes last only until its next call. */
    if (answer.content.at != content->at)
        buffer_append(content, answer.content.at, answer.content.size);
    bool is_readable = S_ISREG(answer.status.mode) && !answer.read_error;
    if (is_readable) list_add(&served->opened, path);
    served->met_unreadable |= !is_readable && answer.status.error != ENOENT;

    if (served->first_std_header == STD_JUST_OPENED) served->first_std_header = STD_TESTED_FOR;
    if (served->first_std_header == STD_UNOPENED && is_readable && text_after(path, DEVICE_DIR "/"))
        served->first_std_header = STD_JUST_OPENED;
    if (content->error == BUFFER_OUT_OF_MEMORY) return ENOMEM;
    return (int)(answer.status.error ? answer.status.error : answer.read_error);
}

static FILE *serve_fopen(const char *path, const char *mode) {
    if (!served || *mode != 'r' || strchr(mode, '+')) return fopen(path, mode);
    char translated[PATH_MAX];
    struct open_header *header = malloc(sizeof *header);
    if (header) *header = (struct open_header){BUFFER_UP_TO(LIMIT_HEADER), 0};
    path = path_without_placeholder_cwd(path, translated);
    int error = header ? fetch_header(path, &header->content) : ENOMEM;
    const cookie_io_functions_t functions = {read_header, NULL, seek_header, close_header};
    FILE *file = error ? NULL : fopencookie(header, "r", functions);
    if (file) {
        /* NVRTC reads headers with getc, and a custom stream would take a lock for each byte. */
        __fsetlocking(file, FSETLOCKING_BYCALLER);
        return file;
    }
    if (header) close_header(header);
    errno = error ? error : ENOMEM;
    served->is_out_of_memory |= errno == ENOMEM;
    return NULL;
}

static char *serve_getcwd(char *out, size_t capacity) {
    if (!served) return getcwd(out, capacity);
    const char *cwd = served->real_cwd ? served->request->cwd : PLACEHOLDER_CWD;
    return cwd_as_getcwd(cwd, out, capacity);
}

static char *serve_getenv(const char *name) {
    if (!served || !text_equals(name, "PWD")) return getenv(name);
    return served->real_cwd && *served->request->pwd ? (char *)served->request->pwd : NULL;
}

static _Thread_local struct buffer captured; /* its limit is 0 outside a capture */
static FILE *tools_stderr;

void imports_begin_capture(void) {
    captured = BUFFER_UP_TO(LIMIT_RESULT);
}

void imports_end_capture(struct buffer *printed) {
    *printed = captured;
    captured = BUFFER_UP_TO(0);
}

static ssize_t write_stderr(void *cookie, const char *bytes, size_t size) {
    (void)cookie;
    buffer_append(&captured, bytes, size);
    return (ssize_t)size;
}

typedef void any_fn(void);

static const struct {
    const char *name;
    any_fn *function;
} replacements[] = {
    {"__xstat", (any_fn *)serve_xstat},
    {"__xstat64", (any_fn *)serve_xstat},
    {"stat", (any_fn *)serve_stat},
    {"stat64", (any_fn *)serve_stat},
    {"fopen", (any_fn *)serve_fopen},
    {"fopen64", (any_fn *)serve_fopen},
    {"getcwd", (any_fn *)serve_getcwd},
    {"getenv", (any_fn *)serve_getenv},
    {"pthread_create", (any_fn *)tool_thread_create},
    {"__cxa_atexit", (any_fn *)destructor_register},
};

/* Returns true, which ends the walk, on failure. */
static bool replace_import(const struct import_slot *slot, void *tool) {
    void *address = text_equals(slot->name, "stderr") ? &tools_stderr : NULL;
    for (size_t i = 0; i < COUNT_OF(replacements); i++)
        if (text_equals(slot->name, replacements[i].name))
            memcpy(&address, &replacements[i].function, sizeof address);
    return address && !object_set_word(tool, slot->address, address);
}

bool imports_replace(const struct object *tool) {
    if (!tools_stderr) {
        tools_stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_stderr});
        if (!tools_stderr) return false;
        setvbuf(tools_stderr, NULL, _IONBF, 0);
    }
    return !object_find_import_slot(tool, replace_import, (void *)tool, &(struct import_slot){0});
}
