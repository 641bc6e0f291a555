/* The bundles of KILN_BUNDLES, as they are on disk now. */
#pragma once

#include <sys/stat.h>

#include "cache/db/db.h"

struct mount {
    char *path;
    struct stat status;     /* when it was checked */
    struct keyring keyring; /* that it was checked with */
    struct db db;           /* open unless it was refused */
    struct error refusal;
};

struct mounts {
    size_t count;
    struct mount *at[MAX_MOUNTS + 1]; /* the last is refused for being one too many */

    /* Other clients' bundles, open or refused, are kept so that they need not be read again. The
     * oldest is first. */
    size_t idle_count;
    struct mount *idle[MAX_MOUNTS];
};

/* `paths` are absolute, joined by colons; a directory stands for its files that end in .kiln. Only
 * new and changed bundles are read. `keyring` is copied, and must hold no secret. */
void mounts_refresh(struct mounts *mounts, const char *paths, const struct keyring *keyring);

/* Call this before a refresh with other paths or keys. */
void mounts_make_idle(struct mounts *mounts);
void mounts_close(struct mounts *mounts);
