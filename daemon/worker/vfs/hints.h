/* The paths that recent compiles read. A source with the same leading directives will likely want
 * the same, and one trip for all of them is far cheaper than one each. Only paths are kept, so a
 * wrong hint costs time and cannot change a result. */
#pragma once

#include "daemon/worker/vfs/vfs.h"

#define MAX_HINTS 8

struct hints {
    struct hint {
        struct digest preamble;
        struct list_builder paths;
    } recent[MAX_HINTS];
    size_t added;
};

void hints_follow(struct hints *hints, const struct digest *preamble, struct vfs *vfs);
void hints_learn(struct hints *hints, const struct digest *preamble, const struct vfs *vfs);
