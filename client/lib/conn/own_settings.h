/* A caller's kiln_settings, which apply only to the requests that name them. */
#pragma once

#include "base/fs.h"

/* Equal settings are one object, which lasts as long as the process. So requests and connections
 * keep only its address, and compare that. */
struct own_settings {
    uint32_t flags;
    const char *cache_variable; /* KILN_CACHE_PATH=DIRECTORY, for a daemon to start with; or NULL */
    const char *bundles;        /* absolute paths, joined by colons; or NULL */
    struct own_settings *next;
};

/* The paths are absolute, or "" for none. NULL if memory runs out. */
const struct own_settings *own_settings_get(uint32_t flags, const char *cache_dir,
                                            const char *bundles);

/* The first of all the settings that this process has used, which are linked by `next`. */
const struct own_settings *own_settings_all(void);

/* In the functions below, `own` may be NULL. */

/* As endpoint_cache_dir, unless the settings have a directory. */
void own_settings_cache_dir(const struct own_settings *own, char out[PATH_MAX]);

static inline const char *own_settings_cache_variable(const struct own_settings *own) {
    return own ? own->cache_variable : NULL;
}

/* The system service opens no path that a client names. */
static inline bool own_settings_have_paths(const struct own_settings *own) {
    return own && (own->cache_variable || own->bundles);
}
