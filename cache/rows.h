/* Entries as rows of the database. Callers open and end the transactions. */
#pragma once

#include "cache/db.h"
#include "cache/entry.h"
#include "proto/message.h"

/* What is kept beside an entry, so that it can be explained and compiled again. */
struct entry_origin {
    const struct compile_request *request;
    struct file_answers files; /* one for each DEP_CONTENT, in order */
};

/* Returns the new row's id. */
int64_t rows_insert(struct db *db, const struct entry *entry, const struct entry_origin *origin);

/* Loads the key's entries, latest use first, except those in `skipped_ids`. Damaged ones are left
 * out, deleted if `may_delete`, and counted in the result. */
size_t rows_load(struct db *db, const struct digest *key, struct slice skipped_ids, bool may_delete,
                 struct entry_list *ret_entries);

/* Both append the ids of what they delete. The first returns false if there was nothing. */
bool rows_delete_oldest(struct db *db, int64_t spared_row, struct buffer *deleted_ids);
void rows_delete_surplus(struct db *db, const struct digest *key, struct buffer *deleted_ids);

struct entry_use {
    struct digest id;
    int64_t when_us;
    uint64_t hits;
};

void rows_note_use(struct db *db, const struct entry_use *use);
