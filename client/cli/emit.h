/* Writing out a part of an entry, for `kiln show`. */
#pragma once

#include "client/cli/stored.h"

/* The kinds of code come first, in their order. */
enum { PART_SOURCE = CODE_KIND_COUNT, PART_LOG };
extern const char *const part_names[];

struct emission {
    bool is_wanted;
    size_t part;
    const char *header; /* in place of a part, unless it is NULL */
    const char *output; /* NULL for stdout */
};

bool emit_plan(const struct arguments *arguments, struct emission *ret_emission,
               struct report *report);
bool emit(const struct emission *emission, const struct stored_entry *stored, struct error *err);

/* As in a file, where PTX has no NUL. */
struct slice emit_code(const struct outputs *outputs, int kind);
