/* Streams, and waiting for them. Their device's context must be current. */
#pragma once

#include "client/gpu/driver.h"

struct gpu_stream {
    cu_stream handle;
    uint64_t thread; /* whose, for the handle that means another stream on each thread; else 0 */
};

struct gpu_stream stream_of(void *handle);

static inline bool stream_equals(struct gpu_stream a, struct gpu_stream b) {
    return a.handle == b.handle && a.thread == b.thread;
}

/* A handle by which this thread can put work after all that the stream has. */
cu_stream stream_tail(struct gpu_stream stream);

/* Has what `later` gets from now on wait for what `earlier` has now. */
bool stream_wait_for(struct gpu_stream later, struct gpu_stream earlier, struct error *err);
bool stream_synchronize(struct gpu_stream stream, struct error *err);
