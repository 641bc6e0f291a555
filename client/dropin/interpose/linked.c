#include "client/dropin/interpose/linked.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/text.h"
#include "client/dropin/interpose/lookup.h"

/* The loader's own calls are kept out of the usual case. They would clear the program's dlerror,
 * wait for any constructor that is running, and start a closing library again. */

static size_t startup_objects = SIZE_MAX;

static bool never(const struct object *object, void *context) {
    (void)object, (void)context;
    return false;
}

__attribute__((constructor)) static void count_startup_objects(void) {
    struct object last;
    object_find(never, NULL, &last);
    startup_objects = last.rank + 1;
}

static bool is_next_to_export(const struct object *object, void *kiln) {
    return object->rank > ((struct object *)kiln)->rank && object->rank < startup_objects &&
           object_exports(object, "nvrtc");
}

static struct object interposer;

/* One that was loaded at the start, behind Kiln and ahead of NVRTC, suits every caller. */
static void find_interposer(void) {
    struct object kiln, next;
    if (object_at(gates, &kiln) && object_find(is_next_to_export, &kiln, &next) &&
        !object_is_nvrtc(&next))
        interposer = next;
}

struct candidates {
    const char *version;
    size_t count;
    struct object first;
};

static bool count_candidate(const struct object *object, void *context) {
    struct candidates *all = context;
    if (object_is_nvrtc(object) && object_provides(object, all->version) && all->count++ == 0)
        all->first = *object;
    return false;
}

static bool needs_version(const struct object *object, void *version) {
    return object_needs(object, version);
}

/* A caller that imports nothing got the address from an object that does, as PyTorch's does. */
static bool find_importer(const void *caller, const char *version, struct object *ret_importer) {
    return (object_at(caller, ret_importer) && object_needs(ret_importer, version)) ||
           object_find(needs_version, (void *)version, ret_importer);
}

/* Among several of one version: where the importer's other calls go, if any is bound. Else what
 * is global comes first, if it was there before the importer. */
static bool choose(const void *caller, const char *version, struct object *ret_nvrtc) {
    static const char *const ungated[] = {"nvrtcVersion", "nvrtcGetErrorString"};
    struct object importer;
    if (!find_importer(caller, version, &importer)) return false;
    for (size_t i = 0; i < COUNT_OF(ungated); i++)
        if (nvrtc_at(object_binding(&importer, ungated[i]), ret_nvrtc)) return true;
    return (nvrtc_at(lookup_global(ungated[0], version), ret_nvrtc) &&
            ret_nvrtc->rank < importer.rank) ||
           nvrtc_linked_by(&importer, version, ret_nvrtc);
}

void *linked_resolve(const char *name, const char *version, const void *caller,
                     const struct object *owner) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_interposer);
    void *interposed = object_function(&interposer, name);
    if (interposed) return interposed;
    if (owner) return object_function(owner, name);

    struct candidates all = {.version = version};
    struct object chosen;
    object_find(count_candidate, &all, &chosen);
    if (all.count < 2 || !choose(caller, version, &chosen)) chosen = all.first;
    return object_function(&chosen, name);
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
