/* Explaining a miss: how two stored entries differ, in the order that best explains it. */
#pragma once

#include "cache/db/entry_table.h"

/* The strings and slices are valid only during the visit. */
struct difference {
    enum reason reason;
    const char *subject;        /* a path, or a header's or input's name; else "" */
    const char *before, *after; /* in a few words, or "" for something that is not there */
    bool has_texts;
    struct slice old_text, new_text;
};

struct comparison {
    struct entry_inputs *old, *new;
    bool is_shallow; /* reads no text, and so tells less */

    /* Returns whether to go on. */
    bool (*visit)(void *context, const struct difference *difference);
    void *context;
    bool has_stopped;
};

/* Compares everything that is in the key. */
void compare_requests(struct comparison *comparison);

/* Compares only the paths that both compiles looked at. Any other is an effect, not a cause. */
void compare_files(struct comparison *comparison);

void explain_difference(struct explanation *out, const struct difference *difference);

/* Says why the entry, just stored as `row` of `db`, was not there already. Improves the origin's
 * reason from the history of deletions, or by comparing with the nearest entry of another key. */
void diagnose(const struct db_chain *chain, struct db *db, int64_t row, const struct entry *entry,
              struct entry_origin *origin);
