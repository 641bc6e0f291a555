#include "cache/stat_cache.h"

#include <assert.h>
#include <stdlib.h>

/* Cheaper than uthash's own, which would go through every byte of a key. */
#define HASH_FUNCTION(key, size, hash) ((hash) = hash_of((const struct stat_cache_key *)(key)))
#include <uthash.h>
#include <utlist.h>

#include "base/log.h"

/* A file has a key for each mount that it is seen through, since its ctime may differ in each. */
struct stat_cache_key {
    uint64_t scope; /* with the path hashed in: some file systems repeat inode numbers */
    struct file_status status;
};

struct stat_cache_file {
    struct stat_cache_key key;
    int64_t first_seen_ms;
    bool is_settled;
    struct digest digest;
    struct stat_cache_file *prev, *next;
    UT_hash_handle hh;
};

static unsigned hash_of(const struct stat_cache_key *key) {
    uint64_t mixed = key->scope ^ key->status.inode ^ (uint64_t)key->status.ctime_ns;
    return (unsigned)(mixed * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

/* Also marks the file as used. */
static struct stat_cache_file *find(struct stat_cache *cache, const struct stat_cache_key *key) {
    struct stat_cache_file *file;
    HASH_FIND(hh, cache->by_key, key, sizeof *key, file);
    if (!file) return NULL;
    DL_DELETE(cache->by_age, file);
    DL_APPEND(cache->by_age, file);
    return file;
}

static void remove_file(struct stat_cache *cache, struct stat_cache_file *file) {
    assert(file && cache->by_key);
    HASH_DEL(cache->by_key, file);
    DL_DELETE(cache->by_age, file);
    free(file);
}

void stat_cache_put(struct stat_cache *cache, const struct stat_cache_read *read,
                    uint64_t path_hash, const struct file_answer *answer,
                    const struct digest *digest) {
    if (!(answer->flags & (FILE_SETTLED | FILE_STEADY)) || answer->read_error) return;
    struct stat_cache_key key = {read->scope ^ path_hash, answer->status};
    struct stat_cache_file *file = find(cache, &key);
    if (!file) {
        if (HASH_COUNT(cache->by_key) == STAT_CACHE_MAX_FILES) remove_file(cache, cache->by_age);
        file = must(calloc(1, sizeof *file));
        file->key = key;
        file->first_seen_ms = read->answered_ms;
        HASH_ADD(hh, cache->by_key, key, sizeof file->key, file);
        DL_APPEND(cache->by_age, file);
    }
    if (!file_answer_is_settled(answer, file->first_seen_ms, read->asked_ms)) return;
    if (!file->is_settled || !digest_equals(&file->digest, digest)) cache->has_unsaved_files = true;
    file->is_settled = true;
    file->digest = *digest;
}

const struct digest *stat_cache_get(struct stat_cache *cache, uint64_t scope, uint64_t path_hash,
                                    const struct file_status *status) {
    const struct stat_cache_file *file =
        find(cache, &(struct stat_cache_key){scope ^ path_hash, *status});
    return file && file->is_settled ? &file->digest : NULL;
}

#define SAVED_SIZE (sizeof(struct stat_cache_key) + DIGEST_SIZE)

void stat_cache_encode(struct stat_cache *cache, struct buffer *out) {
    cache->has_unsaved_files = false;
    const struct stat_cache_file *file = cache->by_age;
    for (size_t left = HASH_COUNT(cache->by_key); left; left--) {
        file = file->prev; /* the list's head leads to its tail, which was used last */
        if (out->size + SAVED_SIZE > STAT_CACHE_MAX_SAVED_BYTES) return;
        if (!file->is_settled) continue;
        buffer_append(out, &file->key, sizeof file->key);
        buffer_append(out, &file->digest, DIGEST_SIZE);
    }
}

void stat_cache_decode(struct stat_cache *cache, struct slice saved) {
    for (; saved.size >= SAVED_SIZE; saved = slice_from(saved, SAVED_SIZE)) {
        if (HASH_COUNT(cache->by_key) == STAT_CACHE_MAX_FILES) return;
        struct stat_cache_key key;
        memcpy(&key, saved.at, sizeof key);
        struct digest digest = digest_from((struct slice){saved.at + sizeof key, DIGEST_SIZE});
        struct stat_cache_file *file;
        HASH_FIND(hh, cache->by_key, &key, sizeof key, file);
        if (file) continue;
        file = must(malloc(sizeof *file));
        *file = (struct stat_cache_file){key, .is_settled = true, .digest = digest};
        HASH_ADD(hh, cache->by_key, key, sizeof file->key, file);
        DL_PREPEND(cache->by_age, file);
    }
}

void stat_cache_clear(struct stat_cache *cache) {
    while (cache->by_age) remove_file(cache, cache->by_age);
    cache->has_unsaved_files = false;
}
