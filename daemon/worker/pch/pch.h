/* The precompiled headers that this worker keeps. NVRTC accepts one only in the process that made
 * it, so they are files without names, which go when the worker does, however it ends. */
#pragma once

#include <fcntl.h>

#include "daemon/worker/vfs/snapshot.h"

/* The heap is only address space until it is used. NVRTC's default of 256 MiB is too small for CUB
 * on 13.5, and changing the size later would void every precompiled header. */
#define PCH_HEAP_SIZE GIB

/* The one way in which a confined worker may open a file. */
#define PCH_FILE_FLAGS (O_TMPFILE | O_RDWR | O_CLOEXEC)

/* Whether Kiln's standard headers were in use when a PCH was made. */
enum std_headers_use {
    STD_HEADERS_UNUSED,
    STD_HEADERS_NEEDED_LATER, /* by the source that made the PCH, after its preamble */
    STD_HEADERS_NEEDED,       /* by the preamble, and so by every source that the PCH suits */
};

struct pch {
    struct digest key;
    enum std_headers_use std_headers;
    bool embeds_name; /* the name of the program that made it would end up in others' symbols */
    int fd;
    uint64_t size;
    struct snapshot files;
    struct pch *prev, *next;
};

struct pch_cache {
    int dir; /* where the files take their space; -1 for memory */
    uint64_t limit;
    struct pch *kept; /* latest use first */

    /* Recent keys for which a PCH was made but could not be kept or used. */
    struct digest wasted[32];
    size_t wasted_count;
};

/* A PCH that suits the vfs's request, or NULL. Its files then count as used by the request. */
struct pch *pch_find(struct pch_cache *cache, const struct digest *key,
                     enum std_headers_use std_headers, struct vfs *vfs);

/* Adds an empty PCH for NVRTC to write. NULL if this key keeps failing, or there is no space. */
struct pch *pch_begin(struct pch_cache *cache, const struct digest *key);

/* Makes space for the PCH that pch_begin last gave, or discards it if it is too large. */
void pch_keep(struct pch_cache *cache, struct pch *pch);
void pch_discard(struct pch_cache *cache, struct pch *pch, bool count_as_wasted);

void pch_list_keys(const struct pch_cache *cache, struct buffer *keys);
