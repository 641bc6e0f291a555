/* Answers the daemon's questions about files, from Kiln's own headers, else the caller's callback,
 * else the disk. */
#pragma once

#include <kiln.h>

#include "client/lib/pathmap/path_map.h"
#include "proto/files.h"
#include "proto/stream.h"

/* With a callback, this is the first include directory. Like DEVICE_DIR it is on no disk. It lets
 * the callback hear each include by its bare name. */
#define CALLBACK_DIR "/kiln-callback"

struct incoming {
    const struct stream *stream;
    const struct inbox *inbox;
};

/* Statuses that were fetched after a request was sent, and before its first question came. */
struct early_statuses {
    struct text_list paths;
    struct buffer answers; /* FILE_ANSWER_MIN_SIZE bytes for each of the first paths */
};

struct file_source {
    kiln_header_fn *find; /* may be NULL */
    void *context;
    bool cleans_text;
    const char *cwd; /* where the request was made, if the process may have left; else NULL */

    struct text_list toolkit_options; /* which name its include directories */

    uint64_t options_tag; /* requests that agree in this are likely to have the same headers */
    const struct early_statuses *early; /* may be NULL */

    /* NULL unless the answer may be cut short, even to nothing, once this has something to read. */
    const struct incoming *interrupter;

    /* May be NULL. The questions are spelled with its placeholders, and the answers may show that
     * the request is path-dependent. */
    struct path_map *path_map;

    /* May be NULL. Gets each path first, as it was asked, and may answer in place of the disk. */
    bool (*override)(void *context, const char *path, struct file_answer *ret_answer);
};

/* Appends the OP_FILES payload that answers an OP_STAT or OP_READ. */
bool serve_files(const struct file_source *headers, const struct frame *question,
                 struct buffer *reply, struct error *err);

/* Answers about one real path. With NULL for `content` it gives only the status. A file from disk
 * is read into `content`. */
struct file_answer file_source_answer(const struct file_source *headers, const char *path,
                                      struct buffer *content);

/* Stats the first of `paths`, until the `interrupter` has something to read. That uses the time in
 * which the daemon wakes and looks the request up. The caller frees the answers. */
struct early_statuses stat_early(const struct file_source *headers, struct text_list paths);
