/* An entry: one dependency set and the outputs that go with it, under a key. */
#pragma once

#include "cache/deps.h"

/* A key keeps this many entries, the most recently used. */
#define ENTRIES_PER_KEY 32

/* Immutable once made. Like a block, it is held and dropped by one thread at a time. */
struct entry {
    size_t holders;
    struct digest id, key;
    uint32_t pch_flags; /* of enum result_flag; non-zero if a precompiled header was involved */
    uint32_t compile_ms;
    struct dep_set deps;
    struct block *encoded_deps, *outputs;
    struct block *stat_request; /* the payload that asks for all its paths */
};

/* Takes both blocks, even on failure. NULL if they are NULL or malformed, or out of memory. */
struct entry *entry_new(const struct digest *key, uint32_t pch_flags, uint32_t compile_ms,
                        struct block *encoded_deps, struct block *outputs);
struct entry *entry_hold(struct entry *entry);
void entry_drop(struct entry *entry);
size_t entry_memory(const struct entry *entry);

struct entry_list {
    size_t count;
    struct entry *entries[ENTRIES_PER_KEY];
};

void entry_list_clear(struct entry_list *list);

/* Sets of ids are kept as buffers of digests. */
bool ids_contain(struct slice ids, const struct digest *id);
