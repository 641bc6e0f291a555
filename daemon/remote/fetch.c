#include "daemon/remote/fetch.h"

#include <stdlib.h>
#include <utlist.h>

#include "base/log.h"
#include "base/text.h"

struct remote_address tenant_address(const struct tenant *tenant, const struct digest *key) {
    return (struct remote_address){*key, tenant->config->is_service ? tenant->user : SCOPE_COMMON};
}

struct fetch *fetch_ref(struct fetch *fetch) {
    fetch->refcount++;
    return fetch;
}

void fetch_unref(struct fetch *fetch) {
    if (!fetch || --fetch->refcount) return;
    entry_unref(fetch->entry);
    block_unref(fetch->slot.body);
    free(fetch);
}

struct entry *fetch_copy_entry(const struct fetch *fetch) {
    const struct remote_entry *found = &fetch->slot.remote_entry;
    struct entry *entry = entry_new(&found->address.key, found->pch_flags, found->compile_ms,
                                    block_copy(found->deps), block_copy(found->outputs));
    if (entry) entry->provenance = fetch->slot.provenance;
    return entry;
}

bool fetch_was_rejected(const struct fetch *fetch) {
    return fetch->slot.kind != SLOT_VALID && fetch->slot.kind != SLOT_EMPTY;
}

static bool read_slot(struct remote_op *op, struct remote *remote, struct error *err) {
    struct fetch *fetch = CONTAINER_OF(op, struct fetch, op);
    bool ok =
        slot_fetch(&fetch->slot, remote, &fetch->id.address, fetch->id.slot, fetch->keyring, err);
    if (fetch->slot.kind == SLOT_VALID) fetch->entry = fetch_copy_entry(fetch);
    return ok;
}

static void on_read(struct remote_op *op, const struct error *failure) {
    struct fetch *fetch = CONTAINER_OF(op, struct fetch, op);
    HASH_DEL(fetch->tenant->fetches, fetch);
    if (!failure && fetch_was_rejected(fetch)) fetch->tenant->stats.counters.remote_rejected++;
    for (struct fetch_waiter *waiter; (waiter = fetch->waiters);) {
        DL_DELETE(fetch->waiters, waiter);
        waiter->done(waiter, failure ? NULL : fetch);
    }
}

static void release(struct remote_op *op) {
    fetch_unref(CONTAINER_OF(op, struct fetch, op));
}

bool fetch_is_possible(const struct profile *profile, const struct remote_search *search) {
    return !search->slots.has_ended && !search->has_failed &&
           remote_queue_accepts(profile->remote, REMOTE_READ);
}

void fetch_begin(struct tenant *tenant, const struct profile *profile, const struct digest *key,
                 uint32_t slot, struct fetch_waiter *waiter) {
    struct fetch_id id = {profile->id, tenant_address(tenant, key), slot};
    struct fetch *fetch;
    HASH_FIND(hh, tenant->fetches, &id, sizeof id, fetch);
    if (!fetch) {
        fetch = must(malloc(sizeof *fetch));
        *fetch = (struct fetch){
            .op = {.kind = REMOTE_READ, .work = read_slot, .done = on_read, .release = release},
            .tenant = tenant,
            .id = id,
            .keyring = &profile->keyring,
            .refcount = 1};
        HASH_ADD(hh, tenant->fetches, id, sizeof id, fetch);
        remote_queue_submit(profile->remote, &fetch->op);
    }
    DL_APPEND(fetch->waiters, waiter);
}

void waits_explain(const struct waits *waits, const char *whom, struct explanation *why) {
    if (!waits->total_ms) return;
    char remark[128];
    text_format(remark, sizeof remark, "waiting %s for %s gave no entry that suits",
                text_of_duration(waits->total_ms).text, whom);
    explanation_add_remark(why, remark);
}

void fetch_explain_miss(const struct profile *profile, const struct remote_search *search,
                        struct explanation *why) {
    const struct remote_queue *remote = profile->remote;
    waits_explain(&search->waits, "other nodes", why);
    if (*remote->url && !search->slots.has_ended)
        explanation_add_remark(why, remote->config ? "the remote cache was down"
                                                   : "the remote cache is unusable");
}
