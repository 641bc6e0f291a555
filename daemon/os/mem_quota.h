/* Memory that is held on one user's behalf. */
#pragma once

#include "base/bytes.h"

struct allowance {
    uint64_t used, limit;
    struct charge *blocks;
};

static inline bool allowance_covers(const struct allowance *allowance, uint64_t more) {
    return allowance->used + more <= allowance->limit;
}

/* A block counts once, however many of the user's requests wait with it. Both may be NULL, and the
 * caller holds the block from the one call to the other. */
void allowance_charge(struct allowance *allowance, const struct block *block);
void allowance_refund(struct allowance *allowance, const struct block *block);
