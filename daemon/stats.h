/* What the daemon counts, and the answer to OP_STATS. */
#pragma once

#include "cache/reason.h"
#include "proto/message.h"

struct session;

/* All since this daemon started. */
struct counters {
    uint64_t requests, compiles, errors, crashes, pch_made, pch_used, saved_ms;
    uint64_t outcomes[OUTCOME_COUNT], reasons[REASON_COUNT];
};

/* The answer follows when the store has given its part. */
void stats_begin(struct session *session, uint32_t id);
