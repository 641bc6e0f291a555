/* dlsym. It finds what it would without Kiln, and for a function of NVRTC gives a gate that is
 * bound to that very function. */
#pragma once

#include "client/dropin/gates.h"
#include "client/dropin/objects.h"

struct binding {
    const struct function *function;
    void *real;
};

/* As gate_route, for dlsym's gate. */
void *lookup_route(union word *words, const void *caller);
struct binding lookup_binding(size_t gate_number);

/* Whether dlsym has had to give out a real function, for want of a gate. */
bool lookup_ran_out(void);

/* These two leave no dlerror behind. `version` may be NULL. The first searches what is global,
 * after Kiln; the second, the object and what it depends on. */
void *lookup_global(const char *name, const char *version);
void *lookup_from(const struct object *object, const char *name, const char *version);
