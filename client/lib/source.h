/* A caller's kiln_source, checked and copied into the form that goes on the wire. */
#pragma once

#include "client/lib/files/file_server.h"
#include "proto/list.h"

struct source {
    uint32_t flags;
    char *name, *text, *nvrtc;
    struct list_builder options, headers;
    struct header_source callback;

    /* Only the drop-in sets these. */
    bool has_own_compiler; /* which takes over if the daemon declines */
    bool is_lookup_only;
    const struct temp_rule *temp_rule; /* for `name`; borrowed, and may be NULL */
};

/* Free `ret_source` whatever the result. */
bool source_import(const kiln_source *given, struct source *ret_source, struct error *err);
bool source_import_additions(const kiln_source *given, struct source *ret_source,
                             struct error *err);
void source_free(struct source *source);

/* Adds the option that names the architecture, unless that is NULL. */
bool import_arch(struct list_builder *options, const char *prefix, const char *typed,
                 struct error *err);

/* Adds the caller's array of `what` to a list. */
bool import_texts(struct list_builder *list, const char *const *texts, size_t count,
                  const char *what, struct error *err);

/* Reports why a list or message could not be built, if it could not. */
bool is_within_limit(const struct buffer *buffer, struct error *err);
