/* The directories of KILN_BASE_DIRS, and the stand-ins by which the daemon knows them.
 *
 * The nth is /kiln-base-N on every machine. NVRTC joins paths as text and leaves links to
 * the kernel, so swapping a path's start changes nothing but its spelling. A stand-in has exactly
 * one real spelling, which is the one that goes back into the log. */
#pragma once

#include "proto/message.h"

/* Every stand-in starts so. */
#define BASE_MARK "/kiln-base-"
#define BASE_TOOLKIT BASE_MARK "toolkit"

struct bases {
    struct list_builder pairs; /* stand-in, real directory, stand-in... */
    const char *tie;           /* why the request needs its real paths after all, or NULL */
};

/* A base that leads through a link has two spellings, of which the one that `request` uses gets the
 * plain stand-in. The caller frees the pairs, and checks them for a fault. */
struct bases bases_of_setting(const struct compile_request *request);

/* A toolkit's include directories have stand-ins of their own, so that `kiln warm` knows them for
 * any toolkit. Both `directories` and what the second adds are -I options. */
void bases_add_toolkit(struct bases *bases, struct text_list dirs);
void add_toolkit_stand_ins(struct list_builder *options, uint32_t count);

/* The length of the longest base that is `path` or holds it, or 0. `ret_stand_in` may be NULL. */
size_t bases_find(const struct bases *bases, const char *path, const char **ret_stand_in);

/* Whether `text` has a base's real path in it. */
bool bases_are_named(const struct bases *bases, struct slice text);

/* Appends `text` with the real directory for each stand-in. */
void bases_restore(const struct bases *bases, struct slice text, struct buffer *out);

/* The same for one text, which `room` then holds in place of what it had. */
const char *bases_restore_text(const struct bases *bases, const char *text, struct buffer *room);
void bases_restore_list(const struct bases *bases, struct text_list texts,
                        struct list_builder *out);
