/* A SQLite database of entries, be it the store or a bundle: opening it, and statements whose
 * failure sticks. docs/store.md describes the format. */
#pragma once

#include <sqlite3.h>

#include "base/error.h"
#include "cache/digest.h"
#include "proto/keys.h"

/* RHEL 9's. All SQL must do without what came later, such as RETURNING, and ON CONFLICT without a
 * column. */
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
    DB_FAILED,  /* a full disk, an I/O error, no memory, a mistake in our SQL: the file is still
                   sound */
    DB_DAMAGED, /* the file must be replaced */
    DB_NEWER,   /* the file must be left alone */
};

enum db_mode {
    DB_READ = 0,
    DB_WRITE = 1 << 0,
    DB_BUNDLE = 1 << 1,
    DB_UNCHECKED = 1 << 2, /* for reading one whose header may be what is damaged */
};

/* After a fault every call does nothing, until db_recover. */
struct db {
    sqlite3 *sqlite;
    bool writable;
    bool is_being_created;  /* so it does not have its schema yet */
    uint64_t max_size;      /* for its owner to set */
    const char *mount_path; /* the same: its path, if it is mounted */
    bool is_bundle;
    bool has_signers;             /* the columns of that name */
    struct provenance provenance; /* of all that a bundle holds, by its seal */
    enum db_error error;
    bool is_full; /* the fault is for want of room on the disk */
    char why[200];
    struct {
        const char *sql;
        sqlite3_stmt *statement;
    } prepared[160];
};

/* Whether the SQLite that is loaded is recent enough. If not, no file may be opened with it. */
bool db_check_version(struct error *err);
const char *db_sqlite_version(void);

/* `path` may be ":memory:". A store of an older format is upgraded if it is opened for writing.
 * Check db->error afterwards, and close it either way. */
void db_open(struct db *db, const char *path, unsigned mode);
void db_close(struct db *db);

/* Whether the file has been deleted or replaced since it was opened. */
bool db_has_moved(struct db *db);

/* If there is a fault: ends open statements, rolls back an open transaction, and clears the fault.
 * It stays if even that fails, and then only closing the database rolls back. */
void db_recover(struct db *db);

void db_set_error(struct db *db, enum db_error error, const char *why);
void db_set_full(struct db *db);

void db_begin(struct db *db);
void db_commit(struct db *db);
void db_rollback(struct db *db);

/* Moves what the log holds into the file, and gives the log's room back. */
void db_empty_log(struct db *db);

/* Whether a large transaction may write pages before its commit, as it does at first. */
void db_allow_spills(struct db *db, bool allowed);

struct db_value {
    enum { DB_END, DB_INTEGER, DB_BLOB, DB_TEXT } type;
    int64_t integer;
    struct slice bytes; /* borrowed until the statement ends */
};

#define DB_INT(value) ((struct db_value){.type = DB_INTEGER, .integer = (int64_t)(value)})
#define DB_BYTES(value) ((struct db_value){.type = DB_BLOB, .bytes = (value)})
#define DB_DIGEST(value) DB_BYTES(digest_slice(value))
#define DB_STRING(value) ((struct db_value){.type = DB_TEXT, .bytes = slice_of_text(value)})
#define DB_VALUES(...) ((const struct db_value[]){__VA_ARGS__, {0}})

/* `sql` is a literal: statements are kept by its address. `values` may be NULL. It can call
 * picks(WORDS, uid, program, label), where WORDS is the items of a list of ids and patterns. */
sqlite3_stmt *db_query(struct db *db, const char *sql, const struct db_value *values);

/* Steps to the next row. A caller that leaves before the last one calls sqlite3_reset. */
bool db_next(struct db *db, sqlite3_stmt *query);
struct slice db_column(sqlite3_stmt *query, int column);
const char *db_column_text(sqlite3_stmt *query, int column); /* never NULL */

/* Runs a statement to its end, and returns the first column of its first row, or 0. */
int64_t db_run(struct db *db, const char *sql, const struct db_value *values);

/* Runs an INSERT of one row, and returns the row's number, or 0 after a fault. */
int64_t db_insert(struct db *db, const char *sql, const struct db_value *values);

#define MAX_MOUNTS 64

struct db_chain {
    size_t count;
    struct db *at[2 + MAX_MOUNTS]; /* the store's file, its stand-in, and bundles */
};

#define DB_CHAIN_EACH(db_, chain)                      \
    for (struct db *const *place_ = (chain)->at, *db_; \
         place_ < (chain)->at + (chain)->count && (db_ = *place_, true); place_++)
