#include "client/lib/pathmap/request_map.h"

#include <stdlib.h>
#include <string.h>

#include "base/settings.h"
#include "base/text.h"
#include "client/lib/pathmap/path_dependent.h"
#include "proto/limits.h"
#include "proto/placeholder_cwd.h"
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
    note_dependence(map, why_path_needs_base(map, path + length));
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
    struct text_list dirs = request_toolkit_options(request);
    const char *first = list_next(&(struct text_list){dirs.count, dirs.items});
    if (first && (map->maps_toolkit || path_map_find(map, first + strlen("-I"), NULL))) {
        path_map_add_toolkit(map, dirs);
        add_toolkit_placeholders(out, dirs.count);
        map->uses_base_rules = true;
    } else {
        list_add_all(out, dirs);
    }
}

/* A request's name and options with base placeholders. */
struct mapped_texts {
    struct buffer name_storage;
    const char *name;
    struct list_builder options;
};

static void mapped_texts_free(struct mapped_texts *texts) {
    buffer_free(&texts->name_storage);
    list_builder_free(&texts->options);
}

/* Returns whether a rule matches, and the request does not depend on the real paths. */
static bool apply_base_rules(struct path_map *paths, const struct compile_request *real,
                             struct mapped_texts *texts) {
    mapped_texts_free(texts);
    *texts = (struct mapped_texts){.name_storage = BUFFER_UP_TO(LIMIT_REQUEST),
                                   .options = LIST_BUILDER_UP_TO(LIMIT_REQUEST)};
    paths->uses_base_rules = false; /* until a rule matches */
    texts->name = map_path(paths, real->name, real->name, &texts->name_storage);
    map_own_options(paths, request_own_options(real), &texts->options);
    map_toolkit_options(paths, real, &texts->options);
    if (paths->uses_base_rules && !paths->why_path_dependent)
        paths->why_path_dependent =
            why_request_needs_base(paths, real, list_built(&texts->options));
    if (paths->why_path_dependent) paths->uses_base_rules = false;
    return paths->uses_base_rules;
}

/* A request that depends on KILN_BASE_DIRS may still not depend on where its bundled headers are.
 * An assertion in LTO IR can show their placeholder, which is worth it only where the directory is
 * likely to be new each time. */
static void choose_base_rules(struct path_map *paths, const struct compile_request *real,
                              struct mappable_dirs dirs, struct mapped_texts *texts) {
    const char *bundled = dirs.bundled;
    bool uses_base_dirs = false;
    if (setting_text(SETTING_BASE_DIRS) || dirs.maps_toolkit) {
        *paths = path_map_of_base_dirs(real);
        paths->maps_toolkit = dirs.maps_toolkit;
        paths->is_only_toolkit = dirs.maps_toolkit && !paths->base_rules.count;
        uses_base_dirs = apply_base_rules(paths, real, texts);
    }
    if (!*bundled || paths->base_rules.items.error) return;
    if (ir_may_have_placeholders(real) && !path_is_temporary(bundled)) return;
    if (!uses_base_dirs) {
        path_map_free(paths);
        *paths = (struct path_map){.base_rules = LIST_BUILDER_UP_TO(LIMIT_REQUEST),
                                   .is_only_bundled = true,
                                   .hides_asserts = ir_hides_asserts(real)};
    }
    path_map_add_bundled(paths, bundled);
    apply_base_rules(paths, real, texts);
}

/* A library's caller chooses its programs' names, so there only a name that reaches the code
 * counts. The drop-in has the temporary rule wherever the name can be replaced. */
static bool has_temporary_name(const struct compile_request *request) {
    bool matters = (request->flags & REQUEST_CAN_COMPILE) ||
                   (options_traits(request->options) & OPTION_EMBEDS_PATHS);
    return matters && path_is_temporary(request->name);
}

static void keep_real(struct request_map *map, struct compile_request real) {
    real.headers = (struct text_list){0};
    real.source = "";
    map->real = BUFFER_UP_TO(LIMIT_REQUEST);
    request_encode(&map->real, &real);
}

static void hide_cwd(struct compile_request *request) {
    request->cwd = PLACEHOLDER_CWD;
    request->pwd = "";
}

void request_map_encode(struct request_map *map, struct mappable_dirs dirs,
                        struct compile_request request, struct buffer *payload) {
    if (dirs.temp_rule) request.name = dirs.temp_rule->placeholder;
    struct mapped_texts texts = {0};
    if (!(request.flags & REQUEST_NO_CACHE)) choose_base_rules(&map->paths, &request, dirs, &texts);
    map->paths.temp_rule = dirs.temp_rule;
    map->hides_cwd = *request.cwd && ir_may_have_placeholders(&request);
    bool name_is_temporary = has_temporary_name(&request);
    if (name_is_temporary || path_is_temporary(dirs.bundled))
        request.flags |= REQUEST_TEMPORARY_PATH;
    if (map->paths.uses_base_rules || map->hides_cwd) keep_real(map, request);

    if (map->paths.uses_base_rules) {
        if (!name_is_temporary || !text_equals(texts.name, request.name))
            request.flags &= ~(uint32_t)REQUEST_TEMPORARY_PATH;
        request.name = texts.name;
        request.options = list_built(&texts.options);
    }
    if (map->hides_cwd) hide_cwd(&request);
    /* No older Kiln stored an entry that used bundled headers. */
    if (map->hides_cwd && !*dirs.bundled && !(request.flags & REQUEST_LOOKUP_ONLY)) {
        map->step = STEP_LOOKUP_IN_ANY_DIR;
        request.flags |= REQUEST_LOOKUP_ONLY;
    }
    request_encode(payload, &request);
    pass_on_error(&map->paths.base_rules.items, payload);
    pass_on_error(&map->real, payload);
    pass_on_error(&texts.name_storage, payload);
    pass_on_error(&texts.options.items, payload);
    mapped_texts_free(&texts);
}

void request_map_free(struct request_map *map) {
    buffer_free(&map->real);
    path_map_free(&map->paths);
}

struct compile_request request_map_real(const struct request_map *map,
                                        const struct buffer *payload) {
    struct compile_request request;
    request_decode(buffer_slice(map->real.size ? &map->real : payload), &request);
    return request;
}

struct compile_request request_map_whole(const struct request_map *map,
                                         const struct buffer *payload) {
    struct compile_request sent, whole = request_map_real(map, payload);
    request_decode(buffer_slice(payload), &sent);
    whole.headers = sent.headers;
    whole.source = sent.source;
    return whole;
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
    if (header_may_need_base(asked, answer->content)) {
        answer->flags &= ~(uint32_t)(FILE_SETTLED | FILE_STEADY);
        note_dependence(map, why_header_needs_base(map, asked, answer->content));
    }
    note_dependence(map, why_question_needs_base(map, asked));
    if (!answer->absent_length) return;
    /* The two paths end alike, so the absent directory is as far from the end in both. */
    size_t tail = strlen(path) - answer->absent_length, length = strlen(asked);
    answer->absent_length = tail < length ? (uint32_t)(length - tail) : 0;
}

/* Sorts them by path, as the daemon does. Nested bases can give one path two spellings. */
static void restore_files(const struct path_map *map, struct text_list files, struct buffer *out) {
    struct list_builder real = LIST_BUILDER_UP_TO(LIMIT_RESULT);
    path_map_restore_list(map, files, &real);
    buffer_sorted_set(out, &real);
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
    else if (strstr(reason, BASE_PLACEHOLDER) || strstr(reason, ANY_DIRECTORY))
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
    if (result.flags & RESULT_HAS_LABEL) buffer_text(&reply, result.label);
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
static void undo_base_rules(const struct path_map *paths, struct block **reply, struct error *err) {
    bool is_mapped = paths->uses_base_rules;
    if (!is_mapped && !paths->why_path_dependent) return;
    if (is_mapped && !*reply) restore_error(paths, err);

    struct compile_result result;
    struct outputs outputs;
    if (!*reply || !result_decode(block_slice(*reply), &result)) return;
    bool texts_are_mapped =
        is_mapped && outputs_decode(result.outputs, &outputs) && texts_have_placeholder(&outputs);
    bool files_are_mapped = is_mapped && result.files.count;
    if (!*result.reason && !texts_are_mapped && !files_are_mapped) return;
    struct block *rebuilt = rebuild_reply(paths, result, texts_are_mapped ? &outputs : NULL);
    block_unref(*reply);
    *reply = rebuilt;
    if (!rebuilt) (void)fail_memory(err);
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

/* After a lookup that found nothing, turns `next` from the real request into the one to send. */
static bool take_next_step(struct request_map *map, const struct compile_result *result,
                           struct compile_request *next) {
    if (map->step == STEP_LAST || !(result->flags & RESULT_DECLINED)) return false;
    if (map->step == STEP_LOOKUP_IN_ANY_DIR) {
        map->step = STEP_LOOKUP_IN_OWN_DIR;
        next->flags |= REQUEST_LOOKUP_ONLY;
    } else {
        map->step = STEP_LAST;
        hide_cwd(next);
    }
    return true;
}

/* Returns whether the reply is of no use, since the request depends on its real paths. */
static bool give_up_placeholders(struct request_map *map, const struct compile_result *result) {
    struct path_map *paths = &map->paths;
    struct outputs outputs;
    bool has_outputs = outputs_decode(result->outputs, &outputs);
    const char *why = paths->uses_base_rules ? paths->why_path_dependent : NULL;
    if (!why && has_outputs && paths->uses_base_rules) why = why_result_needs_base(paths, &outputs);
    if (!why && has_outputs && map->hides_cwd) why = why_result_needs_cwd(&outputs);
    if (!why) return false;
    paths->why_path_dependent = why;
    paths->uses_base_rules = map->hides_cwd = false;
    map->step = STEP_LAST;
    return true;
}

/* `next` may point into the payload that it replaces. */
static bool replace_payload(struct buffer *payload, struct compile_request next,
                            struct error *err) {
    struct buffer replacement = BUFFER_UP_TO(2 * LIMIT_REQUEST);
    request_encode(&replacement, &next);
    if (replacement.error) {
        buffer_free(&replacement);
        return fail_memory(err);
    }
    buffer_free(payload);
    *payload = replacement;
    return true;
}

bool request_map_restore_reply(struct request_map *map, struct buffer *payload,
                               struct block **reply, struct error *err) {
    struct compile_result result;
    if (map->real.size && *reply && result_decode(block_slice(*reply), &result)) {
        struct compile_request next = request_map_whole(map, payload);
        if (take_next_step(map, &result, &next) || give_up_placeholders(map, &result)) {
            block_unref(*reply);
            *reply = NULL;
            return !replace_payload(payload, next, err);
        }
    }
    undo_base_rules(&map->paths, reply, err);
    if (map->paths.temp_rule) undo_temp_rule(map->paths.temp_rule, *reply, err);
    return true;
}
