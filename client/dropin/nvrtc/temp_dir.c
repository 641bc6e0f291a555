#include "client/dropin/nvrtc/temp_dir.h"

#include <stdio.h>
#include <string.h>

#include "base/fs.h"
#include "base/settings.h"
#include "base/text.h"
#include "client/lib/pathmap/path_dependent.h"
#include "client/lib/pathmap/path_map.h"
#include "proto/tools/options.h"

#define FILL '~'
#define TIED "tied to its temporary directory, because "

static bool is_in_dir_under(const char *name, size_t base_length, const char *directory) {
    size_t length = directory ? strlen(directory) : 0;
    while (length && directory[length - 1] == '/') length--;
    return length && length >= base_length && strncmp(name, directory, length) == 0 &&
           name[length] == '/' && strchr(name + length + 1, '/');
}

/* The directories that C and Python would choose. A base directory inside one is no scratch
 * directory. */
static bool is_temporary(const char *name, size_t base_length) {
    static const char *const variables[] = {"TMPDIR", "TEMP", "TMP"};
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        if (is_in_dir_under(name, base_length, env_text(variables[i]))) return true;
    return is_in_dir_under(name, base_length, P_tmpdir);
}

static size_t base_length_of(const char *name) {
    struct path_map path_map = path_map_of_base_dirs(&(struct compile_request){.name = name});
    size_t length = path_map_find(&path_map, name, NULL);
    list_builder_free(&path_map.pairs);
    return length;
}

bool scratch_find(const char *name, struct scratch *ret_scratch) {
    size_t start = base_length_of(name);
    if (!path_suits_placeholder(name) || !is_temporary(name, start) ||
        !text_format(ret_scratch->placeholder, sizeof ret_scratch->placeholder, "%s", name))
        return false;
    ret_scratch->name = name;
    ret_scratch->start = start;
    ret_scratch->dir_length = path_dir_length(name + start) - 1;
    for (size_t i = start; i < start + ret_scratch->dir_length; i++)
        if (name[i] != '/') ret_scratch->placeholder[i] = FILL;
    return true;
}

static const char *real_part(const struct scratch *scratch) {
    return scratch->name + scratch->start;
}

static const char *filled_part(const struct scratch *scratch) {
    return scratch->placeholder + scratch->start;
}

/* "/~~~", with which the filled part and all its parents start. */
static size_t root_length(const struct scratch *scratch) {
    return 1 + strcspn(filled_part(scratch) + 1, "/");
}

static bool has_prefix_of(struct slice text, const char *path, size_t length) {
    return text.size && memmem(text.at, text.size, path, length);
}

const char *scratch_tie_in_request(const struct scratch *scratch, const struct source *source,
                                   struct text_list expressions) {
    struct text_list options = list_built(&source->options);
    if (options_traits(options) & OPTION_EMBEDS_PATHS) return TIED "the options embed paths";
    const struct slice parts[] = {slice_of_text(source->text), options.items, expressions.items,
                                  list_built(&source->headers).items};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (mentions_file_name(parts[i])) return TIED "it mentions __FILE__";
        if (has_prefix_of(parts[i], real_part(scratch), scratch->dir_length) ||
            has_prefix_of(parts[i], filled_part(scratch), root_length(scratch)))
            return TIED "it names that directory";
    }
    return NULL;
}

const char *scratch_tie_in_result(const struct scratch *scratch, const struct outputs *outputs) {
    if (code_holds(outputs, filled_part(scratch), root_length(scratch) + 1))
        return TIED "its code holds the name";
    if (has_prefix_of(slice_of_text(outputs->log), filled_part(scratch), root_length(scratch)))
        return TIED "its log has text that could be taken for the name";
    return NULL;
}

/* How much of the stand-in's directory is at `text`, in whole steps. */
static size_t matching_length(const struct scratch *scratch, const char *text) {
    size_t whole = 0;
    for (size_t i = 0; i < scratch->dir_length && text[i] == filled_part(scratch)[i];) {
        i++;
        if (filled_part(scratch)[i] == '/' && text[i] != FILL) whole = i;
    }
    return whole;
}

static void restore_at(const struct scratch *scratch, char *text) {
    bool is_whole = text_after(text, filled_part(scratch));
    memcpy(text, real_part(scratch),
           is_whole ? strlen(real_part(scratch)) : matching_length(scratch, text));
}

void scratch_restore_path(const struct scratch *scratch, char *path) {
    const char *number = text_after(path, BASE_PLACEHOLDER);
    if (scratch->start && number)
        restore_at(scratch, strchrnul(number, '/'));
    else if (strncmp(path, scratch->name, scratch->start) == 0)
        restore_at(scratch, path + scratch->start);
}

void scratch_restore_log(const struct scratch *scratch, char *log) {
    const char *end = log + strlen(log);
    size_t length = scratch->start + root_length(scratch);
    for (char *at = log; (at = memmem(at, (size_t)(end - at), scratch->placeholder, length)); at++)
        if (log_has_path_at(log, at)) restore_at(scratch, at + scratch->start);
}

void scratch_restore_sentence(const struct scratch *scratch, char *sentence) {
    for (char *at = sentence; (at = strchr(at, '/')); at++) restore_at(scratch, at);
}
