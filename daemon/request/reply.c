#include "daemon/request/reply.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "proto/limits.h"

bool request_always_counts(const struct request *request) {
    if (request->validity == INPUT_MALFORMED) return true;
    return !request->takes_blank &&
           !(request->input->args.flags & (REQUEST_TRIAL | REQUEST_LOOKUP_ONLY));
}

static void log_reply(const struct request *request, const char *outcome, const char *reason) {
    log_event(LEVEL_DEBUG, "request %" PRIu64 ": replied %s%s%s after %" PRId64 " us",
              request->number, outcome, *reason ? ", " : "", reason,
              compile_input_age_us(request->input));
}

/* `outputs` may be empty. */
static void make_label(const struct request *request, struct slice outputs, struct label *ret) {
    struct outputs decoded;
    label_make(&request->input->args, outputs_decode(outputs, &decoded) ? &decoded : NULL, ret);
}

/* For the history of requests that did not hit. */
static void record_event(const struct request *request, struct history_event *event,
                         struct slice outputs, const char *outcome, const char *reason,
                         const char *why) {
    const struct compile_input *input = request->input;
    make_label(request, outputs, &event->label);
    text_format(event->why, sizeof event->why, "%s", why);
    stats_note_event(&input->tenant->stats, event, outcome, reason, compile_input_age_us(input));
}

void reply_with_error(const struct request *request, const struct error *err) {
    /* Another thread may be writing the input of a request that is being prepared. */
    bool is_decoded = request->state != REQUEST_PREPARING;
    if (err->code != ERROR_CANCELLED && (!is_decoded || request_always_counts(request))) {
        request->client->tenant->stats.counters.errors++;
        if (is_decoded)
            record_event(request, &(struct history_event){0}, (struct slice){0}, "error",
                         error_name(err->code), err->text);
    }
    if (request->client->conn) conn_send_error(request->client->conn, request->id, err);
    log_reply(request, "error", error_name(err->code));
}

static void record_result(const struct request *request, const struct compile_result *result,
                          const struct entry *entry) {
    const struct compile_input *input = request->input;
    const struct explanation *why = &request->miss.why;
    struct stats *stats = &input->tenant->stats;
    if (!request_always_counts(request)) {
        if (!entry || (input->args.flags & REQUEST_TRIAL)) return;
        stats->counters.requests++;
    }
    stats->counters.outcomes[result->outcome]++;
    if (entry && result->outcome != OUTCOME_MISS) {
        /* The time of a whole link includes that of its unfinished ones. */
        if (!link_is_unfinished(input->args.inputs)) stats->counters.saved_ms += result->compile_ms;
        stats_note_hit(stats, entry, result->outcome, compile_input_age_us(input));
        return;
    }
    stats->counters.reasons[why->reason]++;
    struct history_event event = {.compile_ms = result->compile_ms};
    if (entry) event.id = entry->id;
    record_event(request, &event, result->outputs, outcome_name(result->outcome),
                 reason_name(why->reason), why->text);
}

static void append_file_list(struct buffer *out, struct slice deps) {
    struct dep_set set;
    struct list_builder files = LIST_BUILDER_UP_TO(LIMIT_RESULT);
    deps_decode(deps, &set);
    for (uint32_t i = 0; i < set.count; i++)
        if (set.deps[i].kind == DEP_CONTENT) list_add(&files, set.deps[i].path);
    free(set.deps);
    must_fit(&files.items);
    buffer_list(out, list_built(&files));
    list_builder_free(&files);
}

static struct short_label label_of(const struct request *request, const struct entry *entry,
                                   struct slice outputs) {
    if (entry) return entry->short_label;
    struct label label;
    make_label(request, outputs, &label);
    return short_label_of(label.text, label.arch);
}

/* The outputs, followed by the fields that the result's flags announce. */
static struct block *extend_outputs(const struct request *request,
                                    const struct compile_result *result, const struct entry *entry,
                                    struct slice deps) {
    struct buffer tail = BUFFER_UP_TO(2 * LIMIT_RESULT);
    if (result->flags & RESULT_LISTS_FILES) append_file_list(&tail, deps);
    if (result->flags & RESULT_HAS_LABEL)
        buffer_text(&tail, label_of(request, entry, result->outputs).label);
    must_fit(&tail);
    struct block *both = must(block_new(result->outputs.size + tail.size));
    memcpy(mempcpy(both->bytes, result->outputs.at, result->outputs.size), tail.at, tail.size);
    buffer_free(&tail);
    return both;
}

/* `entry` is NULL for a bypass. `owner` holds the outputs, if any. `deps` is an encoded set. */
static void send_reply(const struct request *request, struct compile_result *result,
                       const struct entry *entry, struct block *owner, struct slice deps) {
    struct conn *conn = request->client->conn;
    struct error err;
    if (!conn) return;
    if (!tenant_admit_reply(request->client->tenant, conn, &err)) {
        reply_with_error(request, &err);
        return;
    }
    uint32_t wanted = owner ? request->input->args.flags : 0;
    if (wanted & REQUEST_LIST_FILES) result->flags |= RESULT_LISTS_FILES;
    if (wanted & REQUEST_LABEL) result->flags |= RESULT_HAS_LABEL;
    struct buffer head = BUFFER_UP_TO(4 * KIB);
    result_encode_head(&head, result);
    must_fit(&head);
    if (wanted & (REQUEST_LIST_FILES | REQUEST_LABEL)) {
        struct block *body = extend_outputs(request, result, entry, deps);
        conn_send(conn, OP_RESULT, request->id, buffer_slice(&head), body, block_slice(body));
        block_unref(body);
    } else {
        conn_send(conn, OP_RESULT, request->id, buffer_slice(&head), owner, result->outputs);
    }
    buffer_free(&head);
    record_result(request, result, entry);
    if (log_threshold >= LEVEL_DEBUG)
        log_reply(request, outcome_name(result->outcome),
                  *result->reason ? reason_name(request->miss.why.reason) : "");
}

/* The service outlives its clients. */
static bool should_wait_for_uploads(const struct request *request, enum outcome outcome) {
    const struct compile_input *input = request->input;
    if (outcome != OUTCOME_MISS && outcome != OUTCOME_JOINED) return false;
    return !input->tenant->config->is_service && outbox_count(input->tenant, input->profile);
}

void reply_with_entry(const struct request *request, const struct entry *entry,
                      bool was_compiled_ahead) {
    enum outcome outcome = request->outcome;
    struct digest_text id = digest_hex(&entry->id);
    struct compile_result result = {.outcome = outcome,
                                    .flags = entry->pch_flags,
                                    .compile_ms = entry->compile_ms,
                                    .id = id.text,
                                    .reason = outcome == OUTCOME_MISS ? request->miss.why.text : "",
                                    .outputs = block_slice(entry->outputs)};
    if (outcome == OUTCOME_MISS && request->miss.why.reason == REASON_TEMPORARY_PATH)
        result.flags |= RESULT_IS_ONE_OFF;
    if (was_compiled_ahead) result.flags |= RESULT_COMPILED_AHEAD;
    if (should_wait_for_uploads(request, outcome)) result.flags |= RESULT_AWAITS_UPLOAD;
    send_reply(request, &result, entry, entry->outputs, block_slice(entry->deps->encoded));
}

void reply_with_bypass(const struct request *request, struct block *payload,
                       const struct work_done *work) {
    struct compile_result result = {.outcome = OUTCOME_BYPASS,
                                    .flags = work->pch_flags,
                                    .compile_ms = work->compile_ms,
                                    .id = "",
                                    .reason = request->miss.why.text,
                                    .outputs = work->outputs};
    send_reply(request, &result, NULL, payload, work->deps);
}

void reply_declined(const struct request *request) {
    struct compile_result result = {.outcome = OUTCOME_BYPASS,
                                    .flags = RESULT_DECLINED,
                                    .id = "",
                                    .reason = request->miss.why.text};
    if (request->takes_blank) result.flags |= RESULT_TRY_BLANK;
    send_reply(request, &result, NULL, NULL, (struct slice){0});
}
