/* The headers of installed packages, where those are on a network mount. Checking hundreds of them
 * for each kernel, from each rank of a job, would swamp the file server. So a process checks each
 * of them once, as Python does its modules.
 *
 * A header is installed if it is under one of these, and no symlink or ".." leads it elsewhere:
 *
 *   a directory named site-packages or dist-packages
 *   the include directory of a conda environment, or of the request's toolkit
 *   a directory of KILN_INSTALLED_DIRS
 *
 * Any thread may call these. The two that take a path return false for any other, which the caller
 * must check. */
#pragma once

#include "proto/files.h"

/* For one batch of paths. */
struct installed_dirs {
    bool is_on;
    const char *extra;                /* joined by colons; may be NULL */
    struct text_list toolkit_options; /* -I and a directory, each */
    struct slice other_root; /* the start of the latest path whose root is local or a user's */
};

/* As the settings are now. Both lists are borrowed. */
struct installed_dirs installed_dirs_of(struct text_list toolkit_options);

/* `later` has the paths that will be asked about next. Those that need the server are checked now,
 * on a few threads that end before this returns. */
bool installed_status(struct installed_dirs *dirs, const char *path, struct text_list later,
                      struct file_status *ret_status);

/* As disk_read, and sets the answer's `absent_length`. */
bool installed_read(const struct installed_dirs *dirs, const char *path, struct buffer *content,
                    struct file_answer *ret_answer);

/* For a compile that has failed, perhaps for want of a package that has been installed since. If a
 * path that was absent or forbidden is so no longer, forgets every header and returns true. */
bool installed_forget_if_any_appeared(void);
