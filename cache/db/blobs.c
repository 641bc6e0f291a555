#include "cache/db/blobs.h"

#include <stdlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "proto/limits.h"

/* A client waits for the commit, and higher levels gain little on code. */
#define COMPRESSION_LEVEL 1

int64_t blob_find(struct db *db, const struct digest *digest) {
    return db_run(db, "SELECT id FROM blobs WHERE digest = ?", DB_DIGEST(digest));
}

static int64_t insert(struct db *db, const struct digest *digest, size_t size, struct slice data) {
    return db_insert(db, "INSERT INTO blobs (digest, size, data) VALUES (?, ?, ?)",
                     DB_DIGEST(digest), DB_INT(size), DB_BYTES(data));
}

/* Returns the blob's id if the database has it, and otherwise compresses the content. */
static int64_t find_or_pack(struct db *db, struct slice content, struct packed_blob *packed) {
    if (!packed->has_digest) packed->digest = digest_of(content);
    packed->has_digest = true;
    int64_t id = blob_find(db, &packed->digest);
    if (id || db->error || packed->data) return id;

    size_t capacity = ZSTD_compressBound(content.size);
    if (!(packed->data = malloc(capacity))) return 0;
    packed->size =
        ZSTD_compress(packed->data, capacity, content.at, content.size, COMPRESSION_LEVEL);
    if (ZSTD_isError(packed->size)) packed_blob_free(packed);
    return 0;
}

void blob_pack(struct db *db, struct slice content, struct packed_blob *packed) {
    find_or_pack(db, content, packed);
}

int64_t blob_put_packed(struct db *db, struct slice content, struct packed_blob *packed) {
    int64_t id = find_or_pack(db, content, packed);
    if (id || db->error) return id;
    if (packed->data)
        return insert(db, &packed->digest, content.size,
                      (struct slice){packed->data, packed->size});
    db_set_error(db, DB_FAILED, "out of memory");
    return 0;
}

void packed_blob_free(struct packed_blob *packed) {
    free(packed->data);
    packed->data = NULL;
}

int64_t blob_put(struct db *db, struct slice content, struct digest *ret_digest) {
    struct packed_blob packed = {0};
    int64_t id = blob_put_packed(db, content, &packed);
    *ret_digest = packed.digest;
    packed_blob_free(&packed);
    return id;
}

static const char select_blob[] = "SELECT digest, size, data FROM blobs WHERE id = ?";

static struct block *unpack(struct db *db, sqlite3_stmt *row, const struct digest *digest) {
    uint64_t size = db_column_u64(row, 1);
    struct slice data = db_column(row, 2);
    if (size > LIMIT_RESULT || size != ZSTD_getFrameContentSize(data.at, data.size)) return NULL;
    struct block *block = block_new(size);
    size_t unpacked = block ? ZSTD_decompress(block->bytes, size, data.at, data.size) : 0;
    if (!block || ZSTD_getErrorCode(unpacked) == ZSTD_error_memory_allocation)
        db_set_error(db, DB_FAILED, "out of memory");
    if (block && unpacked == size) {
        struct digest found = digest_of(block_slice(block));
        if (digest_equals(&found, digest)) return block;
    }
    block_unref(block);
    return NULL;
}

struct block *blob_get(struct db *db, int64_t id, struct digest *ret_digest) {
    sqlite3_stmt *row = db_query(db, select_blob, DB_INT(id));
    if (!db_next(db, row)) return NULL;
    *ret_digest = db_column_digest(row, 0);
    struct block *block = unpack(db, row, ret_digest);
    sqlite3_reset(row);
    return block;
}

bool blob_is_valid(struct db *db, int64_t id) {
    struct block *content = blob_get(db, id, &(struct digest){0});
    bool is_valid = content;
    block_unref(content);
    return is_valid;
}

int64_t blob_copy(struct db *from, int64_t id, struct db *to) {
    sqlite3_stmt *row = db_query(from, select_blob, DB_INT(id));
    if (!db_next(from, row)) return 0;
    struct digest digest = db_column_digest(row, 0);
    int64_t copy = blob_find(to, &digest);
    struct block *content = copy ? NULL : unpack(from, row, &digest);
    if (content) copy = insert(to, &digest, content->size, db_column(row, 2));
    block_unref(content);
    sqlite3_reset(row);
    return copy;
}
