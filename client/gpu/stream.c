#include "client/gpu/stream.h"

#include <kiln_gpu.h>

#include "client/gpu/device.h"
#include "client/lib/public.h"

/* Unlike a pthread_t, the number is never reused. */
static uint64_t this_thread(void) {
    static _Atomic uint64_t last;
    static _Thread_local uint64_t number;
    if (!number) number = ++last;
    return number;
}

struct gpu_stream stream_of(void *handle) {
    if ((uintptr_t)handle == STREAM_LEGACY) handle = NULL;
    return (struct gpu_stream){handle, (uintptr_t)handle == STREAM_PER_THREAD ? this_thread() : 0};
}

/* Another thread's per-thread stream has no handle here, but the legacy stream waits for it. */
cu_stream stream_tail(struct gpu_stream stream) {
    return stream.thread && stream.thread != this_thread() ? NULL : stream.handle;
}

/* Makes the work that `later` gets from now on wait for the work that `earlier` has now. An event
 * may be destroyed while it is waited for. */
static bool stream_wait_for(struct gpu_stream later, struct gpu_stream earlier, struct error *err) {
    if (stream_equals(later, earlier)) return true;
    cu_event event;
    if (!CU(err, cuEventCreate, &event, EVENT_UNTIMED)) return false;
    bool ok = CU(err, cuEventRecord, event, stream_tail(earlier)) &&
              CU(err, cuStreamWaitEvent, later.handle, event, 0);
    driver.cuEventDestroy(event);
    return ok;
}

/* The legacy stream is only sure to wait for others when something is put in it. */
bool stream_synchronize(struct gpu_stream stream, struct error *err) {
    cu_stream tail = stream_tail(stream);
    bool ok = tail == stream.handle || stream_wait_for(stream_of(tail), stream, err);
    return CU(err, cuStreamSynchronize, tail) && ok;
}

static unsigned index_of(const struct stream_users *users, struct gpu_stream stream) {
    unsigned index = 0;
    while (index < users->count && !stream_equals(users->streams[index], stream)) index++;
    return index;
}

static bool add_writer(struct stream_users *users, struct gpu_stream stream, struct error *err) {
    for (unsigned i = 0; i < users->count; i++)
        if (!stream_wait_for(stream, users->streams[i], err)) return false;
    users->streams[0] = stream;
    users->count = 1;
    users->first_writes = true;
    return true;
}

bool stream_users_add(struct stream_users *users, struct gpu_stream stream, bool writes,
                      struct error *err) {
    if (writes) return add_writer(users, stream, err);
    if (index_of(users, stream) < users->count) return true;
    if (users->first_writes && !stream_wait_for(stream, users->streams[0], err)) return false;
    /* The new stream waits for the last reader, and so can take its place. */
    if (users->count == MAX_STREAM_USERS) {
        if (!stream_wait_for(stream, users->streams[MAX_STREAM_USERS - 1], err)) return false;
        users->count--;
    }
    users->streams[users->count++] = stream;
    return true;
}

bool stream_users_remove(struct stream_users *users, struct gpu_stream stream, struct error *err) {
    unsigned index = index_of(users, stream);
    if (index == users->count) return true;
    if (!stream_synchronize(stream, err)) return false;
    if (index == 0) users->first_writes = false;
    users->streams[index] = users->streams[--users->count];
    return true;
}

kiln_status kiln_stream_wait(void *stream, kiln_error *err) {
    struct error cause;
    struct device_scope scope;
    bool ok = device_enter(KILN_CURRENT_DEVICE, &scope, &cause) &&
              stream_synchronize(stream_of(stream), &cause);
    device_leave(&scope);
    return public_status(ok, &cause, err);
}
