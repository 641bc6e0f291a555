#include "cache/stat_cache.h"

#include <assert.h>
#include <stdlib.h>

/* Cheaper than uthash's own, which would go through every byte of a name. */
#define HASH_FUNCTION(key, size, hash) ((hash) = hash_of((const struct stat_cache_name *)(key)))
#include <uthash.h>
#include <utlist.h>

#include "base/log.h"

/* A file has a name for each mount that it is seen through, since its ctime may differ in each. */
struct stat_cache_name {
    uint64_t scope; /* with the path hashed in: some file systems repeat inode numbers */
    struct file_status status;
};

struct stat_cache_file {
    struct stat_cache_name name;
    int64_t seen_ms; /* first */
    bool is_settled;
    struct digest digest;
    struct stat_cache_file *prev, *next;
    UT_hash_handle hh;
};

static unsigned hash_of(const struct stat_cache_name *name) {
    uint64_t mixed = name->scope ^ name->status.inode ^ (uint64_t)name->status.ctime_ns;
    return (unsigned)(mixed * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

/* Counts as a use. */
static struct stat_cache_file *find(struct stat_cache *stat_cache,
                                    const struct stat_cache_name *name) {
    struct stat_cache_file *file;
    HASH_FIND(hh, stat_cache->by_name, name, sizeof *name, file);
    if (!file) return NULL;
    DL_DELETE(stat_cache->by_age, file);
    DL_APPEND(stat_cache->by_age, file);
    return file;
}

static void forget(struct stat_cache *stat_cache, struct stat_cache_file *file) {
    assert(file && stat_cache->by_name);
    HASH_DEL(stat_cache->by_name, file);
    DL_DELETE(stat_cache->by_age, file);
    free(file);
}

static struct stat_cache_file *add(struct stat_cache *stat_cache,
                                   const struct stat_cache_name *name, int64_t seen_ms) {
    if (HASH_COUNT(stat_cache->by_name) == STAT_CACHE_MAX_FILES)
        forget(stat_cache, stat_cache->by_age);
    struct stat_cache_file *file = must(calloc(1, sizeof *file));
    file->name = *name;
    file->seen_ms = seen_ms;
    HASH_ADD(hh, stat_cache->by_name, name, sizeof file->name, file);
    DL_APPEND(stat_cache->by_age, file);
    return file;
}

void stat_cache_put(struct stat_cache *stat_cache, const struct stat_cache_read *read,
                    uint64_t path_hash, const struct file_answer *answer,
                    const struct digest *digest) {
    if (!(answer->flags & (FILE_SETTLED | FILE_STEADY)) || answer->read_error) return;
    struct stat_cache_name name = {read->scope ^ path_hash, answer->status};
    struct stat_cache_file *file = find(stat_cache, &name);
    if (!file) file = add(stat_cache, &name, read->answered_ms);
    if (!file_answer_is_settled(answer, file->seen_ms, read->asked_ms)) return;
    file->is_settled = true;
    file->digest = *digest;
}

const struct digest *stat_cache_get(struct stat_cache *stat_cache, uint64_t scope,
                                    uint64_t path_hash, const struct file_status *status) {
    const struct stat_cache_file *file =
        find(stat_cache, &(struct stat_cache_name){scope ^ path_hash, *status});
    return file && file->is_settled ? &file->digest : NULL;
}

void stat_cache_clear(struct stat_cache *stat_cache) {
    while (stat_cache->by_age) forget(stat_cache, stat_cache->by_age);
}
