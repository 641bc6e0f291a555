/* Runs tasks on one store for the loop: on another thread, one at a time, in the order given. */
#pragma once

#include <uv.h>

#include "cache/store/peers.h"
#include "cache/store/store.h"

/* The bundles and keys with which a client reads the store. */
struct store_access {
    const char *bundles; /* absolute paths, joined by colons; may be "" */
    const struct keyring *keyring;
};

struct store_task {
    void (*work)(struct store_task *task, struct store *store); /* on another thread */
    void (*done)(struct store_task *task); /* on the loop; may free it, or be NULL */

    /* NULL unless the work reads entries or programs. It must last until `done`. */
    const struct store_access *access;
    struct store_task *prev, *next;
};

struct store_queue {
    struct store *store;
    struct store_task *tasks; /* the first is running */
    uv_work_t running;
    uint64_t started_ms;
    uv_loop_t *loop;

    /* A daemon that has peers closes the store after the tasks that it has queued. */
    struct peers peers;
    enum { TURN_RUNNING, TURN_ENDING, TURN_OVER } turn;
    struct store_task yield;
};

void store_queue_submit(struct store_queue *queue, struct store_task *task);

/* Call this periodically, since a peer may come while the queue is idle. */
void store_queue_yield_to_peers(struct store_queue *queue);
