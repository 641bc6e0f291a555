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

static bool writes(enum trip_kind kind) {
    return kind == TRIP_LEASE || kind == TRIP_UPLOAD;
}

static bool is_awaited(const struct trip *trip) {
    return trip->kind != TRIP_CHECK && trip->kind != TRIP_SWEEP;
}

static struct lane *lane_for(struct tier *tier, const struct trip *trip) {
    return trip->kind == TRIP_UPLOAD || trip->kind == TRIP_SWEEP ? &tier->slow : &tier->quick;
}

static void let_go(struct tier *tier) {
    pthread_mutex_lock(&tier->mutex);
    bool was_last = --tier->refcount == 0;
    pthread_mutex_unlock(&tier->mutex);
    if (!was_last) return;
    remote_site_free(tier->site);
    pthread_cond_destroy(&tier->quick.has_work);
    pthread_cond_destroy(&tier->slow.has_work);
    pthread_mutex_destroy(&tier->mutex);
    free(tier);
}

static void *travel(void *context) {
    struct lane *lane = context;
    struct tier *tier = lane->tier;
    struct remote *remote = must(remote_new(tier->site));
    pthread_mutex_lock(&tier->mutex);
    for (;;) {
        while (!lane->queue && !tier->is_closed) pthread_cond_wait(&lane->has_work, &tier->mutex);
        if (tier->is_closed) break;
        struct trip *trip = lane->queue;
        DL_DELETE(lane->queue, trip);
        DL_APPEND(tier->running, trip);
        lane->queued--;
        lane->idle_threads--;
        trip->begun_ms = clock_monotonic_ms();
        pthread_mutex_unlock(&tier->mutex);

        if (trip->work(trip, remote, &trip->err)) trip->err.code = ERROR_NONE;

        pthread_mutex_lock(&tier->mutex);
        DL_DELETE(tier->running, trip);
        DL_APPEND(tier->ended, trip);
        lane->idle_threads++;
        lane->moved_ms = clock_monotonic_ms();
        uv_async_send(&tier->ending);
    }
    pthread_mutex_unlock(&tier->mutex);
    remote_free(remote);
    let_go(tier);
    return NULL;
}

bool tier_takes(const struct tier *tier, enum trip_kind kind) {
    if (!tier->site || kind == TRIP_CHECK || kind == TRIP_SWEEP) return tier->site;
    if (tier->reading.cause.code || (writes(kind) && tier->options.is_read_only)) return false;
    /* A lease that is held must still be renewed and given up, or others would wait in vain. */
    return kind != TRIP_UPLOAD || clock_monotonic_ms() >= tier->writing.until_ms;
}

static void on_watch(uv_timer_t *timer);

void tier_submit(struct tier *tier, struct trip *trip) {
    struct lane *lane = lane_for(tier, trip);
    tier->awaited += is_awaited(trip);
    tier->unfinished++;
    tier->trips++;
    trip->queued_ms = clock_monotonic_ms();
    pthread_mutex_lock(&tier->mutex);
    /* A renewal must not wait behind a batch of lookups. */
    if (trip->kind == TRIP_LEASE)
        DL_PREPEND(lane->queue, trip);
    else
        DL_APPEND(lane->queue, trip);
    pthread_t thread;
    if (++lane->queued > lane->idle_threads && lane->threads < lane->most_threads &&
        pthread_create(&thread, NULL, travel, lane) == 0) {
        pthread_detach(thread);
        tier->refcount++;
        lane->threads++;
        lane->idle_threads++;
    }
    pthread_mutex_unlock(&tier->mutex);
    pthread_cond_signal(&lane->has_work);
    if (!uv_is_active((uv_handle_t *)&tier->watch))
        uv_timer_start(&tier->watch, on_watch, WATCH_INTERVAL_MS, WATCH_INTERVAL_MS);
}

/* Trips that fail together count once. Chance keeps a cluster from coming back all at once. */
static void back_off(struct tier *tier, struct back_off *state, const struct error *cause) {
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
static void note_success(struct tier *tier, enum trip_kind kind) {
    tier->was_reached = true;
    if (kind == TRIP_CHECK && tier->reading.cause.code) {
        log_event(LEVEL_INFO, "the remote cache is back");
        tier->reading.cause.code = ERROR_NONE;
        tier->reading.until_ms = 0;
    }
    if (kind == TRIP_READ) tier->reading.pause_ms = 0;
    if (kind == TRIP_UPLOAD) tier->writing = (struct back_off){0};
}

static void conclude(struct tier *tier, struct trip *trip, const struct error *failure) {
    trip->is_done = true;
    tier->unfinished--;
    tier->awaited -= is_awaited(trip);
    if (trip->done) trip->done(trip, failure);
}

static void discard(struct tier *tier, struct trip *trip) {
    trip->discard(trip);
    tier->trips--;
}

static void note_failure(struct tier *tier, enum trip_kind kind, const struct error *err) {
    if (kind == TRIP_SWEEP) return;
    tier->failures++;
    if (writes(kind)) back_off(tier, &tier->writing, err);
    if (!writes(kind) || err->code == ERROR_TIMEOUT) back_off(tier, &tier->reading, err);
}

static bool is_overdue(const struct tier *tier, const struct trip *trip, int64_t since_ms) {
    uint64_t limit_ms =
        tier->options.timeout_ms * (trip->kind == TRIP_UPLOAD ? UPLOAD_TIMEOUTS : 1);
    return trip->kind != TRIP_SWEEP && (uint64_t)(clock_monotonic_ms() - since_ms) >= limit_ms;
}

/* One in a queue is overdue only if its lane has stopped moving. */
static bool is_stuck(struct tier *tier, const struct trip *trip) {
    int64_t moved_ms = lane_for(tier, trip)->moved_ms;
    return is_overdue(tier, trip, moved_ms > trip->queued_ms ? moved_ms : trip->queued_ms);
}

static void fail_overdue(struct tier *tier, struct trip *trip) {
    struct error err;
    error_set(&err, ERROR_TIMEOUT, "no answer came in time; KILN_REMOTE_TIMEOUT is %g s",
              (double)tier->options.timeout_ms / 1000);
    note_failure(tier, trip->kind, &err);
    conclude(tier, trip, &err);
}

static struct trip *take_hopeless(struct tier *tier, struct lane *lane) {
    pthread_mutex_lock(&tier->mutex);
    struct trip *trip = lane->queue;
    while (trip && tier_takes(tier, trip->kind) && !is_stuck(tier, trip)) trip = trip->next;
    if (trip) {
        DL_DELETE(lane->queue, trip);
        lane->queued--;
    }
    pthread_mutex_unlock(&tier->mutex);
    return trip;
}

static void drop_hopeless(struct tier *tier, struct lane *lane) {
    for (struct trip *trip; (trip = take_hopeless(tier, lane)); discard(tier, trip)) {
        struct error cause = tier->reading.cause.code ? tier->reading.cause : tier->writing.cause;
        if (tier_takes(tier, trip->kind))
            fail_overdue(tier, trip);
        else
            conclude(tier, trip, &cause);
    }
}

/* Only the loop frees a trip, so it is still there after the mutex is dropped. */
static struct trip *find_overdue(struct tier *tier) {
    pthread_mutex_lock(&tier->mutex);
    struct trip *trip = tier->running;
    while (trip && (trip->is_done || !is_overdue(tier, trip, trip->begun_ms))) trip = trip->next;
    pthread_mutex_unlock(&tier->mutex);
    return trip;
}

struct probe {
    struct trip trip;
    struct tier *tier;
};

static bool send_probe(struct trip *trip, struct remote *remote, struct error *err) {
    (void)trip;
    struct block *object = NULL;
    bool ok = remote_get(remote, slot_name(&(struct address){0}, 0).text, &object, err);
    block_unref(object);
    return ok;
}

static void on_probed(struct trip *trip, const struct error *failure) {
    (void)failure;
    CONTAINER_OF(trip, struct probe, trip)->tier->is_probing = false;
}

static void free_probe(struct trip *trip) {
    free(CONTAINER_OF(trip, struct probe, trip));
}

static void on_watch(uv_timer_t *timer) {
    struct tier *tier = CONTAINER_OF(timer, struct tier, watch);
    for (struct trip *trip; (trip = find_overdue(tier));) fail_overdue(tier, trip);
    drop_hopeless(tier, &tier->quick);
    drop_hopeless(tier, &tier->slow);
    bool is_down = tier->reading.cause.code;
    if (is_down && !tier->is_probing && clock_monotonic_ms() >= tier->reading.until_ms) {
        struct probe *probe = must(malloc(sizeof *probe));
        *probe = (struct probe){{TRIP_CHECK, send_probe, on_probed, .discard = free_probe}, tier};
        tier->is_probing = true;
        tier_submit(tier, &probe->trip);
    }
    if (!is_down && !tier->unfinished) uv_timer_stop(timer);
}

static void on_ending(uv_async_t *ending) {
    struct tier *tier = CONTAINER_OF(ending, struct tier, ending);
    pthread_mutex_lock(&tier->mutex);
    struct trip *ended = tier->ended, *trip, *next;
    tier->ended = NULL;
    pthread_mutex_unlock(&tier->mutex);
    DL_FOREACH_SAFE (ended, trip, next) {
        if (!trip->is_done) {
            if (trip->err.code)
                note_failure(tier, trip->kind, &trip->err);
            else
                note_success(tier, trip->kind);
            conclude(tier, trip, trip->err.code ? &trip->err : NULL);
        }
        discard(tier, trip);
    }
}

struct tier *tier_new(uv_loop_t *loop) {
    struct tier *tier = must(malloc(sizeof *tier));
    *tier = (struct tier){
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .refcount = 2,
        .quick = {tier, .most_threads = QUICK_THREADS, .has_work = PTHREAD_COND_INITIALIZER},
        .slow = {tier, .most_threads = SLOW_THREADS, .has_work = PTHREAD_COND_INITIALIZER}};
    /* Neither keeps the loop running, since a thread may never come back from a dead server. */
    uv_async_init(loop, &tier->ending, on_ending);
    uv_unref((uv_handle_t *)&tier->ending);
    uv_timer_init(loop, &tier->watch);
    uv_unref((uv_handle_t *)&tier->watch);
    tier->ending.data = tier->watch.data = tier;
    return tier;
}

void tier_open(struct tier *tier, const char *url, const char *shown_url,
               const struct remote_options *options) {
    tier->options = *options;
    text_format(tier->url, sizeof tier->url, "%s", shown_url);
    tier->site = remote_site_new(url, options, &tier->unusable);
}

static void on_handle_closed(uv_handle_t *handle) {
    let_go(handle->data);
}

void tier_close(struct tier *tier) {
    pthread_mutex_lock(&tier->mutex);
    tier->is_closed = true;
    pthread_cond_broadcast(&tier->quick.has_work);
    pthread_cond_broadcast(&tier->slow.has_work);
    pthread_mutex_unlock(&tier->mutex);
    uv_close((uv_handle_t *)&tier->ending, on_handle_closed);
    uv_close((uv_handle_t *)&tier->watch, on_handle_closed);
}
