#include "client/dropin/interpose/lookup.h"

#include <dlfcn.h>
#include <stdatomic.h>

#include "client/dropin/interpose/lock.h"
#include "client/dropin/nvrtc/variables.h"

typedef void *dlsym_fn(void *handle, const char *name);

static struct binding bindings[GATE_COUNT];
static atomic_bool ran_out;

/* All at once and early, so that no later call has to clear the program's dlerror. */
static void *_Atomic next[FIRST_LINKED_GATE];

__attribute__((constructor)) BEFORE_SANITIZERS static void find_next(void) {
    dlsym_fn *real = (dlsym_fn *)dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    next[GATE_DLSYM] = real(RTLD_NEXT, "dlsym");
    next[GATE_DLADDR] = real(RTLD_NEXT, "dladdr");
    next[GATE_DLADDR1] = real(RTLD_NEXT, "dladdr1");
}

BEFORE_SANITIZERS void *lookup_next(size_t gate_number) {
    if (!next[gate_number]) find_next();
    return next[gate_number];
}

static void *find_quietly(void *handle, const char *name, const char *version) {
    void *found = version ? dlvsym(handle, name, version)
                          : ((dlsym_fn *)lookup_next(GATE_DLSYM))(handle, name);
    if (!found) dlerror();
    return found;
}

void *lookup_global(const char *name, const char *version) {
    return find_quietly(RTLD_NEXT, name, version);
}

struct span {
    const char *name;
    size_t after, before;
};

static bool defines_within(const struct object *object, void *context) {
    const struct span *span = context;
    return object->rank > span->after && object->rank < span->before &&
           object_function(object, span->name);
}

/* Whether RTLD_NEXT means the same to the caller as to Kiln. */
static bool is_next_in_line(const struct object *caller, const char *name) {
    struct object kiln, between;
    return object_at(gates, &kiln) && caller->rank < kiln.rank &&
           !object_find(defines_within, &(struct span){name, caller->rank, kiln.rank}, &between);
}

/* What the caller's own dlsym would find; NULL where that is nothing, or is not known. */
static void *find_for(const void *caller, void *handle, const char *name) {
    if (handle != RTLD_DEFAULT && handle != RTLD_NEXT) return find_quietly(handle, name, NULL);
    struct object object, nvrtc;
    bool placed = object_at(caller, &object);
    if (handle == RTLD_NEXT)
        return placed && is_next_in_line(&object, name) ? lookup_global(name, NULL) : NULL;
    void *found = find_quietly(RTLD_DEFAULT, name, NULL);
    if (found || !placed) return found;
    return nvrtc_linked_by(&object, NULL, &nvrtc) ? object_function(&nvrtc, name) : NULL;
}

struct binding lookup_binding(size_t gate_number) {
    return bindings[gate_number];
}

/* The gate that has this binding, else a free one, else 0. */
static size_t claim_gate(struct binding wanted) {
    size_t chosen = 0;
    dropin_lock();
    for (size_t i = FIRST_BOUND_GATE; i < GATE_COUNT; i++) {
        bool same = bindings[i].real == wanted.real && bindings[i].function == wanted.function;
        if (same || (!chosen && !bindings[i].real)) chosen = i;
    }
    if (chosen && !bindings[chosen].real) bindings[chosen] = wanted;
    dropin_unlock();
    return chosen;
}

/* Kiln keeps no library loaded, so one that comes and goes leaves gates behind. */
static void free_gates_of_unloaded(void) {
    for (size_t i = FIRST_BOUND_GATE; i < GATE_COUNT; i++) {
        dropin_lock();
        void *real = bindings[i].real;
        dropin_unlock();
        if (nvrtc_at(real, &(struct object){0})) continue;
        dropin_lock();
        if (bindings[i].real == real) bindings[i].real = NULL;
        dropin_unlock();
    }
}

static void *gate_for(const void *caller, void *handle, const char *name) {
    struct binding binding = {function_named(name), NULL};
    if (binding.function) binding.real = find_for(caller, handle, name);
    struct object nvrtc;
    if (!binding.real || !nvrtc_at(binding.real, &nvrtc) || !object_function(&nvrtc, name))
        return NULL;
    /* A program that has just loaded NVRTC may be about to put its variables back. */
    variables_sample();
    size_t number = claim_gate(binding);
    if (!number) {
        free_gates_of_unloaded();
        number = claim_gate(binding);
    }
    if (!number) ran_out = true;
    return number ? gates[number] : NULL;
}

bool lookup_ran_out(void) {
    return ran_out;
}

BEFORE_SANITIZERS void *lookup_route(union word *words, const void *caller) {
    /* Not strncmp, which a sanitizer replaces. */
    const char *name = words[1].pointer;
    bool is_nvrtc =
        name[0] == 'n' && name[1] == 'v' && name[2] == 'r' && name[3] == 't' && name[4] == 'c';
    void *gate = is_nvrtc ? gate_for(caller, words[0].pointer, name) : NULL;
    if (!gate) return lookup_next(GATE_DLSYM);
    words[0].pointer = gate;
    return NULL;
}
