/* Tells network file systems from local ones. */
#pragma once

#include "base/common.h"

/* `path` must exist, and have no symlinks. A FUSE mount counts as a network's, unless it is a disk
 * or a rootless container's overlay. */
bool path_is_on_network(const char *path);
