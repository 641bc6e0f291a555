#include "daemon/remote/remote_queue.h"

#include <stdlib.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"
#include "cache/remote/remote_entry.h"

#define FAST_THREADS 8
#define SLOW_THREADS 2
#define UPLOAD_TIMEOUT_FACTOR 12
#define TIMER_INTERVAL_MS 100

/* Within one operation. Each pause is four times the last. */
#define MAX_TRIES 3
#define FIRST_RETRY_MS 10

/* After an operation has failed. Each pause is twice the last. */
#define FIRST_READ_PAUSE_MS 1000
#define FIRST_WRITE_PAUSE_MS 250
#define MAX_SHORT_PAUSE_MS 1000
#define MAX_PAUSE_MS 60000

static bool writes(enum remote_op_kind kind) {
    return kind == REMOTE_LEASE || kind == REMOTE_UPLOAD;
}

static bool is_awaited(const struct remote_op *op) {
    return op->kind != REMOTE_CHECK && op->kind != REMOTE_GC;
}

static struct remote_threads *threads_for(struct remote_queue *queue, const struct remote_op *op) {
    return op->kind == REMOTE_UPLOAD || op->kind == REMOTE_GC ? &queue->slow : &queue->fast;
}

static void queue_unref(struct remote_queue *queue) {
    pthread_mutex_lock(&queue->mutex);
    bool was_last = --queue->refcount == 0;
    pthread_mutex_unlock(&queue->mutex);
    if (!was_last) return;
    remote_config_free(queue->config);
    pthread_cond_destroy(&queue->fast.has_work);
    pthread_cond_destroy(&queue->slow.has_work);
    pthread_mutex_destroy(&queue->mutex);
    free(queue);
}

/* A busy server, such as S3 with its 503, fails single calls. */
static void run_op(struct remote_op *op, struct remote *remote) {
    unsigned pause_ms = FIRST_RETRY_MS;
    for (int tries = 1; !op->work(op, remote, &op->err); tries++, pause_ms *= 4) {
        if (op->err.code != ERROR_IO || op->kind == REMOTE_GC || tries == MAX_TRIES) return;
        clock_sleep_ms(pause_ms / 2 + randombytes_uniform(pause_ms));
    }
    op->err.code = ERROR_NONE;
}

static void *run_ops(void *context) {
    struct remote_threads *threads = context;
    struct remote_queue *queue = threads->queue;
    struct remote *remote = must(remote_new(queue->config));
    pthread_mutex_lock(&queue->mutex);
    for (;;) {
        while (!threads->waiting && !queue->is_closed)
            pthread_cond_wait(&threads->has_work, &queue->mutex);
        if (queue->is_closed) break;
        struct remote_op *op = threads->waiting;
        DL_DELETE(threads->waiting, op);
        DL_APPEND(queue->running, op);
        threads->waiting_count--;
        threads->idle_count--;
        op->begun_ms = clock_monotonic_ms();
        pthread_mutex_unlock(&queue->mutex);

        run_op(op, remote);

        pthread_mutex_lock(&queue->mutex);
        DL_DELETE(queue->running, op);
        DL_APPEND(queue->ended, op);
        threads->idle_count++;
        threads->progress_ms = clock_monotonic_ms();
        uv_async_send(&queue->op_ended);
    }
    pthread_mutex_unlock(&queue->mutex);
    remote_free(remote);
    queue_unref(queue);
    return NULL;
}

bool remote_queue_accepts(const struct remote_queue *queue, enum remote_op_kind kind) {
    if (!queue->config) return false;
    if (kind == REMOTE_CHECK || kind == REMOTE_GC) return true;
    return !queue->reading.cause.code && !(writes(kind) && queue->options.is_read_only);
}

bool remote_queue_takes_retries(const struct remote_queue *queue) {
    return remote_queue_accepts(queue, REMOTE_UPLOAD) &&
           clock_monotonic_ms() >= queue->writing.until_ms;
}

bool remote_queue_grants_leases(const struct remote_queue *queue) {
    int64_t now_ms = clock_monotonic_ms();
    if (queue->new_upload_has_failed && now_ms < queue->writing.until_ms) return false;
    return remote_queue_accepts(queue, REMOTE_LEASE) && now_ms >= queue->leasing.until_ms;
}

/* A server that is silent takes a whole timeout for each try. */
static bool pause_is_short(const struct back_off *state) {
    return !state->cause.code ||
           (state->cause.code != ERROR_TIMEOUT && state->pause_ms <= MAX_SHORT_PAUSE_MS);
}

bool remote_queue_pause_is_short(const struct remote_queue *queue) {
    return pause_is_short(&queue->reading) && pause_is_short(&queue->writing);
}

bool remote_queue_is_failing(const struct remote_queue *queue) {
    return queue->reading.cause.code || queue->writing.cause.code;
}

void remote_queue_end_pauses(struct remote_queue *queue) {
    queue->reading = queue->writing = (struct back_off){0};
}

static void on_timer(uv_timer_t *timer);

void remote_queue_submit(struct remote_queue *queue, struct remote_op *op) {
    struct remote_threads *threads = threads_for(queue, op);
    if (is_awaited(op)) queue->awaited++;
    queue->unfinished++;
    queue->op_count++;
    op->queued_ms = clock_monotonic_ms();
    pthread_mutex_lock(&queue->mutex);
    /* A renewal must not wait behind a batch of lookups. */
    if (op->kind == REMOTE_LEASE)
        DL_PREPEND(threads->waiting, op);
    else
        DL_APPEND(threads->waiting, op);
    pthread_t thread;
    if (++threads->waiting_count > threads->idle_count && threads->count < threads->max_count &&
        pthread_create(&thread, NULL, run_ops, threads) == 0) {
        pthread_detach(thread);
        queue->refcount++;
        threads->count++;
        threads->idle_count++;
    }
    pthread_mutex_unlock(&queue->mutex);
    pthread_cond_signal(&threads->has_work);
    if (!uv_is_active((uv_handle_t *)&queue->timer))
        uv_timer_start(&queue->timer, on_timer, TIMER_INTERVAL_MS, TIMER_INTERVAL_MS);
}

/* Operations that fail together count once. Jitter keeps a cluster from retrying all at once. */
static void back_off(struct back_off *state, int64_t first_pause_ms, const char *problem,
                     const struct error *cause) {
    int64_t now_ms = clock_monotonic_ms();
    if (!state->cause.code)
        log_event(LEVEL_WARNING, "the remote cache %s: %s", problem, cause->text);
    state->cause = *cause;
    if (now_ms < state->until_ms) return;
    state->pause_ms = state->pause_ms ? 2 * state->pause_ms : first_pause_ms;
    if (state->pause_ms > MAX_PAUSE_MS) state->pause_ms = MAX_PAUSE_MS;
    state->until_ms = now_ms + state->pause_ms + randombytes_uniform((uint32_t)state->pause_ms / 4);
}

/* Only a real read shows that reading works, so a probe that gets through keeps the pause. */
static void note_success(struct remote_queue *queue, enum remote_op_kind kind) {
    queue->was_reached = true;
    if (kind == REMOTE_CHECK && queue->reading.cause.code) {
        log_event(LEVEL_INFO, "the remote cache is back");
        queue->reading.cause.code = ERROR_NONE;
        queue->reading.until_ms = 0;
    }
    if (kind == REMOTE_READ) queue->reading.pause_ms = 0;
    if (kind == REMOTE_UPLOAD) queue->writing = (struct back_off){0};
    if (kind == REMOTE_UPLOAD) queue->new_upload_has_failed = false;
    if (kind == REMOTE_LEASE) queue->leasing = (struct back_off){0};
}

static void complete(struct remote_queue *queue, struct remote_op *op,
                     const struct error *failure) {
    op->is_done = true;
    queue->unfinished--;
    if (is_awaited(op)) queue->awaited--;
    if (op->done) op->done(op, failure);
}

static void release(struct remote_queue *queue, struct remote_op *op) {
    if (op->release)
        op->release(op);
    else
        free(op);
    queue->op_count--;
}

static void note_failure(struct remote_queue *queue, const struct remote_op *op,
                         const struct error *err) {
    enum remote_op_kind kind = op->kind;
    if (kind == REMOTE_GC) return;
    queue->failures++;
    if (kind == REMOTE_UPLOAD && !op->is_retry) queue->new_upload_has_failed = true;
    if (kind == REMOTE_UPLOAD)
        back_off(&queue->writing, FIRST_WRITE_PAUSE_MS, "takes no writes", err);
    if (kind == REMOTE_LEASE)
        back_off(&queue->leasing, FIRST_WRITE_PAUSE_MS, "gives no leases", err);
    if (!writes(kind) || err->code == ERROR_TIMEOUT)
        back_off(&queue->reading, FIRST_READ_PAUSE_MS, "is down", err);
}

static bool is_overdue(const struct remote_queue *queue, const struct remote_op *op,
                       int64_t since_ms) {
    uint64_t limit_ms =
        queue->options.timeout_ms * (op->kind == REMOTE_UPLOAD ? UPLOAD_TIMEOUT_FACTOR : 1);
    return op->kind != REMOTE_GC && (uint64_t)(clock_monotonic_ms() - since_ms) >= limit_ms;
}

/* A waiting operation is overdue only if its threads have stopped making progress. */
static bool is_stuck(struct remote_queue *queue, const struct remote_op *op) {
    int64_t progress_ms = threads_for(queue, op)->progress_ms;
    return is_overdue(queue, op, progress_ms > op->queued_ms ? progress_ms : op->queued_ms);
}

static void fail_overdue(struct remote_queue *queue, struct remote_op *op) {
    struct error err;
    error_set(&err, ERROR_TIMEOUT, "no answer came in time; KILN_REMOTE_TIMEOUT is %g s",
              (double)queue->options.timeout_ms / 1000);
    note_failure(queue, op, &err);
    complete(queue, op, &err);
}

static struct remote_op *take_failed(struct remote_queue *queue, struct remote_threads *threads) {
    pthread_mutex_lock(&queue->mutex);
    struct remote_op *op = threads->waiting;
    while (op && remote_queue_accepts(queue, op->kind) && !is_stuck(queue, op)) op = op->next;
    if (op) {
        DL_DELETE(threads->waiting, op);
        threads->waiting_count--;
    }
    pthread_mutex_unlock(&queue->mutex);
    return op;
}

static void fail_waiting_ops(struct remote_queue *queue, struct remote_threads *threads) {
    for (struct remote_op *op; (op = take_failed(queue, threads)); release(queue, op)) {
        struct error cause = queue->reading.cause;
        if (remote_queue_accepts(queue, op->kind))
            fail_overdue(queue, op);
        else
            complete(queue, op, &cause);
    }
}

/* Only the loop frees an operation, so it is still there after the mutex is dropped. */
static struct remote_op *find_overdue(struct remote_queue *queue) {
    pthread_mutex_lock(&queue->mutex);
    struct remote_op *op = queue->running;
    while (op && (op->is_done || !is_overdue(queue, op, op->begun_ms))) op = op->next;
    pthread_mutex_unlock(&queue->mutex);
    return op;
}

bool remote_op_collect(struct remote_op *op, struct remote *remote, struct error *err) {
    return remote_gc_run(remote, &op->gc, err);
}

static bool send_probe(struct remote_op *op, struct remote *remote, struct error *err) {
    (void)op;
    struct block *object = NULL;
    bool ok = remote_get(remote, slot_name(&(struct remote_address){0}, 0).text, &object, err);
    block_unref(object);
    return ok;
}

static void on_probed(struct remote_op *op, const struct error *failure) {
    (void)failure;
    struct remote_queue *queue = op->owner;
    queue->is_probing = false;
}

static void on_timer(uv_timer_t *timer) {
    struct remote_queue *queue = CONTAINER_OF(timer, struct remote_queue, timer);
    for (struct remote_op *op; (op = find_overdue(queue));) fail_overdue(queue, op);
    fail_waiting_ops(queue, &queue->fast);
    fail_waiting_ops(queue, &queue->slow);
    bool is_down = queue->reading.cause.code;
    if (is_down && !queue->is_probing && clock_monotonic_ms() >= queue->reading.until_ms) {
        struct remote_op *probe = must(malloc(sizeof *probe));
        *probe = (struct remote_op){
            .kind = REMOTE_CHECK, .work = send_probe, .done = on_probed, .owner = queue};
        queue->is_probing = true;
        remote_queue_submit(queue, probe);
    }
    if (!is_down && !queue->unfinished) uv_timer_stop(timer);
}

static void on_op_ended(uv_async_t *op_ended) {
    struct remote_queue *queue = CONTAINER_OF(op_ended, struct remote_queue, op_ended);
    pthread_mutex_lock(&queue->mutex);
    struct remote_op *ended = queue->ended, *op, *next;
    queue->ended = NULL;
    pthread_mutex_unlock(&queue->mutex);
    DL_FOREACH_SAFE (ended, op, next) {
        if (!op->is_done) {
            if (op->err.code)
                note_failure(queue, op, &op->err);
            else
                note_success(queue, op->kind);
            complete(queue, op, op->err.code ? &op->err : NULL);
        }
        release(queue, op);
    }
}

struct remote_queue *remote_queue_new(uv_loop_t *loop) {
    struct remote_queue *queue = must(malloc(sizeof *queue));
    *queue = (struct remote_queue){
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .refcount = 2,
        .fast = {queue, .max_count = FAST_THREADS, .has_work = PTHREAD_COND_INITIALIZER},
        .slow = {queue, .max_count = SLOW_THREADS, .has_work = PTHREAD_COND_INITIALIZER}};
    /* Neither handle keeps the loop running, since a dead server may hold a thread for ever. */
    uv_async_init(loop, &queue->op_ended, on_op_ended);
    uv_unref((uv_handle_t *)&queue->op_ended);
    uv_timer_init(loop, &queue->timer);
    uv_unref((uv_handle_t *)&queue->timer);
    queue->op_ended.data = queue->timer.data = queue;
    return queue;
}

static void on_handle_closed(uv_handle_t *handle) {
    queue_unref(handle->data);
}

void remote_queue_close(struct remote_queue *queue) {
    pthread_mutex_lock(&queue->mutex);
    queue->is_closed = true;
    pthread_cond_broadcast(&queue->fast.has_work);
    pthread_cond_broadcast(&queue->slow.has_work);
    pthread_mutex_unlock(&queue->mutex);
    uv_close((uv_handle_t *)&queue->op_ended, on_handle_closed);
    uv_close((uv_handle_t *)&queue->timer, on_handle_closed);
}
