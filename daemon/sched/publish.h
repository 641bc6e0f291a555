/* Commits new entries to the store: those that a worker compiled, and those that were fetched. */
#pragma once

#include "daemon/sched/waiter.h"

struct publication {
    struct store_task task;
    struct compile_input *input;
    struct entry_origin origin; /* its `why` is final after the commit */
    struct buffer evicted_ids;

    /* For a worker's result. */
    struct block *payload;
    struct work_done work; /* points into the payload */
    struct entry *entry;   /* NULL if the result was malformed */
    struct error store_error;
    void (*done)(struct publication *publication);

    struct fetch *fetch; /* for a fetched entry */
};

/* For a request that is about to be compiled. Hashes and compresses large in-memory headers while
 * the worker runs, so that the commit need not. */
void publish_prepare(struct compile_input *input);

/* Makes an entry of a worker's result, commits it and puts it in the memory cache. Then the loop
 * calls `done`, which may free the publication. `input` must last until then. */
void publish_compiled(struct publication *publication, struct compile_input *input,
                      const struct miss *miss, struct block *payload, const struct work_done *work,
                      void (*done)(struct publication *publication));

/* After the commit: whether the request's temporary path has turned out to change each time, so
 * that no other machine will ask for the entry. */
static inline bool publication_is_temporary(const struct publication *publication) {
    return publication->origin.why.reason == REASON_TEMPORARY_PATH;
}

/* For a fetched entry that has passed a file check. Labels the entry, and returns the task that
 * commits it, which the caller must submit. NULL if another request has done so already. */
struct store_task *publish_fetched(struct compile_input *input, struct fetch *fetch);
