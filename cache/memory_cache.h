/* The memory cache: recently used entries, bounded in bytes. For one thread. */
#pragma once

#include "cache/entry.h"

struct memory_cache {
    uint64_t limit, bytes, count;
    struct memory_node *by_id, *by_age;
    struct key_group *by_key;
    struct shared_deps *by_deps;
};

/* Adds a reference to the entry, or only marks it as used if it is there already. An entry of the
 * same id from another origin is replaced, unless that one was compiled here. */
void memory_cache_put(struct memory_cache *cache, struct entry *entry);

/* The key's entries, most recently used first; borrowed until the cache next changes. */
const struct entry_array *memory_cache_find(const struct memory_cache *cache,
                                            const struct digest *key);

void memory_cache_remove_ids(struct memory_cache *cache, struct slice ids);
void memory_cache_clear(struct memory_cache *cache);
