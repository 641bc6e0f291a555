#include "client/lib/pathmap/path_dependent.h"

#include <string.h>

#include "base/text.h"
#include "proto/tools/options.h"

#define NEEDS_BASE "tied to its base directory, because "
#define NAMES_BASE NEEDS_BASE "it names that directory"
#define SEES_BASE NEEDS_BASE "it mentions __FILE__ or the like"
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
const char *why_path_needs_base(const char *rest) {
    for (int depth = 0; *(rest += strspn(rest, "/"));) {
        size_t length = strcspn(rest, "/"), dots = strspn(rest, ".");
        if (length == 2 && dots == 2)
            depth--;
        else if (length != 1 || dots != 1)
            depth++;
        if (depth < 0) return NEEDS_BASE "a path leaves that directory by ..";
        rest += length;
    }
    return NULL;
}

const char *why_request_needs_base(const struct path_map *map, const struct compile_request *real,
                                   struct text_list mapped_options) {
    if (options_traits(real->options) & (OPTION_EMBEDS_PATHS | OPTION_REPORT | OPTION_UNKNOWN))
        return NEEDS_BASE "the options may embed paths";
    /* An anonymous namespace is named after the last part of the program's name. */
    const char *rest = real->name + path_map_find(map, real->name, NULL);
    bool name_is_base = !rest[strspn(rest, "/")];
    if (name_is_base || path_map_base_is_named_in(map, mapped_options.items)) return NAMES_BASE;
    if (may_see_base(real->options.items) || strstr(real->name, BASE_PLACEHOLDER)) return SEES_BASE;
    /* An in-memory header is found by the letters of an #include, so its name cannot be mapped. */
    const struct slice texts[] = {slice_of_text(real->source), real->expressions.items,
                                  real->headers.items};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (may_see_base(texts[i])) return SEES_BASE;
        if (path_map_base_is_named_in(map, texts[i])) return NAMES_BASE;
    }
    return NULL;
}

const char *why_header_needs_base(const char *path, struct slice content) {
    /* Nearly every compile reads some of these, and they only put the path in messages. */
    static const char *const cuda_libraries[] = {"/cuda/std/", "/cub/", "/thrust/", "/crt/"};
    if (!content.size) return NULL;
    for (size_t i = 0; i < COUNT_OF(cuda_libraries); i++)
        if (strstr(path, cuda_libraries[i])) return NULL;
    return may_see_base(content) ? NEEDS_BASE "a header mentions __FILE__ or the like" : NULL;
}

const char *why_question_needs_base(const struct path_map *map, const char *asked) {
    const char *base_number = text_after(asked, BASE_PLACEHOLDER);
    if (base_number) return why_path_needs_base(strchrnul(base_number, '/'));
    /* A header that uses a real path may mean the program, which NVRTC knows by another path. */
    return path_map_find(map, asked, NULL) ? NEEDS_BASE "a header names that directory" : NULL;
}

const char *why_result_needs_base(const struct outputs *outputs) {
    if (code_contains(outputs, BASE_PLACEHOLDER, strlen(BASE_PLACEHOLDER)))
        return NEEDS_BASE "its code holds the path";
    for (const char *at = outputs->log; (at = strstr(at, BASE_PLACEHOLDER)); at++)
        if (!log_has_path_at(outputs->log, at))
            return NEEDS_BASE "its log has text that could be taken for the path";
    return NULL;
}

const char *why_request_needs_temp_dir(const struct temp_rule *rule,
                                       const struct compile_request *real) {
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
