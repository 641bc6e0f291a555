/* dlsym. It finds what it would without Kiln, and for a function of NVRTC gives a gate that is
 * bound to that very function. */
#pragma once

#include "client/dropin/interpose/objects.h"
#include "client/dropin/exports/trampolines.h"

struct binding {
    const struct function *function;
    void *real;
};

/* What one of the loader's gates stands in front of, which may be another library's wrapper. */
void *lookup_next(size_t gate_number);

/* As gate_route, for dlsym's gate. */
void *lookup_route(union word *words, const void *caller);
struct binding lookup_binding(size_t gate_number);

/* Whether dlsym has had to give out a real function, for want of a gate. */
bool lookup_ran_out(void);

/* Searches what is global, after Kiln. It clears dlerror, and `version` may be NULL. */
void *lookup_global(const char *name, const char *version);
