#include "cache/memo.h"

#include <assert.h>
#include <stdlib.h>

/* A name's scope is a hash already. */
#define HASH_FUNCTION(name, size, hash) \
    ((hash) = (unsigned)((const struct memo_name *)(name))->scope)
#include <uthash.h>
#include <utlist.h>

#include "base/log.h"

struct memo_name {
    uint64_t scope; /* with the path hashed in: some file systems repeat inode numbers */
    uint64_t device, inode;
};

struct memo_file {
    struct memo_name name;
    struct file_status status;
    struct digest digest;
    struct memo_file *prev, *next;
    UT_hash_handle hh;
};

static struct memo_file *find(const struct memo *memo, uint64_t scope,
                              const struct file_status *status) {
    struct memo_name name = {scope, status->device, status->inode};
    struct memo_file *file;
    HASH_FIND(hh, memo->by_name, &name, sizeof name, file);
    return file;
}

static void forget(struct memo *memo, struct memo_file *file) {
    assert(file && memo->by_name);
    HASH_DEL(memo->by_name, file);
    DL_DELETE(memo->by_age, file);
    free(file);
}

void memo_learn(struct memo *memo, uint64_t scope, uint64_t path_hash,
                const struct file_answer *answer, const struct digest *digest) {
    if (!(answer->flags & FILE_SETTLED) || answer->read_error) return;
    scope ^= path_hash;
    struct memo_file *file = find(memo, scope, &answer->status);
    if (file) forget(memo, file);
    if (HASH_COUNT(memo->by_name) == MEMO_FILES) forget(memo, memo->by_age);

    file = must(calloc(1, sizeof *file));
    file->name = (struct memo_name){scope, answer->status.device, answer->status.inode};
    file->status = answer->status;
    file->digest = *digest;
    HASH_ADD(hh, memo->by_name, name, sizeof file->name, file);
    DL_APPEND(memo->by_age, file);
}

const struct digest *memo_recall(struct memo *memo, uint64_t scope, uint64_t path_hash,
                                 const struct file_status *status) {
    struct memo_file *file = find(memo, scope ^ path_hash, status);
    if (!file || !file_status_equals(&file->status, status)) return NULL;
    DL_DELETE(memo->by_age, file);
    DL_APPEND(memo->by_age, file);
    return &file->digest;
}

void memo_clear(struct memo *memo) {
    while (memo->by_age) forget(memo, memo->by_age);
}
