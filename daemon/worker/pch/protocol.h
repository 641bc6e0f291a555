/* How a worker reaches its user's directory of precompiled headers. A confined worker opens no
 * file, so the daemon does that for it, and passes descriptors over WORKER_PCH_FD.
 *
 * That socket keeps message boundaries. The worker sends one pch_call, and waits for one pch_reply.
 * The daemon knows only the files' names and sizes: their contents are the worker's business. */
#pragma once

#include "cache/pch_dir.h"

/* A list has the most recently used files, up to this many. */
#define PCH_LIST_LIMIT 64

enum pch_operation {
    PCH_LIST, /* the files whose names start with `name` */
    PCH_OPEN, /* passes a descriptor for reading `name` */

    /* These two enclose a compile that uses `name`. A worker that ends between them may have been
     * brought down by the file, so the file is removed. */
    PCH_BEGIN_USE,
    PCH_END_USE,

    /* Passes a descriptor of a new, empty file, which the worker fills with at most `max_size`
     * bytes. One of the next three operations ends it. */
    PCH_CREATE,
    PCH_PUBLISH,         /* gives it `name`, and evicts other files to make space */
    PCH_PUBLISH_PRIVATE, /* the same, but no other worker sees it, and it goes with this one */
    PCH_DISCARD,

    PCH_REMOVE, /* removes `name` */
};

struct pch_call {
    uint32_t operation;
    char name[PCH_NAME_SIZE];
};

struct pch_listed {
    char name[PCH_NAME_SIZE];
    uint32_t was_used; /* by any compile after the one that made it */
};

/* Only the first `count` items of `files` are sent. */
struct pch_reply {
    uint32_t error; /* an errno, or 0. ENOSPC means that the budget or the disk is too small. */
    uint32_t count;
    uint64_t max_size;
    struct pch_listed files[PCH_LIST_LIMIT];
};
