/* Callers that the loader binds: which NVRTC they would have had, and whether some go past Kiln. */
#pragma once

#include "client/dropin/interpose/objects.h"

/* The function that the loader would have given the caller; NULL if there is none. `owner` is the
 * library that made the program in the call, if that is known. */
void *linked_resolve(const char *name, const char *version, const void *caller,
                     const struct object *owner);

/* Fails if a loaded object is bound straight to a function that could read a program, and would
 * find one that Kiln served uncompiled. */
bool linked_calls_are_gated(uint64_t generation, struct error *err);
