#include "base/fs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

void fd_close(int *fd) {
    int saved = errno;
    if (*fd >= 0) close(*fd);
    *fd = -1;
    errno = saved;
}

int fd_above_stdio(int fd) {
    if (fd < 0 || fd > STDERR_FILENO) return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    fd_close(&fd);
    return moved;
}

bool fd_read_all(int fd, struct buffer *out) {
    for (;;) {
        uint8_t chunk[32 * KIB];
        ssize_t got = read(fd, chunk, sizeof chunk);
        if (got == 0) return true;
        if (got < 0 && errno != EINTR) return false;
        if (got > 0) buffer_append(out, chunk, (size_t)got);
        if (out->fault) {
            errno = out->fault == BUFFER_OVER_LIMIT ? EFBIG : ENOMEM;
            return false;
        }
    }
}

bool fd_write_all(int fd, struct slice bytes) {
    for (size_t done = 0; done < bytes.size;) {
        ssize_t put = write(fd, bytes.at + done, bytes.size - done);
        if (put < 0 && errno != EINTR) return false;
        if (put > 0) done += (size_t)put;
    }
    return true;
}

bool file_read(const char *path, struct buffer *out, struct error *err) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    bool ok = fd >= 0 && fd_read_all(fd, out);
    fd_close(&fd);
    return ok || fail_errno(err, ERROR_IO, "cannot read %s", path);
}

bool file_first_line(const char *path, char *out, size_t capacity) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    ssize_t got = fd < 0 ? 0 : read(fd, out, capacity - 1);
    fd_close(&fd);
    out[got > 0 ? got : 0] = '\0';
    out[strcspn(out, "\n")] = '\0';
    return *out != '\0';
}

static bool write_and_close(int fd, struct slice bytes) {
    if (fd < 0) return false;
    if (fd_write_all(fd, bytes)) return close(fd) == 0;
    fd_close(&fd);
    return false;
}

/* `old` is the file being replaced, or NULL. */
static bool write_by_rename(const char *path, const struct stat *old, struct slice bytes) {
    char temporary[PATH_MAX + 64];
    text_format(temporary, sizeof temporary, "%.*s.kiln-%d-%llx", (int)path_folder_length(path),
                path, gettid(), (unsigned long long)clock_wall_ns());
    int fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd >= 0 && old) fchmod(fd, old->st_mode & 0777);
    if (write_and_close(fd, bytes) && rename(temporary, path) == 0) return true;
    int cause = errno;
    if (fd >= 0) unlink(temporary);
    errno = cause;
    return false;
}

static bool names_a_descriptor(const char *path) {
    return text_after(path, "/dev/std") || text_after(path, "/dev/fd/") ||
           text_after(path, "/proc/");
}

bool file_replace(const char *path, struct slice bytes, struct error *err) {
    char target[PATH_MAX];
    struct stat old;
    bool ok;
    if (lstat(path, &old) < 0)
        ok = write_by_rename(path, NULL, bytes);
    else if (!names_a_descriptor(path) && realpath(path, target) && stat(target, &old) == 0 &&
             S_ISREG(old.st_mode))
        ok = write_by_rename(target, &old, bytes);
    else
        ok = write_and_close(open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0666),
                             bytes);
    return ok || fail_errno(err, ERROR_IO, "cannot write %s", path);
}

void file_append(const char *path, int flags, struct slice bytes) {
    write_and_close(
        open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | flags, 0600), bytes);
}

bool folder_make(const char *path, struct error *err) {
    return folder_make_with_mode(path, 0700, err);
}

bool folder_make_with_mode(const char *path, unsigned mode, struct error *err) {
    char partial[PATH_MAX];
    if (!text_format(partial, sizeof partial, "%s/", path))
        return fail(err, ERROR_IO, "cannot make %.200s...: the path is too long", path);
    for (char *slash = partial; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (access(partial, F_OK) < 0 && mkdir(partial, mode) < 0 && errno != EEXIST)
            return fail_errno(err, ERROR_IO, "cannot make %s", partial);
        *slash = '/';
    }
    return true;
}

size_t path_folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash + 1 - path) : 0;
}

bool path_beside(const char *anchor, const char *relative, char out[PATH_MAX]) {
    char real[PATH_MAX];
    return realpath(anchor, real) &&
           text_format(out, PATH_MAX, "%.*s%s", (int)path_folder_length(real), real, relative);
}
