/* A buffer's host side and device side, and which of them has each byte's latest value. One thread
 * at a time. */
#pragma once

#include <kiln_gpu.h>

#include "client/gpu/device.h"
#include "client/gpu/stream.h"

struct span {
    size_t begin, end;
};

/* A state for each byte of a range, kept as runs. Neighbouring runs differ. */
struct extents {
    struct extent {
        size_t end;
        unsigned state;
    } * runs;
    size_t count, capacity;
};

/* Each byte is fresh on one side at least. A byte that was never written is fresh on the host,
 * which is allocated as zeros, and reaches the device without a copy. */
enum { ON_HOST = 1, ON_DEVICE = 2, IS_ZERO = 4, ANY_STATE = 7, UNWRITTEN = ON_HOST | IS_ZERO };

struct storage {
    size_t size;
    struct extents freshness;
    uint8_t *host;
    struct device *device; /* NULL until there is a device side */
    cu_address address;
    bool borrows_host, borrows_device;
    struct stream_users users;
    cu_event uploaded; /* until this event, a copy may be reading the host side */
    bool may_be_uploading;
};

/* `host` and `address` are the caller's memory, or zero. Free the storage even on failure. */
bool storage_init(struct storage *storage, size_t size, void *host, cu_address address,
                  struct error *err);
void storage_free(struct storage *storage);

bool storage_use_on_host(struct storage *storage, struct span span, kiln_access access,
                         struct error *err);

/* Work on a device, whose context must be current, takes two steps, so that work that could not be
 * started changes nothing. One storage may be prepared `uses` times before the writes are noted. */
bool storage_prepare(struct storage *storage, struct span span, kiln_access access, size_t uses,
                     struct device *device, struct gpu_stream stream, struct error *err);
void storage_note_device_write(struct storage *storage, struct span span);

/* True only if neither step would do anything, as when a launch is repeated. */
static inline bool storage_is_ready(const struct storage *storage, kiln_access access,
                                    const struct device *device, struct gpu_stream stream) {
    const struct stream_users *users = &storage->users;
    if (storage->device != device || storage->freshness.count != 1 || users->count != 1 ||
        !stream_equals(users->streams[0], stream))
        return false;
    unsigned state = storage->freshness.runs[0].state;
    return access & KILN_WRITE ? state == ON_DEVICE && users->first_writes : state & ON_DEVICE;
}

/* Waits for the storage's work in that stream, if there is any, and forgets the stream. */
bool storage_forget(struct storage *storage, struct gpu_stream stream, struct error *err);

bool storage_can_move(const struct storage *storage, const struct device *device,
                      struct error *err);

/* The device's context must be current. */
bool storage_move(struct storage *storage, struct device *device, struct error *err);

bool storage_grow(struct storage *storage, size_t size, struct error *err);
