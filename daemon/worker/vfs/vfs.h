/* The client's files, as one request sees them. Each path is asked about once, so NVRTC sees one
 * consistent state, and that state becomes the dependency set. */
#pragma once

#include <uthash.h>

#include "cache/deps.h"
#include "proto/message.h"
#include "proto/stream.h"

/* How much a path matters to the compile in progress; each use implies those before it. */
enum use {
    USE_NONE,
    USE_PROBED, /* a stat before any header was opened: NVRTC compares directories */
    USE_LOOKED,
    USE_OPENED, /* or an attempt to */
};

struct vfs_node {
    struct file_answer answer;
    struct block *payload; /* holds the answer's content */
    struct digest digest;
    int64_t seen_ms; /* in a snapshot: when a check first saw this status, or 0 */
    enum use use, kept_use;
    bool was_read;       /* the answer is to OP_READ */
    bool hides_children; /* an absent directory: every path under it is absent too */
    bool implied;        /* under such a directory, which is the dependency in its place */
    UT_hash_handle hh;
    char path[];
};

/* Set the first three fields, and zero the rest. */
struct vfs {
    const struct stream *daemon;
    const struct compile_request *request;
    unsigned option_traits;
    struct vfs_node *nodes;
    size_t opened_bytes;
    bool opened_any, unfit_for_pch;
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
const struct file_answer *vfs_open(struct vfs *vfs, const char *path);

/* Keeps the first reason given. */
void vfs_forbid_caching(struct vfs *vfs, enum reason reason, const char *subject);

/* These learn about paths without counting as a use. */
void vfs_stat_many(struct vfs *vfs, struct text_list paths);
struct vfs_node *vfs_observe(struct vfs *vfs, const char *path, bool with_content);

/* The paths that recent compiles read. A source with the same preamble will likely read the same,
 * and one round trip for all of them is far cheaper than one each. Only paths are kept, so a wrong
 * guess costs time and cannot change a result. */
struct read_history {
    struct recent_reads {
        struct digest preamble;
        struct list_builder paths;
    } recent[8];
    size_t added;
};

/* Reading ahead replaces earlier answers, so it must come before any use. */
void vfs_read_ahead(struct vfs *vfs, struct read_history *history, const struct digest *preamble);
void vfs_remember_reads(const struct vfs *vfs, struct read_history *history,
                        const struct digest *preamble);

/* What the compile has depended on so far. Its paths last until vfs_free. Free `deps`. */
struct dep_set vfs_dependencies(const struct vfs *vfs);

/* Appends the dependency set, and the answers for its DEP_CONTENT files. The answers have no
 * contents unless the result `will_be_stored`. */
void vfs_encode(struct vfs *vfs, bool will_be_stored, struct buffer *deps, struct buffer *files);

void vfs_node_free(struct vfs_node *node);
