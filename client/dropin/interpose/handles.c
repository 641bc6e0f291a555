#include "client/dropin/interpose/handles.h"

#include <search.h>

#include "client/dropin/interpose/objects.h"

/* A record starts with its handle, so the address of a handle serves as a key. */
static int by_handle(const void *a, const void *b) {
    uintptr_t first = (uintptr_t) * (void *const *)a, second = (uintptr_t) * (void *const *)b;
    return (first > second) - (first < second);
}

bool handle_table_add(struct handle_table *table, void *record) {
    dropin_lock();
    bool added = tsearch(record, &table->tree, by_handle);
    dropin_unlock();
    return added;
}

void *handle_table_find(struct handle_table *table, void *handle) {
    dropin_lock();
    void **node = tfind(&handle, &table->tree, by_handle);
    void *record = node ? *node : NULL;
    dropin_unlock();
    return record;
}

void handle_table_remove(struct handle_table *table, void *record) {
    dropin_lock();
    tdelete(record, &table->tree, by_handle);
    dropin_unlock();
}
