/* The tables, indexes and triggers of a store or bundle. */
#include <errno.h>

#include "cache/db/db.h"

/* Many times what reading Kiln's own schema takes, in SQLite's instructions and in bytes. */
#define SCHEMA_STEPS 2000
#define SCHEMA_TEXT_SIZE ((int)(4 * KIB))

#define LISTING "SELECT type, name, tbl_name, sql FROM sqlite_master ORDER BY name"

/* Blobs are shared, so triggers delete each one when its last user goes. */
const char schema_script[] =
    "CREATE TABLE blobs (id INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE,"
    "  size INTEGER NOT NULL, data BLOB NOT NULL);"
    "CREATE TABLE entries (id INTEGER PRIMARY KEY, uid BLOB NOT NULL UNIQUE, key BLOB NOT NULL,"
    "  checksum BLOB NOT NULL, pch INTEGER NOT NULL, status INTEGER NOT NULL,"
    "  label TEXT NOT NULL, program TEXT NOT NULL, arch TEXT NOT NULL, compiler TEXT NOT NULL,"
    "  size INTEGER NOT NULL, compile_ms INTEGER NOT NULL, created_us INTEGER NOT NULL,"
    "  used_us INTEGER NOT NULL, hits INTEGER NOT NULL, pinned INTEGER NOT NULL,"
    "  reason TEXT NOT NULL, why TEXT NOT NULL, nearest BLOB NOT NULL);"
    "CREATE INDEX entries_by_key ON entries (key);"
    "CREATE INDEX entries_by_use ON entries (pinned, used_us);"
    "CREATE INDEX entries_by_label ON entries (label);"
    "CREATE INDEX entries_by_program ON entries (program);"
    "CREATE TABLE parts (entry INTEGER, role INTEGER, blob INTEGER NOT NULL,"
    "  PRIMARY KEY (entry, role)) WITHOUT ROWID;"
    "CREATE INDEX parts_by_blob ON parts (blob);"
    "CREATE TABLE headers (deps INTEGER, blob INTEGER, PRIMARY KEY (deps, blob)) WITHOUT ROWID;"
    "CREATE INDEX headers_by_blob ON headers (blob);"
    "CREATE TABLE programs (name TEXT PRIMARY KEY, checksum BLOB NOT NULL,"
    "  registered_us INTEGER NOT NULL, definition BLOB NOT NULL);"
    "CREATE TABLE history (id INTEGER PRIMARY KEY, when_us INTEGER NOT NULL, outcome TEXT NOT NULL,"
    "  uid BLOB NOT NULL, label TEXT NOT NULL, program TEXT NOT NULL, arch TEXT NOT NULL,"
    "  reason TEXT NOT NULL, why TEXT NOT NULL, compile_ms INTEGER NOT NULL);"
    "CREATE TABLE gone (id INTEGER PRIMARY KEY, key BLOB NOT NULL, uid BLOB NOT NULL,"
    "  reason TEXT NOT NULL, why TEXT NOT NULL);"
    "CREATE INDEX gone_by_key ON gone (key);"
    "CREATE TABLE totals (name TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;"
    "CREATE TRIGGER entry_gone AFTER DELETE ON entries BEGIN"
    "  DELETE FROM parts WHERE entry = old.id; END;"
    "CREATE TRIGGER part_gone AFTER DELETE ON parts"
    "  WHEN NOT EXISTS (SELECT 1 FROM parts WHERE blob = old.blob) BEGIN"
    "  DELETE FROM headers WHERE deps = old.blob;"
    "  DELETE FROM blobs WHERE id = old.blob"
    "    AND NOT EXISTS (SELECT 1 FROM headers WHERE blob = old.blob); END;"
    "CREATE TRIGGER header_gone AFTER DELETE ON headers BEGIN"
    "  DELETE FROM blobs WHERE id = old.blob"
    "    AND NOT EXISTS (SELECT 1 FROM headers WHERE blob = old.blob)"
    "    AND NOT EXISTS (SELECT 1 FROM parts WHERE blob = old.blob); END;";

/* No row is rewritten, so a store of any size is upgraded at once. */
const char schema_signers_script[] = "ALTER TABLE entries ADD COLUMN signer BLOB;"
                                     "ALTER TABLE programs ADD COLUMN signer BLOB;";

static int interrupt(void *unused) {
    (void)unused;
    return 1;
}

static struct slice column_bytes(sqlite3_stmt *query, int column) {
    const uint8_t *at = sqlite3_column_blob(query, column);
    return (struct slice){at, at ? (size_t)sqlite3_column_bytes(query, column) : 0};
}

static enum schema_match match_of_error(int code) {
    return (code & 0xff) == SQLITE_IOERR ? SCHEMA_UNKNOWN : SCHEMA_OTHER;
}

static enum schema_match compare_listings(sqlite3_stmt *found, sqlite3_stmt *expected) {
    for (;;) {
        int expected_code = sqlite3_step(expected);
        int found_code = sqlite3_step(found);
        if (found_code != expected_code) return match_of_error(found_code);
        if (found_code == SQLITE_DONE) return SCHEMA_OURS;
        if (found_code != SQLITE_ROW) return SCHEMA_UNKNOWN;
        for (int i = 0; i < sqlite3_column_count(expected); i++)
            if (!slice_equals(column_bytes(found, i), column_bytes(expected, i)))
                return SCHEMA_OTHER;
    }
}

static enum schema_match compare_within_limits(sqlite3 *sqlite, sqlite3_stmt *expected) {
    int usual_size = sqlite3_limit(sqlite, SQLITE_LIMIT_LENGTH, SCHEMA_TEXT_SIZE);
    sqlite3_progress_handler(sqlite, SCHEMA_STEPS, interrupt, NULL);
    errno = 0;
    sqlite3_stmt *found = NULL;
    int code = sqlite3_prepare_v2(sqlite, LISTING, -1, &found, NULL);
    enum schema_match match =
        code == SQLITE_OK ? compare_listings(found, expected) : match_of_error(code);
    /* SQLite reports some failed allocations as a damaged schema or an empty column. */
    if (match == SCHEMA_OTHER && errno == ENOMEM) match = SCHEMA_UNKNOWN;
    sqlite3_finalize(found);
    sqlite3_progress_handler(sqlite, 0, NULL, NULL);
    sqlite3_limit(sqlite, SQLITE_LIMIT_LENGTH, usual_size);
    return match;
}

enum schema_match schema_check(sqlite3 *sqlite, bool has_signers) {
    enum schema_match match = SCHEMA_UNKNOWN;
    sqlite3 *reference = NULL;
    sqlite3_stmt *expected = NULL;
    const char *additions = has_signers ? schema_signers_script : "";
    if (sqlite3_open(":memory:", &reference) == SQLITE_OK &&
        sqlite3_exec(reference, schema_script, NULL, NULL, NULL) == SQLITE_OK &&
        sqlite3_exec(reference, additions, NULL, NULL, NULL) == SQLITE_OK &&
        sqlite3_prepare_v2(reference, LISTING, -1, &expected, NULL) == SQLITE_OK)
        match = compare_within_limits(sqlite, expected);
    sqlite3_finalize(expected);
    sqlite3_close(reference);
    return match;
}
