/* The loop's way to the store: tasks run off the loop, one at a time, in the order given. */
#pragma once

#include <uv.h>

#include "cache/store/store.h"

struct disk_task {
    void (*work)(struct disk_task *task, struct store *store); /* on another thread */
    void (*done)(struct disk_task *task);                      /* on the loop; may free it */

    /* Whose bundles and keys the work is to see, if it reads any entry or program. Its owner holds
     * it. */
    const struct profile *profile;
    struct disk_task *prev, *next;
};

struct disk {
    struct store *store;
    struct disk_task *tasks; /* the first is running */
    uv_work_t running;
    uv_loop_t *loop;
};

void disk_submit(struct disk *disk, struct disk_task *task);
