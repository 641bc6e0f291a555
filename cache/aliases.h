/* `#pragma once` knows a file by its inode, and by its name and directory. A precompiled header
 * keeps only the second, so NVRTC reads such a file again if a link gives it another name or
 * directory. */
#pragma once

#include "cache/deps.h"

/* Whether the compile read one file by two paths that only their inode shows to be the same. */
bool aliases_need_inodes(const struct dep_set *set);
