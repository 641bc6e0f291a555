/* The precompiled headers that this worker keeps. NVRTC accepts one only in the process that made
 * it, so they are files without names, which go when the worker does, however it ends. */
#pragma once

#include "daemon/worker/vfs/snapshot.h"

/* Whether the request's last-resort include directory was in use when a header was made. */
enum fallback_use {
    FALLBACK_UNUSED,
    FALLBACK_NEEDED_LATER, /* by its maker, after the leading directives */
    FALLBACK_NEEDED,       /* by those directives, and so by every source that it suits */
};

struct pch {
    struct digest key;
    enum fallback_use fallback;
    bool embeds_name; /* its maker's name would reach the symbols of another program */
    int fd;
    uint64_t size;
    struct snapshot files;
    struct pch *prev, *next;
};

struct pch_cache {
    int dir; /* where the files take their space; -1 for memory */
    uint64_t limit;
    struct pch *kept; /* latest use first */

    /* Recent keys whose making came to nothing. */
    struct digest wasted[32];
    size_t wasted_count;
};

/* One that suits the view's request, whose files then count as used by it; or NULL. */
struct pch *pch_find(struct pch_cache *cache, const struct digest *key, enum fallback_use fallback,
                     struct vfs *vfs);

/* An empty one for NVRTC to write. NULL if this key keeps failing, or there is no room. */
struct pch *pch_begin(struct pch_cache *cache, const struct digest *key);

/* Each takes a pch from pch_begin. One that is too large to keep is discarded. */
void pch_keep(struct pch_cache *cache, struct pch *pch);
void pch_discard(struct pch_cache *cache, struct pch *pch, bool count_as_wasted);

/* Removes one that pch_find gave. */
void pch_evict(struct pch_cache *cache, struct pch *pch);

void pch_list_keys(const struct pch_cache *cache, struct buffer *keys);
