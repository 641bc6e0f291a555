#include "client/lib/pathmap/path_dependent.h"

#include <string.h>

#include "base/text.h"

bool path_suits_placeholder(const char *path) {
    return *path == '/' && !strstr(path, "//") && !strstr(path, "/./") && !strstr(path, "/../") &&
           !strpbrk(path, "\\\"\n");
}

bool mentions_file_name(struct slice text) {
    return slice_contains(text, "__FILE__") || slice_contains(text, "__BASE_FILE__") ||
           slice_contains(text, "__builtin_FILE");
}

bool code_holds(const struct outputs *outputs, const char *text, size_t length) {
    /* PTX spells a string as a list of numbers. */
    char numbers[128] = "";
    for (size_t i = 0; i < min_u64(length, 20); i++)
        text_format(numbers + strlen(numbers), 8, "%d, ", text[i]);
    bool found = slice_contains(outputs->code[CODE_PTX], numbers);
    for (const struct slice *code = outputs->code; code < outputs->code + CODE_KIND_COUNT; code++)
        found = found || (code->size && memmem(code->at, code->size, text, length));
    return found;
}

static bool is_preceded_by(const char *log, const char *at, const char *text) {
    size_t length = strlen(text);
    return (size_t)(at - log) >= length && memcmp(at - length, text, length) == 0;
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
