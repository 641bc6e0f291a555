/* Why a new entry was not there already. */
#pragma once

#include "cache/db/entry_table.h"

/* The entry has just been stored as `row` of `db`. Improves the origin's reason from the history
 * of deleted entries, or by comparing with the nearest entry under another key. */
void diagnose(const struct db_chain *chain, struct db *db, int64_t row, const struct entry *entry,
              struct entry_origin *origin);
