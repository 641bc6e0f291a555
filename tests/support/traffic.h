/* A seeded mix of requests whose results are all checked. It keeps no memory and makes no call of
 * Check, so that a process that runs it can be measured, or killed at any point. */
#pragma once

#include <kiln.h>
#include <stdatomic.h>

#include "base/error.h"

enum traffic_kind {
    TRAFFIC_POPULAR, /* one of a few, so mostly a hit */
    TRAFFIC_NEW,
    TRAFFIC_CONCURRENT, /* what other clients are asking for now */
    TRAFFIC_EDITED, /* one source for all clients, and a header in each one's working directory */
    TRAFFIC_BROKEN,
    TRAFFIC_UNCACHEABLE,
    TRAFFIC_LINK,
    TRAFFIC_QUEUE,
    TRAFFIC_CANCEL,
    TRAFFIC_RECONNECT,
    TRAFFIC_KINDS
};

/* The counters are atomic, so that processes can share them in mapped memory. */
struct traffic_counts {
    atomic_uint requests, outcomes[KILN_BYPASS + 1], refusals, links, cancels;
    atomic_uint last_new_number, concurrent_number;
};

struct traffic {
    uint64_t seed;
    unsigned weights[TRAFFIC_KINDS];
    struct traffic_counts *counts;

    /* Why the last step failed. The status is KILN_OK if the step got a wrong result. */
    kiln_status status;
    struct error err;
};

/* Picks a kind by weight and makes its requests. Returns whether all results were right. */
bool traffic_step(struct traffic *traffic);

/* Starts a compile, and ends the process in the middle of it. */
_Noreturn void traffic_exit_mid_compile(struct traffic *traffic);

void traffic_print(const struct traffic_counts *counts);
