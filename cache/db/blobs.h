/* The table of blobs, which are compressed and addressed by the digest of their content. */
#pragma once

#include "cache/db/db.h"

/* The id of the blob with this digest, or 0. */
int64_t blob_find(struct db *db, const struct digest *digest);

/* Returns the id of the blob with this content, adding it if need be. */
int64_t blob_put(struct db *db, struct slice content, struct digest *ret_digest);

/* NULL if the blob is missing or does not match its digest, or on an error of the database. */
struct block *blob_get(struct db *db, int64_t id, struct digest *ret_digest);
bool blob_is_valid(struct db *db, int64_t id);

/* Copies the blob unless `to` has it already. Returns its id in `to`, or 0 if it is damaged. */
int64_t blob_copy(struct db *from, int64_t id, struct db *to);
