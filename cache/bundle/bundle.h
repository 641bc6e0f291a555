/* A bundle is a database like the store's, followed by the digest of all its bytes, and then
 * perhaps by a seal on that digest. */
#pragma once

#include "base/fs.h"
#include "cache/db/db.h"
#include "proto/keys.h"

/* Checks every byte, and opens it for reading. The error is a clause, such as "it is cut short".
 * `keyring` may be NULL. */
bool bundle_open(struct db *db, const char *path, const struct keyring *keyring, struct error *err);

/* A bundle on its way out of the daemon, or in. */
struct temp_bundle {
    int fd;
    char path[PATH_MAX + 32]; /* "" once it has no name */
    uint64_t size, position;
    const struct keyring *keyring; /* to seal it or check it with; for its owner to set */
    struct db db;
    struct hasher hasher;
};

bool temp_bundle_create(struct temp_bundle *temp, const char *dir, struct error *err);
void temp_bundle_close(struct temp_bundle *temp);

/* Out: fill the database that this opens, then read the bytes to their end. */
bool temp_bundle_open_new(struct temp_bundle *temp, struct error *err);
bool temp_bundle_is_ok(const struct temp_bundle *temp, struct error *err);
uint64_t temp_bundle_total_size(const struct temp_bundle *temp); /* after the first read */
bool temp_bundle_read(struct temp_bundle *temp, struct buffer *chunk, struct error *err);

/* In: write all the bytes, then read the database that this opens. */
bool temp_bundle_write(struct temp_bundle *temp, struct slice chunk, struct error *err);
bool temp_bundle_open_written(struct temp_bundle *temp, struct error *err);

/* Deletes those that a killed daemon left. */
void temp_bundle_remove_stale(const char *dir);
