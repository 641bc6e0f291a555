/* The client's files, as one request sees them. Each path is asked about once, so NVRTC sees one
 * consistent state, and that state becomes the dependency set. */
#pragma once

#include <uthash.h>

#include "cache/deps.h"
#include "proto/message.h"
#include "proto/stream.h"

/* The start of every name that Kiln adds to a program: of macros, types and in-memory headers. */
#define OWN_PREFIX "__kiln_"
#define PRELUDE_NAME OWN_PREFIX "prelude.h"
#define DEFERRED_NAME OWN_PREFIX "deferred.h"

/* How much a path matters to the compile in progress; each use implies those before it. */
enum use {
    USE_NONE,
    USE_PROBED, /* a stat before any header was opened: NVRTC compares directories */
    USE_LOOKED,
    USE_OPENED, /* or an attempt to */
};

/* When a path was used while a precompiled header was made: stages of the prelude, or 0 for never.
 */
struct stages {
    uint32_t first, last;
    uint32_t last_read; /* by NVRTC, which also opens a file only to see that it is there */
};

/* How the compile first met one of Kiln's standard headers. */
enum std_use { STD_UNUSED, STD_PROBED, STD_READ };

struct vfs_node {
    struct file_answer answer;
    struct block *payload; /* holds the answer's content */
    struct digest digest;  /* zero until vfs_node_digest is called */
    int64_t seen_ms;       /* in a snapshot: when a check first saw this status, or 0 */
    enum use use, kept_use;
    struct stages stages;
    bool was_read;       /* the answer is to OP_READ */
    bool hides_children; /* an absent directory: every path under it is absent too */
    bool implied;        /* under such a directory, which is the dependency in its place */
    UT_hash_handle hh;
    char path[];
};

/* Set the first three fields, and zero the rest. */
struct vfs {
    const struct stream *daemon; /* NULL for a compile of the worker's own, which finds no files */
    const struct compile_request *request;
    unsigned option_traits;
    struct vfs_node *nodes;
    size_t opened_bytes, read_ahead_bytes;
    bool opened_any;
    bool pch_has_files;     /* NVRTC would have opened some, but for the PCH */
    bool met_unreadable;    /* something was in a header's place, but could not be read */
    const char *unfit_path; /* a header that was read, and is unfit for a precompiled header */
    uint32_t stage;         /* 0 unless a prelude is being precompiled */
    enum std_use std_use;
    const struct vfs_node *first_std; /* that header, until another file is opened */
    /* If set, this is called once the compile has taken many round trips for single paths. */
    void (*on_many_trips)(void *context);
    void *context;
    unsigned trips;

    struct explanation bypass; /* why the result must not be cached, if so */
    struct error failure;      /* why there can be no result, if so */
};

void vfs_free(struct vfs *vfs);

/* Forgets how paths were used but not what they hold, before another call of NVRTC. */
void vfs_rewind(struct vfs *vfs);

/* From here on, a rewind comes back to this point: the result depends on what has been seen. */
void vfs_keep_uses(struct vfs *vfs);

/* NVRTC's stat and open. The answers last until vfs_free. */
const struct file_answer *vfs_stat(struct vfs *vfs, const char *path);
struct vfs_node *vfs_open(struct vfs *vfs, const char *path);

/* Whether a stat of a file of this name may go unrecorded, since every compile makes one. */
bool vfs_may_ignore_stat(const char *name);

/* NVRTC reads a file that it has opened. */
void vfs_note_read(struct vfs *vfs, struct vfs_node *node);

/* Keeps the first reason given. */
void vfs_forbid_caching(struct vfs *vfs, enum reason reason, const char *subject);

/* These learn about paths without counting as a use. */
void vfs_stat_many(struct vfs *vfs, struct text_list paths);
void vfs_read_many(struct vfs *vfs, struct text_list paths);
const struct vfs_node *vfs_peek(const struct vfs *vfs, const char *path); /* asks nothing */
struct vfs_node *vfs_observe(struct vfs *vfs, const char *path, bool with_content);

/* What the compile has depended on so far. Its paths last until vfs_free. Free `deps`. */
struct dep_set vfs_dependencies(const struct vfs *vfs);

/* Appends the dependency set, and the answers for its DEP_CONTENT files. The answers have no
 * contents unless the result `will_be_stored`. */
void vfs_encode(struct vfs *vfs, bool will_be_stored, struct buffer *deps, struct buffer *files);

struct vfs_node *vfs_node_new(const char *path, size_t length);
const struct digest *vfs_node_digest(struct vfs_node *node);
void vfs_node_free(struct vfs_node *node);
