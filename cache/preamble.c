/* The scan may take too much, which only costs reuse. It must never take too little, since the
 * text is what keeps one source's precompiled header from another. So on anything that it does
 * not follow (digraphs, trigraphs, splices between directives, raw strings) it gives up. */
#include "cache/preamble.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/fs.h"
#include "base/text.h"

static size_t splice_length(const char *at) {
    return text_after(at, "\\\n") ? 2 : text_after(at, "\\\r\n") ? 3 : 0;
}

/* Returns `at` if no comment starts there. A line comment leaves its newline. */
static const char *skip_comment(const char *at) {
    if (text_after(at, "/*")) {
        const char *end = strstr(at + 2, "*/");
        return end ? end + 2 : at + strlen(at);
    }
    if (text_after(at, "//"))
        while (*at && *at != '\n') at += splice_length(at) ? splice_length(at) : 1;
    return at;
}

static const char *skip_blank(const char *at, const char *blanks) {
    for (const char *next; (next = skip_comment(at + strspn(at, blanks))) > at;) at = next;
    return at;
}

static const char *skip_directive(const char *at) {
    char quote = 0;
    while (*at && *at != '\n') {
        const char *next = quote ? at : skip_comment(at);
        if (next != at) {
            at = next;
        } else if (splice_length(at)) {
            at += splice_length(at);
        } else if (quote && *at == '\\' && at[1]) {
            at += 2;
        } else {
            if (*at == quote)
                quote = 0;
            else if (!quote && (*at == '"' || *at == '\''))
                quote = *at;
            at++;
        }
    }
    return *at ? at + 1 : at;
}

static bool is_hard_to_follow(struct slice text) {
    static const char *const marks[] = {"R\"", "??", "*\\", "/\\", "\\ ", "\\\t"};
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (slice_contains(text, marks[i])) return true;
    return false;
}

struct preamble preamble_of(const char *source) {
    const char *at = source, *end = source;
    bool includes = false, renumbers = false;
    while (*(at = skip_blank(at, " \t\r\n\f\v")) == '#') {
        const char *word = skip_blank(at + 1, " \t");
        includes |= text_after(word, "include") != NULL;
        renumbers |= text_after(word, "line") || (*word >= '0' && *word <= '9');
        at = end = skip_directive(at);
    }
    struct preamble preamble = {.text = {(const uint8_t *)source, (size_t)(end - source)}};
    for (const char *c = source; c < end; c++) preamble.lines += *c == '\n';
    bool code_follows = *at && !strchr("%?\\/*", *at);
    preamble.worth_keeping =
        includes && !renumbers && code_follows && !is_hard_to_follow(preamble.text);
    return preamble;
}

static bool is_one_of(char letter, const char *set) {
    return letter && strchr(set, letter);
}

/* Macros hide the word "pragma" in many ways, so the arguments also give it away. */
static bool is_pack_pragma(const char *start, const char *word, const char *end) {
    static const char blanks[] = " \t\r\n\\";
    const char *before = word, *after = word + strlen("pack");
    if (before > start && (isalnum((uint8_t)before[-1]) || is_one_of(before[-1], "_.:>")))
        return false;
    while (before > start && (is_one_of(before[-1], blanks) || is_one_of(before[-1], "(\"")))
        before--;
    if (before - start >= 6 && strncasecmp(before - 6, "pragma", 6) == 0) return true;

    while (after < end && is_one_of(*after, blanks)) after++;
    if (after == end || *after++ != '(') return false;
    while (after < end && is_one_of(*after, blanks)) after++;
    return (after < end && is_one_of(*after, "0123456789)")) ||
           (end - after >= 4 && (memcmp(after, "push", 4) == 0 || memcmp(after, "pop", 3) == 0));
}

static bool has_pack_pragma(struct slice text) {
    const char *start = (const char *)text.at, *end = start + text.size;
    for (const char *at = start; (at = memmem(at, (size_t)(end - at), "pack", 4)); at += 4)
        if (is_pack_pragma(start, at, end)) return true;
    return false;
}

/* The header keeps its maker's __BASE_FILE__. And 13.5 loses a pragma that ends it, which for
 * these two changes the code. */
bool is_unfit_for_pch(struct slice text) {
    return text.size && (slice_contains(text, "__BASE_FILE__") || has_pack_pragma(text) ||
                         slice_contains(text, "nv_abi"));
}

bool quotes_file(struct slice text, const char *path) {
    const char *name = path + path_folder_length(path);
    size_t length = strlen(name);
    if (!length || text.size < length + 2) return false;
    const char *end = (const char *)text.at + text.size - 1;
    for (const char *at = (const char *)text.at + 1;
         (at = memmem(at, (size_t)(end - at), name, length)); at++)
        if (is_one_of(at[-1], "\"</") && is_one_of(at[length], "\">")) return true;
    return false;
}
