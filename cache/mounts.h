/* The bundles of KILN_BUNDLES, as they are on disk now. */
#pragma once

#include <sys/stat.h>

#include "cache/shelves.h"
#include "proto/keys.h"

struct mount {
    char *path;
    struct stat status; /* when it was checked */
    struct db db;       /* open unless it was refused */
    struct error refusal;
};

struct mounts {
    size_t count;
    struct mount *at[MOST_MOUNTS + 1]; /* the last is refused for being one too many */

    /* Other clients' bundles stay open, oldest first, so that they need not be read again. */
    size_t idle_count;
    struct mount *idle[MOST_MOUNTS];
};

/* `paths` are absolute, and joined by colons. A folder stands for its files that end in .kiln. Only
 * bundles that are new or have changed are read. `keyring` may be NULL. */
void mounts_refresh(struct mounts *mounts, const char *paths, const struct keyring *keyring);

/* Makes the mounts idle. Call it before a refresh with other paths or keys. */
void mounts_set_aside(struct mounts *mounts);
void mounts_close(struct mounts *mounts);
