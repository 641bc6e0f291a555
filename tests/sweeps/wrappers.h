/* Between the wrapped calls and the sweep. */
#pragma once

#include "base/common.h"

/* Whether this call is to fail. If so, errno is set. */
bool allocation_fails(void);
bool sqlite_allocation_fails(void);
bool write_fails(void);

/* Ends a trial as an abort would, without the noise. */
_Noreturn void trial_abort(void);

/* How many of the blocks allocated since blocks_watch are not freed, SQLite's included. */
void blocks_watch(void);
size_t blocks_in_use(void);
