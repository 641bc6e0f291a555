#include "daemon/request/lookup.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cache/hints.h"
#include "cache/key.h"
#include "cache/order.h"
#include "daemon/request/reply.h"
#include "proto/fingerprint.h"
#include "proto/tools/options.h"

/* Hashing more than this would hold up the loop, so it goes to libuv's thread pool. */
#define MAX_BYTES_HASHED_ON_LOOP (64 * KIB)

#define TO(state) (1U << REQUEST_##state)

/* Every state but the last may also lead to REQUEST_DONE. */
static const struct {
    const char *name;
    unsigned next;
} states[REQUEST_STATE_COUNT] = {
    [REQUEST_PREPARING] = {"preparing", TO(SEARCHING)},
    [REQUEST_SEARCHING] = {"searching", TO(LOADING) | TO(FETCHING) | TO(CHECKING) | TO(WAITING)},
    [REQUEST_LOADING] = {"loading", TO(SEARCHING)},
    [REQUEST_FETCHING] = {"fetching", TO(SEARCHING)},
    [REQUEST_CHECKING] = {"checking", TO(HASHING) | TO(SEARCHING)},
    [REQUEST_HASHING] = {"hashing", TO(CHECKING) | TO(SEARCHING)},
    [REQUEST_WAITING] = {"waiting", TO(SERVING) | TO(CHECKING) | TO(SEARCHING)},
    [REQUEST_SERVING] = {"serving", TO(WAITING) | TO(ORPHANED)},
    [REQUEST_ORPHANED] = {"orphaned", TO(SEARCHING)},
    [REQUEST_DONE] = {"done", 0},
};

static void search(struct request *request);

static void enter(struct request *request, enum request_state state) {
    assert(request->state != REQUEST_DONE);
    assert(state == REQUEST_DONE || (states[request->state].next & 1U << state));
    log_event(LEVEL_DEBUG, "request %" PRIu64 ": %s -> %s", request->number,
              states[request->state].name, states[state].name);
    request->state = state;
}

static void refund_entries(struct request *request) {
    struct entry_array *charged = &request->search.charged;
    for (size_t i = 0; i < charged->count; i++)
        mem_quota_refund(&request->input->tenant->quota, charged->entries[i]->outputs);
    entry_array_clear(charged);
}

static void request_unref(struct request *request) {
    if (--request->refcount) return;
    refund_entries(request);
    block_unref(request->question.payload);
    file_check_end(&request->check);
    buffer_free(&request->search.tried_ids);
    entry_array_clear(&request->search.loaded);
    fetch_unref(request->search.fetch);
    upload_unref(request->waiter.deferred_upload);
    compile_input_unref(request->input);
    free(request);
}

/* Replies with the entry, unless that is NULL. */
static void end_with(struct request *request, const struct entry *entry) {
    struct tenant *tenant = request->client->tenant;
    bool was_compiled_ahead =
        request->client->events->ended(request->client->owner, request, entry);
    if (entry) reply_with_entry(request, entry, was_compiled_ahead);
    enter(request, REQUEST_DONE);
    scheduler_cancel(&request->waiter);
    HASH_DEL(request->client->requests, request);
    request->client = NULL;
    tenant->requests--;
    tenant_note_activity(tenant);
    request_unref(request);
}

void lookup_end(struct request *request) {
    end_with(request, NULL);
}

void lookup_fail(struct request *request, const struct error *err) {
    reply_with_error(request, err);
    lookup_end(request);
}

static void ask_client(struct request *request, enum opcode opcode, struct block *paths) {
    const struct client *client = request->client;
    block_ref(paths);
    block_unref(request->question.payload);
    request->question = (struct frame){opcode, request->id, paths};
    request->asked_ms = uv_now(client->tenant->loop);
    if (client->conn)
        conn_send_block(client->conn, opcode, request->id, paths);
    else
        client->events->asks(client->owner);
}

static bool was_fetched(const struct request *request, const struct entry *entry) {
    return request->search.fetch && request->search.fetch->entry == entry;
}

/* REASON_NEW says only that no entry was found, so a rejected entry's reason may replace it. */
static bool has_specific_reason(const struct request *request) {
    return request->miss.why.reason != REASON_NONE && request->miss.why.reason != REASON_NEW;
}

/* The first reason is kept: it is about the most recently used entry, which tells the most. */
static void note_reason(struct request *request, enum reason reason, const char *subject,
                        const struct entry *entry) {
    if (request->miss.why.reason) return;
    explain(&request->miss.why, reason, subject);
    if (entry && !was_fetched(request, entry)) request->miss.nearest = entry->id;
}

static void reject_entry(struct request *request, const struct entry *entry, enum reason reason,
                         const char *path) {
    note_reason(request, reason, path, entry);
    buffer_append(&request->search.tried_ids, &entry->id, sizeof entry->id);
}

/* REQUEST_CHECKING and REQUEST_HASHING: compare one entry with the client's files. */

static void take_check_step(struct request *request, enum file_check_step step);

static void reply_with_checked_entry(struct request *request) {
    struct compile_input *input = request->input;
    struct tenant *tenant = input->tenant;
    struct entry *entry = request->check.entry;
    struct upload *upload = request->waiter.deferred_upload;
    struct store_task *commit = NULL;
    if (was_fetched(request, entry)) commit = publish_fetched(input, request->search.fetch);
    memory_cache_put(&tenant->memory, entry);
    /* The slots are searched afresh, since the leader may have uploaded to the same place. */
    if (upload && !upload->has_started && digest_equals(&upload->entry_id, &entry->id))
        outbox_send(upload);
    end_with(request, entry);
    /* The commit follows the reply, so that it does not compete with the client for a CPU. Losing
     * the commit would be harmless, since the entry came from the remote cache. */
    if (commit) store_queue_submit(&tenant->store_queue, commit);
}

static void charge_entry(struct request *request, struct entry *entry) {
    struct entry_array *charged = &request->search.charged;
    if (charged->count == COUNT_OF(charged->entries)) return;
    charged->entries[charged->count++] = entry_ref(entry);
    mem_quota_charge(&request->input->tenant->quota, entry->outputs);
}

/* A client that never answers keeps these entries in memory, so they count against its quota. */
static void ask_for_stats(struct request *request) {
    const struct entry_array *loaded = &request->search.loaded;
    struct error err;
    refund_entries(request);
    charge_entry(request, request->check.entry);
    for (size_t i = 0; i < loaded->count; i++) charge_entry(request, loaded->entries[i]);
    if (tenant_admit_bytes(request->input->tenant, 0, &err))
        ask_client(request, OP_STAT, request->check.question);
    else
        lookup_fail(request, &err);
}

static void hash_files(uv_work_t *work) {
    file_check_hash(&CONTAINER_OF(work, struct request, hashing)->check);
}

static void on_files_hashed(uv_work_t *work, int status) {
    (void)status;
    struct request *request = CONTAINER_OF(work, struct request, hashing);
    if (request->state != REQUEST_DONE)
        take_check_step(request,
                        file_check_compare(&request->check, request->input->arrived_ns / 1000000,
                                           clock_monotonic_ms()));
    request_unref(request);
}

/* Runs `work` and then `done`, which must drop a reference. Unless `is_slow`, both run before this
 * returns. */
static void run_hashing(struct request *request, bool is_slow, uv_work_cb work,
                        uv_after_work_cb done) {
    request->refcount++;
    if (is_slow) {
        uv_queue_work(request->input->tenant->loop, &request->hashing, work, done);
    } else {
        work(&request->hashing);
        done(&request->hashing, 0);
    }
}

static void take_check_step(struct request *request, enum file_check_step step) {
    struct file_check *check = &request->check;
    struct error err;
    switch (step) {
    case FILE_CHECK_STAT: ask_for_stats(request); break;
    case FILE_CHECK_READ:
        if (request->state == REQUEST_HASHING) enter(request, REQUEST_CHECKING);
        ask_client(request, OP_READ, check->question);
        break;
    case FILE_CHECK_HASH:
        enter(request, REQUEST_HASHING);
        run_hashing(request, check->answer->size > MAX_BYTES_HASHED_ON_LOOP, hash_files,
                    on_files_hashed);
        break;
    case FILE_CHECK_MATCH: reply_with_checked_entry(request); break;
    case FILE_CHECK_MISMATCH:
        if (!has_specific_reason(request)) request->miss.why.reason = REASON_NONE;
        reject_entry(request, check->entry, check->reason, check->path);
        search(request);
        break;
    case FILE_CHECK_MALFORMED:
        error_set(&err, ERROR_PROTOCOL, "the client's answer about files is malformed");
        lookup_fail(request, &err);
        break;
    }
}

static void check_entry(struct request *request, struct entry *entry, enum outcome outcome) {
    const struct compile_input *input = request->input;
    enter(request, REQUEST_CHECKING);
    request->outcome = outcome;
    struct stat_cache *stat_cache = &input->tenant->stat_cache;
    if (file_check_begin(&request->check, entry, stat_cache, input->scope) == FILE_CHECK_MATCH)
        reply_with_checked_entry(request);
    else
        ask_for_stats(request);
}

/* REQUEST_LOADING: get the key's entries from the next database that has any. */

/* For the choice of making a PCH. A worker's own memory of includes ends with the worker. */
static void note_lto_includes(struct compile_input *input) {
    if (!input->has_includes || !(options_traits(input->args.options) & OPTION_MAKES_LTO_IR))
        return;
    input->is_first_lto =
        !hints_add(tenant_side_dir(input->tenant), &input->includes_key, &input->includes_key);
}

static void load_entries(struct store_task *task, struct store *store) {
    struct request *request = CONTAINER_OF(task, struct request, loading);
    struct compile_input *input = request->input;
    /* Only a request that gets this far may compile, so a hit from memory needs no key of its
     * includes. */
    bool is_first_load = !request->search.store.next_db;
    if (is_first_load && (input->args.flags & REQUEST_PCH) &&
        !(input->args.flags & REQUEST_LOOKUP_ONLY))
        input->has_includes = key_of_includes(&input->args, &input->includes_key);
    store_load(store, &input->key, buffer_slice(&request->search.tried_ids), &request->search.store,
               &request->search.loaded);
    if (request->search.loaded.count) return;
    if (!request->miss.peer_waits.count) note_lto_includes(input);
    if (input->args.flags & REQUEST_TAKES_BLANK) {
        struct digest blank_key = key_with_blank_hash(&input->args);
        request->search.has_blank_entry = store_has_key(store, &blank_key);
    }
}

static void on_loaded(struct store_task *task) {
    struct request *request = CONTAINER_OF(task, struct request, loading);
    const struct store_search *found = &request->search.store;
    if (found->found_damage) note_reason(request, REASON_DAMAGED, NULL, NULL);
    struct error why;
    if (!keyring_check_trust(&request->input->profile->keyring, &found->distrusted, &why))
        note_reason(request, REASON_UNTRUSTED, why.text, NULL);
    if (request->state != REQUEST_DONE) search(request);
    request_unref(request);
}

static void load_from_store(struct request *request) {
    request->refcount++;
    enter(request, REQUEST_LOADING);
    if (!request->search.store.next_db) request->miss.searched_us = clock_wall_us();
    request->loading = (struct store_task){
        .work = load_entries, .done = on_loaded, .access = &request->input->profile->access};
    store_queue_submit(&request->input->tenant->store_queue, &request->loading);
}

/* REQUEST_FETCHING: get the key's next slot from the remote cache. */

static void take_slot(struct request *request, struct fetch *fetch) {
    const struct slot *slot = &fetch->slot;
    struct entry_array *loaded = &request->search.loaded;
    slot_search_advance(&request->miss.remote.slots, slot);
    if (fetch_was_rejected(fetch) && !has_specific_reason(request))
        explain(&request->miss.why,
                slot->kind == SLOT_UNTRUSTED ? REASON_UNTRUSTED : REASON_REMOTE_DAMAGED,
                slot->problem.text);
    if (fetch->entry) loaded->entries[loaded->count++] = entry_ref(fetch->entry);
    fetch_unref(request->search.fetch);
    request->search.fetch = fetch_ref(fetch);
}

static void on_fetched(struct fetch_waiter *waiter, struct fetch *fetch) {
    struct request *request = CONTAINER_OF(waiter, struct request, fetching);
    request->miss.remote.has_failed = !fetch;
    if (fetch) take_slot(request, fetch);
    if (request->state != REQUEST_DONE) search(request);
    request_unref(request);
}

static void fetch_from_remote(struct request *request) {
    const struct compile_input *input = request->input;
    request->refcount++;
    enter(request, REQUEST_FETCHING);
    request->fetching.done = on_fetched;
    fetch_begin(input->tenant, input->profile, &input->key, request->miss.remote.slots.next,
                &request->fetching);
}

/* REQUEST_WAITING, REQUEST_SERVING and REQUEST_ORPHANED: take part in a job. */

static void on_job_question(struct waiter *waiter, const struct frame *question) {
    struct request *request = CONTAINER_OF(waiter, struct request, waiter);
    enter(request, REQUEST_SERVING);
    ask_client(request, question->opcode, question->payload);
}

static void reply_uncacheable(struct request *request, const struct job_outcome *outcome) {
    const struct work_done *work = outcome->work;
    struct explanation *why = &request->miss.why;
    if (!request->input->bypasses_cache) {
        why->reason = work->bypass;
        text_format(why->text, sizeof why->text, "%s", work->bypass_text);
    }
    /* A result that read the clock is right, though it cannot be cached. Any other reason also
     * casts doubt on the result, so a client that can compile for itself should. */
    if ((request->input->args.flags & REQUEST_CAN_COMPILE) && work->bypass != REASON_CLOCK)
        reply_declined(request);
    else
        reply_with_bypass(request, outcome->payload, work);
    lookup_end(request);
}

static void add_waits(struct waits *waits, const struct job_outcome *outcome) {
    waits->count += outcome->waits.count;
    waits->total_ms += outcome->waits.total_ms;
}

static void on_job_done(struct waiter *waiter, const struct job_outcome *outcome) {
    struct request *request = CONTAINER_OF(waiter, struct request, waiter);
    struct remote_search *remote = &request->miss.remote;
    switch (outcome->kind) {
    case JOB_OUTCOME_COMPILED:
        request->miss.why = *outcome->why;
        request->outcome = OUTCOME_MISS;
        end_with(request, outcome->entry);
        break;
    case JOB_OUTCOME_JOINED: check_entry(request, outcome->entry, OUTCOME_JOINED); break;
    case JOB_OUTCOME_UNCACHEABLE: reply_uncacheable(request, outcome); break;
    case JOB_OUTCOME_FAILED: lookup_fail(request, outcome->err); break;
    case JOB_OUTCOME_RETRY:
        /* A client has one question at a time for each request, so the old answer comes first. */
        if (request->state == REQUEST_SERVING)
            enter(request, REQUEST_ORPHANED);
        else
            search(request);
        break;
    case JOB_OUTCOME_RETRY_STORE:
        request->search.store = (struct store_search){0};
        add_waits(&request->miss.peer_waits, outcome);
        search(request);
        break;
    case JOB_OUTCOME_RETRY_REMOTE:
        remote->slots = (struct slot_search){0};
        add_waits(&remote->waits, outcome);
        search(request);
        break;
    }
}

static void wait_for_compile(struct request *request) {
    const struct client *client = request->client;
    enter(request, REQUEST_WAITING);
    file_check_end(&request->check); /* what it has seen will be old by the job's end */
    scheduler_submit(client->scheduler, &request->waiter);
    if (client->events->waits) client->events->waits(client->owner, request);
}

/* REQUEST_SEARCHING: choose the next entry to check, or the next place to look. */

/* The memory cache also has the entries that clients with other bundles and keys have found. */
static bool is_visible(const struct profile *profile, const struct entry *entry) {
    if (entry->bundles_tag && entry->bundles_tag != profile->bundles_tag) return false;
    return keyring_trusts(&profile->keyring, &entry->provenance);
}

static struct entry *first_untried(struct request *request, const struct entry_array *entries) {
    for (size_t i = 0; i < entries->count; i++) {
        struct entry *entry = entries->entries[i];
        if (ids_contain(buffer_slice(&request->search.tried_ids), &entry->id)) continue;
        /* A hidden entry does not count as tried, since a visible one may have the same id. */
        if (!is_visible(request->input->profile, entry)) continue;
        if (entry->is_suspect)
            reject_entry(request, entry, REASON_SUSPECT, NULL);
        else if (entry->pch_flags && !(request->input->args.flags & REQUEST_PCH))
            reject_entry(request, entry, REASON_MADE_WITH_PCH, NULL);
        else if (file_check_rules_out(&request->check, entry))
            reject_entry(request, entry, request->check.reason, request->check.path);
        else
            return entry;
    }
    return NULL;
}

static enum outcome outcome_of_finding(const struct request *request, const struct entry *entry) {
    if (was_fetched(request, entry)) return OUTCOME_REMOTE;
    return request->miss.peer_waits.count ? OUTCOME_JOINED : OUTCOME_HIT;
}

static void decline(struct request *request) {
    reply_declined(request);
    lookup_end(request);
}

/* Only a fetch could tell whether the remote cache has one. */
static bool may_have_blank_entry(const struct request *request) {
    return request->search.has_blank_entry ||
           fetch_is_possible(request->input->profile, &(struct remote_search){0});
}

static void compile_or_decline(struct request *request, bool can_join) {
    const struct compile_input *input = request->input;
    if (request->takes_blank && !can_join && may_have_blank_entry(request)) {
        decline(request);
        return;
    }
    if (request->takes_blank) input->tenant->stats.counters.requests++;
    request->takes_blank = false;
    note_reason(request, REASON_NEW, NULL, NULL);
    wait_for_compile(request);
}

/* The memory cache is searched again at every step, and the last search and the joining of a job
 * are one step. So a compile that ends during the lookup is not missed and run twice. */
static void search(struct request *request) {
    const struct compile_input *input = request->input;
    bool may_compile = !(input->args.flags & REQUEST_LOOKUP_ONLY) && !request->is_short;
    enter(request, REQUEST_SEARCHING);
    if (input->bypasses_cache) {
        if (may_compile && !(input->args.flags & REQUEST_CAN_COMPILE))
            wait_for_compile(request);
        else
            decline(request);
        return;
    }
    struct entry *entry =
        first_untried(request, memory_cache_find(&input->tenant->memory, &input->key));
    if (!entry) entry = first_untried(request, &request->search.loaded);
    if (entry) {
        check_entry(request, entry, outcome_of_finding(request, entry));
        return;
    }
    entry_array_clear(&request->search.loaded);
    bool can_join =
        may_compile && scheduler_has_job_for(request->client->scheduler, &request->waiter);
    /* A fetched entry is stored with the request, which must be whole for that. */
    bool may_fetch = !can_join && !request->is_short;
    if (!request->search.store.has_ended) {
        load_from_store(request);
    } else if (may_fetch && fetch_is_possible(input->profile, &request->miss.remote)) {
        fetch_from_remote(request);
    } else if (may_compile) {
        compile_or_decline(request, can_join);
    } else {
        decline(request);
    }
}

/* REQUEST_PREPARING: decode the request and make its key. */

/* A short request that is not known keeps its own key, which no entry has. */
static void use_short_keys(struct request *request) {
    struct compile_input *input = request->input;
    struct digest short_key = input->key;
    if (request->is_short)
        hints_find(tenant_side_dir(input->tenant), &short_key, &input->key);
    else if (headers_are_large(input->args.headers) && key_of_short_form(&input->args, &short_key))
        hints_add(tenant_side_dir(input->tenant), &short_key, &input->key);
}

/* A trial repeats a stored request, whose flags were meant for the process that first sent it. */
static bool honours_flag(const struct compile_input *input, enum request_flag flag) {
    return (input->args.flags & (flag | REQUEST_TRIAL)) == flag && !input->bypasses_cache &&
           input->args.tool == TOOL_NVRTC;
}

static void prepare(uv_work_t *work) {
    struct request *request = CONTAINER_OF(work, struct request, hashing);
    struct compile_input *input = request->input;
    struct error ignored;
    if (!request_decode(block_slice(input->payload), &input->args)) {
        request->validity = INPUT_MALFORMED;
    } else if (!request_is_within_limits(&input->args, &ignored)) {
        request->validity = INPUT_OVERSIZED;
    } else {
        request->validity = INPUT_VALID;
        input->key = key_of(&input->args);
        input->bypasses_cache = key_bypass(&input->args, &request->miss.why);
        if (!input->bypasses_cache) use_short_keys(request);
        request->takes_blank = honours_flag(input, REQUEST_TAKES_BLANK);
        if (input->args.flags & REQUEST_AHEAD) input->kernel = order_kernel_tag(&input->args);
    }
}

static bool is_acceptable(const struct request *request, struct error *err) {
    const struct compile_input *input = request->input;
    const struct config *config = input->tenant->config;
    if (request->validity == INPUT_MALFORMED)
        return fail(err, ERROR_PROTOCOL,
                    "the compile request is malformed, or has a NUL inside a text; check the "
                    "client against Kiln's protocol");
    if (request->validity == INPUT_OVERSIZED) return request_is_within_limits(&input->args, err);
    return !config->is_service || compilers_match(&config->compilers, &input->args.compiler, err);
}

static void start_search(struct request *request) {
    struct compile_input *input = request->input;
    struct error err;
    if (request_always_counts(request)) input->tenant->stats.counters.requests++;
    if (!is_acceptable(request, &err)) {
        lookup_fail(request, &err);
        return;
    }
    if (log_threshold >= LEVEL_DEBUG)
        log_event(LEVEL_DEBUG, "request %" PRIu64 ": user %u wants key %.12s%s%s", request->number,
                  input->tenant->user, digest_hex(&input->key).text,
                  request->is_short ? ", in short" : "", input->is_guess ? ", as a guess" : "");
    /* Cleaned text has other digests than the file itself, so it needs a scope of its own. */
    input->scope = request->client->scope ^ (input->args.flags & REQUEST_CLEAN_TEXT);
    request->takes_part_in_run = honours_flag(input, REQUEST_AHEAD);
    search(request);
}

static void on_prepared(uv_work_t *work, int status) {
    (void)status;
    struct request *request = CONTAINER_OF(work, struct request, hashing);
    if (request->state != REQUEST_DONE) start_search(request);
    request_unref(request);
}

/* Calls from the session. */

void lookup_begin(struct client *client, const struct frame *frame) {
    static const struct waiter_events events = {.ask = on_job_question, .done = on_job_done};
    static uint64_t count;
    struct request *request = must(calloc(1, sizeof *request));
    request->client = client;
    request->id = frame->id;
    request->number = ++count;
    request->refcount = 1;
    request->input = compile_input_new(client->tenant, client->profile, frame->payload);
    request->input->is_guess = !client->conn;
    request->search.tried_ids = BUFFER_UP_TO(LIMIT_REQUEST);
    request->waiter = (struct waiter){.events = &events,
                                      .input = request->input,
                                      .miss = &request->miss,
                                      .client_is_silent = &client->is_silent};
    HASH_ADD(hh, client->requests, id, sizeof request->id, request);
    client->tenant->requests++;
    request->is_short = request_peek_flags(block_slice(frame->payload)) & REQUEST_SHORT;
    bool is_slow = request->is_short || frame->payload->size > MAX_BYTES_HASHED_ON_LOOP;
    run_hashing(request, is_slow, prepare, on_prepared);
}

struct request *lookup_find(const struct client *client, uint32_t id) {
    struct request *request;
    HASH_FIND(hh, client->requests, &id, sizeof id, request);
    return request;
}

bool lookup_awaits_files(const struct request *request) {
    return request->state == REQUEST_CHECKING || request->state == REQUEST_SERVING ||
           request->state == REQUEST_ORPHANED;
}

void lookup_take_files(struct request *request, struct block *answer) {
    if (request->state == REQUEST_CHECKING) {
        take_check_step(request, file_check_feed(&request->check, answer));
    } else if (request->state == REQUEST_SERVING) {
        enter(request, REQUEST_WAITING);
        scheduler_take_files(&request->waiter, answer);
    } else {
        search(request);
    }
}

void lookup_raise_priority(struct request *request) {
    scheduler_raise_priority(request->client->scheduler, &request->waiter);
}

void lookup_note_outdated(struct request *request) {
    request->waiter.has_outdated_files = true;
}
