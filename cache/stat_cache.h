/* Which file status had which digest, so that a hit needs only stats. For one thread.
 *
 * A scope stands for one user on one host: inode numbers mean nothing outside it. */
#pragma once

#include "cache/digest.h"
#include "proto/files.h"

#define STAT_CACHE_MAX_FILES 32768

struct stat_cache {
    struct stat_cache_file *by_key, *by_age;
    bool has_unsaved_files; /* a status has become settled since stat_cache_encode */
};

/* Files were read between these two times of clock_monotonic_ms. */
struct stat_cache_read {
    uint64_t scope;
    int64_t asked_ms, answered_ms;
};

/* The digest is returned only once the status is settled, which may take a second read. */
void stat_cache_put(struct stat_cache *cache, const struct stat_cache_read *read,
                    uint64_t path_hash, const struct file_answer *answer,
                    const struct digest *digest);

/* Borrowed until the cache next changes; NULL if the file must be read. */
const struct digest *stat_cache_get(struct stat_cache *cache, uint64_t scope, uint64_t path_hash,
                                    const struct file_status *status);

/* The settled files that were used last, for the side file that the next daemon starts from. Each
 * has the bytes of its key, as this machine lays them out, and its digest. */
#define STAT_CACHE_FILE_NAME "statuses"
#define STAT_CACHE_MAX_SAVED_BYTES (512 * KIB)
void stat_cache_encode(struct stat_cache *cache, struct buffer *out);

/* Adds those files, as older than any that the cache has. */
void stat_cache_decode(struct stat_cache *cache, struct slice saved);

void stat_cache_clear(struct stat_cache *cache);
