/* A path must begin with an allowed directory's path, as that was given. The rest is walked from
 * the directory's descriptor one name at a time, never through a symlink or "..". So nothing that
 * is renamed or linked meanwhile leads out, and openat2, which containers may refuse, is not
 * needed. */
#include "client/gpu/files.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/text.h"
#include "client/device/kiln/mailbox.h"

struct allowed_dir {
    int fd;
    bool is_writable;
    char path[2 * PATH_MAX];
};

static bool make_absolute(const struct file_table *files, const char *path,
                          char out[2 * PATH_MAX]) {
    const char *base = *path == '/' ? "" : files->cwd;
    return *path && base && text_format(out, 2 * PATH_MAX, "%s/%s", base, path);
}

static bool allow_dirs(struct file_table *files, const char *const *paths, size_t count,
                       bool are_writable, struct error *err) {
    for (size_t i = 0; i < count; i++) {
        struct allowed_dir dir = {.is_writable = are_writable};
        if (!paths || !paths[i] || !make_absolute(files, paths[i], dir.path))
            return fail(err, ERROR_INVALID, "a directory of the offer has no usable path");
        dir.fd = fd_above_stdio(open(paths[i], O_PATH | O_DIRECTORY | O_CLOEXEC));
        if (dir.fd < 0) return fail_errno(err, ERROR_IO, "cannot offer the directory %s", paths[i]);
        buffer_append(&files->dirs, &dir, sizeof dir);
        if (!files->dirs.error) continue;
        fd_close(&dir.fd);
        return fail_memory(err);
    }
    return true;
}

bool file_table_init(struct file_table *files, const kiln_offer *offer, struct error *err) {
    *files = (struct file_table){.dirs = BUFFER_UP_TO(SIZE_MAX / 2), .cwd = getcwd(NULL, 0)};
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        files->table[fd] = (struct open_file){.is_open = true, .is_standard = true, .fd = fd};
    return allow_dirs(files, offer->readable, offer->readable_count, false, err) &&
           allow_dirs(files, offer->writable, offer->writable_count, true, err);
}

void file_table_free(struct file_table *files) {
    for (size_t i = 0; i < MAX_OPEN_FILES; i++)
        if (files->table[i].is_open) open_file_close(&files->table[i]);
    struct allowed_dir *dirs = (struct allowed_dir *)files->dirs.at;
    for (size_t i = 0; i < files->dirs.size / sizeof *dirs; i++) fd_close(&dirs[i].fd);
    buffer_free(&files->dirs);
    free(files->cwd);
    files->cwd = NULL;
}

/* Takes the next name but "." off the front. The name is empty at the end. */
static struct slice next_name(const char **path) {
    struct slice name = text_next_item(path, "/");
    while (slice_is(name, ".")) name = text_next_item(path, "/");
    return name;
}

/* What follows `dir` in `path`, or NULL if `path` is not in `dir`. */
static const char *path_within(const char *path, const char *dir) {
    for (struct slice name; (name = next_name(&dir)).size;)
        if (!slice_equals(name, next_name(&path))) return NULL;
    return path;
}

static bool is_of_kind(int dir, const char *name, mode_t kind) {
    struct stat status;
    return fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0 &&
           (status.st_mode & S_IFMT) == kind;
}

static int open_name(int dir, struct slice name, int flags) {
    char text[NAME_MAX + 1];
    if (!text_format(text, sizeof text, "%.*s", (int)name.size, name.at)) return -ENAMETOOLONG;
    if (!*text || text_equals(text, "..")) return -EACCES;
    int fd = fd_above_stdio(openat(dir, text, flags | O_NOFOLLOW | O_CLOEXEC, 0666));
    if (fd >= 0) return fd;
    int cause = errno;
    return is_of_kind(dir, text, S_IFLNK) ? -EACCES : -cause;
}

/* Non-blocking, since opening a FIFO would hold up every kernel. */
static int open_file(int dir, struct slice name, int flags) {
    int fd = open_name(dir, name, flags | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || is_of_kind(fd, "", S_IFREG)) return fd;
    fd_close(&fd);
    return -EACCES;
}

static int open_beneath(int root, const char *path, int flags) {
    struct slice name = next_name(&path);
    for (int dir = root;;) {
        struct slice next = next_name(&path);
        int fd =
            next.size ? open_name(dir, name, O_PATH | O_DIRECTORY) : open_file(dir, name, flags);
        if (dir != root) fd_close(&dir);
        if (fd < 0 || !next.size) return fd;
        dir = fd;
        name = next;
    }
}

/* A regular file's descriptor, or minus an errno. */
static int open_if_allowed(const struct file_table *files, const char *path, int flags) {
    const struct allowed_dir *dirs = (const struct allowed_dir *)files->dirs.at;
    char absolute[2 * PATH_MAX];
    if (!make_absolute(files, path, absolute)) return -ENOENT;
    int fd = -EACCES;
    /* One directory may be reached through a symlink in another. */
    for (size_t i = 0; fd == -EACCES && i < files->dirs.size / sizeof *dirs; i++) {
        const char *rest = path_within(absolute, dirs[i].path);
        if (rest && (dirs[i].is_writable || flags == O_RDONLY))
            fd = open_beneath(dirs[i].fd, rest, flags);
    }
    return fd;
}

/* -1 for nonsense, such as truncating a file that is only read. */
static int flags_of(uint64_t mode) {
    if (mode == KILN_OPEN_READ) return O_RDONLY;
    if (!(mode & KILN_OPEN_WRITE) || mode >= 2 * KILN_OPEN_APPEND) return -1;
    return (mode & KILN_OPEN_READ ? O_RDWR : O_WRONLY) | (mode & KILN_OPEN_CREATE ? O_CREAT : 0) |
           (mode & KILN_OPEN_TRUNCATE ? O_TRUNC : 0) | (mode & KILN_OPEN_APPEND ? O_APPEND : 0);
}

int64_t file_table_open(struct file_table *files, const char *path, uint64_t mode) {
    int flags = flags_of(mode), number = STDERR_FILENO + 1;
    if (flags < 0) return -EINVAL;
    while (file_table_find(files, number)) number++;
    if (number == MAX_OPEN_FILES) return -EMFILE;
    int fd = open_if_allowed(files, path, flags);
    if (fd < 0) return fd;
    files->table[number] = (struct open_file){.is_open = true, .fd = fd};
    return number;
}

struct open_file *file_table_find(struct file_table *files, int number) {
    if (number < 0 || number >= MAX_OPEN_FILES || !files->table[number].is_open) return NULL;
    return &files->table[number];
}

/* A standard stream stays open for the program. */
int64_t open_file_close(struct open_file *file) {
    file->is_open = false;
    return file->is_standard || close(file->fd) == 0 ? 0 : -errno;
}

static int64_t note_failure(struct open_file *file, int cause) {
    if (!file->failure) file->failure = -cause;
    return -cause;
}

/* Returns 0 if the transfer can go ahead. A standard stream goes one way, cannot seek, and must not
 * block: the line that a read waits for may be the reply to another thread's write. A payload fits
 * in any pipe that is writable. */
static int64_t check_standard(struct open_file *file, short event, int64_t offset) {
    if (!file->is_standard) return 0;
    if ((file->fd == STDIN_FILENO) != (event == POLLIN)) return note_failure(file, EBADF);
    if (offset != KILN_IN_TURN) return note_failure(file, ESPIPE);
    return poll(&(struct pollfd){file->fd, event, 0}, 1, 0) > 0 ? 0 : WOULD_BLOCK;
}

int64_t open_file_read(struct open_file *file, void *bytes, size_t size, int64_t offset) {
    if (!size) return 0;
    int64_t error = check_standard(file, POLLIN, offset);
    if (error) return error;
    ssize_t got =
        offset == KILN_IN_TURN ? read(file->fd, bytes, size) : pread(file->fd, bytes, size, offset);
    if (got < 0) return note_failure(file, errno);
    file->at_end = file->is_standard ? got == 0 : (size_t)got < size;
    return got;
}

/* Goes on after a short write, to learn its cause. */
int64_t open_file_write(struct open_file *file, const void *bytes, size_t size, int64_t offset) {
    int64_t error = check_standard(file, POLLOUT, offset), done = 0;
    if (error) return error;
    while ((size_t)done < size) {
        const char *rest = (const char *)bytes + done;
        size_t left = size - (size_t)done;
        ssize_t put = offset == KILN_IN_TURN ? write(file->fd, rest, left)
                                             : pwrite(file->fd, rest, left, offset + done);
        if (put <= 0) {
            error = note_failure(file, put ? errno : EIO);
            break;
        }
        done += put;
    }
    return done ? done : error;
}
