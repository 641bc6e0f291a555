/* Where a user's daemon keeps its store. SQLite and its lock work on one machine only. So if many
 * machines share the cache directory, each keeps its store on a disk of its own. */
#pragma once

#include "daemon/os/config.h"

struct store_location {
    char dir[PATH_MAX];  /* "" if the store is in memory */
    const char *why;     /* why that is not the cache directory; NULL if it is */
    bool is_among_hosts; /* other machines may be using the cache directory */
};

/* Chooses the cache directory, unless that is on a network file system, or its store is another
 * user's. */
void store_location_choose(struct store_location *ret, const struct config *config);

/* For when the store's lock is busy: moves the store if the holder is not a peer, and is on another
 * host or in another container. */
bool store_location_yield_to_other_host(struct store_location *location,
                                        const struct config *config);

/* Returns whether a tenant's PCH directory is in its store's directory. If that cannot be written,
 * `out` is a private directory on a local disk, or else "". Any thread may call this. */
bool store_location_of_pchs(const struct config *config, const char *store_dir, char out[PATH_MAX]);
