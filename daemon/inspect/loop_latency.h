/* The CPU time of each turn of the loop, during which no client is served. It is measured only on
 * request, since reading that clock is a system call. */
#pragma once

#include <uv.h>

#include "base/common.h"

struct steps {
    uv_prepare_t watcher;
    int64_t last_ns, longest_ns;
    uint64_t count, over_1_ms;
};

void steps_init(struct steps *steps, uv_loop_t *loop);

/* Either way, the figures start again. */
void steps_watch(struct steps *steps, bool on);
