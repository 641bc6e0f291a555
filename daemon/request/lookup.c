#include "daemon/request/lookup.h"

#include "cache/key.h"
#include "daemon/remote/upload.h"
#include "daemon/server.h"
#include "daemon/session/session.h"

static void prepare(uv_work_t *work) {
    struct request *request = CONTAINER_OF(work, struct request, hashing);
    request->well_formed = request_decode(block_slice(request->payload), &request->asked);
    if (!request->well_formed) return;
    struct error ignored;
    request->is_oversized = !request_is_within_limits(&request->asked, &ignored);
    if (request->is_oversized) return;
    request->key = key_of(&request->asked);
    request->bypass = key_bypass(&request->asked, &request->why);
}

static void find_preamble(struct request *request) {
    request->has_preamble = (request->asked.flags & REQUEST_PCH) &&
                            key_of_preamble(&request->asked, &request->preamble_key);
}

static bool is_acceptable(const struct request *request, struct error *err) {
    const struct config *config = request->tenant->server->config;
    if (!request->well_formed)
        return fail(err, ERROR_PROTOCOL,
                    "the compile request is malformed, or has a NUL inside a text; check the "
                    "client against Kiln's protocol");
    if (request->is_oversized) return request_is_within_limits(&request->asked, err);
    return !config->is_service ||
           compilers_match(&config->compilers, &request->asked.compiler, err);
}

static void proceed(struct request *request) {
    struct error err;
    request->tenant->stats.counters.requests += request_counts(request);
    request->scope = request->session->scope ^ (request->asked.flags & REQUEST_CLEAN_TEXT);
    if (is_acceptable(request, &err))
        lookup_continue(request);
    else
        request_fail(request, &err);
}

static void on_prepared(uv_work_t *work, int status) {
    (void)status;
    struct request *request = CONTAINER_OF(work, struct request, hashing);
    if (request->state != REQUEST_DONE) proceed(request);
    request_unref(request);
}

void lookup_begin(struct request *request) {
    if (request->payload->size > HASH_ON_LOOP_LIMIT) {
        uv_queue_work(&request->tenant->server->loop, &request_ref(request)->hashing, prepare,
                      on_prepared);
        return;
    }
    prepare(&request->hashing);
    proceed(request);
}

/* Only a request that gets this far may compile, so a hit from memory is spared the second key. */
static void load(struct store_task *task, struct store *store) {
    struct request *request = CONTAINER_OF(task, struct request, loading);
    if (!request->search.next_db && !(request->asked.flags & REQUEST_LOOKUP_ONLY))
        find_preamble(request);
    store_load(store, &request->key, buffer_slice(&request->tried_ids), &request->search,
               &request->loaded);
}

/* The first reason found is about the entry that was used last, which tells the most. */
static void note_reason(struct request *request, enum reason reason, const char *subject,
                        const struct entry *entry) {
    if (request->why.reason) return;
    explain(&request->why, reason, subject);
    if (entry && !fetch_gave(request, entry)) request->nearest = entry->id;
}

static void note_distrust(struct request *request, const struct provenance *provenance) {
    struct error why;
    keyring_explain_distrust(&request->profile->keyring, provenance, &why);
    note_reason(request, REASON_UNTRUSTED, why.text, NULL);
}

static void on_loaded(struct store_task *task) {
    struct request *request = CONTAINER_OF(task, struct request, loading);
    if (request->search.found_damage) note_reason(request, REASON_DAMAGED, NULL, NULL);
    if (request->search.distrusted.kind != PROVENANCE_LOCAL)
        note_distrust(request, &request->search.distrusted);
    if (request->state != REQUEST_DONE) lookup_continue(request);
    request_unref(request);
}

/* The memory cache also has what clients with other bundles and keys have found. Such an entry does
 * not count as tried, since one of the same id may still come from a place that suits. */
static bool suits_settings(const struct profile *profile, const struct entry *entry) {
    if (entry->bundles_tag && entry->bundles_tag != profile->bundles_tag) return false;
    return keyring_trusts(&profile->keyring, &entry->provenance);
}

static enum reason reason_to_pass_over(const struct request *request, const struct entry *entry) {
    if (entry->is_suspect) return REASON_SUSPECT;
    if (entry->pch_flags && !(request->asked.flags & REQUEST_PCH)) return REASON_MADE_WITH_PCH;
    return REASON_NONE;
}

static struct entry *first_untried(struct request *request, const struct entry_array *list) {
    for (size_t i = 0; i < list->count; i++) {
        struct entry *entry = list->entries[i];
        if (ids_contain(buffer_slice(&request->tried_ids), &entry->id)) continue;
        if (!suits_settings(request->profile, entry)) continue;
        enum reason reason = reason_to_pass_over(request, entry);
        if (!reason) return entry;
        buffer_append(&request->tried_ids, &entry->id, sizeof entry->id);
        note_reason(request, reason, NULL, entry);
    }
    return NULL;
}

static void try_entry(struct request *request, struct entry *entry, bool joined) {
    request_enter(request, REQUEST_CHECKING);
    request->joined = joined;
    check_begin(request, entry);
}

static bool park_if_asking(struct request *request) {
    if (request->asking) request_enter(request, REQUEST_PARKED);
    return request->asking;
}

void lookup_offer(struct request *request, struct entry *entry) {
    if (!park_if_asking(request)) try_entry(request, entry, true);
}

/* Memory is searched again at every step, and joining a job is one step with the last search, so
 * a compile that ends during the lookup is not missed and run twice. */
void lookup_continue(struct request *request) {
    if (park_if_asking(request)) return;
    if (request->bypass) {
        if (request->asked.flags & (REQUEST_MAY_DECLINE | REQUEST_LOOKUP_ONLY))
            request_decline(request);
        else
            scheduler_submit(request);
        return;
    }
    struct tenant *tenant = request->tenant;
    struct entry *entry = first_untried(request, memory_cache_find(&tenant->memory, &request->key));
    if (!entry) entry = first_untried(request, &request->loaded);
    if (entry) {
        try_entry(request, entry, false);
    } else if (!request->search.has_ended) {
        request_enter(request, REQUEST_LOADING);
        entry_array_clear(&request->loaded);
        request->loading =
            (struct store_task){.work = load, .done = on_loaded, .profile = request->profile};
        store_queue_submit(&tenant->store_queue, &request_ref(request)->loading);
    } else if (request->asked.flags & REQUEST_LOOKUP_ONLY) {
        if (!fetch_begin(request)) request_decline(request);
    } else if (scheduler_has_job_for(request) || !fetch_begin(request)) {
        note_reason(request, REASON_NEW, NULL, NULL);
        entry_array_clear(&request->loaded);
        scheduler_submit(request);
    }
}

void lookup_checked(struct request *request, enum reason reason, const char *path) {
    struct tenant *tenant = request->tenant;
    struct entry *entry = request->check.entry;
    if (reason) {
        if (request->why.reason == REASON_NEW) request->why.reason = REASON_NONE;
        note_reason(request, reason, path, entry);
        buffer_append(&request->tried_ids, &entry->id, sizeof entry->id);
        lookup_continue(request);
        return;
    }
    enum outcome outcome = fetch_gave(request, entry) ? OUTCOME_REMOTE
                           : request->joined          ? OUTCOME_JOINED
                                                      : OUTCOME_HIT;
    struct store_task *keeping = outcome == OUTCOME_REMOTE ? fetch_keeping(request) : NULL;
    memory_cache_put(&tenant->memory, entry);
    upload_if_pending(request, entry);
    request_answer_with_entry(request, outcome, entry);
    /* Last, or the commit would take the client's core. The entry is safe where it came from. */
    if (keeping) store_queue_submit(&tenant->store_queue, keeping);
}
