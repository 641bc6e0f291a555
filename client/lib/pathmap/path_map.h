/* The directories of KILN_BASE_DIRS, and the stand-ins by which the daemon knows them.
 *
 * The nth is /kiln-base-N on every machine. NVRTC joins paths as text and leaves links to
 * the kernel, so swapping a path's start changes nothing but its spelling. A stand-in has exactly
 * one real spelling, which is the one that goes back into the log. */
#pragma once

#include "proto/message.h"

/* Every stand-in starts so. */
#define BASE_PLACEHOLDER "/kiln-base-"
#define TOOLKIT_PLACEHOLDER BASE_PLACEHOLDER "toolkit"

struct path_map {
    struct list_builder pairs;      /* stand-in, real directory, stand-in... */
    const char *why_path_dependent; /* why the request needs its real paths after all, or NULL */
};

/* A base that leads through a link has two spellings, of which the one that `request` uses gets the
 * plain stand-in. The caller frees the pairs, and checks them for a fault. */
struct path_map path_map_of_base_dirs(const struct compile_request *request);

/* A toolkit's include directories have stand-ins of their own, so that `kiln warm` knows them for
 * any toolkit. Both `directories` and what the second adds are -I options. */
void path_map_add_toolkit(struct path_map *path_map, struct text_list dirs);
void add_toolkit_placeholders(struct list_builder *options, uint32_t count);

/* The length of the longest base that is `path` or holds it, or 0. `ret_placeholder` may be NULL.
 */
size_t path_map_find(const struct path_map *path_map, const char *path,
                     const char **ret_placeholder);

/* Whether `text` has a base's real path in it. */
bool bases_are_named(const struct path_map *path_map, struct slice text);

/* Appends `text` with the real directory for each stand-in. */
void path_map_restore(const struct path_map *path_map, struct slice text, struct buffer *out);

/* The same for one text, which `room` then holds in place of what it had. */
const char *path_map_restore_text(const struct path_map *path_map, const char *text,
                                  struct buffer *room);
void path_map_restore_list(const struct path_map *path_map, struct text_list texts,
                           struct list_builder *out);
