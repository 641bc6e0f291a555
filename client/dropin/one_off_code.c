#include "client/dropin/one_off_code.h"

#include <stdatomic.h>

#include "base/text.h"

/* A wrong match would only make one link direct. */
static _Atomic uint64_t hashes[256];
static atomic_size_t noted_count;

/* PTX may be passed on with or without its NUL. */
static uint64_t hash_of(struct slice code) {
    if (code.size && !code.at[code.size - 1]) code.size--;
    return text_hash_bytes(TEXT_HASH_START, code.at, code.size);
}

void one_off_code_note(const struct outputs *outputs) {
    for (int kind = 0; kind < CODE_KIND_COUNT; kind++)
        if (outputs->code[kind].size)
            hashes[noted_count++ % COUNT_OF(hashes)] = hash_of(outputs->code[kind]);
}

bool is_one_off_code(struct slice code) {
    if (!noted_count) return false;
    uint64_t hash = hash_of(code);
    for (size_t i = 0; i < COUNT_OF(hashes); i++)
        if (hashes[i] == hash) return true;
    return false;
}
