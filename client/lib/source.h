/* A caller's kiln_source, checked and copied into the form that goes on the wire. */
#pragma once

#include "client/lib/conn/own_settings.h"
#include "client/lib/files/file_server.h"
#include "proto/install_headers.h"
#include "proto/list.h"

struct source {
    uint32_t flags;
    char *name, *text, *nvrtc;
    struct list_builder options, headers;
    struct file_source files;
    const struct own_settings *own; /* may be NULL */

    bool is_short; /* it comes from source_shorten */

    /* Only the drop-in sets these. */
    bool can_compile; /* which takes over if the daemon declines */
    bool is_lookup_only, takes_blank;
    const struct temp_rule *temp_rule;   /* for `name`; borrowed, and may be NULL */
    install_headers_fn *install_headers; /* of the loaded NVRTC; may be NULL */
};

/* Free `ret_source` even on failure. Additions are those of kiln_program_open, and have no text. */
bool source_import(const kiln_source *given, struct source *ret_source, struct error *err);
bool source_import_additions(const kiln_source *given, struct source *ret_source,
                             struct error *err);
/* For a source with large in-memory headers, gives the source of a short request, which is only a
 * lookup. It borrows all but its headers; free those. */
bool source_shorten(const struct source *source, struct source *ret_short);

void source_free(struct source *source);

struct arch_name {
    char text[64];
};

/* Reads an architecture as people type it. "90", "9.0", "sm90" and "SM_90" become "sm_90", and so
 * on for "9.0a" and "compute_90". Anything else is left for the compiler to accept or reject. */
bool arch_name_parse(const char *typed, struct arch_name *ret_name, struct error *err);

/* Adds the option that names the architecture, unless `typed` is NULL. */
bool import_arch(struct list_builder *options, const char *prefix, const char *typed,
                 struct error *err);

/* Adds the caller's array to a list. `what` names an item in errors. */
bool import_texts(struct list_builder *list, const char *const *texts, size_t count,
                  const char *what, struct error *err);

/* Reports why a list or message could not be built, if it could not. */
bool is_within_limit(const struct buffer *buffer, struct error *err);
