#include "base/fs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"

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

/* Not opendir, which a worker replaces with its own. */
void fd_visit_from(int first, void (*visit)(int fd, void *context), void *context) {
    int listing = openat(AT_FDCWD, "/proc/thread-self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *dir = listing < 0 ? NULL : fdopendir(listing);
    if (!dir) {
        fd_close(&listing);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(dir));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (*entry->d_name != '.' && fd >= first && fd != listing) visit(fd, context);
    }
    closedir(dir);
}

static void close_visited(int fd, void *context) {
    (void)context;
    close(fd);
}

void fd_close_from(int first) {
    fd_visit_from(first, close_visited, NULL);
}

bool fd_read_all(int fd, struct buffer *out) {
    for (;;) {
        uint8_t chunk[32 * KIB];
        ssize_t got = read(fd, chunk, sizeof chunk);
        if (got == 0) return true;
        if (got < 0 && errno != EINTR) return false;
        if (got > 0) buffer_append(out, chunk, (size_t)got);
        if (out->error) {
            errno = out->error == BUFFER_OVER_LIMIT ? EFBIG : ENOMEM;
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
    if (ok) return true;
    return fail_errno(err, ERROR_IO, "cannot read %s", path);
}

bool file_first_line(const char *path, char *out, size_t capacity) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    ssize_t got = fd < 0 ? 0 : read(fd, out, capacity - 1);
    fd_close(&fd);
    out[got > 0 ? got : 0] = '\0';
    out[strcspn(out, "\n")] = '\0';
    return *out != '\0';
}

static bool names_a_descriptor(const char *path) {
    return text_after(path, "/dev/std") || text_after(path, "/dev/fd/") ||
           text_after(path, "/proc/");
}

/* `old` is the file being replaced, or NULL. */
static void open_temporary(struct replacement *file, const struct stat *old) {
    text_format(file->temporary, sizeof file->temporary, "%.*s.kiln-%d-%llx",
                (int)path_dir_length(file->target), file->target, thread_id(),
                (unsigned long long)clock_wall_ns());
    file->fd = open(file->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file->fd >= 0 && old) fchmod(file->fd, old->st_mode & 0777);
}

bool replacement_begin(struct replacement *file, const char *path, struct error *err) {
    struct stat old;
    *file = (struct replacement){.path = path};
    if (lstat(path, &old) < 0 && text_format(file->target, PATH_MAX, "%s", path))
        open_temporary(file, NULL);
    else if (!names_a_descriptor(path) && realpath(path, file->target) &&
             stat(file->target, &old) == 0 && S_ISREG(old.st_mode))
        open_temporary(file, &old);
    else
        file->fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0666);
    if (file->fd >= 0) return true;
    return fail_errno(err, ERROR_IO, "cannot write %s", path);
}

bool replacement_end(struct replacement *file, bool whole, struct error *err) {
    bool ok = close(file->fd) == 0 && whole &&
              (!*file->temporary || rename(file->temporary, file->target) == 0);
    if (!ok && whole) error_set_errno(err, ERROR_IO, "cannot write %s", file->path);
    if (!ok && *file->temporary) unlink(file->temporary);
    return ok;
}

bool file_replace(const char *path, struct slice bytes, struct error *err) {
    struct replacement file;
    if (!replacement_begin(&file, path, err)) return false;
    bool whole = fd_write_all(file.fd, bytes) || fail_errno(err, ERROR_IO, "cannot write %s", path);
    return replacement_end(&file, whole, err);
}

void file_append(const char *path, int flags, struct slice bytes) {
    int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | flags, 0600);
    if (fd >= 0) fd_write_all(fd, bytes);
    fd_close(&fd);
}

bool dir_make(const char *path, struct error *err) {
    return dir_make_with_mode(path, 0700, err);
}

bool dir_make_with_mode(const char *path, unsigned mode, struct error *err) {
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

size_t path_dir_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash + 1 - path) : 0;
}

void path_simplify(char *path) {
    char *root = *path == '/' ? path + 1 : path, *to = root, *floor = root;
    for (const char *from = root; *from;) {
        size_t length = strcspn(from, "/"), step = from[length] ? length + 1 : length;
        bool is_up = length == 2 && text_after(from, "..");
        if (is_up && to > floor) {
            do to--;
            while (to > floor && to[-1] != '/');
        } else if (length > 1 || (length == 1 && *from != '.')) {
            memmove(to, from, step);
            to += step;
            if (is_up) floor = to;
        }
        from += step;
    }
    *to = '\0';
}

bool path_make_absolute(const char *path, char out[PATH_MAX]) {
    char cwd[PATH_MAX];
    if (*path == '/') return text_format(out, PATH_MAX, "%s", path);
    return getcwd(cwd, sizeof cwd) && text_format(out, PATH_MAX, "%s/%s", cwd, path);
}

bool path_beside(const char *anchor, const char *relative, char out[PATH_MAX]) {
    char real[PATH_MAX];
    return realpath(anchor, real) &&
           text_format(out, PATH_MAX, "%.*s%s", (int)path_dir_length(real), real, relative);
}
