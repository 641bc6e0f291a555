/* Callers that the loader binds: which copy of a tool they would have had, and whether some go past
 * Kiln. The loader's own functions are not called in the usual case. They would clear the program's
 * dlerror, wait for any constructor that is running, and start a closing library again. */
#include "base/text.h"
#include "client/dropin/interpose/interpose.h"

static size_t startup_objects = SIZE_MAX;

__attribute__((constructor)) static void count_startup_objects(void) {
    struct object last;
    object_last(&last);
    startup_objects = last.load_order + 1;
}

/* The context of the tests below, each of which uses some of the fields. */
struct library_search {
    const struct interposed_tool *tool;
    const char *version;
    struct object kiln, first;
    size_t count;
    struct error *err;
};

static bool is_next_to_export(const struct object *object, void *context) {
    const struct library_search *search = context;
    if (object->load_order <= search->kiln.load_order || object->load_order >= startup_objects)
        return false;
    for (const char *const *prefix = search->tool->prefixes; *prefix; prefix++)
        if (object_exports(object, *prefix)) return true;
    return false;
}

/* A wrapper that was loaded at the start, behind Kiln and ahead of the tool, gets every call. */
static void find_interposer(struct interposed_tool *tool) {
    struct library_search search = {.tool = tool};
    struct object next;
    bool found = object_self(&search.kiln) && object_find(is_next_to_export, &search, &next) &&
                 !object_is_tool(&next, tool);
    dropin_lock();
    if (found && !tool->knows_interposer) tool->interposer = next;
    tool->knows_interposer = true;
    dropin_unlock();
}

static bool count_candidate(const struct object *object, void *context) {
    struct library_search *search = context;
    if (object_is_tool(object, search->tool) && object_provides(object, search->version) &&
        search->count++ == 0)
        search->first = *object;
    return false;
}

static bool needs_version(const struct object *object, void *version) {
    return object_needs(object, version);
}

/* Chooses among copies of one version: the one that the importer's unwrapped calls are bound to;
 * else a global one that was loaded before the importer; else the one that it was linked to. */
static bool choose(const struct interposed_tool *tool, const void *caller, const char *version,
                   struct object *ret_library) {
    struct object importer;
    bool caller_imports = object_at(caller, &importer) && object_needs(&importer, version);
    /* A caller that imports nothing got the address from an object that does, as PyTorch's does. */
    if (!caller_imports && !object_find(needs_version, (void *)version, &importer)) return false;
    for (const char *const *probe = tool->probes; *probe; probe++)
        if (tool_library_at(tool, object_import_target(&importer, *probe), ret_library))
            return true;
    if (tool_library_at(tool, dlsym_global(tool->probes[0], version), ret_library) &&
        ret_library->load_order < importer.load_order)
        return true;
    return tool_library_linked_by(tool, &importer, version, ret_library);
}

void *linked_resolve(struct interposed_tool *tool, const char *name, const char *version,
                     const void *caller, const struct object *owner) {
    if (!tool->knows_interposer) find_interposer(tool);
    void *interposed = object_function(&tool->interposer, name);
    if (interposed) return interposed;
    if (owner) return object_function(owner, name);

    struct library_search search = {.tool = tool, .version = version};
    struct object chosen;
    object_find(count_candidate, &search, &chosen);
    if (search.count < 2 || !choose(tool, caller, version, &chosen)) chosen = search.first;
    return object_function(&chosen, name);
}

static bool goes_past_kiln(const char *name, const char *version, const void *context) {
    const struct interposed_tool *tool = context;
    const struct function *function = tool_function(tool, name);
    if (!function || !version) return function;
    for (const struct spelling *each = tool->spellings; each->version; each++)
        if (text_equals(version, each->version)) return !*function->name;
    return false; /* the caller of another release, none of whose calls come here */
}

static bool has_unwrapped_import(const struct object *object, void *context) {
    const struct library_search *search = context;
    const char *name = NULL;
    for (const char *const *prefix = search->tool->prefixes; !name && *prefix; prefix++)
        name = object_import(object, *prefix, goes_past_kiln, search->tool);
    if (name)
        error_set(search->err, ERROR_NO_COMPILER,
                  "%s is linked to %s in a way that Kiln cannot follow",
                  *object->path ? object->path : "the program", name);
    return name;
}

static bool linked_calls_are_wrapped(struct interposed_tool *tool, uint64_t generation,
                                     struct error *err) {
    if (generation == tool->checked_generation) return true;
    struct library_search search = {.tool = tool, .err = err};
    if (object_find(has_unwrapped_import, &search, &search.first)) return false;
    tool->checked_generation = generation;
    return true;
}

bool binding_can_be_served(struct binding binding, const struct object *owner,
                           struct object *ret_library, struct error *err) {
    if (!tool_library_at(binding.tool, binding.real, ret_library) ||
        ret_library->base != owner->base)
        return fail(err, ERROR_NO_COMPILER, "another library stands in for %s",
                    binding.function->name);
    const char *why = why_a_caller_is_unwrapped;
    if (why) return fail(err, ERROR_NO_COMPILER, "%s", why);
    return linked_calls_are_wrapped(binding.tool, ret_library->generation, err);
}
