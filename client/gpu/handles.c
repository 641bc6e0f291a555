#include "client/gpu/handles.h"

#include <stdlib.h>
#include <utlist.h>

#define CHUNK_SLOTS 1024
#define MAX_CHUNKS 4096
#define GENERATION (UINT64_C(1) << 32)

static _Atomic(struct view *) chunks[MAX_CHUNKS];
static _Atomic(struct allocation *) newest;

/* No other lock is taken while this one is held. */
static pthread_mutex_t spares_lock = PTHREAD_MUTEX_INITIALIZER;
static struct allocation *spare_allocations;
static struct view *spare_views;
static uint32_t slot_count;

struct allocation *allocation_new(struct error *err) {
    pthread_mutex_lock(&spares_lock);
    struct allocation *allocation = spare_allocations;
    if (allocation) {
        spare_allocations = allocation->next_spare;
    } else if ((allocation = calloc_or_fail(sizeof *allocation, err))) {
        *allocation = (struct allocation){PTHREAD_MUTEX_INITIALIZER, .older = newest};
        newest = allocation;
    }
    pthread_mutex_unlock(&spares_lock);
    if (allocation) pthread_mutex_lock(&allocation->lock);
    return allocation;
}

void allocation_unlock(struct allocation *allocation) {
    if (!allocation->views) {
        storage_free(&allocation->storage);
        free(allocation->type);
        free(allocation->origin);
        allocation->type = allocation->origin = NULL;
        pthread_mutex_lock(&spares_lock);
        LL_PREPEND2(spare_allocations, allocation, next_spare);
        pthread_mutex_unlock(&spares_lock);
    }
    pthread_mutex_unlock(&allocation->lock);
}

struct allocation *allocation_newest(void) {
    return newest;
}

static struct view *slot_at(uint32_t number) {
    struct view *chunk = number / CHUNK_SLOTS < MAX_CHUNKS ? chunks[number / CHUNK_SLOTS] : NULL;
    return chunk ? &chunk[number % CHUNK_SLOTS] : NULL;
}

static struct view *take_slot(struct error *err) {
    struct view *view = spare_views;
    if (view) {
        spare_views = view->next;
        return view;
    }
    if (slot_count == CHUNK_SLOTS * MAX_CHUNKS) {
        error_set(err, ERROR_LIMIT, "%u buffers and views are live; release some", slot_count);
        return NULL;
    }
    if (!slot_at(slot_count))
        chunks[slot_count / CHUNK_SLOTS] = calloc_or_fail(CHUNK_SLOTS * sizeof *view, err);
    view = slot_at(slot_count);
    if (view) view->last_id = slot_count++;
    return view;
}

struct view *view_new(struct allocation *allocation, struct span span, struct error *err) {
    pthread_mutex_lock(&spares_lock);
    struct view *view = take_slot(err);
    pthread_mutex_unlock(&spares_lock);
    if (!view) return NULL;
    view->span = span;
    view->is_whole = !allocation->views;
    DL_PREPEND(allocation->views, view);
    view->allocation = allocation;
    view->last_id += GENERATION;
    view->id = view->last_id;
    return view;
}

void view_release(struct view *view) {
    struct allocation *allocation = view->allocation;
    DL_DELETE(allocation->views, view);
    view->id = 0;
    if (view->last_id / GENERATION == UINT32_MAX) return; /* the slot's ids would repeat */
    pthread_mutex_lock(&spares_lock);
    LL_PREPEND(spare_views, view);
    pthread_mutex_unlock(&spares_lock);
}

/* An id is given once, so a view that has it before and after a lock is taken has not changed. */
static inline struct view *view_with_id(uint64_t id, struct error *err) {
    struct view *view = slot_at((uint32_t)id);
    if (id && view && view->id == id) return view;
    error_set(err, ERROR_INVALID, "the buffer has been released or closed, or was never created");
    return NULL;
}

struct view *view_lock(kiln_buffer buffer, struct error *err) {
    struct view *view = caller_is_allowed(err) ? view_with_id(buffer.id, err) : NULL;
    if (!view) return NULL;
    struct allocation *allocation = view->allocation;
    pthread_mutex_lock(&allocation->lock);
    if (view_with_id(buffer.id, err)) return view;
    pthread_mutex_unlock(&allocation->lock);
    return NULL;
}

static void add_in_order(struct view_set *locked, struct allocation *allocation) {
    size_t index = locked->lock_count;
    while (index && (uintptr_t)locked->locks[index - 1] > (uintptr_t)allocation) index--;
    if (index && locked->locks[index - 1] == allocation) return;
    for (size_t i = locked->lock_count++; i > index; i--) locked->locks[i] = locked->locks[i - 1];
    locked->locks[index] = allocation;
}

bool view_set_lock(struct view_set *locked, struct error *err) {
    locked->lock_count = 0;
    for (size_t i = 0; i < locked->count; i++) {
        if (!(locked->views[i] = view_with_id(locked->ids[i], err))) return false;
        add_in_order(locked, locked->views[i]->allocation);
    }
    for (size_t i = 0; i < locked->lock_count; i++) pthread_mutex_lock(&locked->locks[i]->lock);
    bool ok = true;
    for (size_t i = 0; ok && i < locked->count; i++) ok = view_with_id(locked->ids[i], err);
    if (!ok) view_set_unlock(locked);
    return ok;
}

void view_set_unlock(const struct view_set *locked) {
    for (size_t i = 0; i < locked->lock_count; i++) pthread_mutex_unlock(&locked->locks[i]->lock);
}
