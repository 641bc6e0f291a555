#include "client/dropin/linked.h"

#include <stdatomic.h>

#include "base/text.h"
#include "client/dropin/lookup.h"

static bool needs_version(const struct object *object, void *version) {
    return object_needs(object, version);
}

/* A caller that imports nothing got the address from an object that does, as PyTorch's does. */
static bool find_importer(const void *caller, const char *version, struct object *ret_importer) {
    return (object_at(caller, ret_importer) && object_needs(ret_importer, version)) ||
           object_find(needs_version, (void *)version, ret_importer);
}

void *linked_resolve(const char *name, const char *version, const void *caller,
                     const struct object *owner) {
    struct object definer, importer;
    void *global = lookup_global(name, NULL);
    /* Another interposer, which has no versions and so suits every caller. */
    if (global && object_at(global, &definer) && !object_is_nvrtc(&definer)) return global;
    if (owner) return object_function(owner, name);

    global = lookup_global(name, version);
    if (!find_importer(caller, version, &importer)) return global;
    /* What is global comes first, if it was there when the importer was bound. */
    if (global && object_at(global, &definer) && definer.rank < importer.rank) return global;
    void *own = lookup_from(&importer, name, version);
    return own ? own : global;
}

static bool goes_past_kiln(const char *name, const char *version) {
    const struct function *function = function_named(name);
    if (!function || !version) return function;
    for (size_t i = 0; i < COUNT_OF(symbol_versions); i++)
        if (text_equals(version, symbol_versions[i])) return function->role == ROLE_UNKNOWN;
    return false; /* another NVRTC's caller, none of whose calls come here */
}

static bool has_ungated_import(const struct object *object, void *err) {
    const char *name = object_import(object, "nvrtc", goes_past_kiln);
    if (name)
        error_set(err, ERROR_INVALID, "%s is linked to %s in a way that Kiln cannot follow",
                  *object->path ? object->path : "the program", name);
    return name;
}

bool linked_calls_are_gated(uint64_t generation, struct error *err) {
    static _Atomic uint64_t cleared_generation;
    if (generation == cleared_generation) return true;
    if (object_find(has_ungated_import, err, &(struct object){0})) return false;
    cleared_generation = generation;
    return true;
}
