/* Entries as rows of the database. Callers open and end the transactions. */
#pragma once

#include "cache/db/blobs.h"
#include "cache/entry.h"
#include "cache/label.h"

/* The parts of an entry. The numbers are stored, so append only. Source and headers are apart from
 * the request because a program's instantiations share them, and a bundle may leave them out. */
enum role { ROLE_OUTPUTS, ROLE_DEPS, ROLE_REQUEST, ROLE_SOURCE, ROLE_HEADERS, ROLE_COUNT };

/* The columns of `entries` that every format has, without `id`. */
#define ENTRY_COLUMNS                                                                    \
    "uid, key, checksum, pch, status, label, program, arch, compiler, size, compile_ms," \
    " created_us, used_us, hits, pinned, reason, why, nearest"

/* The `why` of an entry that was not compiled here. In a row of format 1, these texts are the only
 * sign of that, so they must not change. */
#define WHY_FETCHED "it came from the shared tier"
#define WHY_IMPORTED "it came in a bundle"

/* What is kept beside an entry, so that it can be explained and compiled again. */
struct entry_origin {
    const struct compile_request *request;
    struct file_answers files; /* one for each DEP_CONTENT, in order */
    bool is_fetched; /* from the remote cache; if without `files`, no texts need be stored */
    struct label label;
    struct packed_blob *packed_headers; /* of the request, as far as is done; may be NULL */

    /* Why it missed. The lookup sets these, and the store improves on them. */
    struct explanation why;
    struct digest nearest; /* the entry that `why` compares with, or zero */

    struct digest replaced; /* the entry that the store deleted for REASON_TEMPORARY_PATH */
};

/* Returns the new row's number, which is higher than any other's. */
int64_t entry_table_insert(struct db *db, const struct entry *entry,
                           const struct entry_origin *origin);
void entry_table_set_reason(struct db *db, int64_t row, const struct entry_origin *origin);
void entry_table_add_part(struct db *db, int64_t row, enum role role, int64_t blob);

/* Headers belong to the dependency set's blob, so entries with equal sets share those rows. */
void entry_table_add_header(struct db *db, int64_t deps_blob, int64_t blob);
bool entry_table_has_headers(struct db *db, int64_t deps_blob);

uint64_t entry_table_count(struct db *db);
uint64_t entry_table_count_pinned(struct db *db);

bool entry_table_has_key_since(struct db *db, const struct digest *key, int64_t since_us);

/* These return the number of an entry's row, or of a part's blob; 0 if there is none. */
int64_t entry_table_next(struct db *db, int64_t after);
int64_t entry_table_last(struct db *db);
int64_t entry_table_find(struct db *db, const struct digest *id);
int64_t entry_table_find_key(struct db *db, const struct digest *key); /* the newest */
int64_t entry_table_part(struct db *db, int64_t row, enum role role);

/* NULL if its dependency set, outputs or checksum is damaged. */
struct entry *entry_table_load_one(struct db *db, int64_t row);

/* The request and files that made a stored entry, read a part at a time. */
struct entry_inputs {
    struct db *db;
    int64_t row;
    struct compile_request request; /* without its texts, until they are loaded */
    struct digest source_digest, headers_digest;
    struct dep_set deps; /* empty until it is loaded */

    struct block *parts[ROLE_COUNT];
    char *source;
};

/* These fail if the part is damaged or missing. Close the inputs whatever the result. */
bool entry_inputs_open(struct entry_inputs *inputs, struct db *db, int64_t row);
bool entry_inputs_load_deps(struct entry_inputs *inputs);

/* Loads the source (or a link's inputs) and the in-memory headers. */
bool entry_inputs_load_texts(struct entry_inputs *inputs);
void entry_inputs_close(struct entry_inputs *inputs);

/* What was read at a DEP_CONTENT path; NULL if that is not kept. */
struct block *entry_inputs_file(const struct entry_inputs *inputs, const struct dep *dep);

/* The dependency at `path`, or the absent directory that hides it; NULL if there is neither. */
const struct dep *entry_inputs_dep_at(const struct entry_inputs *inputs, const char *path);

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

/* Records the reason in the history, and appends the entry's id unless `deleted_ids` is NULL. */
void entry_table_delete(struct db *db, int64_t row, enum reason reason, const char *detail,
                        struct buffer *deleted_ids);

/* Appends the numbers, each a u64, of the rows that use a blob as a part or a header. */
void entry_table_blob_users(struct db *db, int64_t blob, struct buffer *rows);

/* Visits the latest entries that have this label, then this source, then this label's program. */
typedef void similar_visitor(void *context, struct db *db, int64_t row, const struct digest *id,
                             const char *kernels);
void entry_table_visit_similar(struct db *db, const struct label *label,
                               const struct digest *source, similar_visitor *visit, void *context);

/* Visits the latest entries of this source that were compiled here, have had no hit and are not
 * pinned, until `visit` returns false. `reason` is why the entry was compiled. */
typedef bool unused_visitor(void *context, struct db *db, int64_t row, const struct digest *id,
                            enum reason reason);
void entry_table_visit_unused(struct db *db, const struct digest *source, unused_visitor *visit,
                              void *context);

struct entry_use {
    struct digest id;
    int64_t when_us;
    uint64_t hits;
};

void entry_table_record_use(struct db *db, const struct entry_use *use);
void entry_table_set_pinned(struct db *db, int64_t row, bool pinned);
struct provenance signer_of_entry(struct db *db, int64_t row);
void signer_set_entry(struct db *db, int64_t new_row, const struct provenance *provenance);
