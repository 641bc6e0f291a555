/* Checking all of a database, a short step at a time. */
#pragma once

#include "cache/db/entry_list.h"

/* Starts zeroed. */
struct verify_cursor {
    enum { VERIFY_FILE, VERIFY_BLOBS, VERIFY_ENTRIES, VERIFY_PROGRAMS, VERIFY_DONE } phase;
    int64_t after; /* the last row checked in this phase */
};

struct verifier {
    struct db *db;

    /* If this is set, damaged rows are deleted within the caller's transaction, and the entries'
     * ids are appended here. */
    struct buffer *deleted_ids;

    /* `row` is NULL if the problem is not an entry's. */
    void (*report)(void *context, const struct entry_row *row, const char *problem);
    void *context;
    uint64_t checked[VERIFY_DONE];
};

/* How many blobs and entries there are to check. */
uint64_t verify_count_rows(struct db *db);

/* Damage to the file itself shows as the database's error. */
void verify_step(struct verifier *verifier, struct verify_cursor *state);

/* What is wrong with an entry's row and parts, or NULL. Its files on disk are not looked at. */
const char *verify_entry(struct db *db, int64_t number);
