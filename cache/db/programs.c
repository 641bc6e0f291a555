#include "cache/db/programs.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"

/* An unchanged program is not written, since a library may register its programs at every start. */
void programs_put(struct db *db, const char *name, struct slice definition) {
    struct digest checksum = digest_of_pair(slice_of_text(name), definition);
    db_run(db,
           "INSERT INTO programs (name, checksum, registered_us, definition) VALUES (?, ?, ?, ?)"
           " ON CONFLICT (name) DO UPDATE SET checksum = ?2, registered_us = ?3, definition = ?4"
           " WHERE checksum != ?2 OR definition != ?4",
           DB_STRING(name), DB_DIGEST(&checksum), DB_INT(clock_wall_us()), DB_BYTES(definition));
}

bool programs_delete(struct db *db, const char *name) {
    db_run(db, "DELETE FROM programs WHERE name = ?", DB_STRING(name));
    return !db->error && sqlite3_changes(db->sqlite) > 0;
}

void programs_clear(struct db *db) {
    db_run(db, "DELETE FROM programs");
}

uint64_t programs_count(struct db *db) {
    return db_count(db, "SELECT count(*) FROM programs");
}

struct block *programs_get(struct db *db, const char *name, bool *ret_damaged) {
    *ret_damaged = false;
    sqlite3_stmt *query =
        db_query(db, "SELECT checksum, definition FROM programs WHERE name = ?", DB_STRING(name));
    if (!db_next(db, query)) return NULL;
    struct digest checksum = digest_of_pair(slice_of_text(name), db_column(query, 1));
    *ret_damaged = !slice_equals(db_column(query, 0), digest_slice(&checksum));
    struct block *definition = *ret_damaged ? NULL : must(block_copy(db_column(query, 1)));
    sqlite3_reset(query);
    return definition;
}

bool programs_read(struct db *db, int64_t from, struct program_row *ret_program) {
    sqlite3_stmt *query = db_query(db,
                                   "SELECT rowid, registered_us, name, checksum, definition"
                                   " FROM programs WHERE rowid >= ? ORDER BY rowid",
                                   DB_INT(from));
    if (!db_next(db, query)) return false;
    ret_program->number = sqlite3_column_int64(query, 0);
    ret_program->registered_us = sqlite3_column_int64(query, 1);
    text_format(ret_program->name, sizeof ret_program->name, "%s", db_column_text(query, 2));
    ret_program->size = db_column(query, 4).size;
    struct digest checksum = digest_of_pair(slice_of_text(ret_program->name), db_column(query, 4));
    ret_program->is_damaged = !slice_equals(db_column(query, 3), digest_slice(&checksum));
    sqlite3_reset(query);
    return ret_program->number >= from && ret_program->number < INT64_MAX;
}

struct provenance signer_of_program(struct db *db, const char *name) {
    if (db->is_bundle) return db->provenance;
    if (!db->has_signers) return (struct provenance){.kind = PROVENANCE_LOCAL};
    return db_read_signer(
        db, db_query(db, "SELECT signer FROM programs WHERE name = ?", DB_STRING(name)));
}

void signer_set_program(struct db *db, const char *name, const struct provenance *provenance) {
    if (!db->has_signers) return;
    db_run(db,
           "UPDATE programs SET signer = nullif(?1, 0) WHERE name = ?2"
           " AND signer IS NOT nullif(?1, 0)",
           db_signer_value(provenance), DB_STRING(name));
}
