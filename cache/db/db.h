/* A SQLite database of entries: the store's file, its fallback in memory, or a bundle.
 *
 * Errors are sticky: after one, every call does nothing until db_recover. So callers run their
 * statements in a row and check db->error once. docs/internals/formats.md describes the tables. */
#pragma once

#include <sqlite3.h>

#include "base/error.h"
#include "cache/digest.h"
#include "proto/keyring.h"

/* The version in RHEL 9. No SQL may use later features, such as RETURNING, or ON CONFLICT without
 * a column. */
#define DB_OLDEST_SQLITE "3.34.0"
#define DB_OLDEST_SQLITE_NUMBER 3034000
_Static_assert(SQLITE_VERSION_NUMBER >= DB_OLDEST_SQLITE_NUMBER,
               "Kiln needs SQLite " DB_OLDEST_SQLITE " or later");

#define DB_FORMAT 2
#define DB_OLDEST_FORMAT 1
#define DB_FORMAT_WITH_SIGNERS 2
#define DB_STORE_ID 0x4b494c4e  /* "KILN", as the application_id */
#define DB_BUNDLE_ID 0x4b4c4e42 /* "KLNB" */
#define DB_PAGE_SIZE 4096
#define DB_LOG_SUFFIX "-wal"

enum db_error {
    DB_OK,
    DB_FAILED,  /* the file is intact: a full disk, an I/O error, no memory, or a bug in our SQL */
    DB_DAMAGED, /* the file must be replaced */
    DB_NEWER,   /* the file must be left alone */
};

enum db_mode {
    DB_READ = 0,
    DB_WRITE = 1 << 0,
    DB_BUNDLE = 1 << 1,
    DB_UNCHECKED = 1 << 2, /* for salvaging a file whose header may be damaged */
};

struct db {
    sqlite3 *sqlite;
    bool writable, is_bundle;
    bool is_being_created;        /* and so has no tables yet */
    bool has_signers;             /* whether the tables have the `signer` columns */
    uint64_t max_size;            /* set by the owner */
    const char *mount_path;       /* set by the owner, for a mounted bundle; else NULL */
    struct provenance provenance; /* of everything in a bundle, from its signature */
    enum db_error error;
    bool is_full; /* whether the error is a full disk */
    char why[200];
    struct {
        const char *sql;
        sqlite3_stmt *statement;
    } prepared[160];
};

#define MAX_MOUNTS 64

/* The databases that hold entries, in the order in which they are searched. */
struct db_chain {
    size_t count;
    struct db *at[2 + MAX_MOUNTS]; /* the store's file, its fallback in memory, and bundles */
};

#define DB_CHAIN_EACH(db_, chain)                      \
    for (struct db *const *place_ = (chain)->at, *db_; \
         place_ < (chain)->at + (chain)->count && (db_ = *place_, true); place_++)

/* Fails if the loaded SQLite is too old. No file may be opened then. */
bool db_check_version(struct error *err);
const char *db_sqlite_version(void);

/* `path` may be ":memory:". A store of an older format is upgraded if it is opened for writing.
 * Check db->error afterwards, and close the database either way. */
void db_open(struct db *db, const char *path, unsigned mode);
void db_close(struct db *db);

/* Whether the file has been deleted or replaced since it was opened. */
bool db_has_moved(struct db *db);

/* Sets the error unless each page is used once and the indexes agree with the tables. Only then
 * is every scan sure to end. */
void db_check_integrity(struct db *db);

/* After an error: resets the statements, rolls back, and clears the error. If the rollback fails,
 * the error stays, and only closing the database rolls back. */
void db_recover(struct db *db);

void db_set_error(struct db *db, enum db_error error, const char *why);
void db_set_full(struct db *db);

void db_begin(struct db *db);
void db_commit(struct db *db);
void db_rollback(struct db *db);
bool db_in_transaction(const struct db *db);

/* In bytes, with and without the free pages. */
uint64_t db_size(struct db *db);
uint64_t db_size_in_use(struct db *db);

/* Grows the file to the size that the open transaction gives it. */
void db_preallocate(struct db *db);

/* Moves the write-ahead log into the file, and truncates the log. */
void db_empty_log(struct db *db);

/* Gives the free pages and the log's space back to the file system. */
void db_shrink(struct db *db);

/* Whether a large transaction may write pages before its commit. By default it may. */
void db_allow_spills(struct db *db, bool allowed);

/* The rest is for cache/db/ and cache/bundle/, the only directories that may hold SQL. */

struct db_value {
    enum { DB_END, DB_INTEGER, DB_BLOB, DB_TEXT } type;
    int64_t integer;
    struct slice bytes; /* borrowed until the statement ends */
};

#define DB_INT(value) ((struct db_value){.type = DB_INTEGER, .integer = (int64_t)(value)})
#define DB_BYTES(value) ((struct db_value){.type = DB_BLOB, .bytes = (value)})
#define DB_DIGEST(value) DB_BYTES(digest_slice(value))
#define DB_STRING(value) ((struct db_value){.type = DB_TEXT, .bytes = slice_of_text(value)})
#define DB_BIND(sql, ...) sql, ((const struct db_value[]){__VA_ARGS__})

/* These take (db, sql, value...). Statements are cached by the address of `sql`, so it must be a
 * literal. It may call picks(WORDS, uid, program, label), where WORDS is the items of a list of ids
 * and patterns. db_run and db_count run the statement to its end, and return the first column of
 * its first row, or 0. db_insert returns the new row's number, or 0 after an error. */
#define db_query(db, ...) db_query_values(db, DB_BIND(__VA_ARGS__, {0}))
#define db_run(db, ...) db_run_values(db, DB_BIND(__VA_ARGS__, {0}))
#define db_count(db, ...) ((uint64_t)db_run(db, __VA_ARGS__))
#define db_insert(db, ...) db_insert_values(db, DB_BIND(__VA_ARGS__, {0}))
sqlite3_stmt *db_query_values(struct db *db, const char *sql, const struct db_value *values);
int64_t db_run_values(struct db *db, const char *sql, const struct db_value *values);
int64_t db_insert_values(struct db *db, const char *sql, const struct db_value *values);

/* Steps to the next row. A caller that leaves before the last one calls sqlite3_reset. */
bool db_next(struct db *db, sqlite3_stmt *query);
struct slice db_column(sqlite3_stmt *query, int column);
const char *db_column_text(sqlite3_stmt *query, int column); /* never NULL */
#define db_column_digest(query, column) digest_from(db_column(query, column))
#define db_column_u32(query, column) ((uint32_t)sqlite3_column_int(query, column))
#define db_column_u64(query, column) ((uint64_t)sqlite3_column_int64(query, column))

/* A `signer` column is NULL for what was made here, a public key for what came with a valid
 * signature, and empty for what came without. A db_value cannot be NULL, so 0 is bound for that.
 * Reading gives PROVENANCE_UNSIGNED if the query has no row. A bundle has only db->provenance. */
struct provenance db_read_signer(struct db *db, sqlite3_stmt *query);
struct db_value db_signer_value(const struct provenance *provenance);

/* Creates a bundle, or a store of format 1. */
extern const char schema_script[];

/* Adds what a store of format 2 has besides. */
extern const char schema_signers_script[];

enum schema_match {
    SCHEMA_OURS,
    SCHEMA_OTHER,   /* it differs, or is too damaged or too large to read */
    SCHEMA_UNKNOWN, /* an I/O error or a lack of memory stopped the comparison */
};

/* Compares the database's schema with what the scripts create, in a bounded time for any file. */
enum schema_match schema_check(sqlite3 *sqlite, bool has_signers);
