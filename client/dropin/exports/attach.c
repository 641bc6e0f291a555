/* For a program that loads the drop-in while it runs, as kiln_cuda.enable() does. The loader has
 * then bound the program's calls already, so this file binds them again, as preloading would have.
 * In each object that is loaded now or later, it changes:
 *
 *   imports     of the loader's functions and of the tools'
 *   variables   that hold a tool's function, as from an earlier dlsym
 *
 * Variables on the heap cannot be found from here, so the caller lists those that it knows of.
 */
#include <dlfcn.h>
#include <errno.h>

#include "base/object_memory.h"
#include "base/settings.h"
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
    void **const *heap_words;
    size_t heap_word_count;
    const struct object *current;
};

/* The snapshot of the last whole walk. It is written under the drop-in's lock, and its generation
 * is also read without the lock. */
static struct {
    _Atomic uint64_t generation;
    size_t object_count;
} last_walk;

static void point_at_trampoline(const struct object *object, void **word, size_t number) {
    if (number == NO_TRAMPOLINE) return;
    char *trampoline = trampolines + number * TRAMPOLINE_SIZE;
    if (*word != trampoline && !object_set_word(object, word, trampoline))
        why_a_caller_is_unwrapped =
            "a library's pointer to NVRTC or to the loader cannot be changed";
}

/* A writable variable may have changed since the loader filled it, so it is left to
 * rebind_variable, which reads its value. */
static bool rebind_import(const struct import_slot *slot, void *context) {
    const struct object *object = ((struct rebinding *)context)->current;
    if (!slot->is_variable || object_word_is_in_relro(object, slot->address))
        point_at_trampoline(object, slot->address,
                            route_number_of_import(slot->name, slot->version));
    return false;
}

static bool rebind_variable(void **word, void *value, void *context) {
    const struct rebinding *rebinding = context;
    for (size_t i = 0; i < rebinding->copy_count; i++) {
        const struct tool_copy *copy = &rebinding->copies[i];
        if (!object_contains(&copy->library, (uintptr_t)value, 1)) continue;
        const char *name = object_function_name(&copy->library, value);
        if (name)
            point_at_trampoline(rebinding->current, word,
                                route_number_of_function(copy->tool, name, value));
    }
    return false;
}

/* A tool's calls to itself stay as they are. */
static bool is_caller(const struct rebinding *rebinding, const struct object *object) {
    return !route_tool_of(object) && object->base != rebinding->kiln.base;
}

/* Unloading changes the load order of later objects. The generation counts loads and unloads, so it
 * has grown by as much as the count only if nothing was unloaded. */
static bool is_bound_already(const struct object *object, struct snapshot now) {
    bool were_only_added =
        now.generation - last_walk.generation == now.object_count - last_walk.object_count;
    return were_only_added && object->load_order < last_walk.object_count;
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
        for (size_t i = 0; i < rebinding->heap_word_count; i++)
            rebind_variable(rebinding->heap_words[i], *rebinding->heap_words[i], rebinding);
        last_walk.object_count = now.object_count;
        last_walk.generation = now.generation;
    }
    return false;
}

static bool add_if_tool(const struct object *object, void *context) {
    struct rebinding *rebinding = context;
    struct interposed_tool *tool = route_tool_of(object);
    if (!tool) return false;
    if (rebinding->copy_count == MAX_TOOL_COPIES)
        why_a_caller_is_unwrapped = NO_FREE_SLOT;
    else
        rebinding->copies[rebinding->copy_count++] = (struct tool_copy){tool, *object};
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

static void rebind_new_objects(void) {
    if (dropin_lock_is_mine()) return; /* another library's fork handler is calling dlsym */
    int saved_errno = errno;
    struct object first;
    object_find(NULL, NULL, &first);
    if (first.generation != last_walk.generation) rebind(&(struct rebinding){0});
    errno = saved_errno;
}

static bool was_preloaded(void) {
    struct object kiln, libc;
    return object_self(&kiln) && object_named("libc.so.6", &libc) &&
           kiln.load_order < libc.load_order;
}

/* Returns whether a tool had compiled by then. */
static bool attach(void **const *heap_words, size_t heap_word_count) {
    run_warning_allow();
    dlsym_choose_next(true);
    route_check_objects = rebind_new_objects;
    struct rebinding rebinding = {.heap_words = heap_words, .heap_word_count = heap_word_count};
    rebind(&rebinding);
    for (size_t i = 0; i < rebinding.copy_count; i++) {
        const struct tool_copy *copy = &rebinding.copies[i];
        if (copy->tool->has_compiled && copy->tool->has_compiled(&copy->library)) return true;
    }
    return false;
}

/* Returns NULL, or why nothing will be cached; that is "" if the user has turned Kiln off. The
 * Python module of another release may call this in a preloaded drop-in, so it must not change. */
__attribute__((visibility("default"))) const char *
kiln_dropin_attach(void **const *heap_words, size_t heap_word_count, bool *ret_has_compiled);
const char *kiln_dropin_attach(void **const *heap_words, size_t heap_word_count,
                               bool *ret_has_compiled) {
    *ret_has_compiled = false;
    if (libc_missing_import()) return "this program's C library is older than Kiln's build needs";
    if (setting_is_on(SETTING_DISABLE)) return "";
    if (!was_preloaded()) *ret_has_compiled = attach(heap_words, heap_word_count);
    return why_a_caller_is_unwrapped;
}
