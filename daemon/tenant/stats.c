#include "daemon/tenant/stats.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <uthash.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"

#define FLUSH_DELAY_MS 2000
#define EVENTS_A_BATCH 256

struct noted_use {
    struct entry_use use;
    UT_hash_handle hh;
};

struct batch {
    struct disk_task task;
    union counters growth;
    struct buffer events;
    size_t use_count;
    struct entry_use uses[];
};

const char *counter_name(size_t index) {
    static const char *const names[] = {
        "requests",        "hits",        "misses",    "joined",         "bypasses",
        "remote_hits",     "errors",      "compiles",  "crashes",        "pch_made",
        "pch_used",        "saved_ms",    "evictions", "remote_uploads", "remote_unsent",
        "remote_rejected", "remote_waits"};
    static_assert(sizeof(uint64_t[COUNT_OF(names)]) == offsetof(union counters, reasons) &&
                      COUNT_OF(names) == COUNTER_FIRST_REASON,
                  "each counter has a name");
    return index < COUNT_OF(names) ? names[index]
                                   : reason_name((enum reason)(index - COUNT_OF(names)));
}

void ledger_init(struct ledger *ledger, struct disk *disk) {
    *ledger = (struct ledger){.disk = disk, .events = BUFFER_UP_TO(GIB)};
    uv_timer_init(disk->loop, &ledger->flush_timer);
}

static void write_batch(struct disk_task *task, struct store *store) {
    const struct batch *batch = CONTAINER_OF(task, struct batch, task);
    const struct event *events = (const struct event *)batch->events.at;
    struct db *db = store_home(store);
    if (!db) return;
    db_run(db, "BEGIN", NULL);
    for (size_t i = 0; i < batch->use_count; i++) rows_note_use(db, &batch->uses[i]);
    for (size_t i = 0; i < batch->events.size / sizeof *events; i++) history_add(db, &events[i]);
    if (!totals_get(db, TOTAL_SINCE)) totals_add(db, TOTAL_SINCE, (uint64_t)clock_wall_us() / 1000);
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        if (batch->growth.all[i]) totals_add(db, counter_name(i), batch->growth.all[i]);
    store_settle(store, "write", NULL, &(struct error){0});
}

static void free_batch(struct disk_task *task) {
    struct batch *batch = CONTAINER_OF(task, struct batch, task);
    buffer_free(&batch->events);
    free(batch);
}

void ledger_flush(struct ledger *ledger) {
    struct noted_use *noted = ledger->uses;
    uv_timer_stop(&ledger->flush_timer);
    if (!noted && !ledger->events.size &&
        memcmp(ledger->counters.all, ledger->flushed.all, sizeof ledger->flushed.all) == 0)
        return;
    struct batch *batch =
        must(calloc(1, sizeof *batch + HASH_COUNT(ledger->uses) * sizeof(struct entry_use)));
    batch->task = (struct disk_task){.work = write_batch, .done = free_batch};
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        batch->growth.all[i] = ledger->counters.all[i] - ledger->flushed.all[i];
    ledger->flushed = ledger->counters;
    batch->events = ledger->events;
    ledger->events = BUFFER_UP_TO(GIB);
    HASH_CLEAR(hh, ledger->uses);
    while (noted) {
        struct noted_use *next = noted->hh.next;
        batch->uses[batch->use_count++] = noted->use;
        free(noted);
        noted = next;
    }
    disk_submit(ledger->disk, &batch->task);
}

void ledger_zero(struct ledger *ledger) {
    ledger->counters = ledger->flushed = (union counters){0};
}

static void on_flush_due(uv_timer_t *timer) {
    ledger_flush(CONTAINER_OF(timer, struct ledger, flush_timer));
}

static void note_recent(struct ledger *ledger, const struct recent *recent) {
    ledger->recent[ledger->recent_count++ % RECENT_COUNT] = *recent;
    if (!uv_is_active((uv_handle_t *)&ledger->flush_timer))
        uv_timer_start(&ledger->flush_timer, on_flush_due, FLUSH_DELAY_MS, 0);
}

void ledger_note_hit(struct ledger *ledger, const struct entry *entry, enum outcome outcome,
                     int64_t took_us) {
    struct noted_use *noted;
    HASH_FIND(hh, ledger->uses, &entry->id, sizeof entry->id, noted);
    if (!noted) {
        noted = must(calloc(1, sizeof *noted));
        noted->use.id = entry->id;
        HASH_ADD(hh, ledger->uses, use.id, sizeof entry->id, noted);
    }
    noted->use.when_us = clock_wall_us();
    noted->use.hits++;
    note_recent(ledger, &(struct recent){noted->use.when_us, took_us, entry->id, entry->caption,
                                         outcome_name(outcome), ""});
}

void ledger_note_event(struct ledger *ledger, struct event *event, const char *outcome,
                       const char *reason, int64_t took_us) {
    event->when_us = clock_wall_us();
    text_format(event->outcome, sizeof event->outcome, "%s", outcome);
    text_format(event->reason, sizeof event->reason, "%s", reason);
    buffer_append(&ledger->events, event, sizeof *event);
    note_recent(ledger, &(struct recent){event->when_us, took_us, event->id,
                                         caption_of(event->label.text, event->label.arch), outcome,
                                         reason});
    if (ledger->events.size >= EVENTS_A_BATCH * sizeof *event) ledger_flush(ledger);
}

void ledger_close(struct ledger *ledger) {
    ledger_flush(ledger);
    uv_close((uv_handle_t *)&ledger->flush_timer, NULL);
}
