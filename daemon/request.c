#include "daemon/request.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "daemon/lookup.h"
#include "daemon/server.h"
#include "daemon/session.h"
#include "proto/limits.h"

/* How long a compile waits for a file while others wait for the compile. */
#define FIRST_PATIENCE_MS 2000

void request_begin(struct session *session, const struct frame *frame) {
    struct request *request = must(calloc(1, sizeof *request));
    request->server = session->server;
    request->session = session;
    request->id = frame->id;
    request->holders = 1;
    request->payload = block_hold(frame->payload);
    request->tried_ids = BUFFER_UP_TO(LIMIT_REQUEST);
    request->patience_ms = FIRST_PATIENCE_MS;
    HASH_ADD(hh, session->requests, id, sizeof request->id, request);
    request->server->in_flight++;
    request->server->counters.requests++;
    lookup_begin(request);
}

struct request *request_hold(struct request *request) {
    request->holders++;
    return request;
}

void request_drop(struct request *request) {
    if (!request || --request->holders) return;
    check_reset(&request->check);
    entry_list_clear(&request->loaded);
    buffer_free(&request->tried_ids);
    block_drop(request->payload);
    free(request);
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
        [REQUEST_LOADING] = CHECKING | WAITING | DONE,
        [REQUEST_CHECKING] = LOADING | CHECKING | WAITING | DONE,
        [REQUEST_WAITING] = CHECKING | WAITING | PARKED | DONE,
        [REQUEST_PARKED] = CHECKING | WAITING | DONE,
    };
    assert(may_enter[request->state] & 1U << state);
    request->state = state;
}

void request_ask(struct request *request, enum opcode opcode, struct block *paths) {
    request->asking = true;
    request->asked_at_ms = uv_now(&request->server->loop);
    link_send_block(request->session->link, opcode, request->id, paths);
}

void request_take_answer(struct request *request, struct block *answer) {
    request->asking = false;
    if (request->state == REQUEST_CHECKING)
        check_take_answer(request, answer);
    else if (request->state == REQUEST_WAITING)
        scheduler_take_answer(request, answer);
    else
        lookup_continue(request);
}

void request_abandon(struct request *request) {
    request_enter(request, REQUEST_DONE);
    if (request->job) scheduler_withdraw(request);
    HASH_DEL(request->session->requests, request);
    request->session = NULL;
    request->server->in_flight--;
    server_note_activity(request->server);
    request_drop(request);
}

void request_fail(struct request *request, const struct error *err) {
    request->server->counters.errors += err->code != ERROR_CANCELLED;
    link_send_error(request->session->link, request->id, err);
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
    block_drop(list);
    return whole;
}

void request_answer(struct request *request, const struct compile_result *result,
                    struct block *keeper, struct slice deps) {
    struct counters *counters = &request->server->counters;
    counters->outcomes[result->outcome]++;
    if (*result->reason)
        counters->reasons[request->why.reason]++;
    else
        counters->saved_ms += result->compile_ms;

    struct buffer head = BUFFER_UP_TO(4 * KIB);
    struct compile_result sent = *result;
    bool lists_files = keeper && (request->asked.flags & REQUEST_LIST_FILES);
    if (lists_files) sent.flags |= RESULT_LISTS_FILES;
    result_encode_head(&head, &sent);
    must(head.fault ? NULL : &head);
    struct block *whole = lists_files ? with_files(result->outputs, deps) : NULL;
    link_send(request->session->link, OP_RESULT, request->id, buffer_slice(&head),
              whole ? whole : keeper, whole ? block_slice(whole) : result->outputs);
    block_drop(whole);
    buffer_free(&head);
    request_abandon(request);
}

void request_answer_with_entry(struct request *request, enum outcome outcome,
                               const struct entry *entry) {
    char id[2 * DIGEST_SIZE + 1];
    text_hex(id, digest_slice(&entry->id));
    request_answer(request,
                   &(struct compile_result){
                       .outcome = outcome,
                       .flags = entry->pch_flags,
                       .compile_ms = entry->compile_ms,
                       .id = id,
                       .reason = outcome == OUTCOME_MISS ? request->why.text : "",
                       .outputs = block_slice(entry->outputs),
                   },
                   entry->outputs, block_slice(entry->deps->encoded));
}

void request_decline(struct request *request) {
    request_answer(request,
                   &(struct compile_result){.outcome = OUTCOME_BYPASS,
                                            .flags = RESULT_DECLINED,
                                            .id = "",
                                            .reason = request->why.text},
                   NULL, (struct slice){0});
}
