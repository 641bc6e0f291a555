/* The CPU time of each turn of the loop, during which no client is served. It is measured only on
 * request, since reading that clock is a system call. */
#pragma once

#include <uv.h>

#include "base/common.h"

struct loop_latency {
    uv_prepare_t watcher;
    int64_t last_ns, longest_ns;
    uint64_t count, over_1_ms;
};

void loop_latency_init(struct loop_latency *latency, uv_loop_t *loop);

/* Turns measuring on or off, and zeroes the figures. */
void loop_latency_watch(struct loop_latency *latency, bool on);
