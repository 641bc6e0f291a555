/* The files and in-memory headers that went into a precompiled header. NVRTC neither checks nor
 * touches them when it uses the header, so the worker checks them, and records the files as
 * dependencies. They are compared by content, so that a copy serves as well. */
#pragma once

#include "daemon/worker/vfs/vfs.h"

struct memory_header {
    struct digest digest;
    uint64_t size;
    struct stages stages; /* zero if the prelude did not include it */
};

struct snapshot {
    char *program;
    char *dir; /* of the program's name, with its slash; "" if it has none */
    struct vfs_node **nodes;
    uint32_t *aliases; /* as from deps_find_aliases, with one more for a program's directory */
    uint32_t count;
    struct memory_header *headers; /* one for each of the request's */
    uint32_t header_count;
    enum std_use std_use;

    /* The earliest difference in a header that the latest check found. */
    struct snapshot_change {
        uint32_t stage; /* 0 for none */
        struct digest state;
    } change;
};

/* Copies what the compile has used in its prelude into a zeroed snapshot. */
void snapshot_take(struct snapshot *snapshot, struct vfs *vfs);
void snapshot_free(struct snapshot *snapshot);

/* The form is this build's own. `ret` starts zeroed, and must be freed even if the reader fails. */
void snapshot_encode(struct buffer *out, const struct snapshot *snapshot);
void snapshot_decode(struct reader *in, struct snapshot *ret);

/* Whether the vfs's request would find the same files in the same places. If so, they
 * count as used by it. */
bool snapshot_reuse(struct snapshot *snapshot, struct vfs *vfs);

/* NVRTC serves a program from memory to a header that includes or tests for it by name, which no
 * file call shows. A header that names a program cannot be reused for that program. */
bool snapshot_names_program(const struct snapshot *snapshot, const char *program);

/* The size of the headers that were read up to `last_stage`, and whether one had that content. */
uint64_t snapshot_bytes(const struct snapshot *snapshot, uint32_t last_stage);
bool snapshot_has(const struct snapshot *snapshot, const struct digest *content,
                  uint32_t last_stage);
