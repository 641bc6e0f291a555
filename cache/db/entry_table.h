/* Entries as rows of the database. Callers open and end the transactions. */
#pragma once

#include "cache/db/db.h"
#include "cache/entry.h"
#include "cache/label.h"

/* Stored, so append only. Source and headers stand apart from the request because all the
 * instantiations of a program share them, and a bundle may leave them out. */
enum role { ROLE_OUTPUTS, ROLE_DEPS, ROLE_REQUEST, ROLE_SOURCE, ROLE_HEADERS, ROLE_COUNT };

/* Those of `entries` that every format has, without the `id`. */
#define ENTRY_COLUMNS                                                                    \
    "uid, key, checksum, pch, status, label, program, arch, compiler, size, compile_ms," \
    " created_us, used_us, hits, pinned, reason, why, nearest"

/* What is kept beside an entry, so that it can be explained and compiled again. */
struct entry_origin {
    const struct compile_request *request;
    struct file_answers files; /* one for each DEP_CONTENT, in order */
    bool is_fetched; /* and so may have no files, in which case it may be kept without texts */
    struct label label;

    /* As far as the lookup could tell, and then as the store can. */
    struct explanation why;
    struct digest nearest; /* the entry that `why` compares with, or zero */
};

/* Returns the new row's number, which is higher than any other's. */
int64_t entry_table_insert(struct db *db, const struct entry *entry,
                           const struct entry_origin *origin);
void entry_table_set_reason(struct db *db, int64_t row, const struct entry_origin *origin);
void entry_table_link_part(struct db *db, int64_t row, enum role role, int64_t blob);

/* Headers hang on the dependency set's blob, so that entries with equal sets share the links. */
void entry_table_link_header(struct db *db, int64_t deps_blob, int64_t blob);
bool entry_table_has_headers(struct db *db, int64_t deps_blob);

uint64_t entry_table_count(struct db *db);
uint64_t entry_table_count_pinned(struct db *db);

/* These four return a row's number, or 0 if there is no such row. */
int64_t entry_table_next(struct db *db, int64_t after);
int64_t entry_table_last(struct db *db);
int64_t entry_table_find(struct db *db, const struct digest *id);
int64_t entry_table_part(struct db *db, int64_t row, enum role role);

/* NULL if its dependency set, outputs or checksum is damaged. */
struct entry *entry_table_load_one(struct db *db, int64_t row);

/* Which of a key's entries a lookup wants. */
struct entry_table_filter {
    struct slice skipped_ids;
    const struct keyring *keyring; /* may be NULL */
    struct provenance distrusted;  /* set to that of an entry that the keyring kept out */
};

/* Loads the key's entries that pass the filter, latest use first. Damaged ones are left out,
 * deleted if the database is writable, and counted in the result. */
size_t entry_table_load(struct db *db, const struct digest *key, struct entry_table_filter *filter,
                        struct entry_array *ret_entries);

/* Remembers why it went, and appends its id unless `deleted_ids` is NULL. */
void entry_table_delete(struct db *db, int64_t row, enum reason reason, const char *detail,
                        struct buffer *deleted_ids);

/* Appends the numbers, each a u64, of the rows that use a blob as a part or a header. */
void entry_table_blob_users(struct db *db, int64_t blob, struct buffer *rows);

struct entry_use {
    struct digest id;
    int64_t when_us;
    uint64_t hits;
};

void entry_table_record_use(struct db *db, const struct entry_use *use);
void entry_table_set_pinned(struct db *db, int64_t row, bool pinned);
