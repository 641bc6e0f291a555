/* One tenant's counters and latest requests. They go to the store in batches, so that no hit waits
 * for a write. */
#pragma once

#include "cache/db/history.h"
#include "daemon/tenant/store_queue.h"

#define COUNTER_FIRST_REASON (14 + OUTCOME_COUNT)
#define COUNTER_COUNT (COUNTER_FIRST_REASON + REASON_COUNT)

union counters {
    struct {
        uint64_t requests, outcomes[OUTCOME_COUNT], errors, compiles, crashes;
        uint64_t pch_made, pch_used, saved_ms, evictions;
        uint64_t remote_uploads, remote_unsent, remote_rejected, remote_waits;
        uint64_t ahead_used, ahead_wasted;
        uint64_t reasons[REASON_COUNT];
    };
    uint64_t all[COUNTER_COUNT];
};

/* For `kiln stats --json`, and the store's totals. */
const char *counter_name(size_t index);

/* The name of a total that holds the time when the other totals began. */
#define TOTAL_SINCE "since_ms"

#define RECENT_COUNT 64

struct recent_request {
    int64_t when_us, took_us;
    struct digest id;
    struct short_label short_label;
    const char *outcome, *reason; /* names, which are constants */
};

struct stats {
    union counters counters; /* since the daemon started, or they were zeroed */
    struct recent_request recent[RECENT_COUNT];
    uint64_t recent_count; /* of all requests; `recent` is a ring */

    struct store_queue *store_queue;
    union counters flushed;
    struct pending_use *uses;
    struct buffer events;
    uv_timer_t flush_timer;
};

void stats_init(struct stats *stats, struct store_queue *store_queue);

/* Submitted batches are still written. */
void stats_close(struct stats *stats);

void stats_note_hit(struct stats *stats, const struct entry *entry, enum outcome outcome,
                    int64_t took_us);

/* Fills in the event's time, outcome and reason. Both names must be constants. */
void stats_note_event(struct stats *stats, struct history_event *event, const char *outcome,
                      const char *reason, int64_t took_us);

/* Call this before submitting a store task that evicts entries or shows the stats. */
void stats_flush(struct stats *stats);
