/* The libc calls by which NVRTC reaches files, defined here so that it binds to them. NVRTC is
 * built against a glibc whose stat was __xstat. On the 64-bit systems that it runs on, the 64
 * variants are the same calls.
 *
 * NVRTC 13.5 joins the working directory to each relative path before it calls libc. Recorded
 * like that, a header would be checked in the first client's directory for every later client. So
 * unless the code embeds it, NVRTC is told a placeholder working directory, and paths under that
 * are made relative again. */
#undef _FORTIFY_SOURCE /* its inline wrappers would clash with these definitions */
#include "daemon/worker/vfs/intercept.h"

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"
#include "proto/limits.h"
#include "proto/placeholder_cwd.h"
#include "proto/tools/options.h"

static struct interception current;
static int dev_zero = -1;

static struct {
    char *path;
    int fd;
} reports[4];
static size_t report_count;

/* --split-compile gives NVRTC threads. */
static pthread_mutex_t vfs_mutex = PTHREAD_MUTEX_INITIALIZER;

void intercept_prepare(void) {
    dev_zero = openat(AT_FDCWD, "/dev/zero", O_RDWR | O_CLOEXEC);
}

void intercept_set(struct interception interception) {
    current = interception;
    if (current.real_cwd && *current.vfs->request->pwd)
        setenv("PWD", current.vfs->request->pwd, 1);
    else
        unsetenv("PWD");
}

static int fail_with(uint32_t error) {
    errno = (int)error;
    return -1;
}

static bool is_temporary(const char *path) {
    return text_after(path, VIRTUAL_TEMP_DIR "/") != NULL;
}

static bool is_pch(const char *path) {
    return current.pch && text_equals(path, PCH_PATH);
}

static bool is_making_pch(void) {
    return current.pch && current.pch->files;
}

static void follow_prelude(const char *path) {
    struct pch_access *pch = current.pch;
    const char *stage = text_after(path, STAGE_PATH);
    if (!pch) return;
    pch->uses_macro |= text_equals(path, USES_MACRO_PATH);
    pch->read_prelude |= stage != NULL;
    if (!stage || !is_making_pch() || strtoul(stage, NULL, 10) != current.vfs->stage + 1) return;
    if (++current.vfs->stage < pch->end_stage) return;
    snapshot_take(pch->files, current.vfs);
    current.vfs->stage = 0;
    pch->reached_end = true;
}

/* For a call that Kiln does not serve: the call fails, and the result is not cached. */
static int refuse(const char *call) {
    pthread_mutex_lock(&vfs_mutex);
    if (current.vfs) vfs_forbid_caching(current.vfs, REASON_FILE_ROUTE, call);
    pthread_mutex_unlock(&vfs_mutex);
    return fail_with(EPERM);
}

static int open_temporary(const char *path, int flags) {
    bool writes = (flags & O_ACCMODE) != O_RDONLY;
    follow_prelude(path);
    if (!is_pch(path) && !writes) return fail_with(ENOENT);
    /* With a precompiled header, NVRTC's heap is private mappings of a temporary file of zeros.
     * From a real file, each page would be allocated twice and copied. */
    if (!is_pch(path))
        return current.pch && dev_zero >= 0 ? dup(dev_zero)
                                            : memfd_create("temporary", MFD_CLOEXEC);
    if (writes) return refuse(path);
    return lseek(current.pch->fd, 0, SEEK_SET) < 0 ? -1 : dup(current.pch->fd);
}

/* The name under which the options asked for this report, or NULL. */
static const char *report_name(const char *path) {
    const struct compile_request *request = current.vfs->request;
    if (options_name_report(request->options, path)) return path;
    const char *rest = text_after(path, request->cwd);
    if (!rest || *rest != '/') return NULL;
    return options_name_report(request->options, rest + 1) ? rest + 1 : NULL;
}

static int find_report(const char *path) {
    for (size_t i = 0; i < report_count; i++)
        if (text_equals(reports[i].path, path)) return reports[i].fd;
    return -1;
}

/* A report starts with what the client has at that path, which NVRTC may add to. */
static int open_report(const char *path, int flags) {
    int fd = find_report(path);
    if (fd < 0) {
        if (report_count == COUNT_OF(reports)) return fail_with(EMFILE);
        fd = memfd_create("report", MFD_CLOEXEC);
        if (fd < 0) return -1;
        reports[report_count].path = must(strdup(path));
        reports[report_count++].fd = fd;
        if (!fd_write_all(fd, vfs_open(current.vfs, path)->answer.content)) return -1;
    }
    /* Copies of a descriptor share their position and flags. NVRTC uses one at a time. */
    if (((flags & O_TRUNC) && ftruncate(fd, 0) < 0) || lseek(fd, 0, SEEK_SET) < 0 ||
        fcntl(fd, F_SETFL, flags & O_APPEND) < 0)
        return -1;
    return dup(fd);
}

void intercept_take_reports(struct buffer *out) {
    for (size_t i = 0; i < report_count; i++) {
        struct buffer content = BUFFER_UP_TO(LIMIT_RESULT);
        if (lseek(reports[i].fd, 0, SEEK_SET) == 0 && fd_read_all(reports[i].fd, &content)) {
            buffer_text(out, reports[i].path);
            buffer_bytes(out, buffer_slice(&content));
        }
        buffer_free(&content);
        free(reports[i].path);
        close(reports[i].fd);
    }
    report_count = 0;
}

enum { CLIENT_FILE = -2 };

/* A directory or device opens as empty. NVRTC then sees its type in the status and rejects it. */
static int open_client_file(const char *path, struct vfs_node **ret_node) {
    pthread_mutex_lock(&vfs_mutex);
    *ret_node = vfs_open(current.vfs, path);
    pthread_mutex_unlock(&vfs_mutex);
    const struct file_answer *answer = &(*ret_node)->answer;
    errno = (int)(answer->status.error ? answer->status.error : answer->read_error);
    return errno ? -1 : CLIENT_FILE;
}

static struct slice read_client_file(struct vfs_node *node) {
    assert(node);
    pthread_mutex_lock(&vfs_mutex);
    vfs_note_read(current.vfs, node);
    pthread_mutex_unlock(&vfs_mutex);
    return node->answer.content;
}

/* A stream that reads a client's file, or writes the PCH. */
struct served_stream {
    struct vfs_node *node;
    uint64_t position;
    int64_t opened_ns; /* on the thread's processor clock; only for the PCH */
};

static ssize_t read_stream(void *cookie, char *out, size_t capacity) {
    struct served_stream *stream = cookie;
    struct slice content = read_client_file(stream->node);
    if (stream->position >= content.size) return 0;
    size_t size = min_u64(capacity, content.size - stream->position);
    memcpy(out, content.at + stream->position, size);
    stream->position += size;
    return (ssize_t)size;
}

static ssize_t write_stream(void *cookie, const char *bytes, size_t size) {
    struct served_stream *stream = cookie;
    struct pch_access *pch = current.pch;
    uint64_t start = stream->position;
    stream->position += size;
    if (pch->size < stream->position) pch->size = stream->position;
    pch->is_incomplete = pch->is_incomplete || pch->size > pch->max_size ||
                         pwrite(pch->fd, bytes, size, (off_t)start) != (ssize_t)size;
    return (ssize_t)size;
}

static int seek_stream(void *cookie, off64_t *offset, int whence) {
    struct served_stream *stream = cookie;
    uint64_t size = stream->node ? stream->node->answer.content.size : current.pch->size;
    if (whence != SEEK_SET) *offset += (off64_t)(whence == SEEK_END ? size : stream->position);
    if (*offset < 0) return fail_with(EINVAL);
    stream->position = (uint64_t)*offset;
    return 0;
}

static int close_stream(void *cookie) {
    struct served_stream *stream = cookie;
    struct pch_access *pch = current.pch;
    if (!stream->node) pch->writing_ns += clock_thread_cpu_ns() - stream->opened_ns;
    if (!stream->node && !pch->is_incomplete && pch->on_written) pch->on_written(pch);
    free(stream);
    return 0;
}

/* `node` is NULL for the PCH. */
static FILE *open_stream(struct vfs_node *node) {
    struct served_stream *stream = must(calloc(1, sizeof *stream));
    stream->node = node;
    if (!node) stream->opened_ns = clock_thread_cpu_ns();
    return must(fopencookie(stream, node ? "r" : "w",
                            (cookie_io_functions_t){.read = read_stream,
                                                    .write = write_stream,
                                                    .seek = seek_stream,
                                                    .close = close_stream}));
}

/* Returns a descriptor for a file that lives in the worker, CLIENT_FILE with its node, or -1. */
static int open_file(const char *path, int flags, struct vfs_node **ret_node) {
    if (!current.vfs) return fail_with(ENOENT);
    if (is_temporary(path)) return open_temporary(path, flags);
    const char *report = current.vfs->option_traits & OPTION_REPORT ? report_name(path) : NULL;
    bool writes = (flags & O_ACCMODE) != O_RDONLY;
    if (!writes && !(report && find_report(report) >= 0)) return open_client_file(path, ret_node);
    if (!report) return refuse(path);
    pthread_mutex_lock(&vfs_mutex);
    int fd = open_report(report, flags);
    pthread_mutex_unlock(&vfs_mutex);
    return fd;
}

#pragma GCC visibility push(default)
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(*-reserved-identifier, *-parameter-name, misc-unused-parameters) */
#define SAME_AS(name) __attribute__((alias(#name)))

int stat(const char *path, struct stat *out) {
    if (is_pch(path)) return fstat(current.pch->fd, out);
    if (is_temporary(path)) follow_prelude(path);
    if (is_temporary(path) || !current.vfs) return fail_with(ENOENT);
    char translated[PATH_MAX];
    pthread_mutex_lock(&vfs_mutex);
    struct file_status status =
        vfs_stat(current.vfs, path_without_placeholder_cwd(path, translated))->status;
    pthread_mutex_unlock(&vfs_mutex);
    if (status.error) return fail_with(status.error);
    /* A PCH holds the device and inode of its headers, and another file may have those numbers
     * when the PCH is used. So it gets devices that no file has. */
    if (is_making_pch()) status.device = ~status.device;
    *out = file_status_to_stat(&status);
    return 0;
}

int stat64(const char *path, struct stat64 *out) {
    return stat(path, (struct stat *)out);
}

int __xstat(int version, const char *path, struct stat *out);
int __xstat(int version, const char *path, struct stat *out) {
    return stat(path, out);
}

int __xstat64(int version, const char *path, struct stat64 *out);
int __xstat64(int version, const char *path, struct stat64 *out) {
    return stat64(path, out);
}

int open(const char *path, int flags, ...) {
    char translated[PATH_MAX];
    struct vfs_node *node = NULL;
    path = path_without_placeholder_cwd(path, translated);
    int fd = open_file(path, flags, &node);
    if (fd != CLIENT_FILE) return fd;
    fd = memfd_create("header", MFD_CLOEXEC);
    if (fd >= 0 && fd_write_all(fd, read_client_file(node)) && lseek(fd, 0, SEEK_SET) == 0)
        return fd;
    fd_close(&fd);
    return refuse(path);
}
int open64(const char *path, int flags, ...) SAME_AS(open);

FILE *fopen(const char *path, const char *mode) {
    int flags = *mode == 'r' ? O_RDONLY : O_WRONLY;
    if (strchr(mode, '+')) flags = O_RDWR;
    if (*mode == 'w') flags |= O_TRUNC;
    if (*mode == 'a') flags |= O_APPEND;
    if (is_pch(path) && is_making_pch() && flags != O_RDONLY) return open_stream(NULL);
    char translated[PATH_MAX];
    struct vfs_node *node = NULL;
    path = path_without_placeholder_cwd(path, translated);
    int fd = open_file(path, flags, &node);
    if (fd == -1) return NULL;
    FILE *file = fd >= 0 ? fdopen(fd, mode) : open_stream(node);
    /* NVRTC reads headers with getc, and a custom stream would take a lock for each byte. */
    if (file) __fsetlocking(file, FSETLOCKING_BYCALLER);
    if (file) return file;
    fd_close(&fd);
    refuse(path);
    return NULL;
}
FILE *fopen64(const char *path, const char *mode) SAME_AS(fopen);

int unlink(const char *path) {
    return is_temporary(path) ? 0 : refuse("unlink");
}

int remove(const char *path) {
    return unlink(path);
}

char *getcwd(char *out, size_t capacity) {
    const char *cwd = current.real_cwd ? current.vfs->request->cwd : PLACEHOLDER_CWD;
    return cwd_as_getcwd(cwd, out, capacity);
}

int mkstemp(char *pattern) {
    return is_temporary(pattern) ? open_temporary(pattern, O_RDWR) : refuse("mkstemp");
}

int __lxstat(int version, const char *path, struct stat *out);
int __lxstat(int version, const char *path, struct stat *out) {
    return refuse("lstat");
}

int lstat(const char *path, struct stat *out) {
    return refuse("lstat");
}

int access(const char *path, int mode) {
    return refuse("access");
}

int mkdir(const char *path, mode_t mode) {
    return refuse("mkdir");
}

int chdir(const char *path) {
    return refuse("chdir");
}

ssize_t readlink(const char *path, char *out, size_t capacity) {
    return refuse("readlink");
}

char *realpath(const char *path, char *out) {
    refuse("realpath");
    return NULL;
}

DIR *opendir(const char *path) {
    refuse("opendir");
    return NULL;
}
/* NOLINTEND(*-reserved-identifier, *-parameter-name, misc-unused-parameters) */
