#include "client/dropin/interpose/objects.h"

#include <gnu/libc-version.h>
#include <pthread.h>

#include "base/text.h"
#include "client/dropin/interpose/libc.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool holds_lock;

void dropin_lock(void) {
    pthread_mutex_lock(&mutex);
    holds_lock = true;
}

void dropin_unlock(void) {
    holds_lock = false;
    pthread_mutex_unlock(&mutex);
}

bool dropin_lock_is_mine(void) {
    return holds_lock;
}

/* The lock is used even where calls are only passed on (see libc.h). Where the C library is not
 * glibc, no tool can be loaded and pthread_atfork would crash. */
#pragma weak gnu_get_libc_version
ALWAYS_CONSTRUCTOR static void watch_forks(void) {
    if (gnu_get_libc_version) pthread_atfork(dropin_lock, dropin_unlock, dropin_unlock);
}

struct object_search {
    object_test *test;
    void *context;
    struct object *current;
    size_t visited;
};

static int visit(struct dl_phdr_info *info, size_t size, void *context) {
    (void)size;
    struct object_search *search = context;
    *search->current = object_of(info);
    search->current->load_order = search->visited++;
    return !search->test || search->test(search->current, search->context);
}

bool object_find(object_test *test, void *context, struct object *ret_object) {
    /* A child forked during the walk would inherit the loader's lock, held for ever. */
    dropin_lock();
    bool found = dl_iterate_phdr(visit, &(struct object_search){test, context, ret_object, 0});
    dropin_unlock();
    return found;
}

static bool never(const struct object *object, void *context) {
    (void)object, (void)context;
    return false;
}

void object_last(struct object *ret_object) {
    object_find(never, NULL, ret_object);
}

static bool contains_address(const struct object *object, void *address) {
    return object_contains(object, (uintptr_t)address, 1);
}

bool object_at(const void *address, struct object *ret_object) {
    return object_find(contains_address, (void *)address, ret_object);
}

bool object_self(struct object *ret_dropin) {
    return object_at(&mutex, ret_dropin);
}

static bool has_soname(const struct object *object, void *soname) {
    return text_equals(object_soname(object), soname);
}

bool object_named(const char *soname, struct object *ret_object) {
    return object_find(has_soname, (void *)soname, ret_object);
}
