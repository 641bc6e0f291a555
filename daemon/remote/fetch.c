#include "daemon/remote/fetch.h"

#include <stdlib.h>
#include <utlist.h>

#include "base/log.h"
#include "base/text.h"
#include "cache/db/signers.h"
#include "daemon/request/lookup.h"
#include "daemon/server.h"

/* Requests with other settings have another tier, or other keys to check its entries with. */
struct fetch_name {
    struct digest profile_id;
    struct remote_address address;
    uint32_t slot;
};

struct fetch {
    struct remote_op op;
    struct tenant *tenant;
    struct fetch_name name;
    const struct keyring *keyring;
    size_t refcount;
    struct request *waiters; /* each is held */
    UT_hash_handle hh;

    struct slot slot;
    struct entry *entry;
    bool has_arrived, is_kept;
};

struct remote_address request_address(const struct request *request) {
    const struct tenant *tenant = request->tenant;
    return (struct remote_address){request->key, tenant->server->config->is_service ? tenant->user
                                                                                    : SCOPE_COMMON};
}

static struct entry *entry_of(const struct slot *slot) {
    const struct remote_entry *remote_entry = &slot->remote_entry;
    struct entry *entry =
        entry_new(&remote_entry->address.key, remote_entry->pch_flags, remote_entry->compile_ms,
                  block_copy(remote_entry->deps), block_copy(remote_entry->outputs));
    if (entry) entry->provenance = slot->provenance;
    return entry;
}

static bool get(struct remote_op *op, struct remote *remote, struct error *err) {
    struct fetch *fetch = CONTAINER_OF(op, struct fetch, op);
    bool ok = slot_fetch(&fetch->slot, remote, &fetch->name.address, fetch->name.slot,
                         fetch->keyring, err);
    if (fetch->slot.kind == SLOT_VALID) fetch->entry = entry_of(&fetch->slot);
    return ok;
}

static bool is_rejected(const struct slot *slot) {
    return slot->kind != SLOT_VALID && slot->kind != SLOT_EMPTY;
}

static void deliver(struct fetch *fetch, struct request *request) {
    const struct slot *slot = &fetch->slot;
    slot_search_advance(&request->remote.slots, slot);
    if (is_rejected(slot) && request->why.reason <= REASON_NEW)
        explain(&request->why,
                slot->kind == SLOT_UNTRUSTED ? REASON_UNTRUSTED : REASON_REMOTE_DAMAGED,
                slot->problem.text);
    if (fetch->entry) request->loaded.entries[request->loaded.count++] = entry_ref(fetch->entry);
}

static void on_got(struct remote_op *op, const struct error *failure) {
    struct fetch *fetch = CONTAINER_OF(op, struct fetch, op);
    HASH_DEL(fetch->tenant->fetches, fetch);
    fetch->has_arrived = !failure;
    if (!failure) fetch->tenant->stats.counters.remote_rejected += is_rejected(&fetch->slot);
    for (struct request *request; (request = fetch->waiters); request_unref(request)) {
        DL_DELETE(fetch->waiters, request);
        request->remote.has_failed = failure;
        if (!failure) deliver(fetch, request);
        if (request->state != REQUEST_DONE) lookup_continue(request);
    }
}

void fetch_unref(struct fetch *fetch) {
    if (!fetch || --fetch->refcount) return;
    entry_unref(fetch->entry);
    block_unref(fetch->slot.body);
    free(fetch);
}

static void discard(struct remote_op *op) {
    fetch_unref(CONTAINER_OF(op, struct fetch, op));
}

bool fetch_begin(struct request *request) {
    struct tenant *tenant = request->tenant;
    struct remote_queue *tier = request->profile->remote;
    struct remote_search *search = &request->remote;
    if (search->slots.has_ended || search->has_failed || !remote_queue_accepts(tier, REMOTE_READ))
        return false;

    struct fetch_name name = {request->profile->id, request_address(request), search->slots.next};
    struct fetch *fetch;
    HASH_FIND(hh, tenant->fetches, &name, sizeof name, fetch);
    if (!fetch) {
        fetch = must(malloc(sizeof *fetch));
        *fetch = (struct fetch){{REMOTE_READ, get, on_got, .discard = discard},
                                tenant,
                                name,
                                &request->profile->keyring,
                                .refcount = 1};
        HASH_ADD(hh, tenant->fetches, name, sizeof name, fetch);
        remote_queue_submit(tier, &fetch->op);
    }
    fetch->refcount++;
    fetch_unref(search->fetch);
    search->fetch = fetch;
    request_enter(request_ref(request), REQUEST_LOADING);
    entry_array_clear(&request->loaded);
    DL_APPEND(fetch->waiters, request);
    return true;
}

bool fetch_gave(const struct request *request, const struct entry *entry) {
    const struct fetch *fetch = request->remote.fetch;
    return fetch && fetch->has_arrived && fetch->entry == entry;
}

void fetch_explain_miss(struct request *request, const struct slot_search *slots) {
    const struct remote_queue *tier = request->profile->remote;
    const char *remark = NULL;
    if (*tier->url && !slots->has_ended)
        remark = tier->site ? "the remote cache was down" : "the remote cache is unusable";
    else if (request->remote.rounds >= MAX_ROUNDS)
        remark = "waiting for other nodes gave no entry that suits";
    if (!remark) return;
    struct explanation before = request->why;
    text_format(request->why.text, sizeof request->why.text, "%.440s (%s)", before.text, remark);
}

struct keeping {
    struct store_task task;
    struct request *request; /* held, and with it the fetch */
    struct entry_origin origin;
    struct buffer evicted_ids;
};

/* With an entry of its own, since the loop goes on using the other. */
static void put(struct store_task *task, struct store *store) {
    struct keeping *keeping = CONTAINER_OF(task, struct keeping, task);
    const struct slot *slot = &keeping->request->remote.fetch->slot;
    const struct remote_entry *remote_entry = &slot->remote_entry;
    struct entry *entry = entry_of(slot);
    if (remote_entry->files.size) file_answers_decode(remote_entry->files, &keeping->origin.files);
    if (entry) store_put(store, entry, &keeping->origin, &keeping->evicted_ids);
    entry_unref(entry);
}

static void on_put(struct store_task *task) {
    struct keeping *keeping = CONTAINER_OF(task, struct keeping, task);
    tenant_note_evictions(keeping->request->tenant, &keeping->evicted_ids);
    request_unref(keeping->request);
    free(keeping);
}

struct store_task *fetch_keeping(struct request *request) {
    struct fetch *fetch = request->remote.fetch;
    if (fetch->is_kept) return NULL;
    fetch->is_kept = true;
    struct keeping *keeping = must(malloc(sizeof *keeping));
    *keeping =
        (struct keeping){{.work = put, .done = on_put, .profile = request->profile},
                         request_ref(request),
                         {&request->asked, .is_fetched = true, .why = {REASON_NEW, WHY_FETCHED}},
                         BUFFER_UP_TO(LIMIT_RESULT)};
    struct outputs outputs;
    struct label *label = &keeping->origin.label;
    outputs_decode(fetch->slot.remote_entry.outputs, &outputs);
    label_make(&request->asked, &outputs, label);
    fetch->entry->short_label = short_label_of(label->text, label->arch);
    return &keeping->task;
}
