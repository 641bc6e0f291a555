/* For a program that loads the drop-in while it runs, as kiln_cuda.enable() does. The loader has
 * then bound the program's calls already, so this file binds them again, as preloading would have.
 * In each object that is loaded now or later, it changes:
 *
 *   imports     of dlsym, dladdr and the tools' functions
 *   variables   that hold a tool's function from an earlier dlsym; those on the heap are not found
 */
#include <dlfcn.h>

#include "base/text.h"
#include "client/dropin/exports/route.h"
#include "client/dropin/exports/trampolines.h"
#include "client/dropin/interpose/libc.h"
#include "client/dropin/run_warning.h"

#define MAX_TOOL_COPIES 16

extern char trampolines[];

/* The loaded objects at one moment. */
struct snapshot {
    uint64_t generation;
    size_t object_count;
};

/* One walk over the objects, which holds the drop-in's lock throughout. */
struct rebinding {
    struct snapshot snapshot;
    struct object kiln;
    struct tool_copy {
        struct interposed_tool *tool;
        struct object library;
    } copies[MAX_TOOL_COPIES];
    size_t copy_count;
    const struct object *current;
};

/* The objects whose imports have been bound. Written under the drop-in's lock. */
static struct snapshot bound;
static _Atomic uint64_t bound_generation;

static bool rebind_import(const struct import_slot *slot, void *context) {
    const struct rebinding *rebinding = context;
    size_t number = route_number_of_import(slot->name, slot->version);
    if (number == NO_TRAMPOLINE) return false;
    char *trampoline = trampolines + number * TRAMPOLINE_SIZE;
    if (*slot->address != trampoline &&
        !object_set_import_slot(rebinding->current, slot->address, trampoline))
        why_a_caller_is_unwrapped = "the system does not let Kiln change a library's imports";
    return false;
}

static bool rebind_variable(void **word, void *context) {
    const struct rebinding *rebinding = context;
    void *real = *word;
    for (size_t i = 0; real && i < rebinding->copy_count; i++) {
        const struct tool_copy *copy = &rebinding->copies[i];
        if (!object_contains(&copy->library, (uintptr_t)real, 1)) continue;
        const char *name = object_function_name(&copy->library, real);
        size_t number = name ? route_number_of_function(copy->tool, name, real) : NO_TRAMPOLINE;
        if (number != NO_TRAMPOLINE) *word = trampolines + number * TRAMPOLINE_SIZE;
    }
    return false;
}

/* A tool's calls to itself stay as they are. */
static bool is_caller(const struct rebinding *rebinding, const struct object *object) {
    for (size_t i = 0; route_tool(i); i++)
        if (object_is_tool(object, route_tool(i))) return false;
    return object->base != rebinding->kiln.base;
}

/* Unloading an object changes the load order of those after it. */
static bool is_bound_already(const struct object *object, struct snapshot now) {
    bool were_only_added =
        now.generation - bound.generation == now.object_count - bound.object_count;
    return were_only_added && object->load_order < bound.object_count;
}

/* Returns true, which ends the walk, if the snapshot is out of date. */
static bool rebind_object(const struct object *object, void *context) {
    struct rebinding *rebinding = context;
    struct snapshot now = rebinding->snapshot;
    if (object->generation != now.generation) return true;
    rebinding->current = object;
    if (!is_bound_already(object, now) && is_caller(rebinding, object)) {
        object_find_import_slot(object, rebind_import, rebinding, &(struct import_slot){0});
        if (rebinding->copy_count) object_find_variable(object, rebind_variable, rebinding);
    }
    if (object->load_order + 1 == now.object_count) {
        bound = now;
        bound_generation = now.generation;
    }
    return false;
}

static bool add_if_tool(const struct object *object, void *context) {
    struct rebinding *rebinding = context;
    for (size_t i = 0; route_tool(i); i++) {
        if (!object_is_tool(object, route_tool(i))) continue;
        if (rebinding->copy_count == MAX_TOOL_COPIES)
            why_a_caller_is_unwrapped = NO_FREE_SLOT;
        else
            rebinding->copies[rebinding->copy_count++] = (struct tool_copy){route_tool(i), *object};
    }
    return false;
}

/* The loader lists an object before it has relocated it. dladdr waits for a dlopen in another
 * thread to end, so every object of an earlier snapshot is then ready to be changed. */
static void wait_for_loader(void) {
    int (*real_dladdr)(const void *, Dl_info *) = dlsym_next(LOADER_DLADDR);
    real_dladdr(trampolines, &(Dl_info){0});
}

static void rebind(struct rebinding *rebinding) {
    struct object last;
    object_self(&rebinding->kiln);
    do {
        object_last(&last);
        rebinding->snapshot = (struct snapshot){last.generation, last.load_order + 1};
        rebinding->copy_count = 0;
        object_find(add_if_tool, rebinding, &last);
        wait_for_loader();
    } while (object_find(rebind_object, rebinding, &last));
}

/* A program uses a library that it has loaded by calling dlsym, so this comes in time. */
static void rebind_new_objects(void) {
    if (dropin_lock_is_mine()) return; /* another library's fork handler is calling dlsym */
    struct object first;
    object_find(NULL, NULL, &first);
    if (first.generation != bound_generation) rebind(&(struct rebinding){0});
}

/* Call it once. Returns NULL, or why nothing will be cached. Only the Python module of the same
 * build calls this, so it may change. */
__attribute__((visibility("default"))) const char *kiln_dropin_attach(bool *ret_has_compiled);
const char *kiln_dropin_attach(bool *ret_has_compiled) {
    *ret_has_compiled = false;
    if (libc_missing_import()) return "this program's C library is older than Kiln's build needs";
    run_warning_allow();
    dlsym_search_objects(true);
    route_before_call = rebind_new_objects;
    struct rebinding rebinding = {0};
    rebind(&rebinding);
    for (size_t i = 0; i < rebinding.copy_count; i++) {
        const struct tool_copy *copy = &rebinding.copies[i];
        if (copy->tool->has_compiled && copy->tool->has_compiled(&copy->library))
            *ret_has_compiled = true;
    }
    return why_a_caller_is_unwrapped;
}
