/* Why a new entry was not there already. */
#pragma once

#include "cache/db/db.h"
#include "cache/db/entry_table.h"

/* The entry has just become `row` of `db`. Improves on the origin's reason, from what went before:
 * an entry that is gone, or the nearest one under another key. */
void diagnose(const struct db_chain *chain, struct db *db, int64_t row, const struct entry *entry,
              struct entry_origin *origin);
