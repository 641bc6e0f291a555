/* A precompiled header (PCH): NVRTC's image of a parsed prelude, and a manifest that says which
 * requests it suits.
 *
 * A file holds the image, then the manifest, then two u64: the manifest's size and its checksum.
 * The manifest has the image's checksum. Only the build of Kiln that wrote a file reads it. */
#pragma once

#include <pthread.h>

#include "cache/key.h"
#include "cache/source/scan.h"
#include "daemon/worker/pch/protocol.h"
#include "daemon/worker/vfs/snapshot.h"

/* A deferred name. It is defined so that any use is an error, from the start of `stage` to the end
 * of the prelude. */
struct trap {
    struct slice name;
    uint32_t stage;
    bool is_for_typedef;
};

/* A thread that reads an image for its checksum, while the worker goes on. */
struct checksum_job {
    pthread_t thread;
    int fd;
    bool is_running, succeeded;
};

struct pch {
    uint64_t maker;             /* the id of the worker that made it */
    struct digest includes_key; /* of the request that it was made for, which may have had more */
    bool offers_std_headers;
    bool needs_program; /* it suits only its maker's name, with the kept items on the same lines */
    struct prelude kept;
    struct trap traps[MAX_NAMES];
    uint32_t trap_count;
    struct slice log; /* what NVRTC said about the prelude */
    struct snapshot files;
    uint64_t image_size, image_checksum;
    struct checksum_job checksum;

    struct block *manifest; /* what the slices point into, once the PCH has been written */
    uint64_t inode;
    int64_t verified_mtime_ns; /* of the file, when its image matched the checksum; or 0 */

    char name[PCH_NAME_SIZE];
    bool was_used;
    struct pch *prev, *next;
};

void pch_free(struct pch *pch);

/* For a new image in `fd`, which must stay open until the PCH is written or freed. */
void pch_begin_checksum(struct pch *pch, int fd, uint64_t image_size);

/* Appends the manifest to the image in `fd`. The slices then point into the PCH's own copy. */
bool pch_write(struct pch *pch, int fd);

/* Reads a manifest. NULL if it is damaged, or if the file is a copy, as from another machine. */
struct pch *pch_read(int fd);

/* Whether the image is whole. NVRTC does not notice damage. */
bool pch_verify(struct pch *pch, int fd);

/* Runs pch_verify on another thread, so that a later call has nothing left to read. */
void pch_begin_verify(struct pch *pch, int fd);
void pch_end_verify(struct pch *pch);
