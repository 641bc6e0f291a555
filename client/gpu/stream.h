/* Streams, and waiting for them. Their device's context must be current. */
#pragma once

#include "client/gpu/driver.h"

struct gpu_stream {
    cu_stream handle;
    uint64_t thread; /* for the per-thread stream, whose it is; else 0 */
};

struct gpu_stream stream_of(void *handle);

static inline bool stream_equals(struct gpu_stream a, struct gpu_stream b) {
    return a.handle == b.handle && a.thread == b.thread;
}

/* A handle by which this thread can put work after all that the stream has. */
cu_stream stream_tail(struct gpu_stream stream);

bool stream_synchronize(struct gpu_stream stream, struct error *err);

#define MAX_STREAM_USERS 8

/* The streams that may still be at work on some device memory. Nothing is recorded when work is put
 * in a stream, since an event costs a good part of a launch. Only when a second stream comes is it
 * made to wait, for all the work that the first has by then. */
struct stream_users {
    struct gpu_stream streams[MAX_STREAM_USERS];
    unsigned count;
    bool first_writes; /* the others only read, and already wait for its write */
};

/* Call this before putting the work in `stream`. */
bool stream_users_add(struct stream_users *users, struct gpu_stream stream, bool writes,
                      struct error *err);

/* Waits for the stream, if it is among the users, and forgets it. */
bool stream_users_remove(struct stream_users *users, struct gpu_stream stream, struct error *err);
