/* A process whose hit came from the store is likely to find its next kernels only there too, as
 * after a restart of the daemon. This loads their entries into the memory cache, while the process
 * checks its files. The entries are checked when they are asked for, like any others. */
#pragma once

#include "daemon/sched/waiter.h"

/* Loads what followed the input's key in the program's newest order that has it. */
void read_ahead_begin(const struct compile_input *input, uint64_t program);
