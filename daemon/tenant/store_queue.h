/* The loop's way to the store: tasks run off the loop, one at a time, in the order given. */
#pragma once

#include <uv.h>

#include "cache/store/store.h"

struct store_task {
    void (*work)(struct store_task *task, struct store *store); /* on another thread */
    void (*done)(struct store_task *task);                      /* on the loop; may free it */

    /* Whose bundles and keys the work is to see, if it reads any entry or program. Its owner holds
     * it. */
    const struct profile *profile;
    struct store_task *prev, *next;
};

struct store_queue {
    struct store *store;
    struct store_task *tasks; /* the first is running */
    uv_work_t running;
    uv_loop_t *loop;
};

void store_queue_submit(struct store_queue *store_queue, struct store_task *task);
