/* A bundle is a database like the store's, followed by the digest of all its bytes, and then
 * perhaps by a signature of that digest. */
#pragma once

#include "base/fs.h"
#include "cache/db/db.h"

/* Checks every byte, the schema and each value's type, and opens the bundle for reading. The error
 * is a clause, such as "it is cut short". `keyring` may be NULL. */
bool bundle_open(struct db *db, const char *path, const struct keyring *keyring, struct error *err);

/* Fails if checking every entry would unpack far more than a file of this size ever holds. */
bool bundle_check_expansion(struct db *db, uint64_t file_size, struct error *err);

/* A temporary file that holds a bundle while it is exported or imported. */
struct temp_bundle {
    int fd;
    char path[PATH_MAX + 32]; /* "" once the file is unlinked */
    uint64_t size, position;
    const struct keyring *keyring; /* signs or checks the bundle; set by the owner */
    struct db db;
    struct hasher hasher;
};

bool temp_bundle_create(struct temp_bundle *temp, const char *dir, struct error *err);
void temp_bundle_close(struct temp_bundle *temp);

/* To export: fill the database that temp_bundle_open_new opens, then read all the bytes. */
bool temp_bundle_open_new(struct temp_bundle *temp, struct error *err);
bool temp_bundle_is_ok(const struct temp_bundle *temp, struct error *err);
uint64_t temp_bundle_total_size(const struct temp_bundle *temp); /* after the first read */
bool temp_bundle_read(struct temp_bundle *temp, struct buffer *chunk, struct error *err);

/* To import: write all the bytes, then read the database that temp_bundle_open_written opens. */
bool temp_bundle_write(struct temp_bundle *temp, struct slice chunk, struct error *err);
bool temp_bundle_open_written(struct temp_bundle *temp, struct error *err);

/* Deletes the temporary files that a killed daemon left. */
void temp_bundle_remove_stale(const char *dir);
