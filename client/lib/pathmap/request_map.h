/* A path map applied to one request: the request goes out with placeholders, and the daemon's
 * questions about files and its reply come back with real paths. */
#pragma once

#include "client/lib/pathmap/path_map.h"
#include "proto/files.h"

struct request_map {
    struct path_map paths;

    /* Of the payloads with and without base placeholders, the one that is not being sent. Both are
     * kept, since a queue's jobs point into the first. */
    struct buffer other_payload;
};

/* Encodes `request` into `payload`, with the placeholders of `temp_rule`, which may be NULL, and of
 * KILN_BASE_DIRS, unless the request depends on those. A failure is left in `payload->error`. */
void request_map_encode(struct request_map *map, const struct temp_rule *temp_rule,
                        struct compile_request request, struct buffer *payload);

/* The real paths of a question about files. The temporary rule is undone in `asked` itself; if base
 * rules are in use too, the result is built in `storage`. */
struct text_list restore_question(const struct path_map *map, struct text_list asked,
                                  struct list_builder *storage);

/* Where base rules are in use, makes the answer about the real `path` fit the question about
 * `asked`, and notes any path dependence in `map`. */
void map_answer(struct path_map *map, const char *asked, const char *path,
                struct file_answer *answer);

/* Restores real paths in `*reply`, an OP_RESULT's payload, or in `err` if that is NULL. Returns
 * false, and drops the reply, if the request has turned out to depend on its base directories:
 * `payload` then has the real ones, and is to be sent again. */
bool request_map_restore_reply(struct request_map *map, struct buffer *payload,
                               struct block **reply, struct error *err);
