/* From a kiln_buffer to what it names, or to an error.
 *
 * A handle is a slot's number and generation. Slots and allocations are used again but never freed,
 * so a stale handle leads to a lock that can be taken, under which it is found to be stale.
 * Several allocations are locked in order of address. */
#pragma once

#include <pthread.h>

#include "client/gpu/storage.h"

struct allocation {
    pthread_mutex_t lock; /* guards the allocation and its views */
    struct view *views;   /* NULL while the allocation is spare */
    struct storage storage;
    size_t element_size;
    char *type, *origin;
    struct allocation *older, *next_spare;
};

struct view {
    _Atomic uint64_t id; /* 0 while the slot is spare */
    _Atomic(struct allocation *) allocation;
    struct span span;
    bool is_whole;              /* the buffer itself, which can grow */
    const void *return_address; /* of the call that made the view */
    struct view *prev, *next;
    uint64_t last_id;
};

/* Returns the allocation locked. */
struct allocation *allocation_new(struct error *err);

/* Also frees the storage if no view is left. */
void allocation_unlock(struct allocation *allocation);

/* The head of a list by `older` of all allocations, spare ones too. The list only grows. */
struct allocation *allocation_newest(void);

/* The allocation must be locked. */
struct view *view_new(struct allocation *allocation, struct span span, struct error *err);
void view_release(struct view *view);

/* Finds the view, and locks its allocation. */
struct view *view_lock(kiln_buffer buffer, struct error *err);

#define MAX_LOCKED_VIEWS 256

/* view_lock for many views. Set `ids` and `count` first. After a failure none is locked. */
struct view_set {
    size_t count, lock_count;
    uint64_t ids[MAX_LOCKED_VIEWS];
    struct view *views[MAX_LOCKED_VIEWS];
    struct allocation *locks[MAX_LOCKED_VIEWS];
};

bool view_set_lock(struct view_set *locked, struct error *err);
void view_set_unlock(const struct view_set *locked);
