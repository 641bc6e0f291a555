#include "client/lib/pathmap/bases.h"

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

static void add(struct bases *bases, size_t number, const char *suffix, const char *dir) {
    char stand_in[64];
    /* NVRTC trims the blanks at the end of an option. */
    if (!path_suits_stand_in(dir) || strchr("/ \t", dir[strlen(dir) - 1])) return;
    text_format(stand_in, sizeof stand_in, BASE_MARK "%zu%s", number, suffix);
    list_add(&bases->pairs, stand_in);
    list_add(&bases->pairs, dir);
}

static void add_spellings(struct bases *bases, size_t number, const char *given,
                          const struct compile_request *request) {
    char resolved[PATH_MAX];
    if (!realpath(given, resolved)) {
        if (errno == ENOMEM) bases->pairs.items.fault = BUFFER_OUT_OF_MEMORY;
        return;
    }
    bool has_two = path_suits_stand_in(given) && !text_equals(given, resolved);
    bool given_leads = has_two && (names_dir(slice_of_text(request->name), given) ||
                                   names_dir(request->options.items, given));
    add(bases, number, "", given_leads ? given : resolved);
    if (has_two) add(bases, number, "b", given_leads ? resolved : given);
}

struct bases bases_of_setting(const struct compile_request *request) {
    struct bases bases = {.pairs = LIST_BUILDER_UP_TO(LIMIT_REQUEST)};
    const char *rest = setting_text(SETTING_BASE_DIRS);
    for (size_t number = 1; rest && *rest; number++) {
        size_t whole = strcspn(rest, ":"), length = whole;
        while (length && rest[length - 1] == '/') length--;
        char given[PATH_MAX];
        if (text_format(given, sizeof given, "%.*s", (int)length, rest))
            add_spellings(&bases, number, given, request);
        rest += whole + (rest[whole] == ':');
    }
    return bases;
}

static void add_numbered(struct list_builder *list, const char *start, uint32_t number) {
    char text[64];
    text_format(text, sizeof text, "%s%u", start, number);
    list_add(list, text);
}

void bases_add_toolkit(struct bases *bases, struct text_list dirs) {
    for (uint32_t number = 1; dirs.count; number++) {
        add_numbered(&bases->pairs, BASE_TOOLKIT, number);
        list_add(&bases->pairs, list_next(&dirs) + strlen("-I"));
    }
}

void add_toolkit_stand_ins(struct list_builder *options, uint32_t count) {
    for (uint32_t number = 1; number <= count; number++)
        add_numbered(options, "-I" BASE_TOOLKIT, number);
}

size_t bases_find(const struct bases *bases, const char *path, const char **ret_stand_in) {
    size_t longest = 0;
    for (struct text_list pairs = list_built(&bases->pairs); pairs.count;) {
        const char *stand_in = list_next(&pairs), *rest = text_after(path, list_next(&pairs));
        if (!rest || (*rest && *rest != '/') || (size_t)(rest - path) <= longest) continue;
        longest = (size_t)(rest - path);
        if (ret_stand_in) *ret_stand_in = stand_in;
    }
    return longest;
}

bool bases_are_named(const struct bases *bases, struct slice text) {
    for (struct text_list pairs = list_built(&bases->pairs); list_next(&pairs);)
        if (names_dir(text, list_next(&pairs))) return true;
    return false;
}

/* Appends what the stand-in at the start of `text` stands for, and returns its length. */
static size_t restore_first(const struct bases *bases, struct slice text, struct buffer *out) {
    for (struct text_list pairs = list_built(&bases->pairs); pairs.count;) {
        const char *stand_in = list_next(&pairs), *dir = list_next(&pairs);
        size_t length = strlen(stand_in);
        if (!slice_starts_with(text, stand_in, length) ||
            (length < text.size && text.at[length] && strchr("0123456789b", text.at[length])))
            continue;
        buffer_append_string(out, dir);
        return length;
    }
    buffer_append_string(out, BASE_MARK);
    return strlen(BASE_MARK);
}

void bases_restore(const struct bases *bases, struct slice text, struct buffer *out) {
    for (struct reader in = reader_of(text); in.left;) {
        const uint8_t *mark = memmem(in.at, in.left, BASE_MARK, strlen(BASE_MARK));
        struct slice before = reader_take(&in, mark ? (size_t)(mark - in.at) : in.left);
        buffer_append(out, before.at, before.size);
        if (mark) reader_take(&in, restore_first(bases, (struct slice){in.at, in.left}, out));
    }
}

const char *bases_restore_text(const struct bases *bases, const char *text, struct buffer *room) {
    room->size = 0;
    bases_restore(bases, slice_of_text(text), room);
    return buffer_string(room);
}

void bases_restore_list(const struct bases *bases, struct text_list texts,
                        struct list_builder *out) {
    struct buffer room = BUFFER_UP_TO(out->items.limit);
    while (texts.count) list_add(out, bases_restore_text(bases, list_next(&texts), &room));
    if (room.fault) out->items.fault = room.fault;
    buffer_free(&room);
}
