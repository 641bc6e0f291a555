/* Keeping a database within its caps. Callers open and end the transactions. Each function appends
 * the ids of what it deletes, which is never pinned. */
#pragma once

#include "cache/db/db.h"

#define EVICT_ANY_ROW INT64_MAX
#define REMOVED_BY_GC "by kiln gc"

uint64_t db_size_in_use(struct db *db);

/* These spare the rows from that number on. The first returns whether there was one to evict. */
bool evict_oldest(struct db *db, int64_t keep_from, const char *cause, struct buffer *ids);

/* Returns whether the database now fits its cap. */
bool evict_to_fit(struct db *db, int64_t keep_from, struct buffer *ids);
void evict_excess_versions(struct db *db, const struct digest *key, int64_t keep_row,
                           struct buffer *ids);

/* A time such that, without the entries last used before it, the database takes at most `goal`.
 * It is found by deleting them in a transaction of its own, which is rolled back. */
int64_t eviction_cutoff_us(struct db *db, uint64_t goal);
