/* Stats of many paths in order, each from an open directory that its neighbours share, so that the
 * kernel does not walk their common start every time. */
#pragma once

#include "proto/files.h"
#include "proto/list.h"

struct stat_batch {
    int cwd, fd;
    const char *path; /* of which the first `length` bytes name it, with their slash */
    size_t length;
    struct text_list ahead;
    const char *horizon; /* some way ahead of the current path, or NULL */
};

/* `cwd` is borrowed, and may be AT_FDCWD. */
struct stat_batch stat_batch_begin(int cwd, struct text_list paths);

/* Call it for each of the paths in turn, before any stat_batch_status for it. */
void stat_batch_advance(struct stat_batch *near);
struct file_status stat_batch_status(struct stat_batch *near, const char *path);
void stat_batch_end(struct stat_batch *near);
