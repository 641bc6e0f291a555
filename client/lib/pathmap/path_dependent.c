#include "client/lib/pathmap/path_dependent.h"

#include <string.h>

#include "base/text.h"
#include "proto/placeholder_cwd.h"
#include "proto/tools/options.h"

#define NEEDS_BASE(map, cause)                                                         \
    ((map)->is_only_bundled ? "tied to its bundled headers' directory, because " cause \
                            : "tied to its base directory, because " cause)
#define NAMES_BASE(map) NEEDS_BASE(map, "it names that directory")
#define SEES_BASE(map) NEEDS_BASE(map, "it mentions __FILE__ or the like")
#define NEEDS_TEMP_DIR "tied to its temporary directory, because "

static bool contains(struct slice text, const void *part, size_t length) {
    return text.size && memmem(text.at, text.size, part, length);
}

static bool mentions_file_macro(struct slice text) {
    return slice_contains(text, "__FILE__") || slice_contains(text, "__BASE_FILE__") ||
           slice_contains(text, "__builtin_FILE");
}

/* Text that could make a value of a base placeholder, or be taken for one in the log. */
static bool may_see_base(struct slice text) {
    return mentions_file_macro(text) || slice_contains(text, "source_location") ||
           slice_contains(text, BASE_PLACEHOLDER);
}

/* For a text of the caller's own. Its __FILE__ is never in the toolkit. */
static bool own_text_may_see_base(const struct path_map *map, struct slice text) {
    return map->is_only_toolkit ? slice_contains(text, BASE_PLACEHOLDER) : may_see_base(text);
}

/* Whether `word` occurs with none of the letters of `unless_after` just before it. */
static bool mentions(struct slice text, const char *word, const char *unless_after) {
    if (!text.size) return false;
    const uint8_t *end = text.at + text.size, *at = text.at;
    for (; (at = memmem(at, (size_t)(end - at), word, strlen(word))); at++)
        if (at == text.at || !at[-1] || !strchr(unless_after, at[-1])) return true;
    return false;
}

/* As CCCL_ENABLE_ASSERTIONS, DEBUG and _CG_DEBUG do in NVIDIA's headers. */
static bool may_turn_on_asserts(struct slice text) {
    return slice_contains(text, "_ASSERTIONS") || mentions(text, "DEBUG", "N");
}

static bool makes_lto_ir(struct text_list options) {
    return options_traits(options) & OPTION_MAKES_LTO_IR;
}

bool ir_may_have_placeholders(const struct compile_request *real) {
    if (!(real->flags & REQUEST_PCH) || (real->flags & REQUEST_NO_CACHE) ||
        slice_contains(real->environment.items, "NVRTC_APPEND_FLAGS="))
        return false;
    struct text_list options = real->options;
    for (struct tool_option option; option_next(&options, &option);) {
        if ((option.traits & OPTION_MAKES_LTO_IR) || text_equals(option.name, "gen-opt-lto"))
            continue;
        if (option.traits & (OPTION_EMBEDS_PATHS | OPTION_REPORT | OPTION_UNKNOWN)) return false;
    }
    return makes_lto_ir(real->options);
}

bool ir_hides_asserts(const struct compile_request *real) {
    bool has_ndebug = false;
    struct text_list options = real->options;
    for (struct tool_option option; option_next(&options, &option);) {
        const char *rest = text_after(option.value, "NDEBUG");
        if (!(option.traits & OPTION_MACRO) || !rest || (*rest && *rest != '=')) continue;
        has_ndebug = text_equals(option.name, "define-macro");
        if (!has_ndebug) break;
    }
    return makes_lto_ir(real->options) && (!has_ndebug || strstr(real->source, "NDEBUG"));
}

/* Whether any kind of code has these bytes as data. PTX spells a string as a list of numbers. */
static bool code_contains(const struct outputs *outputs, const char *text, size_t length) {
    char numbers[128] = "";
    for (size_t i = 0; i < min_u64(length, 20); i++)
        text_format(numbers + strlen(numbers), 8, "%d, ", text[i]);
    if (slice_contains(outputs->code[CODE_PTX], numbers)) return true;
    for (int kind = 0; kind < CODE_KIND_COUNT; kind++)
        if (contains(outputs->code[kind], text, length)) return true;
    return false;
}

/* NVRTC takes two headers for one if their paths are equal once ".." is cancelled, and all base
 * placeholders have the same parent. */
const char *why_path_needs_base(const struct path_map *map, const char *rest) {
    for (int depth = 0; *(rest += strspn(rest, "/"));) {
        size_t length = strcspn(rest, "/"), dots = strspn(rest, ".");
        if (length == 2 && dots == 2)
            depth--;
        else if (length != 1 || dots != 1)
            depth++;
        if (depth < 0) return NEEDS_BASE(map, "a path leaves that directory by ..");
        rest += length;
    }
    return NULL;
}

static const char *why_options_need_base(const struct path_map *map,
                                         const struct compile_request *real) {
    if (!(options_traits(real->options) & (OPTION_EMBEDS_PATHS | OPTION_REPORT | OPTION_UNKNOWN)))
        return NULL;
    if (!map->is_only_bundled || !ir_may_have_placeholders(real))
        return NEEDS_BASE(map, "the options may embed paths");
    if (may_turn_on_asserts(real->options.items) ||
        may_turn_on_asserts(slice_of_text(real->source)))
        return NEEDS_BASE(map, "it may turn on the headers' assertions, which hold their paths");
    return NULL;
}

const char *why_request_needs_base(const struct path_map *map, const struct compile_request *real,
                                   struct text_list mapped_options) {
    const char *why = why_options_need_base(map, real);
    if (why) return why;
    /* An anonymous namespace is named after the last part of the program's name. */
    const char *rest = real->name + path_map_find(map, real->name, NULL);
    bool name_is_base = !rest[strspn(rest, "/")];
    if (name_is_base || path_map_base_is_named_in(map, mapped_options.items))
        return NAMES_BASE(map);
    /* The checks for bundled headers assume that the program is not among them. */
    if (map->is_only_bundled && rest != real->name) return NAMES_BASE(map);
    if (may_see_base(real->options.items) || strstr(real->name, BASE_PLACEHOLDER))
        return SEES_BASE(map);
    /* An in-memory header is found by the letters of an #include, so its name cannot be mapped. Its
     * __FILE__ is never among the bundled headers, which spares their users a scan of megabytes. */
    const struct slice texts[] = {slice_of_text(real->source), real->expressions.items,
                                  map->is_only_bundled ? (struct slice){0} : real->headers.items};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (own_text_may_see_base(map, texts[i])) return SEES_BASE(map);
        if (path_map_base_is_named_in(map, texts[i])) return NAMES_BASE(map);
    }
    return NULL;
}

static bool is_bundled_with_assert(const char *asked, struct slice content) {
    /* These have the word only in comments, or under a macro that may_turn_on_asserts finds. */
    static const char *const harmless[] = {"/cccl/cuda/__", "/cooperative_groups/details/info.h",
                                           "/cuda_pipeline_helpers.h", "/cuda_awbarrier_helpers.h"};
    const char *rest = text_after(asked, BUNDLED_PLACEHOLDER);
    if (!rest) return false;
    for (size_t i = 0; i < COUNT_OF(harmless); i++)
        if (text_after(rest, harmless[i])) return false;
    return mentions(content, "assert(", "_" LETTERS);
}

bool header_may_need_base(const char *asked, struct slice content) {
    /* Nearly every compile reads some of these, and they only put the path in messages. */
    static const char *const libraries[] = {"/cuda/std/", "/cub/", "/thrust/", "/crt/",
                                            (DEVICE_DIR "/")};
    if (!content.size) return false;
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        if (strstr(asked, libraries[i])) return false;
    return may_see_base(content) || is_bundled_with_assert(asked, content);
}

const char *why_header_needs_base(const struct path_map *map, const char *asked,
                                  struct slice content) {
    bool maps_only_nvidia_headers = map->is_only_bundled || map->is_only_toolkit;
    if (maps_only_nvidia_headers && !text_after(asked, BASE_PLACEHOLDER)) return NULL;
    if (may_see_base(content)) return NEEDS_BASE(map, "a header mentions __FILE__ or the like");
    return map->hides_asserts ? NEEDS_BASE(map, "a header there has an assert") : NULL;
}

const char *why_question_needs_base(const struct path_map *map, const char *asked) {
    const char *base_number = text_after(asked, BASE_PLACEHOLDER);
    if (base_number) return why_path_needs_base(map, strchrnul(base_number, '/'));
    /* A header that uses a real path may mean the program, which NVRTC knows by another path. */
    if (!path_map_find(map, asked, NULL)) return NULL;
    return NEEDS_BASE(map, "a header names that directory");
}

const char *why_result_needs_base(const struct path_map *map, const struct outputs *outputs) {
    if (code_contains(outputs, BASE_PLACEHOLDER, strlen(BASE_PLACEHOLDER)))
        return NEEDS_BASE(map, "its code holds the path");
    for (const char *at = outputs->log; (at = strstr(at, BASE_PLACEHOLDER)); at++)
        if (!log_has_path_at(outputs->log, at))
            return NEEDS_BASE(map, "its log has text that could be taken for the path");
    return NULL;
}

const char *why_request_needs_temp_dir(const struct temp_rule *rule,
                                       const struct compile_request *real) {
    /* Even in LTO IR the name matters: the linker's warnings quote it. */
    if (options_traits(real->options) & OPTION_EMBEDS_PATHS)
        return NEEDS_TEMP_DIR "the options embed paths";
    struct slice root = temp_rule_root(rule);
    const struct slice texts[] = {slice_of_text(real->source), real->options.items,
                                  real->expressions.items, real->headers.items};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (mentions_file_macro(texts[i])) return NEEDS_TEMP_DIR "it mentions __FILE__";
        if (contains(texts[i], rule->name + rule->start, rule->dir_length) ||
            contains(texts[i], root.at, root.size))
            return NEEDS_TEMP_DIR "it names that directory";
    }
    return NULL;
}

const char *why_result_needs_temp_dir(const struct temp_rule *rule, const struct outputs *outputs) {
    struct slice root = temp_rule_root(rule);
    if (code_contains(outputs, (const char *)root.at, root.size + strlen("/")))
        return NEEDS_TEMP_DIR "its code holds the name";
    if (contains(slice_of_text(outputs->log), root.at, root.size))
        return NEEDS_TEMP_DIR "its log has text that could be taken for the name";
    return NULL;
}

const char *why_result_needs_cwd(const struct outputs *outputs) {
    if (!strstr(outputs->log, PLACEHOLDER_CWD_MARK)) return NULL;
    return "tied to its working directory, because its log names that directory";
}
