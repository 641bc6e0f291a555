#include "client/lib/conn/own_settings.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/text.h"
#include "proto/endpoint.h"

#define CACHE_PREFIX "KILN_CACHE_PATH="

/* None leaves the list, so it needs no lock. */
static _Atomic(struct own_settings *) known;

static const char *cache_dir_of(const struct own_settings *own) {
    return own->cache_variable ? own->cache_variable + strlen(CACHE_PREFIX) : "";
}

static struct own_settings *own_settings_new(uint32_t flags, const char *cache_dir,
                                             const char *bundles) {
    size_t size = sizeof CACHE_PREFIX + strlen(cache_dir) + strlen(bundles) + 1;
    struct own_settings *own = calloc(1, sizeof *own + size);
    if (!own) return NULL;
    char *variable = (char *)(own + 1);
    char *own_bundles = stpcpy(stpcpy(variable, CACHE_PREFIX), cache_dir) + 1;
    stpcpy(own_bundles, bundles);
    own->flags = flags;
    if (*cache_dir) own->cache_variable = variable;
    if (*bundles) own->bundles = own_bundles;
    return own;
}

const struct own_settings *own_settings_get(uint32_t flags, const char *cache_dir,
                                            const char *bundles) {
    for (;;) {
        struct own_settings *first = atomic_load(&known);
        for (const struct own_settings *each = first; each; each = each->next)
            if (each->flags == flags && text_equals(cache_dir_of(each), cache_dir) &&
                text_equals(each->bundles ? each->bundles : "", bundles))
                return each;
        struct own_settings *own = own_settings_new(flags, cache_dir, bundles);
        if (!own) return NULL;
        own->next = first;
        if (atomic_compare_exchange_strong(&known, &first, own)) return own;
        free(own);
    }
}

const struct own_settings *own_settings_all(void) {
    return atomic_load(&known);
}

void own_settings_cache_dir(const struct own_settings *own, char out[PATH_MAX]) {
    if (own_settings_cache_variable(own))
        text_format(out, PATH_MAX, "%s", cache_dir_of(own));
    else
        endpoint_cache_dir(out);
}
