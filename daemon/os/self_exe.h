/* The files that this daemon runs from. An upgrade replaces them under it, and its workers must
 * still be of its own build. */
#pragma once

#include "base/fs.h"

struct image {
    struct image_file {
        char path[PATH_MAX];
        int fd; /* -1 if it was not there at the start */
    } daemon, worker;
};

bool image_open(struct image *ret_image, struct error *err);

/* Whether both paths now lead to other files. */
bool image_is_replaced(const struct image *image);
