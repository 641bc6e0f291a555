/* An entry: one dependency set and the outputs that go with it, under a key. */
#pragma once

#include "cache/deps.h"
#include "proto/keyring.h"
#include "proto/message.h"

/* A key keeps this many entries, the most recently used. */
#define ENTRIES_PER_KEY 32

/* A dependency set, encoded and decoded. A program's instantiations have equal sets, as large as
 * their code, so entries in memory share them. */
struct entry_deps {
    size_t refcount;
    struct digest digest;
    struct dep_set set;
    struct block *encoded;
    struct block *stat_request; /* the payload that asks for all its paths */
};

/* An entry's label, shortened, for showing its hits. */
struct short_label {
    char label[SHORT_LABEL_SIZE], arch[16];
};

struct short_label short_label_of(const char *label, const char *arch);

/* An entry never changes once it is shared. Its reference count is not atomic. */
struct entry {
    size_t refcount;
    struct digest id, key;
    uint32_t pch_flags; /* of enum result_flag; non-zero if a precompiled header was involved */
    uint32_t compile_ms;
    bool is_suspect; /* an older Kiln made it with a PCH, though aliases_need_inodes holds */
    struct entry_deps *deps;
    struct block *outputs;

    /* Set by the caller of entry_new. */
    struct short_label short_label;
    struct provenance provenance;
    uint64_t bundles_tag; /* the text_tag of the KILN_BUNDLES that it was found in, or 0 */
};

/* Takes both blocks, even on failure. NULL if they are NULL or malformed. */
struct entry *entry_new(const struct digest *key, uint32_t pch_flags, uint32_t compile_ms,
                        struct block *encoded_deps, struct block *outputs);
struct entry *entry_ref(struct entry *entry);
void entry_unref(struct entry *entry);

/* Swaps the entry's set for an equal one. Pointers into the old one must not be in use. */
void entry_share_deps(struct entry *entry, struct entry_deps *equal);

struct entry_array {
    size_t count;
    struct entry *entries[ENTRIES_PER_KEY];
};

void entry_array_clear(struct entry_array *list);

/* Sets of ids are kept as buffers of digests. */
bool ids_contain(struct slice ids, const struct digest *id);
