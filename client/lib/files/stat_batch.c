#include "client/lib/files/stat_batch.h"

#include <fcntl.h>

#include "base/fs.h"
#include "base/text.h"
#include "client/lib/files/disk_files.h"

/* Opening and closing a directory costs as much as walking about this many names. */
#define NAMES_AN_OPEN 48

#define LOOK_AHEAD 12

struct stat_batch stat_batch_begin(int cwd, struct text_list paths) {
    for (int i = 1; i < LOOK_AHEAD; i++) list_next(&paths);
    return (struct stat_batch){.cwd = cwd, .fd = -1, .path = "", .ahead = paths};
}

void stat_batch_advance(struct stat_batch *near) {
    near->horizon = list_next(&near->ahead);
}

/* Moves to the directory that the paths as far as the horizon share, if that saves more than it
 * costs.
 */
static void move_closer(struct stat_batch *near, const char *path) {
    if (!near->horizon || strncmp(path, near->horizon, near->length) != 0) return;
    size_t length = near->length, names = 0;
    for (size_t i = length; path[i] && path[i] == near->horizon[i]; i++) {
        if (path[i] != '/' || i == 0 || path[i + 1] == '/') continue;
        length = i + 1;
        names++;
    }
    char step[PATH_MAX];
    if (names * LOOK_AHEAD < NAMES_AN_OPEN || (near->length && path[near->length] == '/') ||
        !text_format(step, sizeof step, "%.*s", (int)(length - near->length), path + near->length))
        return;
    int fd = openat(near->length ? near->fd : near->cwd, step, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) return;
    fd_close(&near->fd);
    near->fd = fd;
    near->path = path;
    near->length = length;
}

struct file_status stat_batch_status(struct stat_batch *near, const char *path) {
    if (strncmp(path, near->path, near->length) != 0) stat_batch_end(near);
    move_closer(near, path);
    const char *rest = path + near->length;
    /* From a directory, these would mean something else, or be allowed. */
    bool is_plain = near->length && *rest && *rest != '/' && strlen(path) < PATH_MAX;
    return is_plain ? disk_status_in(near->fd, rest) : disk_status_in(near->cwd, path);
}

void stat_batch_end(struct stat_batch *near) {
    fd_close(&near->fd);
    near->length = 0;
}
