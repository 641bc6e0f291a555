/* A limit on the memory that the daemon holds for one user. */
#pragma once

#include "base/bytes.h"

struct mem_quota {
    uint64_t used, limit;
    struct block_charge *blocks;
};

static inline bool mem_quota_covers(const struct mem_quota *quota, uint64_t more) {
    return quota->used + more <= quota->limit;
}

/* A block counts once, however many of the user's requests and replies use it. Either argument may
 * be NULL. The caller keeps a reference to the block from the charge to the refund. */
void mem_quota_charge(struct mem_quota *quota, const struct block *block);
void mem_quota_refund(struct mem_quota *quota, const struct block *block);
