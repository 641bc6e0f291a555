#include "client/gpu/stream.h"

#include <kiln_gpu.h>
#include <stdatomic.h>

#include "client/gpu/device.h"
#include "client/lib/public.h"

/* Unlike a pthread_t, it is never used again. */
static uint64_t this_thread(void) {
    static _Atomic uint64_t last;
    static _Thread_local uint64_t number;
    return number ? number : (number = ++last);
}

struct gpu_stream stream_of(void *handle) {
    if ((uintptr_t)handle == STREAM_LEGACY) handle = NULL;
    return (struct gpu_stream){handle, (uintptr_t)handle == STREAM_PER_THREAD ? this_thread() : 0};
}

/* Another thread's own stream has no name here, but the legacy stream waits for it. */
cu_stream stream_tail(struct gpu_stream stream) {
    return stream.thread && stream.thread != this_thread() ? NULL : stream.handle;
}

/* An event may be destroyed while it is waited for. */
bool stream_wait_for(struct gpu_stream later, struct gpu_stream earlier, struct error *err) {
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

kiln_status kiln_stream_wait(void *stream, kiln_error *err) {
    struct error cause;
    struct device_scope scope;
    if (!device_enter(KILN_CURRENT_DEVICE, &scope, &cause))
        return public_status(false, &cause, err);
    bool ok = stream_synchronize(stream_of(stream), &cause);
    device_leave(&scope);
    return public_status(ok, &cause, err);
}
