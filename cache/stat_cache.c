#include "cache/stat_cache.h"

#include <assert.h>
#include <stdlib.h>

/* Cheaper than uthash's own, which would go through every byte of a name. */
#define HASH_FUNCTION(key, size, hash) ((hash) = hash_of((const struct memo_name *)(key)))
#include <uthash.h>
#include <utlist.h>

#include "base/log.h"

/* A file has a name for each mount that it is seen through, since its ctime may differ in each. */
struct memo_name {
    uint64_t scope; /* with the path hashed in: some file systems repeat inode numbers */
    struct file_status status;
};

struct memo_file {
    struct memo_name name;
    int64_t seen_ms; /* first */
    bool is_settled;
    struct digest digest;
    struct memo_file *prev, *next;
    UT_hash_handle hh;
};

static unsigned hash_of(const struct memo_name *name) {
    uint64_t mixed = name->scope ^ name->status.inode ^ (uint64_t)name->status.ctime_ns;
    return (unsigned)(mixed * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

/* Counts as a use. */
static struct memo_file *find(struct memo *memo, const struct memo_name *name) {
    struct memo_file *file;
    HASH_FIND(hh, memo->by_name, name, sizeof *name, file);
    if (!file) return NULL;
    DL_DELETE(memo->by_age, file);
    DL_APPEND(memo->by_age, file);
    return file;
}

static void forget(struct memo *memo, struct memo_file *file) {
    assert(file && memo->by_name);
    HASH_DEL(memo->by_name, file);
    DL_DELETE(memo->by_age, file);
    free(file);
}

static struct memo_file *add(struct memo *memo, const struct memo_name *name, int64_t seen_ms) {
    if (HASH_COUNT(memo->by_name) == MEMO_FILES) forget(memo, memo->by_age);
    struct memo_file *file = must(calloc(1, sizeof *file));
    file->name = *name;
    file->seen_ms = seen_ms;
    HASH_ADD(hh, memo->by_name, name, sizeof file->name, file);
    DL_APPEND(memo->by_age, file);
    return file;
}

void memo_learn(struct memo *memo, const struct memo_read *read, uint64_t path_hash,
                const struct file_answer *answer, const struct digest *digest) {
    if (!(answer->flags & (FILE_SETTLED | FILE_STEADY)) || answer->read_error) return;
    struct memo_name name = {read->scope ^ path_hash, answer->status};
    struct memo_file *file = find(memo, &name);
    if (!file) file = add(memo, &name, read->answered_ms);
    if (!file_answer_is_settled(answer, file->seen_ms, read->asked_ms)) return;
    file->is_settled = true;
    file->digest = *digest;
}

const struct digest *memo_recall(struct memo *memo, uint64_t scope, uint64_t path_hash,
                                 const struct file_status *status) {
    const struct memo_file *file = find(memo, &(struct memo_name){scope ^ path_hash, *status});
    return file && file->is_settled ? &file->digest : NULL;
}

void memo_clear(struct memo *memo) {
    while (memo->by_age) forget(memo, memo->by_age);
}
