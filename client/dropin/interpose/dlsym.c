#include <dlfcn.h>

#include "base/text.h"
#include "client/dropin/interpose/interpose.h"

#if defined(__x86_64__)
#define FIRST_GLIBC_VERSION "GLIBC_2.2.5"
#else
#define FIRST_GLIBC_VERSION "GLIBC_2.17"
#endif

typedef void *dlsym_fn(void *handle, const char *name);

struct binding lookup_slots[MAX_SLOTS];
const char *_Atomic why_a_caller_is_unwrapped;

struct symbol_name spelling_apply(const struct spelling *spelling, const char *name) {
    struct symbol_name spelled;
    text_format(spelled.text, sizeof spelled.text, "%s%s%s", spelling->before, name,
                spelling->after);
    return spelled;
}

static bool is_spelling_of(const struct interposed_tool *tool, const char *spelled,
                           const char *name) {
    for (const struct spelling *each = tool->spellings; each->version; each++) {
        const char *rest = text_after(spelled, each->before);
        if (rest && (rest = text_after(rest, name)) && text_equals(rest, each->after)) return true;
    }
    return false;
}

const struct function *tool_function(const struct interposed_tool *tool, const char *name) {
    static const struct function unknown = {.name = ""};
    for (const struct function *function = tool->functions; function->name; function++)
        if (is_spelling_of(tool, name, function->name)) return function;
    for (const char *const *each = tool->unwrapped; *each; each++)
        if (text_equals(name, *each)) return NULL;
    return &unknown;
}

void *tool_library_function(const struct interposed_tool *tool, const struct object *library,
                            const char *name) {
    void *found = NULL;
    for (const struct spelling *each = tool->spellings; !found && each->version; each++)
        found = object_function(library, spelling_apply(each, name).text);
    return found;
}

bool object_is_tool(const struct object *object, const struct interposed_tool *tool) {
    return text_after(object_soname(object), tool->soname_prefix) &&
           tool_library_function(tool, object, tool->functions[0].name);
}

/* The last answer is kept: every compile asks, and a process may have hundreds of objects. */
bool tool_library_at(const struct interposed_tool *tool, const void *address,
                     struct object *ret_library) {
    static _Thread_local const struct interposed_tool *last_tool;
    static _Thread_local struct object last;
    struct object first;
    if (tool == last_tool && object_find(NULL, NULL, &first) &&
        first.generation == last.generation && object_contains(&last, (uintptr_t)address, 1)) {
        *ret_library = last;
        return true;
    }
    if (!object_at(address, ret_library) || !object_is_tool(ret_library, tool)) return false;
    last_tool = tool;
    last = *ret_library;
    return true;
}

bool tool_library_linked_by(const struct interposed_tool *tool, const struct object *object,
                            const char *version, struct object *ret_library) {
    const char *soname;
    for (size_t n = 0; (soname = object_needed(object, n)); n++)
        if (object_named(soname, ret_library) && object_is_tool(ret_library, tool) &&
            (!version || object_provides(ret_library, version)))
            return true;
    return false;
}

/* These are found all at once and early, so that no later call clears the program's dlerror. */
static void *_Atomic next[LOADER_FUNCTION_COUNT];

const char *const loader_function_names[] = {"dlsym", "dladdr", "dladdr1", "dlopen"};

struct definition_search {
    const char *name;
    size_t first, kiln; /* load orders */
};

static bool has_definition(const struct object *object, void *context) {
    const struct definition_search *search = context;
    return object->load_order >= search->first && object->load_order != search->kiln &&
           object_function(object, search->name);
}

void dlsym_choose_next(bool from_start) {
    struct object kiln, found;
    object_self(&kiln);
    for (size_t i = 0; i < LOADER_FUNCTION_COUNT; i++) {
        struct definition_search search = {loader_function_names[i],
                                           from_start ? 0 : kiln.load_order, kiln.load_order};
        if (object_find(has_definition, &search, &found))
            next[i] = object_function(&found, search.name);
    }
}

/* dlvsym is missing from musl, and before glibc 2.34 from a program that starts without libdl. */
#pragma weak dlvsym

__attribute__((constructor)) BEFORE_SANITIZERS static void find_next(void) {
    dlsym_fn *real = dlvsym ? (dlsym_fn *)dlvsym(RTLD_NEXT, "dlsym", FIRST_GLIBC_VERSION) : NULL;
    if (!real) {
        dlsym_choose_next(false);
        return;
    }
    for (size_t i = 0; i < LOADER_FUNCTION_COUNT; i++)
        next[i] = real(RTLD_NEXT, loader_function_names[i]);
}

BEFORE_SANITIZERS void *dlsym_next(enum loader_function function) {
    if (!next[function]) find_next();
    return next[function];
}

static void *find_quietly(void *handle, const char *name, const char *version) {
    if (!dlvsym) return NULL;
    void *found = version ? dlvsym(handle, name, version)
                          : ((dlsym_fn *)dlsym_next(LOADER_DLSYM))(handle, name);
    if (!found) dlerror();
    return found;
}

void *dlsym_global(const char *name, const char *version) {
    return find_quietly(RTLD_NEXT, name, version);
}

struct load_range {
    const char *name;
    size_t after, before;
};

static bool defines_within(const struct object *object, void *context) {
    const struct load_range *range = context;
    return object->load_order > range->after && object->load_order < range->before &&
           object_function(object, range->name);
}

/* Whether RTLD_NEXT means the same to the caller as to Kiln. */
static bool has_same_next(const struct object *caller, const char *name) {
    struct object kiln, between;
    if (!object_self(&kiln) || caller->load_order >= kiln.load_order) return false;
    struct load_range range = {name, caller->load_order, kiln.load_order};
    return !object_find(defines_within, &range, &between);
}

/* What the caller's own dlsym would find; NULL where that is nothing, or is not known. */
static void *find_for(const struct interposed_tool *tool, const void *caller, void *handle,
                      const char *name) {
    if (handle != RTLD_DEFAULT && handle != RTLD_NEXT) return find_quietly(handle, name, NULL);
    struct object object, library;
    bool is_known = object_at(caller, &object);
    if (handle == RTLD_NEXT)
        return is_known && has_same_next(&object, name) ? dlsym_global(name, NULL) : NULL;
    void *found = find_quietly(RTLD_DEFAULT, name, NULL);
    if (found || !is_known || !tool_library_linked_by(tool, &object, NULL, &library)) return found;
    return object_function(&library, name);
}

bool lookup_slot_take(struct binding wanted, size_t slot_count, size_t *ret_slot) {
    bool found = false;
    for (size_t i = 0; i < slot_count; i++) {
        const struct binding *slot = &lookup_slots[i];
        bool is_same = slot->real == wanted.real && slot->function == wanted.function;
        if (!is_same && (found || slot->real)) continue;
        *ret_slot = i;
        found = true;
    }
    if (found && !lookup_slots[*ret_slot].real) lookup_slots[*ret_slot] = wanted;
    return found;
}

static bool take_slot(struct binding wanted, size_t slot_count, size_t *ret_slot) {
    dropin_lock();
    bool found = lookup_slot_take(wanted, slot_count, ret_slot);
    dropin_unlock();
    return found;
}

/* Kiln keeps no library loaded, so a library that is unloaded leaves its slots behind. */
static void free_slots_of_unloaded(size_t slot_count) {
    for (size_t i = 0; i < slot_count; i++) {
        dropin_lock();
        struct binding old = lookup_slots[i];
        dropin_unlock();
        if (!old.real || tool_library_at(old.tool, old.real, &(struct object){0})) continue;
        dropin_lock();
        if (lookup_slots[i].real == old.real) lookup_slots[i].real = NULL;
        dropin_unlock();
    }
}

bool dlsym_bind(struct interposed_tool *tool, const void *caller, void *handle, const char *name,
                size_t slot_count, size_t *ret_slot) {
    struct binding binding = {.tool = tool, .function = tool_function(tool, name)};
    if (binding.function) binding.real = find_for(tool, caller, handle, name);
    struct object library;
    if (!binding.real || !tool_library_at(tool, binding.real, &library) ||
        !object_function(&library, name))
        return false;
    if (tool->on_dlsym) tool->on_dlsym();
    if (take_slot(binding, slot_count, ret_slot)) return true;
    free_slots_of_unloaded(slot_count);
    if (take_slot(binding, slot_count, ret_slot)) return true;
    why_a_caller_is_unwrapped = NO_FREE_SLOT;
    return false;
}
