#include "client/lib/pathmap/request_map.h"

#include <stdlib.h>
#include <string.h>

#include "base/settings.h"
#include "base/text.h"
#include "client/lib/pathmap/path_dependent.h"
#include "proto/limits.h"
#include "proto/tools/options.h"

static void note_dependence(struct path_map *map, const char *why) {
    if (why) map->why_path_dependent = why;
}

static void pass_on_error(const struct buffer *from, struct buffer *to) {
    if (!to->error) to->error = from->error;
}

/* `path` is the end of `text`. Returns `text`, or a copy in `out` with a base placeholder. */
static const char *map_path(struct path_map *map, const char *text, const char *path,
                            struct buffer *out) {
    const char *placeholder;
    size_t length = path_map_find(map, path, &placeholder);
    if (!length) return text;
    map->uses_base_rules = true;
    note_dependence(map, why_path_needs_base(path + length));
    out->size = 0;
    buffer_append(out, text, (size_t)(path - text));
    buffer_append_string(out, placeholder);
    buffer_append_string(out, path + length);
    return buffer_string(out);
}

static void map_own_options(struct path_map *map, struct text_list own, struct list_builder *out) {
    struct buffer mapped = BUFFER_UP_TO(LIMIT_REQUEST);
    for (struct tool_option option; option_next(&own, &option);) {
        bool is_path =
            text_equals(option.name, "include-path") || text_equals(option.name, "pre-include");
        const char *last = option.separate ? option.separate : option.text;
        if (option.separate) list_add(out, option.text);
        list_add(out, is_path ? map_path(map, last, option.value, &mapped) : last);
    }
    pass_on_error(&mapped, &out->items);
    buffer_free(&mapped);
}

static void map_toolkit_options(struct path_map *map, const struct compile_request *request,
                                struct list_builder *out) {
    struct text_list dirs = request->options;
    while (dirs.count > request->toolkit_options) list_next(&dirs);
    const char *first = list_next(&(struct text_list){dirs.count, dirs.items});
    if (first && path_map_find(map, first + strlen("-I"), NULL)) {
        path_map_add_toolkit(map, dirs);
        add_toolkit_placeholders(out, dirs.count);
        map->uses_base_rules = true;
    } else {
        list_add_all(out, dirs);
    }
}

static void swap_payloads(struct request_map *map, struct buffer *payload) {
    struct buffer other = map->other_payload;
    map->other_payload = *payload;
    *payload = other;
}

static void apply_base_rules(struct request_map *map, const struct compile_request *request,
                             struct buffer *payload) {
    struct path_map *paths = &map->paths;
    *paths = path_map_of_base_dirs(request);
    paths->uses_base_rules = false; /* until a rule matches */
    struct buffer name = BUFFER_UP_TO(LIMIT_REQUEST);
    struct list_builder options = LIST_BUILDER_UP_TO(LIMIT_REQUEST);
    struct compile_request mapped = *request;
    mapped.name = map_path(paths, request->name, request->name, &name);
    map_own_options(paths, request_own_options(request), &options);
    map_toolkit_options(paths, request, &options);
    mapped.options = list_built(&options);
    if (paths->uses_base_rules && !paths->why_path_dependent)
        paths->why_path_dependent = why_request_needs_base(paths, request, mapped.options);
    if (paths->why_path_dependent) paths->uses_base_rules = false;
    if (paths->uses_base_rules) {
        map->other_payload = BUFFER_UP_TO(LIMIT_REQUEST);
        request_encode(&map->other_payload, &mapped);
        swap_payloads(map, payload);
    }
    pass_on_error(&paths->base_rules.items, payload);
    pass_on_error(&name, payload);
    pass_on_error(&options.items, payload);
    list_builder_free(&options);
    buffer_free(&name);
}

void request_map_encode(struct request_map *map, const struct temp_rule *temp_rule,
                        struct compile_request request, struct buffer *payload) {
    if (temp_rule) request.name = temp_rule->placeholder;
    request_encode(payload, &request);
    if (!payload->error && !(request.flags & REQUEST_NO_CACHE) && setting_text(SETTING_BASE_DIRS))
        apply_base_rules(map, &request, payload);
    map->paths.temp_rule = temp_rule;
}

struct text_list restore_question(const struct path_map *map, struct text_list asked,
                                  struct list_builder *storage) {
    for (struct text_list rest = asked; map->temp_rule && rest.count;)
        temp_rule_restore_path(map->temp_rule, (char *)list_next(&rest));
    if (!map->uses_base_rules) return asked;
    path_map_restore_list(map, asked, storage);
    return list_built(storage);
}

/* The daemon does not ask again for the bytes of a settled file, but a header that makes a request
 * path-dependent has to be seen each time. So such a header is never called settled here. Requests
 * without placeholders do call it settled, so here every file gets another device number. */
void map_answer(struct path_map *map, const char *asked, const char *path,
                struct file_answer *answer) {
    if (!answer->status.error) answer->status.device = ~answer->status.device;
    const char *why = why_header_needs_base(asked, answer->content);
    if (why) answer->flags &= ~(uint32_t)(FILE_SETTLED | FILE_STEADY);
    note_dependence(map, why);
    note_dependence(map, why_question_needs_base(map, asked));
    if (!answer->absent_length) return;
    /* The two paths end alike, so the absent directory is as far from the end in both. */
    size_t tail = strlen(path) - answer->absent_length, length = strlen(asked);
    answer->absent_length = tail < length ? (uint32_t)(length - tail) : 0;
}

static int by_text(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Sorts them by path, as the daemon does. Nested bases can give one path two spellings. */
static void restore_files(const struct path_map *map, struct text_list files, struct buffer *out) {
    struct list_builder real = LIST_BUILDER_UP_TO(LIMIT_RESULT), sorted = real;
    path_map_restore_list(map, files, &real);
    const char **paths = real.items.error ? NULL : list_to_array(list_built(&real));
    if (paths) qsort(paths, real.count, sizeof *paths, by_text);
    for (uint32_t i = 0; paths && i < real.count; i++)
        if (!i || !text_equals(paths[i], paths[i - 1])) list_add(&sorted, paths[i]);
    buffer_list(out, list_built(&sorted));
    if (!paths || sorted.items.error) out->error = BUFFER_OUT_OF_MEMORY;
    free(paths);
    list_builder_free(&sorted);
    list_builder_free(&real);
}

static bool texts_have_placeholder(const struct outputs *outputs) {
    return slice_contains(outputs_whole_log(outputs), BASE_PLACEHOLDER) ||
           strstr(outputs->advice, BASE_PLACEHOLDER) || strstr(outputs->pch_why, BASE_PLACEHOLDER);
}

static void restore_outputs(const struct path_map *map, struct outputs outputs,
                            struct buffer *out) {
    struct buffer log = BUFFER_UP_TO(LIMIT_RESULT), advice = log, pch_why = log;
    path_map_restore(map, outputs_whole_log(&outputs), &log);
    outputs.advice = path_map_restore_text(map, outputs.advice, &advice);
    outputs.pch_why = path_map_restore_text(map, outputs.pch_why, &pch_why);
    if (log.error || advice.error || pch_why.error) {
        out->error = BUFFER_OUT_OF_MEMORY;
    } else {
        outputs.log = (const char *)log.at;
        outputs.log_excess = log.size - 1 - strlen(outputs.log);
        outputs_encode(out, &outputs);
    }
    buffer_free(&pch_why);
    buffer_free(&advice);
    buffer_free(&log);
}

/* For a path-dependent request, a reason that compares it with the entry that has the placeholders
 * would only puzzle, and is left out. */
static void restore_reason(const struct path_map *map, const char *reason, struct buffer *out) {
    if (!map->why_path_dependent)
        path_map_restore(map, slice_of_text(reason), out);
    else if (strstr(reason, BASE_PLACEHOLDER))
        buffer_append_string(out, map->why_path_dependent);
    else
        text_append(out, "%s; %s", reason, map->why_path_dependent);
}

/* `outputs` is NULL if they are to stay as they are. Returns NULL if memory runs out. */
static struct block *rebuild_reply(const struct path_map *map, struct compile_result result,
                                   const struct outputs *outputs) {
    struct buffer reply = BUFFER_UP_TO(2 * LIMIT_RESULT), reason = reply, restored = reply;
    restore_reason(map, result.reason, &reason);
    result.reason = buffer_string(&reason);
    if (outputs) {
        restore_outputs(map, *outputs, &restored);
        result.outputs = buffer_slice(&restored);
    }
    result_encode_head(&reply, &result);
    buffer_append(&reply, result.outputs.at, result.outputs.size);
    if ((result.flags & RESULT_LISTS_FILES) && map->why_path_dependent)
        buffer_list(&reply, result.files);
    else if (result.flags & RESULT_LISTS_FILES)
        restore_files(map, result.files, &reply);
    struct block *block =
        reply.error || reason.error || restored.error ? NULL : block_copy(buffer_slice(&reply));
    buffer_free(&restored);
    buffer_free(&reason);
    buffer_free(&reply);
    return block;
}

static void restore_error(const struct path_map *map, struct error *err) {
    struct buffer restored = BUFFER_UP_TO(LIMIT_REQUEST);
    const char *text = path_map_restore_text(map, err->text, &restored);
    if (!restored.error) error_set(err, err->code, "%s", text);
    buffer_free(&restored);
}

/* A malformed reply is left as it is, for the caller to report. */
static bool undo_base_rules(struct request_map *map, struct buffer *payload, struct block **reply,
                            struct error *err) {
    struct path_map *paths = &map->paths;
    bool was_mapped = paths->uses_base_rules;
    if (!was_mapped && !paths->why_path_dependent) return true;
    paths->uses_base_rules = false;
    if (was_mapped) swap_payloads(map, payload);
    if (was_mapped && !*reply) restore_error(paths, err);

    struct compile_result result;
    struct outputs outputs;
    if (!*reply || !result_decode(block_slice(*reply), &result)) return true;
    bool has_mapped_outputs = was_mapped && outputs_decode(result.outputs, &outputs);
    if (has_mapped_outputs && !paths->why_path_dependent)
        paths->why_path_dependent = why_result_needs_base(&outputs);
    if (was_mapped && paths->why_path_dependent) {
        block_unref(*reply);
        *reply = NULL;
        return false;
    }
    bool texts_are_mapped = has_mapped_outputs && texts_have_placeholder(&outputs);
    bool files_are_mapped = was_mapped && result.files.count;
    if (!*result.reason && !texts_are_mapped && !files_are_mapped) return true;
    struct block *rebuilt = rebuild_reply(paths, result, texts_are_mapped ? &outputs : NULL);
    block_unref(*reply);
    *reply = rebuilt;
    if (!rebuilt) (void)fail_memory(err);
    return true;
}

/* Writes into the reply, to which nobody else has a reference yet. */
static void undo_temp_rule(const struct temp_rule *rule, struct block *reply, struct error *err) {
    struct compile_result result;
    struct outputs outputs;
    if (!reply) temp_rule_restore_message(rule, err->text);
    if (!reply || !result_decode(block_slice(reply), &result)) return;
    temp_rule_restore_message(rule, (char *)result.reason);
    if (!outputs_decode(result.outputs, &outputs)) return;
    temp_rule_restore_log(rule, (char *)outputs.log);
    temp_rule_restore_message(rule, (char *)outputs.pch_why);
}

bool request_map_restore_reply(struct request_map *map, struct buffer *payload,
                               struct block **reply, struct error *err) {
    if (!undo_base_rules(map, payload, reply, err)) return false;
    if (map->paths.temp_rule) undo_temp_rule(map->paths.temp_rule, *reply, err);
    return true;
}
