#include "cache/memory_cache.h"

#include <assert.h>
#include <stdlib.h>
#include <uthash.h>
#include <utlist.h>

#include "base/log.h"

struct memory_node {
    struct entry *entry;
    struct key_group *group;
    struct shared_deps *shared;
    struct memory_node *prev, *next;
    UT_hash_handle hh;
};

struct key_group {
    struct digest key;
    struct entry_array list;
    UT_hash_handle hh;
};

struct shared_deps {
    struct entry_deps *deps; /* referenced by its users */
    size_t users;
    UT_hash_handle hh;
};

/* Leaves out the dependency set, which is counted once for all the entries that share it. */
static size_t memory_of(const struct entry *entry) {
    return sizeof *entry + entry->outputs->size + sizeof(struct memory_node) +
           sizeof(struct key_group);
}

static size_t entry_deps_memory(const struct entry_deps *deps) {
    return sizeof *deps + deps->set.count * sizeof(struct dep) + deps->encoded->size +
           deps->stat_request->size;
}

static struct shared_deps *share_deps(struct memory_cache *cache, struct entry *entry) {
    struct shared_deps *shared;
    HASH_FIND(hh, cache->by_deps, &entry->deps->digest, DIGEST_SIZE, shared);
    if (shared) {
        entry_share_deps(entry, shared->deps);
    } else {
        shared = must(calloc(1, sizeof *shared));
        shared->deps = entry->deps;
        HASH_ADD_KEYPTR(hh, cache->by_deps, &shared->deps->digest, DIGEST_SIZE, shared);
        cache->bytes += entry_deps_memory(shared->deps);
    }
    shared->users++;
    return shared;
}

static void unshare_deps(struct memory_cache *cache, struct shared_deps *shared) {
    if (--shared->users) return;
    assert(cache->by_deps);
    HASH_DEL(cache->by_deps, shared);
    cache->bytes -= entry_deps_memory(shared->deps);
    free(shared);
}

static void list_remove(struct entry_array *list, const struct entry *entry) {
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (list->entries[i] != entry) list->entries[kept++] = list->entries[i];
    list->count = kept;
}

static void list_put_first(struct entry_array *list, struct entry *entry) {
    for (size_t i = list->count++; i > 0; i--) list->entries[i] = list->entries[i - 1];
    list->entries[0] = entry;
}

static struct memory_node *find_node(const struct memory_cache *cache, const struct digest *id) {
    struct memory_node *node;
    HASH_FIND(hh, cache->by_id, id, sizeof *id, node);
    return node;
}

static struct key_group *find_group(const struct memory_cache *cache, const struct digest *key) {
    struct key_group *group;
    HASH_FIND(hh, cache->by_key, key, sizeof *key, group);
    return group;
}

static void evict(struct memory_cache *cache, struct memory_node *node) {
    assert(node && cache->by_id && cache->by_key);
    struct key_group *group = node->group;
    list_remove(&group->list, node->entry);
    if (group->list.count == 0) {
        HASH_DEL(cache->by_key, group);
        free(group);
    }
    HASH_DEL(cache->by_id, node);
    DL_DELETE(cache->by_age, node);
    cache->bytes -= memory_of(node->entry);
    cache->count--;
    unshare_deps(cache, node->shared);
    entry_unref(node->entry);
    free(node);
}

static void insert(struct memory_cache *cache, struct entry *entry) {
    const struct entry_array *siblings = memory_cache_find(cache, &entry->key);
    if (siblings->count == ENTRIES_PER_KEY)
        evict(cache, find_node(cache, &siblings->entries[ENTRIES_PER_KEY - 1]->id));

    struct key_group *group = find_group(cache, &entry->key);
    if (!group) {
        group = must(calloc(1, sizeof *group));
        group->key = entry->key;
        HASH_ADD(hh, cache->by_key, key, sizeof group->key, group);
    }
    struct memory_node *node = must(calloc(1, sizeof *node));
    node->entry = entry_ref(entry);
    node->group = group;
    node->shared = share_deps(cache, entry);
    list_put_first(&group->list, entry);
    HASH_ADD_KEYPTR(hh, cache->by_id, &entry->id, sizeof entry->id, node);
    DL_APPEND(cache->by_age, node);
    cache->bytes += memory_of(entry);
    cache->count++;
    while (cache->bytes > cache->limit) evict(cache, cache->by_age);
}

/* An entry from a bundle or a remote cache serves only some clients. When an equal one comes from
 * another origin, the latest client could not use the cached one. */
static bool supersedes(const struct entry *entry, const struct entry *cached) {
    if (entry == cached || cached->provenance.kind == PROVENANCE_LOCAL) return false;
    return entry->bundles_tag != cached->bundles_tag ||
           !provenance_equals(&entry->provenance, &cached->provenance);
}

void memory_cache_put(struct memory_cache *cache, struct entry *entry) {
    struct memory_node *node = find_node(cache, &entry->id);
    if (node && supersedes(entry, node->entry)) {
        evict(cache, node);
        node = NULL;
    }
    if (node) {
        list_remove(&node->group->list, node->entry);
        list_put_first(&node->group->list, node->entry);
        DL_DELETE(cache->by_age, node);
        DL_APPEND(cache->by_age, node);
    } else if (memory_of(entry) + entry_deps_memory(entry->deps) <= cache->limit) {
        insert(cache, entry);
    }
}

const struct entry_array *memory_cache_find(const struct memory_cache *cache,
                                            const struct digest *key) {
    static const struct entry_array none;
    const struct key_group *group = find_group(cache, key);
    return group ? &group->list : &none;
}

void memory_cache_remove_ids(struct memory_cache *cache, struct slice ids) {
    for (struct reader in = reader_of(ids); in.left;) {
        struct digest id = digest_from(reader_take(&in, DIGEST_SIZE));
        struct memory_node *node = find_node(cache, &id);
        if (node) evict(cache, node);
    }
}

void memory_cache_clear(struct memory_cache *cache) {
    while (cache->by_age) evict(cache, cache->by_age);
}
