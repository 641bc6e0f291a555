/* A `signer` is NULL for what was made here, a public key for what came with a valid signature, and
 * empty for what came without one. */
#include "cache/db/signers.h"

/* Format 1 did not keep who had signed. */
#define SIGNER_BY_WHY "CASE WHEN why IN ('" WHY_FETCHED "', '" WHY_IMPORTED "') THEN x'' END"

/* A db_value cannot be NULL, so 0 stands for that. */
#define GIVEN_SIGNER "nullif(?1, 0)"

static struct provenance read_signer(struct db *db, sqlite3_stmt *query) {
    struct provenance provenance = {.kind = PROVENANCE_UNSIGNED};
    if (!db_next(db, query)) return provenance;
    if (sqlite3_column_type(query, 0) == SQLITE_NULL) provenance.kind = PROVENANCE_LOCAL;
    struct slice signer = db_column(query, 0);
    if (signer.size == sizeof provenance.signer) {
        provenance.kind = PROVENANCE_SIGNED;
        memcpy(provenance.signer, signer.at, signer.size);
    }
    sqlite3_reset(query);
    return provenance;
}

struct provenance signer_of_entry(struct db *db, int64_t row) {
    if (db->is_bundle) return db->provenance;
    const char *sql = db->has_signers ? "SELECT coalesce(signer, " SIGNER_BY_WHY
                                        ") FROM entries WHERE id = ?"
                                      : "SELECT " SIGNER_BY_WHY " FROM entries WHERE id = ?";
    return read_signer(db, db_query(db, sql, DB_INT(row)));
}

struct provenance signer_of_program(struct db *db, const char *name) {
    if (db->is_bundle) return db->provenance;
    if (!db->has_signers) return (struct provenance){.kind = PROVENANCE_LOCAL};
    return read_signer(db,
                       db_query(db, "SELECT signer FROM programs WHERE name = ?", DB_STRING(name)));
}

static struct db_value value_of(const struct provenance *provenance) {
    if (provenance->kind == PROVENANCE_LOCAL) return DB_INT(0);
    struct slice signer = {provenance->signer, sizeof provenance->signer};
    if (provenance->kind == PROVENANCE_UNSIGNED) signer.size = 0;
    return DB_BYTES(signer);
}

void signer_set_entry(struct db *db, int64_t row, const struct provenance *provenance) {
    if (!db->has_signers || provenance->kind == PROVENANCE_LOCAL) return;
    db_run(db, "UPDATE entries SET signer = ? WHERE id = ?", value_of(provenance), DB_INT(row));
}

void signer_set_program(struct db *db, const char *name, const struct provenance *provenance) {
    if (!db->has_signers) return;
    db_run(db,
           "UPDATE programs SET signer = " GIVEN_SIGNER " WHERE name = ?2"
           " AND signer IS NOT " GIVEN_SIGNER,
           value_of(provenance), DB_STRING(name));
}
