#include "daemon/os/mem_quota.h"

#include <stdlib.h>
#include <uthash.h>

#include "base/log.h"

struct charge {
    const void *block;
    size_t count;
    UT_hash_handle hh;
};

static struct charge *find(const struct allowance *allowance, const void *block) {
    struct charge *charge;
    HASH_FIND_PTR(allowance->blocks, &block, charge);
    return charge;
}

void allowance_charge(struct allowance *allowance, const struct block *block) {
    if (!allowance || !block) return;
    struct charge *charge = find(allowance, block);
    if (!charge) {
        charge = must(calloc(1, sizeof *charge));
        charge->block = block;
        HASH_ADD_PTR(allowance->blocks, block, charge);
        allowance->used += block->size;
    }
    charge->count++;
}

void allowance_refund(struct allowance *allowance, const struct block *block) {
    struct charge *charge = allowance && block ? find(allowance, block) : NULL;
    if (!charge || --charge->count) return;
    HASH_DEL(allowance->blocks, charge);
    allowance->used -= block->size;
    free(charge);
}
