/* The client's files, as one request sees them. Each path is asked about once, so NVRTC sees one
 * consistent picture, and that picture becomes the dependency set. */
#pragma once

#include <uthash.h>

#include "cache/deps.h"
#include "proto/message.h"
#include "proto/stream.h"

/* How much a path matters to the compile in progress; each use implies those before it. */
enum use {
    USE_NONE,
    USE_PROBED, /* a stat before any header was opened: NVRTC getting its bearings */
    USE_LOOKED,
    USE_OPENED, /* or an attempt to */
};

struct sighting {
    struct file_answer answer;
    struct block *payload; /* holds the answer's content */
    struct digest digest;
    int64_t seen_ms; /* in a snapshot: when a check first saw this status, or 0 */
    enum use use, kept_use;
    bool was_read;       /* the answer is to OP_READ */
    bool hides_children; /* an absent folder, with nothing under it served another way */
    bool implied;        /* absent because such a folder is, which stands for it */
    UT_hash_handle hh;
    char path[];
};

struct view {
    const struct stream *daemon;
    const struct compile_request *request;
    unsigned option_traits;
    struct sighting *sightings;
    size_t opened_bytes;
    bool opened_any, unfit_for_pch;
    struct explanation bypass; /* why the result must not be cached, if so */
    struct error failure;      /* why there can be no result, if so */
};

void view_begin(struct view *view, const struct stream *daemon,
                const struct compile_request *request);
void view_end(struct view *view);

/* Forgets how paths were used but not what they hold, before another call of NVRTC. */
void view_rewind(struct view *view);

/* From here on, a rewind comes back to this point: the result depends on what has been seen. */
void view_keep_uses(struct view *view);

/* NVRTC's stat and open. The answers last until view_end. */
const struct file_answer *view_stat(struct view *view, const char *path);
const struct file_answer *view_open(struct view *view, const char *path);

/* Keeps the first reason given. */
void view_forbid_caching(struct view *view, enum reason reason, const char *subject);

/* These learn about paths without counting as a use. */
void view_stat_many(struct view *view, struct text_list paths);
struct sighting *view_observe(struct view *view, const char *path, bool with_content);

/* Reads ahead, in few trips. It replaces earlier answers, so it must come before any use. */
void view_read_many(struct view *view, struct text_list paths);

/* The paths that were worth reading. */
void view_list_reads(const struct view *view, struct list_builder *paths);

/* What the compile has depended on so far. Its paths last until view_end. Free `deps`. */
struct dep_set view_dependencies(const struct view *view);

/* Appends the dependency set, and the answers for its DEP_CONTENT files. Returns whether it has
 * left out their contents, as the store does not need them. */
bool view_encode(struct view *view, bool will_be_stored, struct buffer *deps, struct buffer *files);

struct sighting *sighting_copy(const struct sighting *sighting);
void sighting_free(struct sighting *sighting);
