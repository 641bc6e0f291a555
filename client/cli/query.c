#include "client/cli/query.h"

#include "base/log.h"
#include "client/lib/arch_name.h"
#include "client/lib/conn/call.h"
#include "client/lib/source.h"
#include "proto/limits.h"

static bool has_chosen_user;
static uint64_t chosen_user;

void query_set_user(uint64_t user) {
    has_chosen_user = true;
    chosen_user = user;
}

cJSON *query_new(const char *action) {
    cJSON *query = json_new_object();
    json_add_text(query, "do", action);
    if (has_chosen_user) json_add_count(query, "user", chosen_user);
    return query;
}

bool query_try(const cJSON *query, struct slice bytes, struct query_answer *ret_answer,
               struct error *err) {
    struct buffer payload = BUFFER_UP_TO(LIMIT_REQUEST);
    json_message_encode(&payload, query, bytes);
    *ret_answer = (struct query_answer){0};
    if (is_within_limit(&payload, err))
        ret_answer->payload =
            daemon_call(&(struct daemon_call){OP_INSPECT, OP_JSON, &payload,
                                              .connect_options.mode = CONNECT_NO_FALLBACK},
                        err);
    buffer_free(&payload);
    if (!ret_answer->payload) return false;
    ret_answer->json = json_message_decode(block_slice(ret_answer->payload), &ret_answer->bytes);
    return ret_answer->json ||
           fail(err, ERROR_PROTOCOL, "the daemon's answer is malformed; run `kiln stop`");
}

bool query_stats(bool zeroes, struct query_answer *ret_answer, struct error *err) {
    cJSON *query = query_new("stats");
    json_add_flag(query, "zero", zeroes);
    bool ok = query_try(query, (struct slice){0}, ret_answer, err);
    cJSON_Delete(query);
    return ok;
}

bool query_send(const cJSON *query, struct slice bytes, struct query_answer *ret_answer,
                struct report *report) {
    static bool has_warned;
    if (!query_try(query, bytes, ret_answer, &report->err)) return false;
    cJSON *notices = json_member(ret_answer->json, "notices");
    if (!has_warned && cJSON_GetArraySize(notices)) {
        has_warned = true;
        progress_hide(&report->progress);
        JSON_EACH (notice, notices)
            if (cJSON_IsString(notice)) log_line("warning: %s", escaped(notice->valuestring));
    }
    cJSON_DeleteItemFromObjectCaseSensitive(ret_answer->json, "notices");
    return true;
}

void answer_free(struct query_answer *answer) {
    cJSON_Delete(answer->json);
    block_unref(answer->payload);
    *answer = (struct query_answer){0};
}

struct buffer words_encode(struct text_list words) {
    struct buffer encoded = BUFFER_UP_TO(GIB);
    buffer_list(&encoded, words);
    must(encoded.error ? NULL : encoded.at);
    return encoded;
}

struct buffer word_encode(const char *word) {
    struct list_builder list = LIST_BUILDER_UP_TO(GIB);
    list_add(&list, word);
    struct buffer encoded = words_encode(list_built(&list));
    list_builder_free(&list);
    return encoded;
}

cJSON *query_json(cJSON *query, struct report *report) {
    struct query_answer answer;
    query_send(query, (struct slice){0}, &answer, report);
    block_unref(answer.payload);
    cJSON_Delete(query);
    return answer.json;
}

bool walk_begin(struct entry_walk *walk, const char *action, const struct arguments *arguments,
                struct report *report) {
    *walk = (struct entry_walk){query_new(action), words_encode(list_built(&arguments->words)),
                                .activity = NULL};
    cJSON *query = walk->query;
    const uint64_t *numbers = arguments->numbers;
    if (HAS(arguments, COMPILER)) json_add_text(query, "compiler", arguments->texts[FLAG_COMPILER]);
    if (HAS(arguments, OLDER_THAN)) json_add_count(query, "older_ms", numbers[FLAG_OLDER_THAN]);
    if (HAS(arguments, NEWER_THAN)) json_add_count(query, "newer_ms", numbers[FLAG_NEWER_THAN]);
    if (HAS(arguments, LARGER_THAN))
        json_add_count(query, "least_size", numbers[FLAG_LARGER_THAN] + 1);
    json_add_flag(query, "pinned", HAS(arguments, PINNED));
    json_add_flag(query, "failed", HAS(arguments, FAILED));

    const char *typed = arguments->texts[HAS(arguments, ARCH) ? FLAG_ARCH : FLAG_FROM_ARCH];
    struct arch_name arch = {""};
    walk->has_failed = typed && !arch_name_parse(typed, &arch, &report->err);
    if (walk->has_failed) report->status = EXIT_USAGE;
    json_add_text(query, "arch", arch.text);
    return !walk->has_failed;
}

bool walk_next(struct entry_walk *walk, struct report *report) {
    const char *next = json_string(walk->page.json, "next");
    if (walk->has_failed || (walk->page.json && !*next)) return false;
    if (*next)
        json_add_text(walk->query, "after", next);
    else if (walk->activity)
        json_add_flag(walk->query, "count", true);
    if (walk->activity && walk->total)
        progress_show(&report->progress, walk->activity, walk->seen, walk->total);
    answer_free(&walk->page);
    walk->has_failed = !query_send(walk->query, buffer_slice(&walk->words), &walk->page, report);
    walk->total += json_count(walk->page.json, "total");
    walk->seen += (uint64_t)cJSON_GetArraySize(WALK_ENTRIES(walk));
    return !walk->has_failed;
}

bool walk_end(struct entry_walk *walk) {
    cJSON_Delete(walk->query);
    buffer_free(&walk->words);
    answer_free(&walk->page);
    return !walk->has_failed;
}
