/* A bundle is a database like the store's, followed by the digest of all its bytes, and then
 * perhaps by a seal on that digest. */
#pragma once

#include "base/fs.h"
#include "cache/store/db.h"
#include "proto/keys.h"

/* Checks every byte, and opens it for reading. The error is a clause, such as "it is cut short".
 * `keyring` may be NULL. */
bool bundle_open(struct db *db, const char *path, const struct keyring *keyring, struct error *err);

/* A bundle on its way out of the daemon, or in. */
struct spool {
    int fd;
    char path[PATH_MAX + 32]; /* "" once it has no name */
    uint64_t size, position;
    const struct keyring *keyring; /* to seal it or check it with; for its owner to set */
    struct db db;
    struct hasher hasher;
};

bool spool_begin(struct spool *spool, const char *dir, struct error *err);
void spool_end(struct spool *spool);

/* Out: fill the database that this opens, then read the bytes to their end. */
bool spool_open_new(struct spool *spool, struct error *err);
bool spool_is_good(const struct spool *spool, struct error *err);
uint64_t spool_whole_size(const struct spool *spool); /* after the first read */
bool spool_read(struct spool *spool, struct buffer *chunk, struct error *err);

/* In: write all the bytes, then read the database that this opens. */
bool spool_write(struct spool *spool, struct slice chunk, struct error *err);
bool spool_open_written(struct spool *spool, struct error *err);

/* Deletes those that a killed daemon left. */
void spools_sweep(const char *dir);
