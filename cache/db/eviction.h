/* Keeping a database within its cap and its disk. Pinned entries are never evicted, and the ids of
 * evicted entries are appended to `ids`. */
#pragma once

#include "cache/db/db.h"

#define EVICT_ANY_ROW INT64_MAX
#define REMOVED_BY_GC "by kiln gc"

/* Within the caller's transaction, evicts rows below the number `keep_from`. Returns whether the
 * database then fits its cap. */
bool evict_to_fit(struct db *db, int64_t keep_from, struct buffer *ids);

/* Within the caller's transaction, brings the key down to ENTRIES_PER_KEY. */
void evict_excess_versions(struct db *db, const struct digest *key, int64_t keep_row,
                           struct buffer *ids);

/* Outside a transaction, returns a time such that the database uses at most `goal` without the
 * entries last used before it. The time is found by deleting them, and rolling back. */
int64_t eviction_cutoff_us(struct db *db, uint64_t goal);

/* Outside a transaction, gives the file system space for a write of `size`: first free pages, then
 * the least recently used entries. Evicts nothing if all would be too little, and returns false. */
bool evict_for_disk_space(struct db *db, uint64_t size, struct buffer *ids);
