#include "daemon/remote/remote_queue.h"

#include <stdlib.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cache/remote/remote_entry.h"

#define QUICK_THREADS 8
#define SLOW_THREADS 2
#define UPLOAD_TIMEOUTS 12
#define WATCH_INTERVAL_MS 100
#define FIRST_PAUSE_MS 1000
#define LONGEST_PAUSE_MS 60000

static bool writes(enum remote_op_kind kind) {
    return kind == REMOTE_LEASE || kind == REMOTE_UPLOAD;
}

static bool is_awaited(const struct remote_op *op) {
    return op->kind != REMOTE_CHECK && op->kind != REMOTE_SWEEP;
}

static struct op_queue *queue_for(struct remote_queue *tier, const struct remote_op *op) {
    return op->kind == REMOTE_UPLOAD || op->kind == REMOTE_SWEEP ? &tier->slow : &tier->quick;
}

static void let_go(struct remote_queue *tier) {
    pthread_mutex_lock(&tier->mutex);
    bool was_last = --tier->refcount == 0;
    pthread_mutex_unlock(&tier->mutex);
    if (!was_last) return;
    remote_config_free(tier->site);
    pthread_cond_destroy(&tier->quick.has_work);
    pthread_cond_destroy(&tier->slow.has_work);
    pthread_mutex_destroy(&tier->mutex);
    free(tier);
}

static void *travel(void *context) {
    struct op_queue *op_queue = context;
    struct remote_queue *tier = op_queue->tier;
    struct remote *remote = must(remote_new(tier->site));
    pthread_mutex_lock(&tier->mutex);
    for (;;) {
        while (!op_queue->queue && !tier->is_closed)
            pthread_cond_wait(&op_queue->has_work, &tier->mutex);
        if (tier->is_closed) break;
        struct remote_op *op = op_queue->queue;
        DL_DELETE(op_queue->queue, op);
        DL_APPEND(tier->running, op);
        op_queue->queued--;
        op_queue->idle_threads--;
        op->begun_ms = clock_monotonic_ms();
        pthread_mutex_unlock(&tier->mutex);

        if (op->work(op, remote, &op->err)) op->err.code = ERROR_NONE;

        pthread_mutex_lock(&tier->mutex);
        DL_DELETE(tier->running, op);
        DL_APPEND(tier->ended, op);
        op_queue->idle_threads++;
        op_queue->moved_ms = clock_monotonic_ms();
        uv_async_send(&tier->ending);
    }
    pthread_mutex_unlock(&tier->mutex);
    remote_free(remote);
    let_go(tier);
    return NULL;
}

bool remote_queue_accepts(const struct remote_queue *tier, enum remote_op_kind kind) {
    if (!tier->site || kind == REMOTE_CHECK || kind == REMOTE_SWEEP) return tier->site;
    if (tier->reading.cause.code || (writes(kind) && tier->options.is_read_only)) return false;
    /* A lease that is held must still be renewed and given up, or others would wait in vain. */
    return kind != REMOTE_UPLOAD || clock_monotonic_ms() >= tier->writing.until_ms;
}

static void on_watch(uv_timer_t *timer);

void remote_queue_submit(struct remote_queue *tier, struct remote_op *op) {
    struct op_queue *op_queue = queue_for(tier, op);
    tier->awaited += is_awaited(op);
    tier->unfinished++;
    tier->op_count++;
    op->queued_ms = clock_monotonic_ms();
    pthread_mutex_lock(&tier->mutex);
    /* A renewal must not wait behind a batch of lookups. */
    if (op->kind == REMOTE_LEASE)
        DL_PREPEND(op_queue->queue, op);
    else
        DL_APPEND(op_queue->queue, op);
    pthread_t thread;
    if (++op_queue->queued > op_queue->idle_threads && op_queue->threads < op_queue->max_threads &&
        pthread_create(&thread, NULL, travel, op_queue) == 0) {
        pthread_detach(thread);
        tier->refcount++;
        op_queue->threads++;
        op_queue->idle_threads++;
    }
    pthread_mutex_unlock(&tier->mutex);
    pthread_cond_signal(&op_queue->has_work);
    if (!uv_is_active((uv_handle_t *)&tier->watch))
        uv_timer_start(&tier->watch, on_watch, WATCH_INTERVAL_MS, WATCH_INTERVAL_MS);
}

/* Trips that fail together count once. Chance keeps a cluster from coming back all at once. */
static void back_off(struct remote_queue *tier, struct back_off *state, const struct error *cause) {
    int64_t now_ms = clock_monotonic_ms();
    if (!state->cause.code)
        log_event(LEVEL_WARNING, "the remote cache %s: %s",
                  state == &tier->reading ? "is down" : "takes no writes", cause->text);
    state->cause = *cause;
    if (now_ms < state->until_ms) return;
    state->pause_ms = state->pause_ms ? 2 * state->pause_ms : FIRST_PAUSE_MS;
    if (state->pause_ms > LONGEST_PAUSE_MS) state->pause_ms = LONGEST_PAUSE_MS;
    state->until_ms = now_ms + state->pause_ms + randombytes_uniform((uint32_t)state->pause_ms / 4);
}

/* Only a real read shows that reading works, so a probe that gets through keeps the pause. */
static void note_success(struct remote_queue *tier, enum remote_op_kind kind) {
    tier->was_reached = true;
    if (kind == REMOTE_CHECK && tier->reading.cause.code) {
        log_event(LEVEL_INFO, "the remote cache is back");
        tier->reading.cause.code = ERROR_NONE;
        tier->reading.until_ms = 0;
    }
    if (kind == REMOTE_READ) tier->reading.pause_ms = 0;
    if (kind == REMOTE_UPLOAD) tier->writing = (struct back_off){0};
}

static void conclude(struct remote_queue *tier, struct remote_op *op, const struct error *failure) {
    op->is_done = true;
    tier->unfinished--;
    tier->awaited -= is_awaited(op);
    if (op->done) op->done(op, failure);
}

static void discard(struct remote_queue *tier, struct remote_op *op) {
    op->discard(op);
    tier->op_count--;
}

static void note_failure(struct remote_queue *tier, enum remote_op_kind kind,
                         const struct error *err) {
    if (kind == REMOTE_SWEEP) return;
    tier->failures++;
    if (writes(kind)) back_off(tier, &tier->writing, err);
    if (!writes(kind) || err->code == ERROR_TIMEOUT) back_off(tier, &tier->reading, err);
}

static bool is_overdue(const struct remote_queue *tier, const struct remote_op *op,
                       int64_t since_ms) {
    uint64_t limit_ms =
        tier->options.timeout_ms * (op->kind == REMOTE_UPLOAD ? UPLOAD_TIMEOUTS : 1);
    return op->kind != REMOTE_SWEEP && (uint64_t)(clock_monotonic_ms() - since_ms) >= limit_ms;
}

/* One in a queue is overdue only if its lane has stopped moving. */
static bool is_stuck(struct remote_queue *tier, const struct remote_op *op) {
    int64_t moved_ms = queue_for(tier, op)->moved_ms;
    return is_overdue(tier, op, moved_ms > op->queued_ms ? moved_ms : op->queued_ms);
}

static void fail_overdue(struct remote_queue *tier, struct remote_op *op) {
    struct error err;
    error_set(&err, ERROR_TIMEOUT, "no answer came in time; KILN_REMOTE_TIMEOUT is %g s",
              (double)tier->options.timeout_ms / 1000);
    note_failure(tier, op->kind, &err);
    conclude(tier, op, &err);
}

static struct remote_op *take_hopeless(struct remote_queue *tier, struct op_queue *op_queue) {
    pthread_mutex_lock(&tier->mutex);
    struct remote_op *op = op_queue->queue;
    while (op && remote_queue_accepts(tier, op->kind) && !is_stuck(tier, op)) op = op->next;
    if (op) {
        DL_DELETE(op_queue->queue, op);
        op_queue->queued--;
    }
    pthread_mutex_unlock(&tier->mutex);
    return op;
}

static void drop_hopeless(struct remote_queue *tier, struct op_queue *op_queue) {
    for (struct remote_op *op; (op = take_hopeless(tier, op_queue)); discard(tier, op)) {
        struct error cause = tier->reading.cause.code ? tier->reading.cause : tier->writing.cause;
        if (remote_queue_accepts(tier, op->kind))
            fail_overdue(tier, op);
        else
            conclude(tier, op, &cause);
    }
}

/* Only the loop frees a trip, so it is still there after the mutex is dropped. */
static struct remote_op *find_overdue(struct remote_queue *tier) {
    pthread_mutex_lock(&tier->mutex);
    struct remote_op *op = tier->running;
    while (op && (op->is_done || !is_overdue(tier, op, op->begun_ms))) op = op->next;
    pthread_mutex_unlock(&tier->mutex);
    return op;
}

struct probe {
    struct remote_op op;
    struct remote_queue *tier;
};

static bool send_probe(struct remote_op *op, struct remote *remote, struct error *err) {
    (void)op;
    struct block *object = NULL;
    bool ok = remote_get(remote, slot_name(&(struct remote_address){0}, 0).text, &object, err);
    block_unref(object);
    return ok;
}

static void on_probed(struct remote_op *op, const struct error *failure) {
    (void)failure;
    CONTAINER_OF(op, struct probe, op)->tier->is_probing = false;
}

static void free_probe(struct remote_op *op) {
    free(CONTAINER_OF(op, struct probe, op));
}

static void on_watch(uv_timer_t *timer) {
    struct remote_queue *tier = CONTAINER_OF(timer, struct remote_queue, watch);
    for (struct remote_op *op; (op = find_overdue(tier));) fail_overdue(tier, op);
    drop_hopeless(tier, &tier->quick);
    drop_hopeless(tier, &tier->slow);
    bool is_down = tier->reading.cause.code;
    if (is_down && !tier->is_probing && clock_monotonic_ms() >= tier->reading.until_ms) {
        struct probe *probe = must(malloc(sizeof *probe));
        *probe = (struct probe){{REMOTE_CHECK, send_probe, on_probed, .discard = free_probe}, tier};
        tier->is_probing = true;
        remote_queue_submit(tier, &probe->op);
    }
    if (!is_down && !tier->unfinished) uv_timer_stop(timer);
}

static void on_ending(uv_async_t *ending) {
    struct remote_queue *tier = CONTAINER_OF(ending, struct remote_queue, ending);
    pthread_mutex_lock(&tier->mutex);
    struct remote_op *ended = tier->ended, *op, *next;
    tier->ended = NULL;
    pthread_mutex_unlock(&tier->mutex);
    DL_FOREACH_SAFE (ended, op, next) {
        if (!op->is_done) {
            if (op->err.code)
                note_failure(tier, op->kind, &op->err);
            else
                note_success(tier, op->kind);
            conclude(tier, op, op->err.code ? &op->err : NULL);
        }
        discard(tier, op);
    }
}

struct remote_queue *remote_queue_new(uv_loop_t *loop) {
    struct remote_queue *tier = must(malloc(sizeof *tier));
    *tier = (struct remote_queue){
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .refcount = 2,
        .quick = {tier, .max_threads = QUICK_THREADS, .has_work = PTHREAD_COND_INITIALIZER},
        .slow = {tier, .max_threads = SLOW_THREADS, .has_work = PTHREAD_COND_INITIALIZER}};
    /* Neither keeps the loop running, since a thread may never come back from a dead server. */
    uv_async_init(loop, &tier->ending, on_ending);
    uv_unref((uv_handle_t *)&tier->ending);
    uv_timer_init(loop, &tier->watch);
    uv_unref((uv_handle_t *)&tier->watch);
    tier->ending.data = tier->watch.data = tier;
    return tier;
}

void remote_queue_open(struct remote_queue *tier, const char *url, const char *shown_url,
                       const struct remote_options *options) {
    tier->options = *options;
    text_format(tier->url, sizeof tier->url, "%s", shown_url);
    tier->site = remote_config_new(url, options, &tier->unusable);
}

static void on_handle_closed(uv_handle_t *handle) {
    let_go(handle->data);
}

void remote_queue_close(struct remote_queue *tier) {
    pthread_mutex_lock(&tier->mutex);
    tier->is_closed = true;
    pthread_cond_broadcast(&tier->quick.has_work);
    pthread_cond_broadcast(&tier->slow.has_work);
    pthread_mutex_unlock(&tier->mutex);
    uv_close((uv_handle_t *)&tier->ending, on_handle_closed);
    uv_close((uv_handle_t *)&tier->watch, on_handle_closed);
}
