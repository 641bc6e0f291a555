#include "cache/memory_cache.h"

#include <assert.h>
#include <stdlib.h>
#include <uthash.h>
#include <utlist.h>

#include "base/log.h"

struct resident {
    struct entry *entry;
    struct key_group *group;
    struct shared_deps *shared;
    struct resident *prev, *next;
    UT_hash_handle hh;
};

struct key_group {
    struct digest key;
    struct entry_array list;
    UT_hash_handle hh;
};

struct shared_deps {
    struct entry_deps *deps; /* held by the residents' entries */
    size_t residents;
    UT_hash_handle hh;
};

/* Without its dependency set, which is counted once for all who share it. */
static size_t cost_of(const struct entry *entry) {
    return sizeof *entry + entry->outputs->size + sizeof(struct resident) +
           sizeof(struct key_group);
}

static struct shared_deps *share_deps(struct memory_cache *tier, struct entry *entry) {
    struct shared_deps *shared;
    HASH_FIND(hh, tier->by_deps, &entry->deps->digest, DIGEST_SIZE, shared);
    if (shared) {
        entry_share_deps(entry, shared->deps);
    } else {
        shared = must(calloc(1, sizeof *shared));
        shared->deps = entry->deps;
        HASH_ADD_KEYPTR(hh, tier->by_deps, &shared->deps->digest, DIGEST_SIZE, shared);
        tier->bytes += entry_deps_memory(shared->deps);
    }
    shared->residents++;
    return shared;
}

static void unshare_deps(struct memory_cache *tier, struct shared_deps *shared) {
    if (--shared->residents) return;
    assert(tier->by_deps);
    HASH_DEL(tier->by_deps, shared);
    tier->bytes -= entry_deps_memory(shared->deps);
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

static struct resident *find_resident(const struct memory_cache *tier, const struct digest *id) {
    struct resident *resident;
    HASH_FIND(hh, tier->by_id, id, sizeof *id, resident);
    return resident;
}

static struct key_group *find_group(const struct memory_cache *tier, const struct digest *key) {
    struct key_group *group;
    HASH_FIND(hh, tier->by_key, key, sizeof *key, group);
    return group;
}

static void evict(struct memory_cache *tier, struct resident *resident) {
    assert(resident && tier->by_id && tier->by_key);
    struct key_group *group = resident->group;
    list_remove(&group->list, resident->entry);
    if (group->list.count == 0) {
        HASH_DEL(tier->by_key, group);
        free(group);
    }
    HASH_DEL(tier->by_id, resident);
    DL_DELETE(tier->by_age, resident);
    tier->bytes -= cost_of(resident->entry);
    tier->count--;
    unshare_deps(tier, resident->shared);
    entry_unref(resident->entry);
    free(resident);
}

static void admit(struct memory_cache *tier, struct entry *entry) {
    const struct entry_array *siblings = memory_cache_find(tier, &entry->key);
    if (siblings->count == ENTRIES_PER_KEY)
        memory_cache_remove(tier, &siblings->entries[ENTRIES_PER_KEY - 1]->id);

    struct key_group *group = find_group(tier, &entry->key);
    if (!group) {
        group = must(calloc(1, sizeof *group));
        group->key = entry->key;
        HASH_ADD(hh, tier->by_key, key, sizeof group->key, group);
    }
    struct resident *resident = must(calloc(1, sizeof *resident));
    resident->entry = entry_ref(entry);
    resident->group = group;
    resident->shared = share_deps(tier, entry);
    list_put_first(&group->list, entry);
    HASH_ADD_KEYPTR(hh, tier->by_id, &entry->id, sizeof entry->id, resident);
    DL_APPEND(tier->by_age, resident);
    tier->bytes += cost_of(entry);
    tier->count++;
    while (tier->bytes > tier->limit) evict(tier, tier->by_age);
}

/* An entry from elsewhere serves only some clients, and the latest client could not use it. */
static bool supersedes(const struct entry *entry, const struct entry *resident) {
    if (entry == resident || resident->provenance.kind == PROVENANCE_LOCAL) return false;
    return entry->bundles_tag != resident->bundles_tag ||
           !provenance_equals(&entry->provenance, &resident->provenance);
}

void memory_cache_put(struct memory_cache *tier, struct entry *entry) {
    struct resident *resident = find_resident(tier, &entry->id);
    if (resident && supersedes(entry, resident->entry)) {
        evict(tier, resident);
        resident = NULL;
    }
    if (resident) {
        list_remove(&resident->group->list, resident->entry);
        list_put_first(&resident->group->list, resident->entry);
        DL_DELETE(tier->by_age, resident);
        DL_APPEND(tier->by_age, resident);
    } else if (cost_of(entry) + entry_deps_memory(entry->deps) <= tier->limit) {
        admit(tier, entry);
    }
}

const struct entry_array *memory_cache_find(const struct memory_cache *tier,
                                            const struct digest *key) {
    static const struct entry_array none;
    const struct key_group *group = find_group(tier, key);
    return group ? &group->list : &none;
}

void memory_cache_remove(struct memory_cache *tier, const struct digest *id) {
    struct resident *resident = find_resident(tier, id);
    if (resident) evict(tier, resident);
}

void memory_cache_remove_ids(struct memory_cache *tier, struct slice ids) {
    for (struct reader in = reader_of(ids); in.left;) {
        struct digest id = digest_from(reader_take(&in, DIGEST_SIZE));
        memory_cache_remove(tier, &id);
    }
}

void memory_cache_clear(struct memory_cache *tier) {
    while (tier->by_age) evict(tier, tier->by_age);
}
