/* Keeping the store's file usable on a full disk.
 *
 * Even a deletion is written to the log first, and the log is emptied only by growing the file. So
 * the file grows before a commit and not after, and a spare file holds room for the log. */
#pragma once

#include "cache/db/db.h"

/* Before a commit: grows the file to what the transaction needs. */
void disk_reserve_claim(struct db *db);

/* Makes the spare file, unless it is there. False if the disk is too full for it. */
bool disk_reserve_hold_spare(const struct db *db, const char *path);

/* Whether the disk has less than the spare file would give it. */
bool disk_reserve_is_low(const char *dir);

/* Outside a transaction, and with the spare file deleted: gives the file system room for a write
 * of that size, from free pages and then the least recently used entries, whose ids it appends.
 * If all of them would be too little, it takes none. Returns whether it gave that much. */
bool disk_reserve_make_space(struct db *db, uint64_t size, struct buffer *ids);
