/* Memory that is held on one user's behalf. */
#pragma once

#include "base/bytes.h"

struct mem_quota {
    uint64_t used, limit;
    struct charge *blocks;
};

static inline bool mem_quota_covers(const struct mem_quota *mem_quota, uint64_t more) {
    return mem_quota->used + more <= mem_quota->limit;
}

/* A block counts once, however many of the user's requests wait with it. Both may be NULL, and the
 * caller holds the block from the one call to the other. */
void mem_quota_charge(struct mem_quota *mem_quota, const struct block *block);
void mem_quota_refund(struct mem_quota *mem_quota, const struct block *block);
