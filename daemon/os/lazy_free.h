/* Unmapping a large request takes a millisecond, which the loop leaves to libuv's pool. */
#pragma once

#include <uv.h>

/* Both on the loop's thread, around its run. */
void lazy_free_begin(uv_loop_t *loop);
void lazy_free_end(void);
