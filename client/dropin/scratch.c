#include "client/dropin/scratch.h"

#include <stdio.h>
#include <string.h>

#include "base/fs.h"
#include "base/settings.h"
#include "base/text.h"
#include "proto/options.h"

#define FILL '~'
#define TIED "tied to its temporary folder, because "

static bool is_in_folder_under(const char *name, const char *directory) {
    size_t length = directory ? strlen(directory) : 0;
    while (length && directory[length - 1] == '/') length--;
    return length && strncmp(name, directory, length) == 0 && name[length] == '/' &&
           strchr(name + length + 1, '/');
}

/* The directories that C and Python would choose. */
static bool is_temporary(const char *name) {
    static const char *const variables[] = {"TMPDIR", "TEMP", "TMP"};
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        if (is_in_folder_under(name, env_text(variables[i]))) return true;
    return is_in_folder_under(name, P_tmpdir);
}

bool scratch_find(const char *name, struct scratch *ret_scratch) {
    /* NVRTC tidies such paths, and what it made of the stand-in would differ. */
    bool is_plain = *name == '/' && !strstr(name, "//") && !strstr(name, "/./") &&
                    !strstr(name, "/../") && !strpbrk(name, "\\\"\n");
    if (!is_plain || !is_temporary(name) ||
        !text_format(ret_scratch->stand_in, sizeof ret_scratch->stand_in, "%s", name))
        return false;
    ret_scratch->name = name;
    ret_scratch->folder_length = path_folder_length(name) - 1;
    for (size_t i = 0; i < ret_scratch->folder_length; i++)
        if (name[i] != '/') ret_scratch->stand_in[i] = FILL;
    return true;
}

/* "/~~~", with which the stand-in and all its parents start. */
static size_t root_length(const struct scratch *scratch) {
    return 1 + strcspn(scratch->stand_in + 1, "/");
}

static bool has_prefix_of(struct slice text, const char *path, size_t length) {
    return text.size && memmem(text.at, text.size, path, length);
}

static bool mentions_file_name(struct slice text) {
    return slice_contains(text, "__FILE__") || slice_contains(text, "__BASE_FILE__") ||
           slice_contains(text, "__builtin_FILE");
}

const char *scratch_tie_in_request(const struct scratch *scratch, const struct source *source,
                                   struct text_list expressions) {
    struct text_list options = list_built(&source->options);
    if (options_traits(options) & OPTION_EMBEDS_PATHS) return TIED "the options embed paths";
    const struct slice parts[] = {slice_of_text(source->text), options.items, expressions.items,
                                  list_built(&source->headers).items};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (mentions_file_name(parts[i])) return TIED "it mentions __FILE__";
        if (has_prefix_of(parts[i], scratch->name, scratch->folder_length) ||
            has_prefix_of(parts[i], scratch->stand_in, root_length(scratch)))
            return TIED "it names that folder";
    }
    return NULL;
}

const char *scratch_tie_in_code(const struct scratch *scratch, const struct outputs *outputs) {
    /* PTX spells a string as a list of numbers. */
    char numbers[128] = "";
    size_t length = root_length(scratch) + 1;
    for (size_t i = 0; i < least(length, 20); i++)
        text_format(numbers + strlen(numbers), 8, "%d, ", scratch->stand_in[i]);
    bool found = slice_contains(outputs->code[CODE_PTX], numbers);
    for (int kind = 0; kind < CODE_KIND_COUNT && !found; kind++)
        found = has_prefix_of(outputs->code[kind], scratch->stand_in, length);
    return found ? TIED "its code holds the name" : NULL;
}

/* How much of the stand-in's folder is at `text`, in whole steps. */
static size_t matching_length(const struct scratch *scratch, const char *text, size_t size) {
    size_t whole = 0;
    for (size_t i = 0;
         i < least(size, scratch->folder_length) && text[i] == scratch->stand_in[i];) {
        i++;
        if (scratch->stand_in[i] == '/' && (i == size || text[i] != FILL)) whole = i;
    }
    return whole;
}

void scratch_restore(const struct scratch *scratch, char *text, size_t size) {
    const char *end = text + size;
    while ((text = memmem(text, (size_t)(end - text), scratch->stand_in, root_length(scratch)))) {
        size_t left = (size_t)(end - text), whole = strlen(scratch->stand_in);
        bool is_whole = left >= whole && memcmp(text, scratch->stand_in, whole) == 0;
        memcpy(text, scratch->name, is_whole ? whole : matching_length(scratch, text, left));
        text++;
    }
}
