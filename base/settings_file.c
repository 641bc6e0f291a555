#include "base/settings_file.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/fs.h"
#include "base/text.h"

#define BLANKS " \t"

static char *trim(char *text) {
    text += strspn(text, BLANKS);
    for (char *end = text + strlen(text); end > text && strchr(BLANKS, end[-1]);) *--end = '\0';
    return text;
}

/* Text that is copied from a web page has no-break spaces. Those in quotes stay. */
static char *with_plain_spaces(char *line) {
    char *to = line;
    const char *from = line;
    for (; *from && *from != '"' && *from != '\''; from++) {
        bool is_space = text_after(from, "\xc2\xa0");
        if (is_space) from++;
        *to++ = is_space ? (char)' ' : *from;
    }
    memmove(to, from, strlen(from) + 1);
    return line;
}

/* Returns the value without a comment after it, or the quotes around it. */
static char *bare_value(char *text) {
    text += strspn(text, BLANKS);
    char *closer = *text == '"' || *text == '\'' ? strchr(text + 1, *text) : NULL;
    if (closer && strchr("#", closer[1 + strspn(closer + 1, BLANKS)])) {
        *closer = '\0';
        return text + 1;
    }
    for (char *mark = text; (mark = strchr(mark, '#')); mark++)
        if (mark == text || strchr(BLANKS, mark[-1])) {
            *mark = '\0';
            break;
        }
    return trim(text);
}

static void append_path(struct buffer *out, const char *value, bool anchors, const char *path) {
    const char *home = env_text("HOME");
    if (home && text_after(value, "~/")) {
        buffer_append_string(out, home);
        value++;
    } else if (anchors && *value && *value != '/') {
        buffer_append(out, path, path_dir_length(path));
    }
    buffer_append_string(out, value);
}

static void set(struct settings_file *file, enum setting setting, char *value, const char *path,
                const char *location) {
    unsigned kind = setting_table[setting].kind;
    struct buffer text = BUFFER_UP_TO(MIB);
    for (char *item; (item = strsep(&value, kind == KIND_PATHS ? ":" : ""));) {
        append_path(&text, item, kind == KIND_PATH || kind == KIND_PATHS, path);
        if (value) buffer_append_string(&text, ":");
    }
    free(file->values[setting].text);
    free(file->values[setting].location);
    file->values[setting].location = strdup(location);
    file->values[setting].text =
        file->values[setting].location ? strdup(buffer_string(&text)) : NULL;
    buffer_free(&text);
}

static void parse_line(struct settings_file *file, char *line, const char *path,
                       const char *location) {
    if (strchr("#;", *line) || text_equals(line, "[kiln]")) return;
    const char *name = trim(strsep(&line, "=")), *similar;
    enum setting setting = setting_named(name, &similar);
    /* What stands before the = of a line such as "remote: URL?prefix=x" may hold a password. */
    if (!line || strpbrk(name, ":/@"))
        text_append(&file->warnings, "%s: write a setting as NAME = VALUE\n", location);
    else if (setting < SETTING_COUNT)
        set(file, setting, bare_value(line), path, location);
    else
        text_append(&file->warnings, "%s: there is no setting \"%.80s\"%s\n", location, name,
                    text_of_suggestion(similar).text);
}

void settings_file_parse(struct settings_file *file, const char *path, char *text) {
    char location[PATH_MAX + 16];
    for (unsigned number = 1; text; number++) {
        text_format(location, sizeof location, "%s:%u", path, number);
        parse_line(file, trim(with_plain_spaces(strsep(&text, "\n"))), path, location);
    }
}

static void read_file(struct settings_file *file, const char *path, bool must_exist) {
    struct buffer text = BUFFER_UP_TO(MIB);
    struct error err;
    char whole[PATH_MAX];
    if (path_make_absolute(path, whole)) path = whole;
    text_append(&file->paths, "%s\n", path);
    if (!file_read(path, &text, &err)) {
        if (must_exist || (errno != ENOENT && errno != ENOTDIR))
            text_append(&file->warnings, "%s\n", err.text);
    } else {
        encoding_normalize(&text);
        if (*buffer_string(&text)) settings_file_parse(file, path, (char *)text.at);
    }
    buffer_free(&text);
}

static void read_files(struct settings_file *file) {
    const char *named = env_text(CONFIG_VARIABLE), *root = env_text("XDG_CONFIG_HOME");
    char path[PATH_MAX];
    read_file(file, named ? named : SYSTEM_CONFIG, named);
    if (named) return;
    bool has_root = root && *root == '/';
    if (!has_root) root = env_text("HOME");
    if (root && *root == '/' &&
        text_format(path, sizeof path, "%s%s/kiln/kiln.conf", root, has_root ? "" : "/.config"))
        read_file(file, path, false);
}

void settings_file_free(struct settings_file *file) {
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        free(file->values[i].text);
        free(file->values[i].location);
    }
    buffer_free(&file->paths);
    buffer_free(&file->warnings);
}

static _Atomic(struct settings_file *) known;

void settings_file_forget(void) {
    struct settings_file *file = atomic_exchange(&known, NULL);
    if (file) settings_file_free(file);
    free(file);
}

/* A fork could leave a lock held, so there is none: threads may race to read, and one wins. */
const struct settings_file *settings_file(void) {
    static const struct settings_file empty;
    struct settings_file *winner = atomic_load(&known);
    if (winner) return winner;
    struct settings_file *file = malloc(sizeof *file);
    if (!file) return &empty;
    *file = (struct settings_file){.paths = BUFFER_UP_TO(MIB), .warnings = BUFFER_UP_TO(MIB)};
    read_files(file);
    if (atomic_compare_exchange_strong(&known, &winner, file)) return file;
    settings_file_free(file);
    free(file);
    return winner;
}
