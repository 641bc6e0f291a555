/* Notices mounts and unmounts, for kernels that give a mount no id of its own. */
#pragma once

#include "base/common.h"

/* A random number that stays the same only while this thread's mount table does. No other process
 * gets the same one. 0 if the table cannot be watched, as without /proc. */
uint64_t mount_table_version(void);
