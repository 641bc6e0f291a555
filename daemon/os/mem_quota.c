#include "daemon/os/mem_quota.h"

#include <stdlib.h>
#include <uthash.h>

#include "base/log.h"

struct block_charge {
    const void *block;
    size_t count;
    UT_hash_handle hh;
};

static struct block_charge *find(const struct mem_quota *quota, const void *block) {
    struct block_charge *charge;
    HASH_FIND_PTR(quota->blocks, &block, charge);
    return charge;
}

void mem_quota_charge(struct mem_quota *quota, const struct block *block) {
    if (!quota || !block) return;
    struct block_charge *charge = find(quota, block);
    if (!charge) {
        charge = must(calloc(1, sizeof *charge));
        charge->block = block;
        HASH_ADD_PTR(quota->blocks, block, charge);
        quota->used += block->size;
    }
    charge->count++;
}

void mem_quota_refund(struct mem_quota *quota, const struct block *block) {
    struct block_charge *charge = quota && block ? find(quota, block) : NULL;
    if (!charge || --charge->count) return;
    HASH_DEL(quota->blocks, charge);
    quota->used -= block->size;
    free(charge);
}
