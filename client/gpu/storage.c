#include "client/gpu/storage.h"

#include <stdlib.h>
#include <string.h>

/* Afterwards, this many appends or changes cannot fail. */
static bool extents_reserve(struct extents *extents, size_t changes, struct error *err) {
    size_t needed = extents->count + 2 * changes;
    if (needed <= extents->capacity) return true;
    struct extent *runs = realloc(extents->runs, 2 * needed * sizeof *runs);
    if (!runs) return fail_memory(err);
    extents->runs = runs;
    extents->capacity = 2 * needed;
    return true;
}

static void extents_append(struct extents *extents, size_t end, unsigned state) {
    if (extents->count && extents->runs[extents->count - 1].state == state) extents->count--;
    if (end) extents->runs[extents->count++] = (struct extent){end, state};
}

static size_t run_containing(const struct extents *extents, size_t byte) {
    size_t low = 0, high = extents->count - 1;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (extents->runs[middle].end > byte)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Makes a run end at `boundary`, and returns how many runs lie before it. */
static size_t split(struct extents *extents, size_t boundary) {
    if (!boundary) return 0;
    size_t index = run_containing(extents, boundary - 1);
    struct extent *run = &extents->runs[index];
    if (run->end > boundary) {
        memmove(run + 1, run, (extents->count++ - index) * sizeof *run);
        run->end = boundary;
    }
    return index + 1;
}

/* Each byte of `span` gets the state (state & keep) | add. */
static void extents_change(struct extents *extents, struct span span, unsigned keep, unsigned add) {
    if (span.begin == span.end) return;
    struct extent *runs = extents->runs, *first = &runs[run_containing(extents, span.begin)];
    if (first->end >= span.end && ((first->state & keep) | add) == first->state) return;

    size_t from = split(extents, span.begin), to = split(extents, span.end), count = extents->count;
    for (size_t i = from; i < to; i++) runs[i].state = (runs[i].state & keep) | add;
    extents->count = from;
    for (size_t i = from; i < count; i++) extents_append(extents, runs[i].end, runs[i].state);
}

/* The driver refuses to allocate nothing, and malloc may. */
static size_t at_least_one(size_t size) {
    return size ? size : 1;
}

bool storage_init(struct storage *storage, size_t size, void *host, cu_address address,
                  struct error *err) {
    *storage = (struct storage){.size = size, .host = host, .borrows_host = host};
    if (!extents_reserve(&storage->freshness, 1, err)) return false;
    unsigned state_without_host = address ? ON_DEVICE : UNWRITTEN;
    extents_append(&storage->freshness, size, host ? ON_HOST : state_without_host);
    if (!address) return true;
    storage->address = address;
    storage->borrows_device = true;
    /* The work that filled the memory is taken to be in the default stream, or done. */
    storage->users = (struct stream_users){{stream_of(NULL)}, .count = 1, .first_writes = true};
    storage->device = device_owning(address, err);
    return storage->device;
}

/* The storage's streams are not touched, so that they may be destroyed first. */
void storage_free(struct storage *storage) {
    struct device_scope scope;
    if (storage->device && device_enter_idle(storage->device, &scope)) {
        if (storage->uploaded) driver.cuEventDestroy(storage->uploaded);
        if (!storage->borrows_device) driver.cuMemFree(storage->address);
        device_leave(&scope);
    }
    if (!storage->borrows_host) free(storage->host);
    free(storage->freshness.runs);
    *storage = (struct storage){0};
}

/* Steps `part` to the next run in `span` that is, or is not, fresh on `side`, and gives its state,
 * or 0 after the last. `part` starts as an empty span where `span` begins. */
static unsigned next_run(const struct storage *storage, struct span span, unsigned side, bool fresh,
                         struct span *part) {
    while (part->end < span.end) {
        const struct extents *extents = &storage->freshness;
        const struct extent *run = &extents->runs[run_containing(extents, part->end)];
        *part = (struct span){part->end, min_u64(span.end, run->end)};
        if ((bool)(run->state & side) == fresh) return run->state;
    }
    return 0;
}

static struct span start_of(struct span span) {
    return (struct span){span.begin, span.begin};
}

static bool is_stale(const struct storage *storage, struct span span, unsigned side) {
    struct span part = start_of(span);
    return next_run(storage, span, side, false, &part);
}

/* The driver may go on reading host memory after its call returns, even if it is pageable. */
static bool finish_uploads(struct storage *storage, struct error *err) {
    if (storage->may_be_uploading && !CU(err, cuEventSynchronize, storage->uploaded)) return false;
    storage->may_be_uploading = false;
    return true;
}

static bool download(struct storage *storage, struct span span, struct error *err) {
    struct stream_users *users = &storage->users;
    bool has_writer = users->first_writes, ok = true;
    struct gpu_stream stream =
        has_writer ? users->streams[0] : stream_of(storage->device->copy_stream);
    for (struct span part = start_of(span); ok && next_run(storage, span, ON_HOST, false, &part);)
        ok = CU(err, cuMemcpyDtoHAsync, storage->host + part.begin, storage->address + part.begin,
                part.end - part.begin, stream_tail(stream));
    /* Wait after a failure too, so that no copy lands later. */
    bool has_waited =
        has_writer ? stream_users_remove(users, stream, err) : stream_synchronize(stream, err);
    if (!has_waited || !ok) return false;
    extents_change(&storage->freshness, span, ANY_STATE, ON_HOST);
    return true;
}

bool storage_use_on_host(struct storage *storage, struct span span, kiln_access access,
                         struct error *err) {
    if (!storage->host && !(storage->host = calloc(1, at_least_one(storage->size))))
        return fail_memory(err);
    if (!extents_reserve(&storage->freshness, 2, err)) return false;
    bool needs_copy = access & KILN_READ && is_stale(storage, span, ON_HOST);
    bool needs_wait = access & KILN_WRITE && storage->may_be_uploading;
    if (needs_copy || needs_wait) {
        struct device_scope scope;
        bool ok = device_enter(storage->device->ordinal, &scope, err);
        if (ok && needs_copy) ok = download(storage, span, err);
        if (ok && needs_wait) ok = finish_uploads(storage, err);
        device_leave(&scope);
        if (!ok) return false;
    }
    if (access & KILN_WRITE) extents_change(&storage->freshness, span, 0, ON_HOST);
    return true;
}

static bool upload(struct storage *storage, struct span span, struct gpu_stream stream,
                   struct error *err) {
    if (!storage->uploaded && !CU(err, cuEventCreate, &storage->uploaded, EVENT_UNTIMED))
        return false;
    bool ok = true, copies = false;
    struct span part = start_of(span);
    for (unsigned state; ok && (state = next_run(storage, span, ON_DEVICE, false, &part));) {
        cu_address to = storage->address + part.begin;
        size_t size = part.end - part.begin;
        copies |= !(state & IS_ZERO);
        ok = state & IS_ZERO
                 ? CU(err, cuMemsetD8Async, to, 0, size, stream.handle)
                 : CU(err, cuMemcpyHtoDAsync, to, storage->host + part.begin, size, stream.handle);
    }
    storage->may_be_uploading |= copies;
    if (copies && !CU(err, cuEventRecord, storage->uploaded, stream.handle)) return false;
    if (ok) extents_change(&storage->freshness, span, ANY_STATE, ON_DEVICE);
    return ok;
}

bool storage_forget(struct storage *storage, struct gpu_stream stream, struct error *err) {
    if (!storage->device) return true;
    struct device_scope scope;
    bool ok = device_enter(storage->device->ordinal, &scope, err) &&
              stream_users_remove(&storage->users, stream, err);
    device_leave(&scope);
    return ok;
}

/* Waits until nothing uses either side. */
static bool wait_until_unused(struct storage *storage, struct error *err) {
    struct device_scope scope;
    struct stream_users *users = &storage->users;
    bool ok = device_enter(storage->device->ordinal, &scope, err);
    while (ok && users->count) ok = stream_users_remove(users, users->streams[0], err);
    if (ok) ok = finish_uploads(storage, err);
    if (ok && storage->uploaded) driver.cuEventDestroy(storage->uploaded);
    if (ok) storage->uploaded = NULL; /* the event cannot be recorded on another device */
    device_leave(&scope);
    return ok;
}

static bool copy_fresh_runs(const struct storage *storage, const struct device *device,
                            cu_address address, struct error *err) {
    struct span all = {0, storage->size};
    bool ok = true;
    for (struct span part = {0}; ok && next_run(storage, all, ON_DEVICE, true, &part);) {
        cu_address to = address + part.begin, from = storage->address + part.begin;
        size_t size = part.end - part.begin;
        ok = device == storage->device
                 ? CU(err, cuMemcpyDtoDAsync, to, from, size, device->copy_stream)
                 : CU(err, cuMemcpyPeerAsync, to, device->context, from, storage->device->context,
                      size, device->copy_stream);
    }
    return stream_synchronize(stream_of(device->copy_stream), err) && ok;
}

static void free_on(const struct device *device, cu_address address) {
    struct device_scope scope;
    struct error ignored;
    if (device_enter(device->ordinal, &scope, &ignored)) driver.cuMemFree(address);
    device_leave(&scope);
}

/* Gives the storage a new device side, and copies into it what was fresh in the old one. The
 * context of `device` must be current. */
static bool reallocate_on_device(struct storage *storage, struct device *device, size_t size,
                                 struct error *err) {
    cu_address address;
    if (storage->device && !wait_until_unused(storage, err)) return false;
    if (!CU(err, cuMemAlloc, &address, at_least_one(size))) {
        error_prefix(err, "cannot allocate %zu bytes on device %d", size, device->ordinal);
        return false;
    }
    if (storage->device && !copy_fresh_runs(storage, device, address, err)) {
        driver.cuMemFree(address);
        return false;
    }
    if (storage->device) free_on(storage->device, storage->address);
    storage->device = device;
    storage->address = address;
    return true;
}

bool storage_can_move(const struct storage *storage, const struct device *device,
                      struct error *err) {
    if (!storage->borrows_device || storage->device == device) return true;
    return fail(err, ERROR_INVALID, "the buffer wraps memory on device %d, and cannot go to %d",
                storage->device->ordinal, device->ordinal);
}

bool storage_move(struct storage *storage, struct device *device, struct error *err) {
    return storage->device == device || (storage_can_move(storage, device, err) &&
                                         reallocate_on_device(storage, device, storage->size, err));
}

bool storage_prepare(struct storage *storage, struct span span, kiln_access access, size_t uses,
                     struct device *device, struct gpu_stream stream, struct error *err) {
    bool needs_copy = access & KILN_READ && is_stale(storage, span, ON_DEVICE);
    return storage_move(storage, device, err) &&
           extents_reserve(&storage->freshness, 1 + uses, err) &&
           stream_users_add(&storage->users, stream, needs_copy || access & KILN_WRITE, err) &&
           (!needs_copy || upload(storage, span, stream, err));
}

void storage_note_device_write(struct storage *storage, struct span span) {
    extents_change(&storage->freshness, span, 0, ON_DEVICE);
}

bool storage_grow(struct storage *storage, size_t size, struct error *err) {
    if (size <= storage->size) return true;
    if (storage->borrows_host || storage->borrows_device)
        return fail(err, ERROR_INVALID, "a buffer that wraps your memory cannot grow");
    if (!extents_reserve(&storage->freshness, 1, err)) return false;
    /* The device side first, since that also ends the copies from the host side. */
    if (storage->device) {
        struct device_scope scope;
        bool ok = device_enter(storage->device->ordinal, &scope, err) &&
                  reallocate_on_device(storage, storage->device, size, err);
        device_leave(&scope);
        if (!ok) return false;
    }
    if (storage->host) {
        uint8_t *host = realloc(storage->host, size);
        if (!host) return fail_memory(err);
        memset(host + storage->size, 0, size - storage->size);
        storage->host = host;
    }
    storage->size = size;
    extents_append(&storage->freshness, size, UNWRITTEN);
    return true;
}
