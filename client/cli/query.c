#include "client/cli/query.h"

#include <sys/stat.h>

#include "client/lib/conn/call.h"
#include "client/lib/source.h"
#include "proto/limits.h"

const struct flag_type size_type = {"500M or 5 GiB", text_parse_size};
static const struct flag_type age_type = {"30m, 12h or 7d", text_parse_age};

const struct flag flag_arch = {"--arch", "ARCH", .help = "only entries for this architecture"};
const struct flag flag_from = {"--from", "ARCH", .help = "only entries for this architecture"};
const struct flag flag_compiler = {"--compiler", "VERSION",
                                   .help = "only entries of this NVRTC, such as 12.9"};
const struct flag flag_older_than = {"--older-than", "AGE",
                                     .help = "entries not used for this long: 30m, 12h, 7d",
                                     .type = &age_type};
const struct flag flag_newer_than = {
    "--newer-than", "AGE", .help = "only entries used within this time", .type = &age_type};
const struct flag flag_larger_than = {"--larger-than", "SIZE",
                                      .help = "only entries above this size: 100K, 1.5 MiB",
                                      .type = &size_type};
const struct flag flag_pinned = {"--pinned", .help = "only pinned entries"};
const struct flag flag_failed = {"--failed", .help = "only entries whose compile failed"};
const struct flag flag_remote = {"--remote", .help = "work on the remote cache instead"};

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

static bool send_with_bytes(cJSON *query, struct slice bytes, struct query_answer *ret_answer,
                            struct error *err) {
    struct buffer payload = BUFFER_UP_TO(LIMIT_REQUEST);
    json_message_encode(&payload, query, bytes);
    cJSON_Delete(query);
    *ret_answer = (struct query_answer){0};
    struct daemon_call call = {OP_INSPECT, OP_JSON, &payload,
                               .connect_options.mode = CONNECT_NO_FALLBACK};
    if (is_within_limit(&payload, err)) ret_answer->payload = daemon_call(&call, err);
    buffer_free(&payload);
    if (!ret_answer->payload) return false;
    ret_answer->json = json_message_decode(block_slice(ret_answer->payload), &ret_answer->bytes);
    if (ret_answer->json) return true;
    return fail(err, ERROR_PROTOCOL, "the daemon's answer is malformed; run `kiln stop`");
}

bool query_try(cJSON *query, const char *const *words, struct query_answer *ret_answer,
               struct error *err) {
    struct list_builder list = LIST_BUILDER_UP_TO(GIB);
    struct buffer encoded = BUFFER_UP_TO(GIB);
    for (size_t i = 0; words && words[i]; i++) list_add(&list, words[i]);
    if (words) buffer_list(&encoded, list_built(&list));
    /* A list that came out empty would pick every entry. */
    must_fit(&list.items);
    must_fit(&encoded);
    bool ok = send_with_bytes(query, buffer_slice(&encoded), ret_answer, err);
    buffer_free(&encoded);
    list_builder_free(&list);
    return ok;
}

bool query_stats(bool zeroes, struct query_answer *ret_answer, struct error *err) {
    cJSON *query = query_new("stats");
    json_add_flag(query, "zero", zeroes);
    return query_try(query, NULL, ret_answer, err);
}

static void warn_of_notices(cJSON *answer, struct report *report) {
    static bool has_warned;
    cJSON *notices = json_member(answer, "notices");
    if (!has_warned && cJSON_GetArraySize(notices)) {
        has_warned = true;
        progress_hide(&report->progress);
        JSON_EACH (notice, notices)
            if (cJSON_IsString(notice)) log_line("warning: %s", escaped(notice->valuestring));
    }
    cJSON_DeleteItemFromObjectCaseSensitive(answer, "notices");
}

cJSON *query_send(cJSON *query, const char *const *words, struct report *report) {
    answer_free(&report->answer);
    query_try(query, words, &report->answer, &report->err);
    warn_of_notices(report->answer.json, report);
    return report->answer.json;
}

void answer_free(struct query_answer *answer) {
    cJSON_Delete(answer->json);
    block_unref(answer->payload);
    *answer = (struct query_answer){0};
}

bool query_upload(uint64_t position, struct slice bytes, struct report *report) {
    cJSON *query = query_new("upload");
    json_add_count(query, "position", position);
    answer_free(&report->answer);
    bool ok = send_with_bytes(query, bytes, &report->answer, &report->err);
    warn_of_notices(report->answer.json, report);
    return ok;
}

void query_add_number(cJSON *query, const char *name, const struct arguments *arguments,
                      const struct flag *flag) {
    if (has_flag(arguments, flag)) json_add_count(query, name, flag_number(arguments, flag));
}

bool has_filter(const struct arguments *arguments) {
    for (size_t i = 0; i < arguments->use_count; i++)
        if (flags_contain(FLAGS(FILTERS), arguments->uses[i].flag)) return true;
    return false;
}

bool picks_entries(const struct arguments *arguments) {
    return arguments->operand_count || has_filter(arguments);
}

struct entry_walk walk_begin(const char *action, const struct arguments *arguments,
                             struct report *report) {
    cJSON *query = query_new(action);
    if (has_flag(arguments, &flag_compiler))
        json_add_text(query, "compiler", flag_text(arguments, &flag_compiler));
    query_add_number(query, "older_ms", arguments, &flag_older_than);
    query_add_number(query, "newer_ms", arguments, &flag_newer_than);
    if (has_flag(arguments, &flag_larger_than))
        json_add_count(query, "least_size", flag_number(arguments, &flag_larger_than) + 1);
    json_add_flag(query, "pinned", has_flag(arguments, &flag_pinned));
    json_add_flag(query, "failed", has_flag(arguments, &flag_failed));

    const char *typed =
        flag_text(arguments, has_flag(arguments, &flag_arch) ? &flag_arch : &flag_from);
    struct arch_name arch = {""};
    bool has_failed = typed && !arch_name_parse(typed, &arch, &report->err);
    if (has_failed) report->status = EXIT_USAGE;
    json_add_text(query, "arch", arch.text);
    return (struct entry_walk){query, arguments->operands, .has_failed = has_failed};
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
    cJSON *query = must(cJSON_Duplicate(walk->query, true));
    walk->has_failed = !query_try(query, walk->words, &walk->page, &report->err);
    warn_of_notices(walk->page.json, report);
    walk->total += json_count(walk->page.json, "total");
    walk->seen += (uint64_t)cJSON_GetArraySize(WALK_ENTRIES(walk));
    return !walk->has_failed;
}

bool walk_end(struct entry_walk *walk) {
    cJSON_Delete(walk->query);
    answer_free(&walk->page);
    return !walk->has_failed;
}

static bool decode_entry(struct stored_entry *stored) {
    struct reader in = reader_of(stored->answer.bytes);
    struct slice request = reader_bytes(&in);
    struct slice outputs = reader_bytes(&in);
    struct buffer files = BUFFER_UP_TO(GIB);
    struct file_answers answers = {UINT32_MAX, in};
    while (answers.records.left && !answers.records.bad) {
        struct stored_file file = {.path = reader_text(&answers.records)};
        if (file_answers_next(&answers, &file.answer)) buffer_append(&files, &file, sizeof file);
    }
    stored->files = (struct stored_file *)files.at;
    stored->file_count = files.size / sizeof *stored->files;
    return !answers.records.bad && !files.error && request_decode(request, &stored->request) &&
           outputs_decode(outputs, &stored->outputs);
}

bool stored_entry_fetch(const char *word, unsigned extras, struct stored_entry *ret_stored,
                        struct error *err) {
    cJSON *query = query_new("entry");
    json_add_flag(query, "dependencies", extras & STORED_DEPENDENCIES);
    json_add_flag(query, "files", extras & STORED_FILES);
    *ret_stored = (struct stored_entry){0};
    bool ok = query_try(query, (const char *[]){word, NULL}, &ret_stored->answer, err);
    if (ok && !decode_entry(ret_stored))
        ok = fail(err, ERROR_PROTOCOL, "the daemon's entry is malformed");
    cJSON_DeleteItemFromObjectCaseSensitive(ret_stored->answer.json, "notices");
    return ok;
}

void stored_entry_free(struct stored_entry *stored) {
    answer_free(&stored->answer);
    free(stored->files);
}

static int compare_with_path(const void *path, const void *file) {
    return strcmp(path, ((const struct stored_file *)file)->path);
}

const struct stored_file *stored_file_at(const struct stored_entry *stored, const char *path) {
    if (!stored->file_count) return NULL;
    return bsearch(path, stored->files, stored->file_count, sizeof *stored->files,
                   compare_with_path);
}

bool stored_was_opened(const struct stored_file *file) {
    return file->answer.status.mode & S_IRUSR;
}
