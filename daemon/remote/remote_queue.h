/* The loop's way to the remote cache. Trips run on threads of their own, so that a stalled server
 * takes none from the store, and the loop stops waiting for one that is overdue.
 *
 * After a failure the tier is down, and costs no request anything, until a probe in the background
 * gets through. A refusal to write pauses only uploads. */
#pragma once

#include <pthread.h>
#include <uv.h>

#include "cache/remote/remote.h"

enum remote_op_kind {
    REMOTE_READ,
    REMOTE_LEASE,
    REMOTE_UPLOAD, /* has longer */
    /* These go even while the tier is down, and a drain does not wait for them. */
    REMOTE_CHECK,
    REMOTE_SWEEP, /* has no deadline */
};

struct remote_op {
    enum remote_op_kind kind;
    bool (*work)(struct remote_op *op, struct remote *remote, struct error *err); /* off the loop */

    /* On the loop, once; may be NULL. After a `failure`, `work` may not have run, or still be
     * running. */
    void (*done)(struct remote_op *op, const struct error *failure);

    /* On the loop, when both of those are over. */
    void (*discard)(struct remote_op *op);

    /* The tier's. */
    int64_t queued_ms, begun_ms;
    bool is_done;
    struct error err;
    struct remote_op *prev, *next;
};

struct op_queue {
    struct remote_queue *tier;
    struct remote_op *queue;
    size_t queued, threads, idle_threads, max_threads;
    int64_t moved_ms; /* when a trip last ended */
    pthread_cond_t has_work;
};

struct back_off {
    struct error cause; /* ERROR_NONE while all is well */
    int64_t pause_ms, until_ms;
};

struct remote_queue {
    struct remote_config *site; /* NULL if there is none, or it is unusable */
    struct error unusable;
    struct remote_options options;
    char url[2048]; /* as it may be shown; "" if there is none */

    struct back_off reading, writing;
    bool was_reached, is_probing;
    uint64_t failures;
    size_t op_count;            /* that have not been discarded */
    size_t unfinished, awaited; /* those of them that are not done; the second by a drain */
    size_t uploads;
    uint64_t upload_bytes;

    /* Guards the lists, the lanes, these two, and each trip's `begun_ms`. */
    pthread_mutex_t mutex;
    bool is_closed;
    size_t refcount; /* its threads and handles; the last frees it */
    struct op_queue quick, slow;
    struct remote_op *running, *ended;
    uv_async_t ending;
    uv_timer_t watch;
};

/* Until it is opened, it is a tier that is not there. */
struct remote_queue *remote_queue_new(uv_loop_t *loop);

/* On failure it keeps the error, and stays unusable. */
void remote_queue_open(struct remote_queue *tier, const char *url, const char *shown_url,
                       const struct remote_options *options);

/* It must have no trips. Its threads end, and it is freed, in their own time. */
void remote_queue_close(struct remote_queue *tier);

/* Whether such a trip would be made now. */
bool remote_queue_accepts(const struct remote_queue *tier, enum remote_op_kind kind);

/* It must be one that the tier takes. Nothing is called back before this returns. */
void remote_queue_submit(struct remote_queue *tier, struct remote_op *op);
