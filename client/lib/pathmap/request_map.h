/* A path map applied to one request: the request goes out with placeholders, and the daemon's
 * questions about files and its reply come back with real paths. */
#pragma once

#include "client/lib/pathmap/path_map.h"
#include "proto/files.h"

/* Entries of LTO IR that an older Kiln stored, or that have NVRTC's exact bytes, are under the key
 * of their real working directory. So such a request looks under both keys before it compiles. */
enum map_step { STEP_LAST, STEP_LOOKUP_IN_ANY_DIR, STEP_LOOKUP_IN_OWN_DIR };

struct request_map {
    struct path_map paths;
    bool hides_cwd; /* the request that the daemon has gives PLACEHOLDER_CWD */
    enum map_step step;

    /* The request without those placeholders, and without its source and in-memory headers. Empty
     * if the payload never had any. */
    struct buffer real;
};

/* The directories that may get placeholders besides those of KILN_BASE_DIRS. Borrowed. */
struct mappable_dirs {
    const struct temp_rule *temp_rule; /* may be NULL, and must outlive the map */
    const char *bundled;               /* of NVRTC's bundled headers, or "" */
    bool maps_toolkit;                 /* its include directories, even outside KILN_BASE_DIRS */
};

/* Encodes `request` into `payload`, with the placeholders that it does not depend on. A failure is
 * left in `payload->error`. */
void request_map_encode(struct request_map *map, struct mappable_dirs dirs,
                        struct compile_request request, struct buffer *payload);
void request_map_free(struct request_map *map);

/* The request with its real directories, apart from the temporary rule's. It lasts as long as the
 * map, and may lack its source and in-memory headers. */
struct compile_request request_map_real(const struct request_map *map,
                                        const struct buffer *payload);

/* The same, with the source and in-memory headers. */
struct compile_request request_map_whole(const struct request_map *map,
                                         const struct buffer *payload);

/* The real paths of a question about files. The temporary rule is undone in `asked` itself; if base
 * rules are in use too, the result is built in `storage`. */
struct text_list restore_question(const struct path_map *map, struct text_list asked,
                                  struct list_builder *storage);

/* Where base rules are in use, makes the answer about the real `path` fit the question about
 * `asked`, and notes any path dependence in `map`. */
void map_answer(struct path_map *map, const char *asked, const char *path,
                struct file_answer *answer);

/* Restores real paths in `*reply`, an OP_RESULT's payload, or in `err` if that is NULL. Returns
 * false, and drops the reply, if `payload` has been changed and is to be sent again: a lookup has
 * found nothing, or the request has turned out to depend on its real paths. */
bool request_map_restore_reply(struct request_map *map, struct buffer *payload,
                               struct block **reply, struct error *err);
