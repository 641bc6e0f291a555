/* The files that went into a precompiled header. NVRTC neither checks nor touches them when it
 * uses the header, so the worker checks them, and records them as dependencies. */
#pragma once

#include "daemon/worker/vfs/vfs.h"

struct snapshot {
    char *program;
    char *dir; /* of the program's name, with its slash; "" if it has none */
    struct vfs_node **nodes;
    uint32_t count;
};

/* Copies what the compile has used so far. */
void snapshot_take(struct snapshot *snapshot, const struct vfs *vfs);

/* Whether the vfs's request would find the same files in the same places. If so, they
 * count as used by it. */
bool snapshot_reuse(struct snapshot *snapshot, struct vfs *vfs);

/* NVRTC serves a program from memory to a header that includes or tests for it by name, which no
 * file call shows. A header that names a program cannot be reused for that program. */
bool snapshot_names_program(const struct snapshot *snapshot, const char *program);
void snapshot_free(struct snapshot *snapshot);
