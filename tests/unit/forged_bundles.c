/* Bundles with a right checksum, made to waste time or memory. */
#include "cache/bundle/bundle.h"
#include "tests/fuzz/sample.h"
#include "tests/support/test.h"

static void run_script(sqlite3 *db, struct slice sql) {
    ck_assert_msg(sqlite3_exec(db, keep(sql), NULL, NULL, NULL) == SQLITE_OK, "%s",
                  sqlite3_errmsg(db));
}

static struct buffer forge(const char *sql) {
    struct buffer bytes = BUFFER_UP_TO(GIB);
    sample_bundle(&bytes, run_script, slice_of_text(sql));
    return bytes;
}

/* Takes the bytes. Returns "" if an import would go ahead. */
static const char *url_error(struct buffer bytes) {
    struct digest digest = digest_of(buffer_slice(&bytes));
    struct temp_bundle spool;
    struct error err = {0};
    buffer_append(&bytes, &digest, sizeof digest);
    ck_assert(temp_bundle_create(&spool, ".", &err) &&
              temp_bundle_write(&spool, buffer_slice(&bytes), &err));
    temp_bundle_open_written(&spool, &err);
    temp_bundle_close(&spool);
    buffer_free(&bytes);
    return format("%s", err.text);
}

#define TABLES "its tables are not Kiln's"
#define VALUE "a row holds what Kiln never writes"
#define COUNTING(to) "WITH n(i) AS (SELECT 10 UNION ALL SELECT i + 1 FROM n WHERE i < " #to ") "

static const struct {
    const char *sql, *refusal;
} forgeries[] = {
    {"ALTER TABLE blobs RENAME data TO old; ALTER TABLE blobs ADD data AS (zeroblob(size << 20))",
     TABLES},
    {"ALTER TABLE gone RENAME TO old; CREATE VIEW gone AS SELECT * FROM old", TABLES},
    {"DROP INDEX entries_by_key", TABLES},
    {"CREATE TABLE zzz (a)", TABLES},
    {"ANALYZE", TABLES},
    {"PRAGMA writable_schema = ON;" COUNTING(50000) "INSERT INTO sqlite_master"
                                                    " SELECT 'view', 'v' || i, 'v' || i, 0, "
                                                    "'CREATE VIEW v' || i || ' AS SELECT 1' FROM n",
     TABLES},
    {"PRAGMA user_version = 0", "its header"},
    {"UPDATE entries SET label = CAST(label AS BLOB)", VALUE},
    {"UPDATE entries SET label = label || char(0) || 'more'", VALUE},
    {"UPDATE entries SET label = hex(zeroblob(1024))", VALUE},
    {"UPDATE entries SET created_us = 'soon'", VALUE},
    {"UPDATE entries SET uid = CAST(uid AS TEXT)", VALUE},
    {"UPDATE entries SET id = 0 WHERE id = 1", VALUE},
    {"UPDATE programs SET rowid = 1 << 62", VALUE},
    {"UPDATE blobs SET size = 1 << 40", VALUE},
    {"UPDATE blobs SET size = 200 << 20 WHERE id IN (SELECT blob FROM parts WHERE role = 3)",
     VALUE},
    {"INSERT INTO gone VALUES (1, x'', x'', '', '')", VALUE},
    {"UPDATE blobs SET size = 700 << 20 WHERE id = 1;" COUNTING(
         99) "INSERT INTO parts SELECT i, 0, 1 FROM n",
     "would unpack to"},
};

TEST_EACH(a_forged_bundle_is_refused_before_it_is_used, COUNT_OF(forgeries)) {
    const char *refusal = url_error(forge(forgeries[_i].sql));
    assert_contains(refusal, forgeries[_i].refusal);
}

TEST(values_at_their_limits_are_taken) {
    ck_assert_str_eq(url_error(forge("UPDATE entries SET label = 'k' || hex(zeroblob(1023));"
                                     "UPDATE programs SET name = 'p' || hex(zeroblob(127));"
                                     "UPDATE blobs SET size = 768 << 20 WHERE id = 1")),
                     "");
}

/* A few levels of such pages make a table of any length. */
TEST(a_page_that_is_reached_twice_is_refused) {
    enum { INTERIOR_OF_TABLE = 5, AT_LAST_CHILD = 8, AT_FIRST_CELL = 12 };
    struct buffer bytes =
        forge(COUNTING(20) "INSERT INTO blobs SELECT i + 99, CAST(printf('%32d', i) AS BLOB), 1,"
                           " zeroblob(2000) FROM n");
    uint8_t *page = bytes.at + DB_PAGE_SIZE;
    ck_assert_int_eq(*page, INTERIOR_OF_TABLE);
    memcpy(page + (page[AT_FIRST_CELL] << 8 | page[AT_FIRST_CELL + 1]), page + AT_LAST_CHILD, 4);
    const char *refusal = url_error(bytes);
    assert_contains(refusal, "2nd reference");
}
