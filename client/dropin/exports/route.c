/* From a gate to what stands behind it. */
#include "client/dropin/interpose/linked.h"
#include "client/dropin/interpose/lookup.h"
#include "client/dropin/exports/trampolines.h"
#include "client/dropin/nvrtc/api.h"

/* `words` is NULL if there is no call. */
static struct binding binding_of(size_t number, const void *caller, const union word *words) {
    if (number >= FIRST_BOUND_GATE) return lookup_binding(number);
    number -= FIRST_LINKED_GATE;
    const struct function *function = &gated_functions[number % GATED_FUNCTION_COUNT];
    const char *version = symbol_versions[number / GATED_FUNCTION_COUNT];
    const struct program *program = words ? api_program(function, words) : NULL;
    return (struct binding){function, linked_resolve(function->name, version, caller,
                                                     program ? &program->nvrtc : NULL)};
}

/* Programs find their toolkit's directory by asking where a function of NVRTC is. */
BEFORE_SANITIZERS static void *route_dladdr(size_t own_number, union word *words,
                                            const void *caller) {
    size_t number = ((uintptr_t)words[0].pointer - (uintptr_t)gates) / GATE_SIZE;
    if (number >= FIRST_LINKED_GATE && number < GATE_COUNT)
        words[0].pointer = binding_of(number, caller, NULL).real;
    return lookup_next(own_number);
}

BEFORE_SANITIZERS void *gate_route(union word *words, const char *gate, const void *caller) {
    size_t number = (size_t)(gate - gates[0]) / GATE_SIZE;
    if (number == GATE_DLSYM) return lookup_route(words, caller);
    if (number < FIRST_LINKED_GATE) return route_dladdr(number, words, caller);
    struct binding binding = binding_of(number, caller, words);
    if (binding.real) return api_route(binding, words);
    /* The program is linked to a function that its NVRTC lacks. */
    words[0].integer = NVRTC_INTERNAL_ERROR;
    return NULL;
}

/* AddressSanitizer refuses to start behind a preloaded library, and a script may have replaced the
 * ASAN_OPTIONS that allow it. NOLINTBEGIN(*-reserved-identifier) */
__attribute__((visibility("default"))) const char *__asan_default_options(void);
BEFORE_SANITIZERS const char *__asan_default_options(void) {
    return "verify_asan_link_order=0";
}
/* NOLINTEND(*-reserved-identifier) */
