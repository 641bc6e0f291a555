#include "daemon/tenant/stats.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <uthash.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"

#define FLUSH_DELAY_MS 2000
#define MAX_EVENTS_PER_BATCH 256

struct pending_use {
    struct entry_use use;
    UT_hash_handle hh;
};

struct stats_batch {
    struct store_task task;
    union counters growth;
    struct buffer events;
    size_t use_count;
    struct entry_use uses[];
};

const char *counter_name(size_t index) {
    static const char *const names[] = {
        "requests",        "hits",         "misses",     "joined",         "bypasses",
        "remote_hits",     "errors",       "compiles",   "crashes",        "pch_made",
        "pch_used",        "saved_ms",     "evictions",  "remote_uploads", "remote_unsent",
        "remote_rejected", "remote_waits", "ahead_used", "ahead_wasted"};
    static_assert(sizeof(uint64_t[COUNT_OF(names)]) == offsetof(union counters, reasons) &&
                      COUNT_OF(names) == COUNTER_FIRST_REASON,
                  "each counter has a name");
    return index < COUNT_OF(names) ? names[index]
                                   : reason_name((enum reason)(index - COUNT_OF(names)));
}

void stats_init(struct stats *stats, struct store_queue *store_queue) {
    *stats = (struct stats){.store_queue = store_queue, .events = BUFFER_UP_TO(GIB)};
    uv_timer_init(store_queue->loop, &stats->flush_timer);
}

static void write_batch(struct store_task *task, struct store *store) {
    const struct stats_batch *batch = CONTAINER_OF(task, struct stats_batch, task);
    const struct history_event *events = (const struct history_event *)batch->events.at;
    struct db *db = store_db_for_writing(store);
    if (!db) return;
    db_begin(db);
    for (size_t i = 0; i < batch->use_count; i++) entry_table_record_use(db, &batch->uses[i]);
    for (size_t i = 0; i < batch->events.size / sizeof *events; i++) history_add(db, &events[i]);
    if (!totals_get(db, TOTAL_SINCE)) totals_add(db, TOTAL_SINCE, (uint64_t)clock_wall_us() / 1000);
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        if (batch->growth.all[i]) totals_add(db, counter_name(i), batch->growth.all[i]);
    store_finish(store, "write", NULL, &(struct error){0});
}

static void free_batch(struct store_task *task) {
    struct stats_batch *batch = CONTAINER_OF(task, struct stats_batch, task);
    buffer_free(&batch->events);
    free(batch);
}

void stats_flush(struct stats *stats) {
    struct pending_use *pending = stats->uses;
    uv_timer_stop(&stats->flush_timer);
    if (!pending && !stats->events.size &&
        memcmp(stats->counters.all, stats->flushed.all, sizeof stats->flushed.all) == 0)
        return;
    struct stats_batch *batch =
        must(calloc(1, sizeof *batch + HASH_COUNT(stats->uses) * sizeof(struct entry_use)));
    batch->task = (struct store_task){.work = write_batch, .done = free_batch};
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        batch->growth.all[i] = stats->counters.all[i] - stats->flushed.all[i];
    stats->flushed = stats->counters;
    batch->events = stats->events;
    stats->events = BUFFER_UP_TO(GIB);
    HASH_CLEAR(hh, stats->uses);
    while (pending) {
        struct pending_use *next = pending->hh.next;
        batch->uses[batch->use_count++] = pending->use;
        free(pending);
        pending = next;
    }
    store_queue_submit(stats->store_queue, &batch->task);
}

static void on_flush_due(uv_timer_t *timer) {
    stats_flush(CONTAINER_OF(timer, struct stats, flush_timer));
}

static void note_recent(struct stats *stats, const struct recent_request *recent) {
    stats->recent[stats->recent_count++ % RECENT_COUNT] = *recent;
    if (!uv_is_active((uv_handle_t *)&stats->flush_timer))
        uv_timer_start(&stats->flush_timer, on_flush_due, FLUSH_DELAY_MS, 0);
}

void stats_note_hit(struct stats *stats, const struct entry *entry, enum outcome outcome,
                    int64_t took_us) {
    struct pending_use *pending;
    HASH_FIND(hh, stats->uses, &entry->id, sizeof entry->id, pending);
    if (!pending) {
        pending = must(calloc(1, sizeof *pending));
        pending->use.id = entry->id;
        HASH_ADD(hh, stats->uses, use.id, sizeof entry->id, pending);
    }
    pending->use.when_us = clock_wall_us();
    pending->use.hits++;
    note_recent(stats, &(struct recent_request){pending->use.when_us, took_us, entry->id,
                                                entry->short_label, outcome_name(outcome), ""});
}

void stats_note_event(struct stats *stats, struct history_event *event, const char *outcome,
                      const char *reason, int64_t took_us) {
    event->when_us = clock_wall_us();
    text_format(event->outcome, sizeof event->outcome, "%s", outcome);
    text_format(event->reason, sizeof event->reason, "%s", reason);
    buffer_append(&stats->events, event, sizeof *event);
    note_recent(stats, &(struct recent_request){
                           event->when_us, took_us, event->id,
                           short_label_of(event->label.text, event->label.arch), outcome, reason});
    if (stats->events.size >= MAX_EVENTS_PER_BATCH * sizeof *event) stats_flush(stats);
}

void stats_close(struct stats *stats) {
    stats_flush(stats);
    uv_close((uv_handle_t *)&stats->flush_timer, NULL);
}
