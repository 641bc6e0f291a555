#include "daemon/os/mem_quota.h"

#include <stdlib.h>
#include <uthash.h>

#include "base/log.h"

struct charge {
    const void *block;
    size_t count;
    UT_hash_handle hh;
};

static struct charge *find(const struct mem_quota *mem_quota, const void *block) {
    struct charge *charge;
    HASH_FIND_PTR(mem_quota->blocks, &block, charge);
    return charge;
}

void mem_quota_charge(struct mem_quota *mem_quota, const struct block *block) {
    if (!mem_quota || !block) return;
    struct charge *charge = find(mem_quota, block);
    if (!charge) {
        charge = must(calloc(1, sizeof *charge));
        charge->block = block;
        HASH_ADD_PTR(mem_quota->blocks, block, charge);
        mem_quota->used += block->size;
    }
    charge->count++;
}

void mem_quota_refund(struct mem_quota *mem_quota, const struct block *block) {
    struct charge *charge = mem_quota && block ? find(mem_quota, block) : NULL;
    if (!charge || --charge->count) return;
    HASH_DEL(mem_quota->blocks, charge);
    mem_quota->used -= block->size;
    free(charge);
}
