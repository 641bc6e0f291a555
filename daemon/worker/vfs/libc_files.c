/* The libc calls by which NVRTC reaches files, defined so that it binds here. NVRTC is built
 * against a glibc whose stat was __xstat. On the 64-bit systems that it runs on, the 64 variants
 * are the same calls. */
#undef _FORTIFY_SOURCE /* its inline wrappers would clash with these */
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/worker/vfs/intercept.h"

#pragma GCC visibility push(default)
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(*-reserved-identifier, *-parameter-name, misc-unused-parameters) */
#define SAME_AS(name) __attribute__((alias(#name)))

FILE *fopen(const char *path, const char *mode) {
    return intercept_fopen(path, mode);
}
FILE *fopen64(const char *path, const char *mode) SAME_AS(fopen);

int open(const char *path, int flags, ...) {
    return intercept_open(path, flags);
}
int open64(const char *path, int flags, ...) SAME_AS(open);

int stat(const char *path, struct stat *out) {
    return intercept_stat(path, out);
}

int stat64(const char *path, struct stat64 *out) {
    return intercept_stat(path, (struct stat *)out);
}

int __xstat(int version, const char *path, struct stat *out);
int __xstat(int version, const char *path, struct stat *out) {
    return intercept_stat(path, out);
}
int __xstat64(int version, const char *path, struct stat *out) SAME_AS(__xstat);

char *getcwd(char *out, size_t capacity) {
    return intercept_getcwd(out, capacity);
}

int mkstemp(char *pattern) {
    return intercept_mkstemp(pattern);
}

int remove(const char *path) {
    return intercept_remove(path);
}

int unlink(const char *path) {
    return intercept_remove(path);
}

int __lxstat(int version, const char *path, struct stat *out);
int __lxstat(int version, const char *path, struct stat *out) {
    return intercept_refuse("lstat");
}

int lstat(const char *path, struct stat *out) {
    return intercept_refuse("lstat");
}

int access(const char *path, int mode) {
    return intercept_refuse("access");
}

int mkdir(const char *path, mode_t mode) {
    return intercept_refuse("mkdir");
}

int chdir(const char *path) {
    return intercept_refuse("chdir");
}

ssize_t readlink(const char *path, char *out, size_t capacity) {
    return intercept_refuse("readlink");
}

char *realpath(const char *path, char *out) {
    intercept_refuse("realpath");
    return NULL;
}

DIR *opendir(const char *path) {
    intercept_refuse("opendir");
    return NULL;
}
/* NOLINTEND(*-reserved-identifier, *-parameter-name, misc-unused-parameters) */
