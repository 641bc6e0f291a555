/* Runs operations on the remote cache for the loop. The operations have threads of their own, so
 * that a stalled server takes none from the store, and the loop stops waiting for an overdue one.
 *
 * An operation that meets an error is tried twice more at once. If it still fails, or times out,
 * the remote cache counts as down, and costs requests no time, until a probe in the background gets
 * through. A failed upload pauses only upload retries, and a failed lease only new leases. */
#pragma once

#include <pthread.h>
#include <uv.h>

#include "cache/remote/remote.h"

enum remote_op_kind {
    REMOTE_READ,
    REMOTE_LEASE,
    REMOTE_UPLOAD, /* has a longer timeout */
    /* The last two run even while the remote cache is down, and a drain does not wait for them. */
    REMOTE_CHECK,
    REMOTE_GC, /* has no timeout */
};

struct remote_op;
typedef bool remote_op_work(struct remote_op *op, struct remote *remote, struct error *err);
typedef void remote_op_done(struct remote_op *op, const struct error *failure);

struct remote_op {
    enum remote_op_kind kind;
    remote_op_work *work; /* runs on another thread */

    /* Runs on the loop, once; may be NULL. After a `failure`, `work` may not have run, or may still
     * be running. */
    remote_op_done *done;

    /* Runs on the loop, when `work` and `done` are both over. It may free the operation. If this is
     * NULL the queue does so, and the operation must be at the start of its allocation. */
    void (*release)(struct remote_op *op);

    bool is_retry;       /* of an upload, whose failure may be due to its entry alone */
    void *owner;         /* for the callbacks */
    struct remote_gc gc; /* the limits and results of remote_op_collect */

    /* Private. */
    int64_t queued_ms, begun_ms;
    bool is_done;
    struct error err;
    struct remote_op *prev, *next;
};

remote_op_work remote_op_collect; /* the work of a REMOTE_GC */

struct remote_threads {
    struct remote_queue *queue;
    struct remote_op *waiting;
    size_t waiting_count, count, idle_count, max_count;
    int64_t progress_ms; /* when an operation last ended */
    pthread_cond_t has_work;
};

struct back_off {
    struct error cause; /* ERROR_NONE while all is well */
    int64_t pause_ms, until_ms;
};

struct remote_queue {
    struct remote_config *config; /* NULL if there is no remote cache, or it is unusable */
    struct error unusable;
    struct remote_options options;
    char url[2048]; /* without secrets; "" if there is no remote cache */

    struct back_off reading, writing, leasing;
    bool was_reached, is_probing;
    bool new_upload_has_failed; /* and no upload has succeeded since */
    uint64_t failures;
    size_t op_count;   /* submitted and not released */
    size_t unfinished; /* those whose `done` has not run */
    size_t awaited;    /* those of the unfinished that a drain waits for */
    size_t uploads;
    uint64_t upload_bytes;

    /* Guards the next four lines, and each operation's `begun_ms`. */
    pthread_mutex_t mutex;
    bool is_closed;
    size_t refcount;                  /* one for each thread and handle */
    struct remote_threads fast, slow; /* so that no lookup waits behind an upload */
    struct remote_op *running, *ended;

    uv_async_t op_ended;
    uv_timer_t timer;
};

/* A queue accepts nothing until its owner sets `options` and `config`. */
struct remote_queue *remote_queue_new(uv_loop_t *loop);

/* The queue must have no operations. It is freed when its last thread has ended. */
void remote_queue_close(struct remote_queue *queue);

bool remote_queue_accepts(const struct remote_queue *queue, enum remote_op_kind kind);

/* Whether to ask for a new lease. It is no use while leases or uploads are failing. */
bool remote_queue_grants_leases(const struct remote_queue *queue);

/* Whether an upload that has failed may be tried again now. */
bool remote_queue_takes_retries(const struct remote_queue *queue);

/* Whether a failed upload will be tried again within about a second. That holds for the first few
 * failures in a row, unless they are timeouts. */
bool remote_queue_pause_is_short(const struct remote_queue *queue);

/* Whether the latest read or the latest upload failed. */
bool remote_queue_is_failing(const struct remote_queue *queue);

/* Tries again at once, as after no earlier failure. */
void remote_queue_end_pauses(struct remote_queue *queue);

/* The queue must accept the operation's kind. Nothing is called back before this returns. */
void remote_queue_submit(struct remote_queue *queue, struct remote_op *op);
