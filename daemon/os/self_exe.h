/* The files that this daemon runs from. It keeps them open, since an upgrade may replace them
 * and its workers must still be of its own build. */
#pragma once

#include "base/fs.h"

struct self_exe {
    struct self_exe_file {
        char path[PATH_MAX];
        int fd; /* -1 if it was not there at the start */
    } daemon, worker;
};

bool self_exe_open(struct self_exe *ret, struct error *err);

/* Whether both paths now lead to other files. */
bool self_exe_is_replaced(const struct self_exe *self_exe);
