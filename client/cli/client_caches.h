/* The disk caches of NVRTC's clients. Such a cache answers before Kiln is asked, and may give code
 * from before a header was edited. So `kiln run` turns off those that it can. */
#pragma once

#include "base/flags.h"

struct client_cache {
    const char *client;
    const char *variable, *off; /* this value of this variable turns the cache off */

    /* A user who has set one of these wants the cache. The list ends with NULL. */
    const char *const *own_variables;
};

/* Ends with a row of zeros. */
extern const struct client_cache client_caches[];

extern const struct flag flag_keep_client_caches;

/* Has this process and its children keep the caches, as the flag asks. Warns of one that an outer
 * `kiln run`, or `kiln env`, may have turned off. */
void client_caches_keep(void);

/* The variable or setting that would keep the cache on under `kiln run`, or NULL. */
const char *client_cache_why_kept(const struct client_cache *cache);

bool client_cache_is_off(const struct client_cache *cache);
