/* The loop's way to the remote cache. Trips run on threads of their own, so that a stalled server
 * takes none from the store, and the loop stops waiting for one that is overdue.
 *
 * After a failure the tier is down, and costs no request anything, until a probe in the background
 * gets through. A refusal to write pauses only uploads. */
#pragma once

#include <pthread.h>
#include <uv.h>

#include "cache/remote/remote.h"

enum trip_kind {
    TRIP_READ,
    TRIP_LEASE,
    TRIP_UPLOAD, /* has longer */
    /* These go even while the tier is down, and a drain does not wait for them. */
    TRIP_CHECK,
    TRIP_SWEEP, /* has no deadline */
};

struct trip {
    enum trip_kind kind;
    bool (*work)(struct trip *trip, struct remote *remote, struct error *err); /* off the loop */

    /* On the loop, once; may be NULL. After a `failure`, `work` may not have run, or still be
     * running. */
    void (*done)(struct trip *trip, const struct error *failure);

    /* On the loop, when both of those are over. */
    void (*discard)(struct trip *trip);

    /* The tier's. */
    int64_t queued_ms, begun_ms;
    bool is_done;
    struct error err;
    struct trip *prev, *next;
};

struct lane {
    struct tier *tier;
    struct trip *queue;
    size_t queued, threads, idle_threads, most_threads;
    int64_t moved_ms; /* when a trip last ended */
    pthread_cond_t has_work;
};

struct back_off {
    struct error cause; /* ERROR_NONE while all is well */
    int64_t pause_ms, until_ms;
};

struct tier {
    struct remote_site *site; /* NULL if there is none, or it is unusable */
    struct error unusable;
    struct remote_options options;
    char url[2048]; /* as it may be shown; "" if there is none */

    struct back_off reading, writing;
    bool was_reached, is_probing;
    uint64_t failures;
    size_t trips;               /* that have not been discarded */
    size_t unfinished, awaited; /* those of them that are not done; the second by a drain */
    size_t uploads;
    uint64_t upload_bytes;

    /* Guards the lists, the lanes, these two, and each trip's `begun_ms`. */
    pthread_mutex_t mutex;
    bool is_closed;
    size_t refcount; /* its threads and handles; the last frees it */
    struct lane quick, slow;
    struct trip *running, *ended;
    uv_async_t ending;
    uv_timer_t watch;
};

/* Until it is opened, it is a tier that is not there. */
struct tier *tier_new(uv_loop_t *loop);

/* On failure it keeps the error, and stays unusable. */
void tier_open(struct tier *tier, const char *url, const char *shown_url,
               const struct remote_options *options);

/* It must have no trips. Its threads end, and it is freed, in their own time. */
void tier_close(struct tier *tier);

/* Whether such a trip would be made now. */
bool tier_takes(const struct tier *tier, enum trip_kind kind);

/* It must be one that the tier takes. Nothing is called back before this returns. */
void tier_submit(struct tier *tier, struct trip *trip);
