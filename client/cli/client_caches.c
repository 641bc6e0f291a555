#include "client/cli/client_caches.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/settings.h"
#include "base/text.h"

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

const struct client_cache client_caches[] = {
    {"CuPy", "CUPY_CACHE_IN_MEMORY", "1",
     NAMES("CUPY_CACHE_IN_MEMORY", "CUPY_CACHE_DIR", "CUPY_CACHE_SAVE_CUDA_SOURCE")},
    {0},
};

const struct flag flag_keep_client_caches = {
    "--keep-client-caches",
    .help = "leave CuPy's own disk cache on\n"
            "That cache answers before Kiln is asked, and does not notice an edited header."};

void client_caches_keep(void) {
    setenv(setting_table[SETTING_KEEP_CLIENT_CACHES].variable, "1", 1);
    for (const struct client_cache *cache = client_caches; cache->client; cache++)
        if (client_cache_is_off(cache))
            log_line("warning: %s's own cache stays off, since %s=%s is set already; unset it",
                     cache->client, cache->variable, cache->off);
}

bool client_cache_is_off(const struct client_cache *cache) {
    const char *value = env_text(cache->variable);
    return value && text_equals(value, cache->off);
}

const char *client_cache_why_kept(const struct client_cache *cache) {
    if (client_cache_is_off(cache)) return NULL;
    for (const char *const *each = cache->own_variables; *each; each++)
        if (env_text(*each)) return *each;
    if (setting_is_on(SETTING_KEEP_CLIENT_CACHES))
        return setting_value(SETTING_KEEP_CLIENT_CACHES).location;
    /* Without Kiln's cache, the client's own is the only one. */
    return setting_is_on(SETTING_DISABLE) ? setting_value(SETTING_DISABLE).location : NULL;
}
