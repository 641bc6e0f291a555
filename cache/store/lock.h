/* An exclusive lock on a file that is never unlinked. It is an OFD lock, so closing another
 * descriptor of the file does not release it, and the holder's death does. */
#pragma once

#include "base/error.h"

enum lock_result { LOCK_TAKEN, LOCK_BUSY, LOCK_FAILED };

/* On LOCK_TAKEN the file holds `note` as its first line, and closing `*ret_fd` releases it. */
enum lock_result lock_take(const char *path, const char *note, int *ret_fd, struct error *err);

/* False once the file has been deleted or replaced, after which the lock excludes nobody. */
bool lock_is_in_place(int fd, const char *path);

/* Whether the last process to take the lock still runs, in this host and container. */
bool lock_holder_is_local(const char *path);
