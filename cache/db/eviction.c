#include "cache/db/eviction.h"

#include "cache/db/entry_table.h"

/* Eviction frees a tenth of the cap, so that it is rare, but at most this, so that it is brief. */
#define EVICTION_STEP (16 * MIB)

/* What a commit adds to the log beside its new pages: a page or two of each table and index. */
#define LOG_OVERHEAD (128 * KIB)

/* The entries and pages freed in one transaction. A step that the log cannot hold is retried
 * with fewer. */
#define MAX_SHRINK_STEP 64

static int64_t oldest_row(struct db *db, int64_t keep_from) {
    return db_run(db,
                  "SELECT id FROM entries WHERE pinned = 0 AND +id < ? ORDER BY used_us LIMIT 1",
                  DB_INT(keep_from));
}

/* Evicts the least recently used entry if the database uses more than `goal`. Returns whether it
 * evicted one. */
static bool evict_one(struct db *db, uint64_t goal, int64_t keep_from, const char *cause,
                      struct buffer *ids) {
    int64_t row = db_size_in_use(db) > goal ? oldest_row(db, keep_from) : 0;
    if (row) entry_table_delete(db, row, REASON_EVICTED, cause, ids);
    return row;
}

bool evict_to_fit(struct db *db, int64_t keep_from, struct buffer *ids) {
    if (db_size_in_use(db) <= db->max_size) return true;
    uint64_t goal = db->max_size - min_u64(db->max_size / 10, EVICTION_STEP);
    while (evict_one(db, goal, keep_from, "the store reached KILN_MAX_SIZE", ids)) continue;
    return db_size_in_use(db) <= db->max_size;
}

void evict_excess_versions(struct db *db, const struct digest *key, int64_t keep_row,
                           struct buffer *ids) {
    static const char sql[] =
        "SELECT id FROM (SELECT id, pinned FROM entries WHERE key = ? AND id != ?"
        " ORDER BY pinned DESC, used_us DESC LIMIT -1 OFFSET ?) WHERE pinned = 0 LIMIT 1";
    for (int64_t row;
         (row = db_run(db, sql, DB_DIGEST(key), DB_INT(keep_row), DB_INT(ENTRIES_PER_KEY - 1)));)
        entry_table_delete(db, row, REASON_EVICTED, "its headers have too many versions", ids);
}

int64_t eviction_cutoff_us(struct db *db, uint64_t goal) {
    int64_t cutoff_us = 0;
    db_begin(db);
    for (int64_t row; db_size_in_use(db) > goal && (row = oldest_row(db, EVICT_ANY_ROW));) {
        cutoff_us = db_run(db, "SELECT used_us + 1 FROM entries WHERE id = ?", DB_INT(row));
        entry_table_delete(db, row, REASON_REMOVED, REMOVED_BY_GC, NULL);
    }
    db_rollback(db);
    return cutoff_us;
}

static bool can_shrink_to(struct db *db, uint64_t goal) {
    db_begin(db);
    while (evict_one(db, goal, EVICT_ANY_ROW, NULL, NULL)) continue;
    bool can = db_size_in_use(db) <= goal;
    db_rollback(db);
    return can && !db->error;
}

/* Returns whether there was anything to evict or free. */
static bool shrink_some(struct db *db, uint64_t goal, int step, struct buffer *ids) {
    size_t ids_before = ids->size;
    int evicted = 0, freed = 0;
    db_begin(db);
    while (evicted < step && evict_one(db, goal, EVICT_ANY_ROW, "the disk was full", ids))
        evicted++;
    sqlite3_stmt *vacuum = db_query(db, "PRAGMA incremental_vacuum");
    while (freed < step && db_next(db, vacuum)) freed++;
    sqlite3_reset(vacuum);
    db_commit(db);
    if (db->error) ids->size = ids_before;
    db_empty_log(db);
    return evicted || freed;
}

bool evict_for_disk_space(struct db *db, uint64_t size, struct buffer *ids) {
    /* The write is in both the log and the file for a while. */
    uint64_t needed = 2 * size + LOG_OVERHEAD, had = db_size(db);
    if (needed >= had || !can_shrink_to(db, had - needed)) return false;
    uint64_t goal = had - needed;
    for (int step = MAX_SHRINK_STEP; step && db_size(db) > goal;) {
        if (!shrink_some(db, goal, step, ids)) return false;
        if (!db->is_full) continue;
        db_recover(db);
        db_empty_log(db);
        step /= 4;
    }
    return db_size(db) <= goal && !db->error;
}
