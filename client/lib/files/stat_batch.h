/* Stats of many paths in order, each from an open folder that its neighbours share, so that the
 * kernel does not walk their common start every time. */
#pragma once

#include "proto/files.h"
#include "proto/list.h"

struct near_folder {
    int cwd, fd;
    const char *path; /* of which the first `length` bytes name it, with their slash */
    size_t length;
    struct text_list ahead;
    const char *horizon; /* some way ahead of the current path, or NULL */
};

/* `cwd` is borrowed, and may be AT_FDCWD. */
struct near_folder near_folder_begin(int cwd, struct text_list paths);

/* Call it for each of the paths in turn, before any near_folder_status for it. */
void near_folder_advance(struct near_folder *near);
struct file_status near_folder_status(struct near_folder *near, const char *path);
void near_folder_end(struct near_folder *near);
