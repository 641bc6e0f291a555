#include "cache/entry.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "proto/limits.h"

struct short_label short_label_of(const char *label, const char *arch) {
    struct short_label short_label;
    text_shorten(short_label.label, sizeof short_label.label, label);
    text_format(short_label.arch, sizeof short_label.arch, "%s", arch);
    return short_label;
}

static void deps_unref(struct entry_deps *deps) {
    if (!deps || --deps->refcount) return;
    free(deps->set.deps);
    block_unref(deps->encoded);
    block_unref(deps->stat_request);
    free(deps);
}

/* Takes `encoded`, even on failure. */
static struct entry_deps *deps_new(struct block *encoded) {
    struct entry_deps *deps = must(malloc(sizeof *deps));
    *deps = (struct entry_deps){
        .refcount = 1, .digest = digest_of(block_slice(encoded)), .encoded = encoded};
    if (!deps_decode(block_slice(encoded), &deps->set)) {
        deps_unref(deps);
        return NULL;
    }
    struct list_builder paths = LIST_BUILDER_UP_TO(LIMIT_RESULT);
    for (uint32_t i = 0; i < deps->set.count; i++) list_add(&paths, deps->set.deps[i].path);
    deps->stat_request = must(list_into_payload(&paths));
    return deps;
}

struct entry *entry_new(const struct digest *key, uint32_t pch_flags, uint32_t compile_ms,
                        struct block *encoded_deps, struct block *outputs) {
    struct entry_deps *deps = deps_new(encoded_deps);
    if (!deps || !outputs_decode(block_slice(outputs), &(struct outputs){0})) {
        deps_unref(deps);
        block_unref(outputs);
        return NULL;
    }
    struct entry *entry = must(malloc(sizeof *entry));
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_bytes(&hasher, digest_slice(key));
    hasher_u32(&hasher, pch_flags != 0);
    hasher_bytes(&hasher, digest_slice(&deps->digest));
    *entry = (struct entry){.refcount = 1,
                            .id = hasher_finish(&hasher),
                            .key = *key,
                            .pch_flags = pch_flags,
                            .compile_ms = compile_ms,
                            .deps = deps,
                            .outputs = outputs};
    entry->is_suspect = (pch_flags & RESULT_PCH_USED) && aliases_need_inodes(&deps->set);
    return entry;
}

struct entry *entry_ref(struct entry *entry) {
    entry->refcount++;
    return entry;
}

void entry_unref(struct entry *entry) {
    if (!entry || --entry->refcount) return;
    deps_unref(entry->deps);
    block_unref(entry->outputs);
    free(entry);
}

void entry_share_deps(struct entry *entry, struct entry_deps *equal) {
    equal->refcount++;
    deps_unref(entry->deps);
    entry->deps = equal;
}

void entry_array_clear(struct entry_array *list) {
    while (list->count) entry_unref(list->entries[--list->count]);
}

bool ids_contain(struct slice ids, const struct digest *id) {
    for (size_t at = 0; at < ids.size; at += DIGEST_SIZE)
        if (memcmp(ids.at + at, id->bytes, DIGEST_SIZE) == 0) return true;
    return false;
}
