#include "cache/entry.h"

#include <stdlib.h>
#include <string.h>

#include "proto/limits.h"
#include "proto/message.h"

static struct block *make_stat_request(const struct dep_set *set) {
    struct list_builder paths = LIST_BUILDER_UP_TO(LIMIT_RESULT);
    struct buffer payload = BUFFER_UP_TO(LIMIT_RESULT);
    for (uint32_t i = 0; i < set->count; i++) list_add(&paths, set->deps[i].path);
    buffer_list(&payload, list_built(&paths));
    struct block *block =
        paths.items.fault || payload.fault ? NULL : block_copy(buffer_slice(&payload));
    list_builder_free(&paths);
    buffer_free(&payload);
    return block;
}

struct entry *entry_new(const struct digest *key, uint32_t pch_flags, uint32_t compile_ms,
                        struct block *encoded_deps, struct block *outputs) {
    struct entry *entry = malloc(sizeof *entry);
    if (!entry) {
        block_drop(encoded_deps);
        block_drop(outputs);
        return NULL;
    }
    *entry = (struct entry){.holders = 1,
                            .key = *key,
                            .pch_flags = pch_flags,
                            .compile_ms = compile_ms,
                            .encoded_deps = encoded_deps,
                            .outputs = outputs};
    if (outputs_decode(block_slice(outputs), &(struct outputs){0}) &&
        deps_decode(block_slice(encoded_deps), &entry->deps))
        entry->stat_request = make_stat_request(&entry->deps);
    if (!entry->stat_request) {
        entry_drop(entry);
        return NULL;
    }
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_bytes(&hasher, digest_slice(key));
    hasher_u32(&hasher, pch_flags != 0);
    hasher_bytes(&hasher, block_slice(encoded_deps));
    entry->id = hasher_finish(&hasher);
    return entry;
}

struct entry *entry_hold(struct entry *entry) {
    entry->holders++;
    return entry;
}

void entry_drop(struct entry *entry) {
    if (!entry || --entry->holders) return;
    free(entry->deps.deps);
    block_drop(entry->encoded_deps);
    block_drop(entry->outputs);
    block_drop(entry->stat_request);
    free(entry);
}

size_t entry_memory(const struct entry *entry) {
    return sizeof *entry + entry->deps.count * sizeof(struct dep) + entry->encoded_deps->size +
           entry->outputs->size + entry->stat_request->size;
}

void entry_list_clear(struct entry_list *list) {
    while (list->count) entry_drop(list->entries[--list->count]);
}

bool ids_contain(struct slice ids, const struct digest *id) {
    for (size_t at = 0; at < ids.size; at += DIGEST_SIZE)
        if (memcmp(ids.at + at, id->bytes, DIGEST_SIZE) == 0) return true;
    return false;
}
