/* The table of blobs, which are compressed and addressed by the digest of their content. */
#pragma once

#include "cache/db/db.h"

/* The id of the blob with this digest, or 0. */
int64_t blob_find(struct db *db, const struct digest *digest);

/* Returns the id of the blob with this content, adding it if need be. */
int64_t blob_put(struct db *db, struct slice content, struct digest *ret_digest);

/* blob_put in two steps, of which the first is the slow one, and writes nothing. */
struct packed_blob {
    bool has_digest;
    struct digest digest;
    uint8_t *data; /* NULL if it was not needed, or there was no memory */
    size_t size;
};

/* Both do only what `packed` lacks, so it starts as zeros. */
void blob_pack(struct db *db, struct slice content, struct packed_blob *packed);
int64_t blob_put_packed(struct db *db, struct slice content, struct packed_blob *packed);
void packed_blob_free(struct packed_blob *packed);

/* NULL if the blob is missing or does not match its digest, or on an error of the database. */
struct block *blob_get(struct db *db, int64_t id, struct digest *ret_digest);
bool blob_is_valid(struct db *db, int64_t id);

/* Copies the blob unless `to` has it already. Returns its id in `to`, or 0 if it is damaged. */
int64_t blob_copy(struct db *from, int64_t id, struct db *to);
