/* Walks through the entries that a query selects, one page in each action. */
#pragma once

#include "daemon/inspect/inspect.h"

struct walk {
    struct inspection *inspection;
    const struct db_chain *db_chain;
    struct entry_selection selection;
    struct entry_cursor cursor;
    size_t limit;
    uint8_t cursor_bytes[2 * sizeof(struct label)];
};

/* Reads the selection and the cursor. With `checks_words`, each id or pattern must match. */
bool walk_begin(struct walk *walk, struct inspection *inspection, struct store *store,
                bool checks_words);
bool walk_is_at_start(const struct walk *walk);

/* The start of the walk, less the query's age `name`; 0 if the query has no such age. */
int64_t walk_time_at_age(const struct walk *walk, const char *name);

/* Puts the page in the answer, with the cursor of the next page. `visit` may be NULL. It may add to
 * the entry's description, or return false to leave it out and end the walk. */
typedef bool walk_visitor(struct walk *walk, const struct entry_row *row, cJSON *description);
void walk_page(struct walk *walk, walk_visitor *visit);
