#include "cache/db/eviction.h"

#include "cache/db/entry_table.h"

/* Eviction frees a tenth of the cap, so that it is rare, but no more than this, so that it is
 * brief. */
#define EVICTION_STEP (16 * MIB)

uint64_t db_size_in_use(struct db *db) {
    int64_t pages = db_run(db, "PRAGMA page_count", NULL);
    return (uint64_t)(pages - db_run(db, "PRAGMA freelist_count", NULL)) * DB_PAGE_SIZE;
}

static int64_t oldest_row(struct db *db, int64_t keep_from) {
    return db_run(db,
                  "SELECT id FROM entries WHERE pinned = 0 AND +id < ? ORDER BY used_us LIMIT 1",
                  DB_VALUES(DB_INT(keep_from)));
}

bool evict_oldest(struct db *db, int64_t keep_from, const char *cause, struct buffer *ids) {
    int64_t row = oldest_row(db, keep_from);
    if (row) entry_table_delete(db, row, REASON_EVICTED, cause, ids);
    return row;
}

bool evict_to_fit(struct db *db, int64_t keep_from, struct buffer *ids) {
    if (db_size_in_use(db) <= db->max_size) return true;
    uint64_t goal = db->max_size - min_u64(db->max_size / 10, EVICTION_STEP);
    while (db_size_in_use(db) > goal &&
           evict_oldest(db, keep_from, "the store reached KILN_MAX_SIZE", ids))
        continue;
    return db_size_in_use(db) <= db->max_size;
}

void evict_excess_versions(struct db *db, const struct digest *key, int64_t keep_row,
                           struct buffer *ids) {
    static const char sql[] =
        "SELECT id FROM (SELECT id, pinned FROM entries WHERE key = ? AND id != ?"
        " ORDER BY pinned DESC, used_us DESC LIMIT -1 OFFSET ?) WHERE pinned = 0 LIMIT 1";
    const struct db_value *values =
        DB_VALUES(DB_DIGEST(key), DB_INT(keep_row), DB_INT(ENTRIES_PER_KEY - 1));
    for (int64_t row; (row = db_run(db, sql, values));)
        entry_table_delete(db, row, REASON_EVICTED, "its headers have too many versions", ids);
}

int64_t eviction_cutoff_us(struct db *db, uint64_t goal) {
    int64_t cutoff_us = 0;
    db_begin(db);
    for (int64_t row; db_size_in_use(db) > goal && (row = oldest_row(db, EVICT_ANY_ROW));) {
        cutoff_us =
            db_run(db, "SELECT used_us + 1 FROM entries WHERE id = ?", DB_VALUES(DB_INT(row)));
        entry_table_delete(db, row, REASON_REMOVED, REMOVED_BY_GC, NULL);
    }
    db_rollback(db);
    return cutoff_us;
}
