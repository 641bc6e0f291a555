/* Finds the function that a trampoline calls, and the trampoline for a function. A trampoline's
 * number is its index in the table. */
#pragma once

#include "client/dropin/interpose/interpose.h"

/* Called by trampolines.S. Returns the function to jump to, or NULL when words[0] is the result.
 * The table is an argument so that route.c and trampolines.S do not depend on each other. */
void *route(union word *words, const char *trampoline, const void *caller, char *table);

/* If set, this is called with no lock held: before a wrapped function is looked up or called, and
 * at a thread's first dlsym after a dlopen. Any other dlsym must not wait for the list of objects.
 * A thread that walks that list may itself be waiting for Python's lock, which the caller holds. */
extern void (*_Atomic route_check_objects)(void);

/* The tool that the object is a copy of, or NULL. */
struct interposed_tool *route_tool_of(const struct object *object);

#define NO_TRAMPOLINE SIZE_MAX

/* The trampoline that the loader binds this import to when the drop-in is preloaded. */
size_t route_number_of_import(const char *name, const char *version);

/* The trampoline that dlsym gives out for this function. The caller holds the drop-in's lock. */
size_t route_number_of_function(struct interposed_tool *tool, const char *name, void *real);
