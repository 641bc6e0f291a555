/* Streams and events. Work is put off for as long as the rules allow. */
#include <stdlib.h>
#include <string.h>

#include "tests/gpu/driver/internal.h"

/* A stream as far as it had been filled at some time. */
struct stream_position {
    CUstream stream;
    size_t queued;
};

struct stream_work {
    struct stream_work *next;
    struct stream_position awaited;
    work_fn *run; /* NULL if it only waits */
    max_align_t data[];
};

/* A destroyed stream is never freed, so that a later use of it is caught. */
struct CUstream_st {
    CUcontext context;
    bool follows_legacy, is_destroyed;
    size_t queued, done;
    struct stream_work *first, *last;
    CUstream older;
};

struct CUevent_st {
    CUcontext context;
    struct stream_position mark;
};

static CUstream newest;

static CUstream stream_new(bool follows_legacy) {
    CUstream stream = new_object(sizeof *stream);
    *stream = (struct CUstream_st){current_context(), follows_legacy, .older = newest};
    return newest = stream;
}

static CUstream stream_named(CUstream handle) {
    static _Thread_local CUstream own[MAX_GPUS];
    CUcontext context = current_context();
    if (!context->legacy) context->legacy = stream_new(false);
    if (!handle || handle == CU_STREAM_LEGACY) return context->legacy;
    if (handle == CU_STREAM_PER_THREAD) {
        if (!own[context->ordinal]) own[context->ordinal] = stream_new(true);
        return own[context->ordinal];
    }
    REQUIRE(!handle->is_destroyed && handle->context == context);
    return handle;
}

static struct stream_position end_of(CUstream stream) {
    return (struct stream_position){stream, stream->queued};
}

static struct stream_work *append(CUstream stream, size_t data_size) {
    struct stream_work *work = new_object(sizeof *work + data_size);
    *(stream->first ? &stream->last->next : &stream->first) = work;
    stream->queued++;
    counts.queued++;
    return stream->last = work;
}

static void make_wait(CUstream stream, struct stream_position mark) {
    if (mark.stream && mark.stream->done < mark.queued) append(stream, 0)->awaited = mark;
}

/* The legacy stream and the blocking ones wait for each other. */
static CUstream stream_for_work(CUstream handle) {
    CUstream stream = stream_named(handle), legacy = stream->context->legacy;
    if (stream->follows_legacy) make_wait(stream, end_of(legacy));
    for (CUstream other = newest; stream == legacy && other; other = other->older)
        if (other->follows_legacy && other->context == stream->context)
            make_wait(legacy, end_of(other));
    return stream;
}

void stream_put(CUstream handle, work_fn *run, const void *data, size_t size) {
    struct stream_work *work = append(stream_for_work(handle), size);
    work->run = run;
    memcpy(work->data, data, size);
}

/* NOLINTNEXTLINE(misc-no-recursion): a mark is always of earlier work */
static void open_remote(struct stream_position mark) {
    for (CUstream stream = mark.stream; stream && stream->done < mark.queued; stream->done++) {
        struct stream_work *work = stream->first;
        open_remote(work->awaited);
        CUresult fault = work->run ? work->run(work->data) : CUDA_SUCCESS;
        if (fault) stream->context->fault = fault;
        stream->first = work->next;
        counts.queued--;
        free(work);
    }
}

static CUresult host_wait(struct stream_position mark) {
    counts.host_waits++;
    open_remote(mark);
    return current_context()->fault;
}

void test_driver_advance(unsigned choice) {
    LOCKED;
    unsigned busy = 0;
    for (CUstream stream = newest; stream; stream = stream->older) busy += stream->first != NULL;
    if (!busy) return;
    choice %= busy;
    for (CUstream stream = newest; stream; stream = stream->older)
        if (stream->first && choice-- == 0)
            open_remote((struct stream_position){stream, stream->done + 1});
}

CUresult cuCtxSynchronize(void) {
    ENTER(false);
    for (CUstream stream = newest; stream; stream = stream->older)
        if (stream->context == current_context()) open_remote(end_of(stream));
    return host_wait((struct stream_position){0});
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    ENTER(true);
    REQUIRE(flags == CU_STREAM_DEFAULT || flags == CU_STREAM_NON_BLOCKING);
    *stream = stream_new(flags == CU_STREAM_DEFAULT);
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
    ENTER(false);
    stream_named(stream)->is_destroyed = true;
    return CUDA_SUCCESS;
}

/* It puts nothing in the legacy stream, so that need not wait for the blocking ones. */
CUresult cuStreamSynchronize(CUstream stream) {
    ENTER(false);
    return host_wait(end_of(stream_named(stream)));
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    ENTER(true);
    REQUIRE(!flags);
    counts.stream_waits++;
    make_wait(stream_for_work(stream), event->mark);
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    ENTER(true);
    REQUIRE(flags == CU_EVENT_DISABLE_TIMING);
    *event = new_object(sizeof **event);
    (*event)->context = current_context();
    counts.events++;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    ENTER(true);
    REQUIRE(event->context == current_context());
    event->mark = end_of(stream_for_work(stream));
    return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
    ENTER(false);
    return host_wait(event->mark);
}

CUresult cuEventDestroy(CUevent event) {
    ENTER(false);
    free(event);
    counts.events--;
    return CUDA_SUCCESS;
}
