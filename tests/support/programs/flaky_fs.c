/* For LD_PRELOAD: makes calls on the files under one directory fail, as a network file system's do.
 *
 *   FLAKY_DIR   the directory, absolute and without links; unless it is set, nothing fails
 *   FLAKY_ERRORS   what to choose from, such as "ESTALE EBUSY ENOENT EIO"
 *   FLAKY_PERCENT  how many of the calls fail; 100 if it is not set
 *   FLAKY_CALLS    only these, of "open read write fsync link rename unlink mkdir"
 *   FLAKY_LATE     if set, a link or a rename is done and then fails, as when NFS loses an answer
 *   FLAKY_FATAL    if set, the process is killed instead
 *   FLAKY_HANG     if set, only calls on a name that ends so are chosen, and they never return
 *   FLAKY_SEED     for the choices
 *   FLAKY_LOG      a file outside the directory, which gets a line for each failure
 *
 * They are read at each call. ENOENT hits only calls that look up a name. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

static unsigned long number_in(const char *variable, unsigned long otherwise) {
    const char *value = getenv(variable);
    return value ? strtoul(value, NULL, 10) : otherwise;
}

static unsigned draw_below(unsigned bound) {
    static _Atomic uint64_t draws;
    uint64_t mix = (++draws + (number_in("FLAKY_SEED", 0) << 32)) * UINT64_C(0x9e3779b97f4a7c15);
    mix = (mix ^ mix >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    return (unsigned)(mix >> 33) % bound;
}

static bool is_under(const char *dir, int fd, const char *path) {
    char link[32], target[PATH_MAX] = "";
    if (!path || *path != '/') {
        snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
        if (readlink(link, target, sizeof target - 1) < 0) return false;
        path = target;
    }
    size_t length = strlen(dir);
    return strncmp(path, dir, length) == 0 && (!path[length] || path[length] == '/');
}

static int choose_error(const char *names, bool has_path) {
    int choices[8];
    unsigned count = 0;
    for (int cause = 1; cause <= EDQUOT && count < 8; cause++) {
        const char *name = strerrorname_np(cause);
        if (name && strstr(names, name) && (has_path || cause != ENOENT)) choices[count++] = cause;
    }
    return count ? choices[draw_below(count)] : 0;
}

static void log_failure(const char *call, int cause) {
    const char *path = getenv("FLAKY_LOG");
    int fd = path ? REAL(open)(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (fd < 0) return;
    dprintf(fd, "%s %s\n", call, strerrorname_np(cause));
    close(fd);
}

/* If so, errno is set. */
static bool fails(const char *call, int fd, const char *path) {
    const char *dir = getenv("FLAKY_FOLDER"), *errors = getenv("FLAKY_ERRORS");
    const char *calls = getenv("FLAKY_CALLS");
    if (!dir || !errors || (calls && !strstr(calls, call))) return false;
    const char *hang = getenv("FLAKY_HANG"), *end = hang && path ? strstr(path, hang) : NULL;
    while (end && strcmp(end, hang) == 0 && is_under(dir, fd, path)) pause();
    if (hang) return false;
    int saved = errno;
    bool is_chosen = is_under(dir, fd, path) && draw_below(100) < number_in("FLAKY_PERCENT", 100);
    int cause = is_chosen ? choose_error(errors, path) : 0;
    if (cause) log_failure(call, cause);
    if (cause && getenv("FLAKY_FATAL")) raise(SIGKILL);
    errno = cause ? cause : saved;
    return cause;
}

#define UNLESS_FAILING(call, fd, path, real) (fails(call, fd, path) ? -1 : (real))
#define MAYBE_LATE(call, fd, path, real)                                   \
    (getenv("FLAKY_LATE") ? ((real) < 0 || fails(call, fd, path) ? -1 : 0) \
                          : UNLESS_FAILING(call, fd, path, real))

static mode_t mode_among(int flags, va_list arguments) {
    return flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved */
int open(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = mode_among(flags, arguments);
    va_end(arguments);
    return UNLESS_FAILING("open", AT_FDCWD, path, REAL(open)(path, flags, mode));
}

int openat(int dir, const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = mode_among(flags, arguments);
    va_end(arguments);
    return UNLESS_FAILING("open", dir, path, REAL(openat)(dir, path, flags, mode));
}

ssize_t read(int fd, void *bytes, size_t size) {
    return UNLESS_FAILING("read", fd, NULL, REAL(read)(fd, bytes, size));
}

ssize_t write(int fd, const void *bytes, size_t size) {
    return UNLESS_FAILING("write", fd, NULL, REAL(write)(fd, bytes, size));
}

int fsync(int fd) {
    return UNLESS_FAILING("fsync", fd, NULL, REAL(fsync)(fd));
}

int mkdirat(int dir, const char *path, mode_t mode) {
    return UNLESS_FAILING("mkdir", dir, path, REAL(mkdirat)(dir, path, mode));
}

int unlinkat(int dir, const char *path, int flags) {
    return UNLESS_FAILING("unlink", dir, path, REAL(unlinkat)(dir, path, flags));
}

int linkat(int from_dir, const char *from, int dir, const char *path, int flags) {
    return MAYBE_LATE("link", dir, path, REAL(linkat)(from_dir, from, dir, path, flags));
}

int renameat(int from_dir, const char *from, int dir, const char *path) {
    return MAYBE_LATE("rename", dir, path, REAL(renameat)(from_dir, from, dir, path));
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
