#include "client/lib/pathmap/rebase.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "client/lib/pathmap/path_dependent.h"
#include "client/lib/source.h"
#include "proto/limits.h"
#include "proto/tools/options.h"

#define TIED "tied to its base directory, because "
#define TIED_BY_DOTS TIED "a path leaves that directory by .."
#define TIED_BY_NAME TIED "it names that directory"
#define TIED_BY_WORD TIED "it mentions __FILE__ or the like"

/* NVRTC takes two headers for one if their paths are equal once ".." is cancelled, and all
 * stand-ins have the same parent. `rest` is what follows the base. */
static bool leaves_base(const char *rest) {
    for (int depth = 0; *(rest += strspn(rest, "/"));) {
        size_t length = strcspn(rest, "/");
        bool is_dots = length <= 2 && strspn(rest, ".") == length;
        depth += !is_dots ? 1 : length == 2 ? -1 : 0;
        if (depth < 0) return true;
        rest += length;
    }
    return false;
}

/* Puts in `room` the text up to `path`, and then the path with a stand-in if it has a base. */
static const char *swap(struct rebase *rebase, const char *text, const char *path,
                        struct buffer *room) {
    const char *placeholder;
    size_t length = path_map_find(&rebase->path_map, path, &placeholder);
    if (!length) return text;
    rebase->is_in_use = true;
    if (leaves_base(path + length)) rebase->path_map.why_path_dependent = TIED_BY_DOTS;
    room->size = 0;
    buffer_append(room, text, (size_t)(path - text));
    buffer_append_string(room, placeholder);
    buffer_append_string(room, path + length);
    return buffer_string(room);
}

static void swap_options(struct rebase *rebase, const struct compile_request *request,
                         struct list_builder *options) {
    struct buffer room = BUFFER_UP_TO(LIMIT_REQUEST);
    struct text_list own = request_own_options(request);
    for (struct tool_option option; option_next(&own, &option);) {
        bool is_path =
            text_equals(option.name, "include-path") || text_equals(option.name, "pre-include");
        const char *last = option.separate ? option.separate : option.text;
        if (option.separate) list_add(options, option.text);
        list_add(options, is_path ? swap(rebase, last, option.value, &room) : last);
    }
    if (room.error) options->items.error = room.error;
    buffer_free(&room);
}

static void swap_toolkit(struct rebase *rebase, const struct compile_request *request,
                         struct list_builder *options) {
    struct text_list dirs = request->options;
    while (dirs.count > request->toolkit_options) list_next(&dirs);
    const char *first = list_next(&(struct text_list){dirs.count, dirs.items});
    if (!first || !path_map_find(&rebase->path_map, first + strlen("-I"), NULL)) {
        list_add_all(options, dirs);
        return;
    }
    path_map_add_toolkit(&rebase->path_map, dirs);
    add_toolkit_placeholders(options, dirs.count);
    rebase->is_in_use = true;
}

/* Text that could make a value of a stand-in, or be taken for one in the log. */
static bool sees_paths(struct slice text) {
    return mentions_file_name(text) || slice_contains(text, "source_location") ||
           slice_contains(text, BASE_PLACEHOLDER);
}

static const char *tie_in_request(const struct path_map *path_map,
                                  const struct compile_request *real,
                                  const struct compile_request *swapped) {
    if (options_traits(real->options) & (OPTION_EMBEDS_PATHS | OPTION_REPORT | OPTION_UNKNOWN))
        return TIED "the options may embed paths";
    /* An anonymous namespace is named after the last part of the program's name. */
    const char *rest = real->name + path_map_find(path_map, real->name, NULL);
    if (!rest[strspn(rest, "/")] || bases_are_named(path_map, swapped->options.items))
        return TIED_BY_NAME;
    if (sees_paths(real->options.items) || strstr(real->name, BASE_PLACEHOLDER))
        return TIED_BY_WORD;
    /* An in-memory header is found by the letters of an #include, so its name cannot be swapped. */
    const struct slice texts[] = {slice_of_text(real->source), real->expressions.items,
                                  real->headers.items};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (sees_paths(texts[i])) return TIED_BY_WORD;
        if (bases_are_named(path_map, texts[i])) return TIED_BY_NAME;
    }
    return NULL;
}

static void trade_payloads(struct rebase *rebase, struct buffer *payload) {
    struct buffer other = rebase->spare;
    rebase->spare = *payload;
    *payload = other;
}

bool rebase_request(struct rebase *rebase, const struct compile_request *request,
                    struct buffer *payload, struct error *err) {
    if (request->flags & REQUEST_NO_CACHE) return true;
    *rebase = (struct rebase){path_map_of_base_dirs(request), .spare = BUFFER_UP_TO(LIMIT_REQUEST)};
    struct buffer name = BUFFER_UP_TO(LIMIT_REQUEST);
    struct list_builder options = LIST_BUILDER_UP_TO(LIMIT_REQUEST);
    struct compile_request swapped = *request;
    swapped.name = swap(rebase, request->name, request->name, &name);
    swap_options(rebase, request, &options);
    swap_toolkit(rebase, request, &options);
    swapped.options = list_built(&options);
    if (rebase->is_in_use && !rebase->path_map.why_path_dependent)
        rebase->path_map.why_path_dependent = tie_in_request(&rebase->path_map, request, &swapped);
    rebase->is_in_use &= !rebase->path_map.why_path_dependent;
    if (rebase->is_in_use) {
        request_encode(&rebase->spare, &swapped);
        trade_payloads(rebase, payload);
    }
    bool ok = is_within_limit(&rebase->path_map.pairs.items, err) && is_within_limit(&name, err) &&
              is_within_limit(&options.items, err) && is_within_limit(payload, err);
    list_builder_free(&options);
    buffer_free(&name);
    return ok;
}

/* Nearly every compile reads some of these, and they only put the path in messages, as strings. */
static bool is_cuda_library(const char *path) {
    static const char *const dirs[] = {"/cuda/std/", "/cub/", "/thrust/", "/crt/"};
    for (size_t i = 0; i < COUNT_OF(dirs); i++)
        if (strstr(path, dirs[i])) return true;
    return false;
}

/* The daemon does not ask again for the bytes of a settled file. So one that ties a request is
 * never called settled, and all get another device than in requests without stand-ins, which call
 * it so. */
void rebase_answer(struct path_map *path_map, const char *asked, const char *path,
                   struct file_answer *answer) {
    if (!answer->status.error) answer->status.device = ~answer->status.device;
    if (answer->content.size && !is_cuda_library(asked) && sees_paths(answer->content)) {
        answer->flags &= ~(uint32_t)(FILE_SETTLED | FILE_STEADY);
        path_map->why_path_dependent = TIED "a header mentions __FILE__ or the like";
    }
    const char *number = text_after(asked, BASE_PLACEHOLDER);
    if (number && leaves_base(number + strcspn(number, "/")))
        path_map->why_path_dependent = TIED_BY_DOTS;
    /* By that path it may mean the program itself, which NVRTC now knows by another. */
    if (!number && path_map_find(path_map, asked, NULL))
        path_map->why_path_dependent = TIED "a header names that directory";
    /* The two paths end alike. */
    size_t tail = strlen(path) - answer->absent_length, length = strlen(asked);
    if (answer->absent_length)
        answer->absent_length = tail < length ? (uint32_t)(length - tail) : 0;
}

static int by_text(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* In the daemon's order, which is by path. Nested bases can give one path two spellings. */
static void restore_files(const struct path_map *path_map, struct text_list files,
                          struct buffer *out) {
    struct list_builder real = LIST_BUILDER_UP_TO(LIMIT_RESULT), sorted = real;
    path_map_restore_list(path_map, files, &real);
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

static void restore_outputs(const struct path_map *path_map, struct outputs outputs,
                            struct buffer *out) {
    struct buffer log = BUFFER_UP_TO(LIMIT_RESULT), advice = log;
    path_map_restore(path_map, outputs_whole_log(&outputs), &log);
    outputs.advice = path_map_restore_text(path_map, outputs.advice, &advice);
    if (log.error || advice.error) {
        out->error = BUFFER_OUT_OF_MEMORY;
    } else {
        outputs.log = (const char *)log.at;
        outputs.log_excess = log.size - 1 - strlen(outputs.log);
        outputs_encode(out, &outputs);
    }
    buffer_free(&advice);
    buffer_free(&log);
}

static bool log_has_stray_mark(const char *log) {
    for (const char *at = log; (at = strstr(at, BASE_PLACEHOLDER)); at++)
        if (!log_has_path_at(log, at)) return true;
    return false;
}

/* A comparison with the entry that has the stand-ins would only puzzle. */
static void word_reason(const struct path_map *path_map, const char *reason, struct buffer *out) {
    if (!path_map->why_path_dependent)
        path_map_restore(path_map, slice_of_text(reason), out);
    else if (strstr(reason, BASE_PLACEHOLDER))
        buffer_append_string(out, path_map->why_path_dependent);
    else
        text_append(out, "%s; %s", reason, path_map->why_path_dependent);
}

/* `outputs` is NULL if they are to stay as they are. */
static struct block *rewrite(const struct path_map *path_map, struct compile_result result,
                             const struct outputs *outputs) {
    struct buffer whole = BUFFER_UP_TO(2 * LIMIT_RESULT), reason = whole, restored = whole;
    word_reason(path_map, result.reason, &reason);
    result.reason = buffer_string(&reason);
    if (outputs) restore_outputs(path_map, *outputs, &restored);
    if (outputs) result.outputs = buffer_slice(&restored);
    result_encode_head(&whole, &result);
    buffer_append(&whole, result.outputs.at, result.outputs.size);
    if ((result.flags & RESULT_LISTS_FILES) && path_map->why_path_dependent)
        buffer_list(&whole, result.files);
    else if (result.flags & RESULT_LISTS_FILES)
        restore_files(path_map, result.files, &whole);
    struct block *block =
        whole.error || reason.error || restored.error ? NULL : block_copy(buffer_slice(&whole));
    buffer_free(&restored);
    buffer_free(&reason);
    buffer_free(&whole);
    return block;
}

static void restore_error(const struct path_map *path_map, struct error *err) {
    struct buffer room = BUFFER_UP_TO(LIMIT_REQUEST);
    const char *text = path_map_restore_text(path_map, err->text, &room);
    if (!room.error) error_set(err, err->code, "%s", text);
    buffer_free(&room);
}

bool rebase_reply(struct rebase *rebase, struct buffer *payload, struct block **reply,
                  struct error *err) {
    struct path_map *path_map = &rebase->path_map;
    bool had_placeholders = rebase->is_in_use;
    if (!had_placeholders && !path_map->why_path_dependent) return true;
    if (had_placeholders) trade_payloads(rebase, payload);
    rebase->is_in_use = false;
    if (!*reply && had_placeholders) restore_error(path_map, err);

    /* What is malformed is left for the caller to find so. */
    struct compile_result result;
    struct outputs outputs;
    if (!*reply || !result_decode(block_slice(*reply), &result)) return true;
    bool has_outputs = had_placeholders && outputs_decode(result.outputs, &outputs);
    if (has_outputs && !path_map->why_path_dependent &&
        code_holds(&outputs, BASE_PLACEHOLDER, strlen(BASE_PLACEHOLDER)))
        path_map->why_path_dependent = TIED "its code holds the path";
    if (has_outputs && !path_map->why_path_dependent && log_has_stray_mark(outputs.log))
        path_map->why_path_dependent = TIED "its log has text that could be taken for the path";
    if (had_placeholders && path_map->why_path_dependent) {
        block_unref(*reply);
        *reply = NULL;
        return false;
    }
    bool in_log = has_outputs && (slice_contains(outputs_whole_log(&outputs), BASE_PLACEHOLDER) ||
                                  strstr(outputs.advice, BASE_PLACEHOLDER));
    if (!*result.reason && !in_log && !(had_placeholders && result.files.count)) return true;
    struct block *rewritten = rewrite(path_map, result, in_log ? &outputs : NULL);
    block_unref(*reply);
    if (!(*reply = rewritten)) (void)fail_memory(err);
    return true;
}

void rebase_free(struct rebase *rebase) {
    list_builder_free(&rebase->path_map.pairs);
    buffer_free(&rebase->spare);
}
