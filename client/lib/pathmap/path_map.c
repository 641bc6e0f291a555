#include "client/lib/pathmap/path_map.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/settings.h"
#include "base/text.h"
#include "client/lib/pathmap/path_dependent.h"
#include "proto/limits.h"

static bool is_in_name(uint8_t byte) {
    int letter = text_fold((char)byte);
    return (letter >= 'a' && letter <= 'z') || byte >= 0x80 ||
           (byte && strchr("0123456789_-.+", byte));
}

/* /a/b is not in /a/bc, nor in x/a/b. */
static bool names_dir(struct slice text, const char *dir) {
    size_t length = strlen(dir);
    for (size_t at = 0; at + length <= text.size; at++) {
        const uint8_t *found = memmem(text.at + at, text.size - at, dir, length);
        if (!found) break;
        at = (size_t)(found - text.at);
        bool starts = !at || !is_in_name(found[-1]) || (at > 1 && memcmp(found - 2, "-I", 2) == 0);
        if (starts && (at + length == text.size || !is_in_name(found[length]))) return true;
    }
    return false;
}

static void add(struct path_map *path_map, size_t number, const char *suffix, const char *dir) {
    char placeholder[64];
    /* NVRTC trims the blanks at the end of an option. */
    if (!path_suits_placeholder(dir) || strchr("/ \t", dir[strlen(dir) - 1])) return;
    text_format(placeholder, sizeof placeholder, BASE_PLACEHOLDER "%zu%s", number, suffix);
    list_add(&path_map->pairs, placeholder);
    list_add(&path_map->pairs, dir);
}

static void add_spellings(struct path_map *path_map, size_t number, const char *given,
                          const struct compile_request *request) {
    char resolved[PATH_MAX];
    if (!realpath(given, resolved)) {
        if (errno == ENOMEM) path_map->pairs.items.error = BUFFER_OUT_OF_MEMORY;
        return;
    }
    bool has_two = path_suits_placeholder(given) && !text_equals(given, resolved);
    bool given_leads = has_two && (names_dir(slice_of_text(request->name), given) ||
                                   names_dir(request->options.items, given));
    add(path_map, number, "", given_leads ? given : resolved);
    if (has_two) add(path_map, number, "b", given_leads ? resolved : given);
}

struct path_map path_map_of_base_dirs(const struct compile_request *request) {
    struct path_map path_map = {.pairs = LIST_BUILDER_UP_TO(LIMIT_REQUEST)};
    const char *rest = setting_text(SETTING_BASE_DIRS);
    for (size_t number = 1; rest && *rest; number++) {
        size_t whole = strcspn(rest, ":"), length = whole;
        while (length && rest[length - 1] == '/') length--;
        char given[PATH_MAX];
        if (text_format(given, sizeof given, "%.*s", (int)length, rest))
            add_spellings(&path_map, number, given, request);
        rest += whole + (rest[whole] == ':');
    }
    return path_map;
}

static void add_numbered(struct list_builder *list, const char *start, uint32_t number) {
    char text[64];
    text_format(text, sizeof text, "%s%u", start, number);
    list_add(list, text);
}

void path_map_add_toolkit(struct path_map *path_map, struct text_list dirs) {
    for (uint32_t number = 1; dirs.count; number++) {
        add_numbered(&path_map->pairs, TOOLKIT_PLACEHOLDER, number);
        list_add(&path_map->pairs, list_next(&dirs) + strlen("-I"));
    }
}

void add_toolkit_placeholders(struct list_builder *options, uint32_t count) {
    for (uint32_t number = 1; number <= count; number++)
        add_numbered(options, "-I" TOOLKIT_PLACEHOLDER, number);
}

size_t path_map_find(const struct path_map *path_map, const char *path,
                     const char **ret_placeholder) {
    size_t longest = 0;
    for (struct text_list pairs = list_built(&path_map->pairs); pairs.count;) {
        const char *placeholder = list_next(&pairs), *rest = text_after(path, list_next(&pairs));
        if (!rest || (*rest && *rest != '/') || (size_t)(rest - path) <= longest) continue;
        longest = (size_t)(rest - path);
        if (ret_placeholder) *ret_placeholder = placeholder;
    }
    return longest;
}

bool bases_are_named(const struct path_map *path_map, struct slice text) {
    for (struct text_list pairs = list_built(&path_map->pairs); list_next(&pairs);)
        if (names_dir(text, list_next(&pairs))) return true;
    return false;
}

/* Appends what the stand-in at the start of `text` stands for, and returns its length. */
static size_t restore_first(const struct path_map *path_map, struct slice text,
                            struct buffer *out) {
    for (struct text_list pairs = list_built(&path_map->pairs); pairs.count;) {
        const char *placeholder = list_next(&pairs), *dir = list_next(&pairs);
        size_t length = strlen(placeholder);
        if (!slice_starts_with(text, placeholder, length) ||
            (length < text.size && text.at[length] && strchr("0123456789b", text.at[length])))
            continue;
        buffer_append_string(out, dir);
        return length;
    }
    buffer_append_string(out, BASE_PLACEHOLDER);
    return strlen(BASE_PLACEHOLDER);
}

void path_map_restore(const struct path_map *path_map, struct slice text, struct buffer *out) {
    for (struct reader in = reader_of(text); in.left;) {
        const uint8_t *mark = memmem(in.at, in.left, BASE_PLACEHOLDER, strlen(BASE_PLACEHOLDER));
        struct slice before = reader_take(&in, mark ? (size_t)(mark - in.at) : in.left);
        buffer_append(out, before.at, before.size);
        if (mark) reader_take(&in, restore_first(path_map, (struct slice){in.at, in.left}, out));
    }
}

const char *path_map_restore_text(const struct path_map *path_map, const char *text,
                                  struct buffer *room) {
    room->size = 0;
    path_map_restore(path_map, slice_of_text(text), room);
    return buffer_string(room);
}

void path_map_restore_list(const struct path_map *path_map, struct text_list texts,
                           struct list_builder *out) {
    struct buffer room = BUFFER_UP_TO(out->items.limit);
    while (texts.count) list_add(out, path_map_restore_text(path_map, list_next(&texts), &room));
    if (room.error) out->items.error = room.error;
    buffer_free(&room);
}
