/* A path must begin with an allowed directory's path, as that was given. The rest is walked from
 * the directory's descriptor one name at a time, never through a symlink or "..". So nothing that
 * is renamed or linked meanwhile leads out, and openat2, which containers may refuse, is not
 * needed. */
#include "client/gpu/allowed_dirs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/text.h"

struct allowed_dir {
    int fd;
    bool is_writable;
    char path[2 * PATH_MAX];
};

void allowed_dirs_init(struct allowed_dirs *dirs) {
    *dirs = (struct allowed_dirs){BUFFER_UP_TO(SIZE_MAX / 2), getcwd(NULL, 0)};
}

static bool make_absolute(const struct allowed_dirs *dirs, const char *path,
                          char out[2 * PATH_MAX]) {
    const char *base = *path == '/' ? "" : dirs->cwd;
    return *path && base && text_format(out, 2 * PATH_MAX, "%s/%s", base, path);
}

bool allowed_dirs_add(struct allowed_dirs *dirs, const char *path, bool is_writable,
                      struct error *err) {
    struct allowed_dir dir = {.is_writable = is_writable};
    if (!path || !make_absolute(dirs, path, dir.path))
        return fail(err, ERROR_INVALID, "a directory of the offer has no usable path");
    dir.fd = fd_above_stdio(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (dir.fd < 0) return fail_errno(err, ERROR_IO, "cannot offer the directory %s", path);
    buffer_append(&dirs->list, &dir, sizeof dir);
    if (dirs->list.error) fd_close(&dir.fd);
    return !dirs->list.error || fail_memory(err);
}

void allowed_dirs_free(struct allowed_dirs *dirs) {
    struct allowed_dir *list = (struct allowed_dir *)dirs->list.at;
    for (size_t i = 0; i < dirs->list.size / sizeof *list; i++) fd_close(&list[i].fd);
    buffer_free(&dirs->list);
    free(dirs->cwd);
}

/* Takes the next name but "." off the front. The name is empty at the end. */
static struct slice next_name(const char **path) {
    struct slice name;
    do {
        *path += strspn(*path, "/");
        name = (struct slice){(const uint8_t *)*path, strcspn(*path, "/")};
        *path += name.size;
    } while (name.size == 1 && *name.at == '.');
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

int allowed_dirs_open(const struct allowed_dirs *dirs, const char *path, int flags) {
    const struct allowed_dir *list = (const struct allowed_dir *)dirs->list.at;
    char absolute[2 * PATH_MAX];
    if (!make_absolute(dirs, path, absolute)) return -ENOENT;
    int fd = -EACCES;
    /* One directory may be reached through a symlink in another. */
    for (size_t i = 0; fd == -EACCES && i < dirs->list.size / sizeof *list; i++) {
        const char *rest = path_within(absolute, list[i].path);
        if (rest && (list[i].is_writable || flags == O_RDONLY))
            fd = open_beneath(list[i].fd, rest, flags);
    }
    return fd;
}
