#include "daemon/request/request.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "daemon/remote/upload.h"
#include "daemon/request/lookup.h"
#include "daemon/server.h"
#include "daemon/session/admission.h"
#include "daemon/session/session.h"
#include "proto/limits.h"

/* How long a compile waits for a file while others wait for the compile. */
#define FIRST_TIMEOUT_MS 2000

static void refund_entries(struct request *request) {
    for (size_t i = 0; i < request->charged.count; i++)
        mem_quota_refund(&request->tenant->bytes, request->charged.entries[i]->outputs);
    entry_array_clear(&request->charged);
}

static void charge_entry(struct request *request, struct entry *entry) {
    if (request->charged.count == COUNT_OF(request->charged.entries)) return;
    request->charged.entries[request->charged.count++] = entry_ref(entry);
    mem_quota_charge(&request->tenant->bytes, entry->outputs);
}

void request_begin(struct session *session, const struct frame *frame) {
    struct request *request = must(calloc(1, sizeof *request));
    request->tenant = session->tenant;
    request->session = session;
    request->profile = profile_ref(session->profile);
    request->id = frame->id;
    request->began_ns = clock_monotonic_ns();
    request->refcount = 1;
    request->payload = block_ref(frame->payload);
    request->tried_ids = BUFFER_UP_TO(LIMIT_REQUEST);
    request->timeout_ms = FIRST_TIMEOUT_MS;
    HASH_ADD(hh, session->requests, id, sizeof request->id, request);
    request->tenant->requests++;
    request->tenant->bytes.used += frame->payload->size;
    lookup_begin(request);
}

struct request *request_ref(struct request *request) {
    request->refcount++;
    return request;
}

void request_unref(struct request *request) {
    if (!request || --request->refcount) return;
    request->tenant->bytes.used -= request->payload->size;
    refund_entries(request);
    check_reset(&request->check);
    entry_array_clear(&request->loaded);
    fetch_unref(request->remote.fetch);
    pending_upload_unref(request->pending_upload);
    profile_unref(request->profile);
    buffer_free(&request->tried_ids);
    block_unref(request->payload);
    free(request);
}

int64_t request_age_us(const struct request *request) {
    return (clock_monotonic_ns() - request->began_ns) / 1000;
}

bool request_counts(const struct request *request) {
    return !request->well_formed || !(request->asked.flags & (REQUEST_TRIAL | REQUEST_LOOKUP_ONLY));
}

void request_enter(struct request *request, enum request_state state) {
    enum {
        LOADING = 1 << REQUEST_LOADING,
        CHECKING = 1 << REQUEST_CHECKING,
        WAITING = 1 << REQUEST_WAITING,
        PARKED = 1 << REQUEST_PARKED,
        DONE = 1 << REQUEST_DONE,
    };
    static const unsigned may_enter[REQUEST_STATE_COUNT] = {
        [REQUEST_PREPARING] = LOADING | CHECKING | WAITING | DONE,
        [REQUEST_LOADING] = LOADING | CHECKING | WAITING | DONE,
        [REQUEST_CHECKING] = LOADING | CHECKING | WAITING | DONE,
        [REQUEST_WAITING] = LOADING | CHECKING | WAITING | PARKED | DONE,
        [REQUEST_PARKED] = LOADING | CHECKING | WAITING | DONE,
    };
    assert(may_enter[request->state] & 1U << state);
    request->state = state;
}

bool request_charge_for_entries(struct request *request) {
    refund_entries(request);
    charge_entry(request, request->check.entry);
    for (size_t i = 0; i < request->loaded.count; i++)
        charge_entry(request, request->loaded.entries[i]);
    struct error err;
    if (admit_bytes(request->session, 0, &err)) return true;
    request_fail(request, &err);
    return false;
}

void request_ask(struct request *request, enum opcode opcode, struct block *paths) {
    request->asking = true;
    request->asked_at_ms = uv_now(&request->tenant->server->loop);
    conn_send_block(request->session->conn, opcode, request->id, paths);
}

void request_take_answer(struct request *request, struct block *files) {
    request->asking = false;
    if (request->state == REQUEST_CHECKING)
        check_take_answer(request, files);
    else if (request->state == REQUEST_WAITING)
        scheduler_take_answer(request, files);
    else
        lookup_continue(request);
}

void request_abandon(struct request *request) {
    request_enter(request, REQUEST_DONE);
    if (request->job) scheduler_withdraw(request);
    HASH_DEL(request->session->requests, request);
    request->session = NULL;
    request->tenant->requests--;
    tenant_note_activity(request->tenant);
    request_unref(request);
}

/* `event` has the id and the compile's time. `outputs` may be empty. */
static void note_event(const struct request *request, struct history_event *event,
                       struct slice outputs, const char *outcome, const char *reason,
                       const char *why) {
    struct outputs decoded;
    label_make(&request->asked, outputs_decode(outputs, &decoded) ? &decoded : NULL, &event->label);
    text_format(event->why, sizeof event->why, "%s", why);
    stats_note_event(&request->tenant->stats, event, outcome, reason, request_age_us(request));
}

void request_fail(struct request *request, const struct error *err) {
    /* While it is being prepared, another thread has the request. */
    bool is_known = request->state != REQUEST_PREPARING;
    if (err->code != ERROR_CANCELLED && (!is_known || request_counts(request))) {
        request->tenant->stats.counters.errors++;
        if (is_known)
            note_event(request, &(struct history_event){0}, (struct slice){0}, "error",
                       error_name(err->code), err->text);
    }
    conn_send_error(request->session->conn, request->id, err);
    request_abandon(request);
}

/* The outputs, then the list of the files that were read. */
static struct block *with_files(struct slice outputs, struct slice deps) {
    struct dep_set set;
    struct list_builder files = LIST_BUILDER_UP_TO(LIMIT_RESULT);
    deps_decode(deps, &set);
    for (uint32_t i = 0; i < set.count; i++)
        if (set.deps[i].kind == DEP_CONTENT) list_add(&files, set.deps[i].path);
    free(set.deps);
    struct block *list = must(list_into_payload(&files));
    struct block *whole = must(block_new(outputs.size + list->size));
    memcpy(whole->bytes, outputs.at, outputs.size);
    memcpy(whole->bytes + outputs.size, list->bytes, list->size);
    block_unref(list);
    return whole;
}

/* `entry` is NULL for a bypass. */
static void tenant(const struct request *request, const struct compile_result *result,
                   const struct entry *entry) {
    struct stats *stats = &request->tenant->stats;
    stats->counters.outcomes[result->outcome]++;
    if (entry && result->outcome != OUTCOME_MISS) {
        stats->counters.saved_ms += result->compile_ms;
        stats_note_hit(stats, entry, result->outcome, request_age_us(request));
        return;
    }
    stats->counters.reasons[request->why.reason]++;
    struct history_event event = {.compile_ms = result->compile_ms};
    if (entry) event.id = entry->id;
    note_event(request, &event, result->outputs, outcome_name(result->outcome),
               reason_name(request->why.reason), request->why.text);
}

static void answer(struct request *request, const struct compile_result *result,
                   const struct entry *entry, struct block *keeper, struct slice deps) {
    struct error err;
    if (!admit_answer(request->session, &err)) {
        request_fail(request, &err);
        return;
    }
    struct buffer head = BUFFER_UP_TO(4 * KIB);
    struct compile_result sent = *result;
    bool lists_files = keeper && (request->asked.flags & REQUEST_LIST_FILES);
    if (lists_files) sent.flags |= RESULT_LISTS_FILES;
    result_encode_head(&head, &sent);
    must(head.error ? NULL : &head);
    struct block *whole = lists_files ? with_files(result->outputs, deps) : NULL;
    conn_send(request->session->conn, OP_RESULT, request->id, buffer_slice(&head),
              whole ? whole : keeper, whole ? block_slice(whole) : result->outputs);
    block_unref(whole);
    buffer_free(&head);
    bool was_found = entry && (request->asked.flags & (REQUEST_LOOKUP_ONLY | REQUEST_TRIAL)) ==
                                  REQUEST_LOOKUP_ONLY;
    request->tenant->stats.counters.requests += was_found;
    if (was_found || request_counts(request)) tenant(request, result, entry);
    request_abandon(request);
}

void request_answer_uncached(struct request *request, const struct compile_result *result,
                             struct block *keeper, struct slice deps) {
    answer(request, result, NULL, keeper, deps);
}

void request_answer_with_entry(struct request *request, enum outcome outcome,
                               const struct entry *entry) {
    struct digest_text id = digest_hex(&entry->id);
    answer(request,
           &(struct compile_result){
               .outcome = outcome,
               .flags = entry->pch_flags,
               .compile_ms = entry->compile_ms,
               .id = id.text,
               .reason = outcome == OUTCOME_MISS ? request->why.text : "",
               .outputs = block_slice(entry->outputs),
           },
           entry, entry->outputs, block_slice(entry->deps->encoded));
}

void request_decline(struct request *request) {
    request_answer_uncached(request,
                            &(struct compile_result){.outcome = OUTCOME_BYPASS,
                                                     .flags = RESULT_DECLINED,
                                                     .id = "",
                                                     .reason = request->why.text},
                            NULL, (struct slice){0});
}
