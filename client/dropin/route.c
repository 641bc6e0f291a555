/* From a gate to what stands behind it. */
#include "client/dropin/api.h"
#include "client/dropin/gates.h"
#include "client/dropin/linked.h"
#include "client/dropin/lookup.h"

BEFORE_SANITIZERS void *gate_route(union word *words, const char *gate, const void *caller) {
    size_t number = (size_t)(gate - gates[0]) / GATE_SIZE;
    if (number == 0) return lookup_route(words, caller);
    if (number > LINKED_GATES) return api_route(lookup_binding(number), words);

    const struct function *function = &gated_functions[(number - 1) % GATED_FUNCTION_COUNT];
    const char *version = symbol_versions[(number - 1) / GATED_FUNCTION_COUNT];
    const struct program *program = api_program(function, words);
    void *real = linked_resolve(function->name, version, caller, program ? &program->nvrtc : NULL);
    if (real) return api_route((struct binding){function, real}, words);
    /* The loader would have ended the program here. */
    words[0].integer = NVRTC_INTERNAL_ERROR;
    return NULL;
}
