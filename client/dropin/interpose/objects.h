/* Searches the program and its libraries. */
#pragma once

#include "base/object.h"

/* The drop-in's one lock. It is held only briefly, never around a call of a tool or dlopen, and
 * over every fork. */
void dropin_lock(void);
void dropin_unlock(void);
bool dropin_lock_is_mine(void);

/* Runs under the drop-in's lock and the loader's. */
typedef bool object_test(const struct object *object, void *context);

/* The first object that passes the test. With a NULL test, the first object. */
bool object_find(object_test *test, void *context, struct object *ret_object);
bool object_at(const void *address, struct object *ret_object);
bool object_named(const char *soname, struct object *ret_object);
bool object_self(struct object *ret_dropin);
void object_last(struct object *ret_object);
