/* Whether a client's files are those that an entry was compiled from: one batch of stats, then
 * the bytes of each file whose status the daemon does not recognise. Ends in lookup_checked. */
#pragma once

#include <uv.h>

#include "cache/entry.h"
#include "cache/stat_cache.h"

struct request;

struct check {
    struct entry *entry;
    uint32_t *doubtful; /* indexes of the deps to read; NULL until the stats are in */
    uint32_t doubtful_count, confirmed;

    /* The contents being hashed. */
    struct block *answer;
    struct file_answers files;
    struct digest *digests;
    uv_work_t hashing;
};

void check_begin(struct request *request, struct entry *entry);
void check_take_answer(struct request *request, struct block *answer);
void check_reset(struct check *check);

/* For the files that the request's client has sent so far. */
struct stat_cache_read check_reads_of(const struct request *request);
