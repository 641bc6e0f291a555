/* A request under KILN_BASE_DIRS: out with stand-ins, and back with real paths. So keys, dependency
 * sets, precompiled headers and bundles need know nothing of it.
 *
 * It is tied, and sent with its real paths, if the request, a file or the code shows that the
 * result may depend on them. A tie that takes a compile to find is found again on each hit. */
#pragma once

#include "client/lib/pathmap/path_map.h"
#include "proto/files.h"

/* All zero for a request that is sent as it is. */
struct rebase {
    struct path_map path_map;
    bool is_in_use;      /* the payload has stand-ins */
    struct buffer spare; /* the other payload, kept since jobs point into the first */
};

/* `payload` is the encoded `request`, and is replaced unless there is nothing to swap, or a tie. */
bool rebase_request(struct rebase *rebase, const struct compile_request *request,
                    struct buffer *payload, struct error *err);

/* Fits the answer about the real `path` to the question, which was about `asked`. */
void rebase_answer(struct path_map *path_map, const char *asked, const char *path,
                   struct file_answer *answer);

/* As prepared_request_restore_paths. `payload` is the real request afterwards. */
bool rebase_reply(struct rebase *rebase, struct buffer *payload, struct block **reply,
                  struct error *err);
void rebase_free(struct rebase *rebase);
