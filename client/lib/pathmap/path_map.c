#include "client/lib/pathmap/path_map.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/fs.h"
#include "base/settings.h"
#include "base/text.h"
#include "proto/limits.h"

#define FILL '~'

/* NVRTC tidies or escapes other paths, so its output would differ by more than the placeholder. */
static bool can_have_placeholder(const char *path) {
    return *path == '/' && !strstr(path, "//") && !strstr(path, "/./") && !strstr(path, "/../") &&
           !strpbrk(path, "\\\"\n");
}

static bool is_preceded_by(const char *start, const char *at, const char *text) {
    size_t length = strlen(text);
    return (size_t)(at - start) >= length && memcmp(at - length, text, length) == 0;
}

/* NVRTC puts a caret under each line of source that it quotes. */
static bool is_in_quoted_line(const char *at) {
    const char *end = strchrnul(at, '\n');
    return *end && text_after(end + 1 + strspn(end + 1, " \t"), "^\n");
}

bool log_has_path_at(const char *log, const char *at) {
    if (is_in_quoted_line(at)) return false;
    if (at == log || at[-1] == '\n' || is_preceded_by(log, at, " in the compilation of \""))
        return true;
    if (!is_preceded_by(log, at, " of ")) return false;
    at -= strlen(" of ");
    while (at > log && at[-1] >= '0' && at[-1] <= '9') at--;
    return is_preceded_by(log, at, " at line ");
}

/* Base rules. */

static bool is_file_name_char(char byte) {
    int letter = text_fold(byte);
    return (letter >= 'a' && letter <= 'z') || (uint8_t)byte >= 0x80 ||
           (byte && strchr("0123456789_-.+", byte));
}

/* /a/b is named in -I/a/b/c, but not in /a/bc or x/a/b. */
static bool names_dir(struct slice text, const char *dir) {
    const char *start = (const char *)text.at;
    size_t length = strlen(dir);
    for (size_t at = 0; at < text.size; at++) {
        const char *found = memmem(start + at, text.size - at, dir, length);
        if (!found) break;
        at = (size_t)(found - start);
        bool starts_path =
            !at || !is_file_name_char(found[-1]) || is_preceded_by(start, found, "-I");
        bool ends_name = at + length == text.size || !is_file_name_char(found[length]);
        if (starts_path && ends_name) return true;
    }
    return false;
}

static void add_placeholder(struct list_builder *list, const char *prefix, uint32_t number,
                            const char *suffix) {
    char text[64];
    text_format(text, sizeof text, "%s%u%s", prefix, number, suffix);
    list_add(list, text);
}

/* NVRTC trims the blanks at the end of an option. */
static bool can_be_base(const char *dir) {
    return can_have_placeholder(dir) && !strchr("/ \t", dir[strlen(dir) - 1]);
}

static void add_base_rule(struct path_map *map, uint32_t number, const char *suffix,
                          const char *dir) {
    if (!can_be_base(dir)) return;
    add_placeholder(&map->base_rules, BASE_PLACEHOLDER, number, suffix);
    list_add(&map->base_rules, dir);
}

/* Each placeholder has exactly one real spelling, which is the one that goes back into the log. */
static void add_spellings(struct path_map *map, uint32_t number, const char *given,
                          const struct compile_request *request) {
    char resolved[PATH_MAX];
    if (!realpath(given, resolved)) {
        if (errno == ENOMEM) map->base_rules.items.error = BUFFER_OUT_OF_MEMORY;
        return;
    }
    bool has_two = can_have_placeholder(given) && !text_equals(given, resolved);
    bool uses_given = has_two && (names_dir(slice_of_text(request->name), given) ||
                                  names_dir(request->options.items, given));
    add_base_rule(map, number, "", uses_given ? given : resolved);
    if (has_two) add_base_rule(map, number, "b", uses_given ? resolved : given);
}

struct path_map path_map_of_base_dirs(const struct compile_request *request) {
    struct path_map map = {.base_rules = LIST_BUILDER_UP_TO(LIMIT_REQUEST),
                           .uses_base_rules = true};
    const char *rest = setting_text(SETTING_BASE_DIRS);
    for (uint32_t number = 1; rest && *rest; number++) {
        size_t length = strcspn(rest, ":"), trimmed = length;
        while (trimmed && rest[trimmed - 1] == '/') trimmed--;
        char given[PATH_MAX];
        if (text_format(given, sizeof given, "%.*s", (int)trimmed, rest))
            add_spellings(&map, number, given, request);
        rest += length;
        if (*rest == ':') rest++;
    }
    return map;
}

void path_map_free(struct path_map *map) {
    list_builder_free(&map->base_rules);
}

void path_map_add_toolkit(struct path_map *map, struct text_list include_options) {
    for (uint32_t number = 1; include_options.count; number++) {
        add_placeholder(&map->base_rules, TOOLKIT_PLACEHOLDER, number, "");
        list_add(&map->base_rules, list_next(&include_options) + strlen("-I"));
    }
}

void add_toolkit_placeholders(struct list_builder *options, uint32_t count) {
    for (uint32_t number = 1; number <= count; number++)
        add_placeholder(options, "-I" TOOLKIT_PLACEHOLDER, number, "");
}

void path_map_add_bundled(struct path_map *map, const char *dir) {
    char trimmed[PATH_MAX];
    size_t length = strlen(dir);
    while (length && dir[length - 1] == '/') length--;
    if (!text_format(trimmed, sizeof trimmed, "%.*s", (int)length, dir) || !can_be_base(trimmed) ||
        text_ends_with(trimmed, "/.") || text_ends_with(trimmed, "/.."))
        return;
    list_add(&map->base_rules, BUNDLED_PLACEHOLDER);
    list_add(&map->base_rules, trimmed);
}

size_t path_map_find(const struct path_map *map, const char *path, const char **ret_placeholder) {
    size_t longest = 0;
    for (struct text_list rules = list_built(&map->base_rules); rules.count;) {
        const char *placeholder = list_next(&rules), *rest = text_after(path, list_next(&rules));
        if (!rest || (*rest && *rest != '/') || (size_t)(rest - path) <= longest) continue;
        longest = (size_t)(rest - path);
        if (ret_placeholder) *ret_placeholder = placeholder;
    }
    return longest;
}

bool path_map_base_is_named_in(const struct path_map *map, struct slice text) {
    for (struct text_list rules = list_built(&map->base_rules); list_next(&rules);)
        if (names_dir(text, list_next(&rules))) return true;
    return false;
}

/* Appends the directory of the placeholder that starts `text`; returns the placeholder's length. */
static size_t restore_first(const struct path_map *map, struct slice text, struct buffer *out) {
    for (struct text_list rules = list_built(&map->base_rules); rules.count;) {
        const char *placeholder = list_next(&rules), *dir = list_next(&rules);
        size_t length = strlen(placeholder);
        if (!slice_starts_with(text, placeholder, length)) continue;
        /* /kiln-base-1 is also the start of /kiln-base-12 and of /kiln-base-1b. */
        if (length < text.size && text.at[length] && strchr("0123456789b", text.at[length]))
            continue;
        buffer_append_string(out, dir);
        return length;
    }
    buffer_append_string(out, BASE_PLACEHOLDER);
    return strlen(BASE_PLACEHOLDER);
}

void path_map_restore(const struct path_map *map, struct slice text, struct buffer *out) {
    for (struct reader in = reader_of(text); in.left;) {
        const uint8_t *found = memmem(in.at, in.left, BASE_PLACEHOLDER, strlen(BASE_PLACEHOLDER));
        struct slice before = reader_take(&in, found ? (size_t)(found - in.at) : in.left);
        buffer_append(out, before.at, before.size);
        if (found) reader_take(&in, restore_first(map, (struct slice){in.at, in.left}, out));
    }
}

const char *path_map_restore_text(const struct path_map *map, const char *text,
                                  struct buffer *out) {
    out->size = 0;
    path_map_restore(map, slice_of_text(text), out);
    return buffer_string(out);
}

void path_map_restore_list(const struct path_map *map, struct text_list texts,
                           struct list_builder *out) {
    struct buffer text = BUFFER_UP_TO(out->items.limit);
    while (texts.count) list_add(out, path_map_restore_text(map, list_next(&texts), &text));
    if (text.error) out->items.error = text.error;
    buffer_free(&text);
}

/* The temporary rule. */

static size_t base_length_of(const char *path) {
    struct path_map map = path_map_of_base_dirs(&(struct compile_request){.name = path});
    size_t length = path_map_find(&map, path, NULL);
    path_map_free(&map);
    return length;
}

static bool is_under(const char *path, size_t base_length, const char *dir, bool in_subdir) {
    size_t length = dir ? strlen(dir) : 0;
    while (length && dir[length - 1] == '/') length--;
    return length && length >= base_length && strncmp(path, dir, length) == 0 &&
           path[length] == '/' && (!in_subdir || strchr(path + length + 1, '/'));
}

/* Tries the directories that C and Python would choose. A base directory inside one of them does
 * not count as temporary. */
static bool is_temporary(const char *path, size_t base_length, bool in_subdir) {
    static const char *const variables[] = {"TMPDIR", "TEMP", "TMP"};
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        if (is_under(path, base_length, env_text(variables[i]), in_subdir)) return true;
    return is_under(path, base_length, P_tmpdir, in_subdir);
}

bool path_is_temporary(const char *path) {
    return *path == '/' && is_temporary(path, base_length_of(path), false);
}

bool temp_rule_find(const char *name, struct temp_rule *ret_rule) {
    size_t start = base_length_of(name);
    if (!can_have_placeholder(name) || !is_temporary(name, start, true) ||
        !text_format(ret_rule->placeholder, sizeof ret_rule->placeholder, "%s", name))
        return false;
    ret_rule->name = name;
    ret_rule->start = start;
    ret_rule->dir_length = path_dir_length(name + start) - 1;
    for (size_t i = start; i < start + ret_rule->dir_length; i++)
        if (name[i] != '/') ret_rule->placeholder[i] = FILL;
    return true;
}

struct slice temp_rule_root(const struct temp_rule *rule) {
    const char *filled = rule->placeholder + rule->start;
    return (struct slice){(const uint8_t *)filled, 1 + strcspn(filled + 1, "/")};
}

/* Restores the whole name if `text` starts with it, else as many whole directories as match. */
static void restore_temp_at(const struct temp_rule *rule, char *text) {
    const char *filled = rule->placeholder + rule->start;
    size_t length = 0;
    for (size_t i = 0; i < rule->dir_length && text[i] == filled[i]; i++)
        if (filled[i + 1] == '/' && text[i + 1] != FILL) length = i + 1;
    if (text_after(text, filled)) length = strlen(filled);
    memcpy(text, rule->name + rule->start, length);
}

void temp_rule_restore_path(const struct temp_rule *rule, char *path) {
    const char *base_number = text_after(path, BASE_PLACEHOLDER);
    if (rule->start && base_number)
        restore_temp_at(rule, strchrnul(base_number, '/'));
    else if (strncmp(path, rule->name, rule->start) == 0)
        restore_temp_at(rule, path + rule->start);
}

void temp_rule_restore_log(const struct temp_rule *rule, char *log) {
    const char *end = log + strlen(log);
    size_t length = rule->start + temp_rule_root(rule).size;
    for (char *at = log; (at = memmem(at, (size_t)(end - at), rule->placeholder, length)); at++)
        if (log_has_path_at(log, at)) restore_temp_at(rule, at + rule->start);
}

void temp_rule_restore_message(const struct temp_rule *rule, char *message) {
    for (char *at = message; (at = strchr(at, '/')); at++) restore_temp_at(rule, at);
}
