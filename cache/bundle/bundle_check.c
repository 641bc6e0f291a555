#include "cache/bundle/bundle_check.h"

#include <errno.h>

#include "base/text.h"
#include "cache/db/entry_table.h"
#include "cache/db/schema.h"
#include "proto/limits.h"

/* Entries share their texts, which count once for each, so honest bundles have high ratios too. */
#define FREE_EXPANSION GIB
#define EXPANSION_RATIO 4096

void bundle_check_file(struct db *db) {
    sqlite3_stmt *query = db_query(db, "PRAGMA integrity_check(1)", NULL);
    /* It reports a page that it had no memory for as a damaged one. */
    for (errno = 0; db_next(db, query);)
        if (!text_equals(db_column_text(query, 0), "ok"))
            db_set_error(db, errno == ENOMEM ? DB_FAILED : DB_DAMAGED, db_column_text(query, 0));
}

/* Zero means none, and row numbers pass through JSON. */
#define ROW(column) " AND typeof(" #column ") = 'integer' AND " #column " BETWEEN 1 AND 1 << 53"
#define NUMBER(column) " AND typeof(" #column ") = 'integer' AND " #column " >= 0"
#define BLOB(column, sizes) " AND typeof(" #column ") = 'blob' AND length(" #column ") " sizes
#define DIGEST(column) BLOB(column, "= 32")
#define TEXT(column, bound)                                                            \
    " AND typeof(" #column ") = 'text' AND length(CAST(" #column " AS BLOB)) < " bound \
    " AND NOT instr(CAST(" #column " AS BLOB), x'00')"
#define ANY_BUT(table, conditions) "SELECT 1 FROM " #table " WHERE NOT (1" conditions ") LIMIT 1"

/* SQLite lets any column hold any type, and sorts by type first, so a listing could go round for
 * ever. An import would pass such a row on to the store. */
static bool has_invalid_value(struct db *db) {
    /* clang-format off */
    return db_run(db, ANY_BUT(entries,
                      ROW(id) DIGEST(uid) DIGEST(key) DIGEST(checksum) NUMBER(pch) NUMBER(status)
                      TEXT(label, "?1") TEXT(program, "?1") TEXT(arch, "?1") TEXT(compiler, "?1")
                      NUMBER(size) NUMBER(compile_ms) NUMBER(created_us) NUMBER(used_us)
                      NUMBER(hits) " AND pinned IN (0, 1)" TEXT(reason, "?1") TEXT(why, "?1")
                      BLOB(nearest, "IN (0, 32)")),
                  DB_VALUES(DB_INT(sizeof((struct label *)0)->text))) ||
           db_run(db, ANY_BUT(blobs, ROW(id) DIGEST(digest) NUMBER(size) " AND size <= ?"),
                  DB_VALUES(DB_INT(LIMIT_RESULT))) ||
           db_run(db, ANY_BUT(parts, ROW(entry) NUMBER(role) ROW(blob)
                      " AND (role = ? OR NOT EXISTS"
                      " (SELECT 1 FROM blobs WHERE id = blob AND size > ?))"),
                  DB_VALUES(DB_INT(ROLE_OUTPUTS), DB_INT(LIMIT_REQUEST + 2 * DIGEST_SIZE))) ||
           db_run(db, ANY_BUT(headers, ROW(deps) ROW(blob)), NULL) ||
           db_run(db, ANY_BUT(programs, ROW(rowid) TEXT(name, "?") BLOB(definition, "<= ?")),
                  DB_VALUES(DB_INT(LIMIT_PROGRAM_NAME + 1), DB_INT(LIMIT_REQUEST))) ||
           db_run(db, "SELECT 1 FROM history UNION ALL SELECT 1 FROM gone LIMIT 1", NULL);
    /* clang-format on */
}

void bundle_check(struct db *db) {
    if (db->error) return;
    /* With another schema, reading a column could run any expression, and a lookup could scan. */
    enum schema_match schema = schema_check(db->sqlite, false);
    if (schema == SCHEMA_OTHER) db_set_error(db, DB_DAMAGED, "its tables are not Kiln's");
    if (schema == SCHEMA_UNKNOWN) db_set_error(db, DB_FAILED, "an I/O error, or no memory");
    bundle_check_file(db);
    if (has_invalid_value(db)) db_set_error(db, DB_DAMAGED, "a row holds what Kiln never writes");
}

bool bundle_check_expansion(struct db *db, uint64_t file_size, struct error *err) {
    uint64_t unpacked =
        (uint64_t)db_run(db, "SELECT total(size) FROM blobs LEFT JOIN parts ON blob = id", NULL);
    return unpacked <= FREE_EXPANSION + EXPANSION_RATIO * file_size ||
           fail(err, ERROR_LIMIT,
                "its %s would unpack to %s; mount it with KILN_BUNDLES, or export fewer entries",
                text_of_size(file_size).text, text_of_size(unpacked).text);
}
