/* The scan may take too much, which only costs reuse. It must never take too little, since the
 * text is what keeps one source's precompiled header from another. So on anything that it does
 * not follow (digraphs, trigraphs, splices between directives, raw strings) it gives up. */
#include "cache/preamble.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

static size_t splice_length(const char *at) {
    if (text_after(at, "\\\n")) return 2;
    return text_after(at, "\\\r\n") ? 3 : 0;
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

static bool contains_any(struct slice text, const char *const patterns[]) {
    while (*patterns && !slice_contains(text, *patterns)) patterns++;
    return *patterns;
}

/* A nested comment causes a warning, and the byte 0xff ends the source. */
static bool causes_diagnostic(const char *comment, const char *end) {
    static const char *const nesting[] = {"/*", "/\\", "*\\", "?\?/", NULL};
    struct slice inside = {(const uint8_t *)comment + 2, (size_t)(end - comment - 2)};
    return (comment[1] == '*' && contains_any(inside, nesting)) || slice_contains(inside, "\xff");
}

/* With a precompiled header, NVRTC says nothing of the comments before the first token of code.
 * Macros that expand to nothing may come first, so this looks as far as a declaration's end. */
static bool has_comment_with_diagnostic(const char *at) {
    while (*at && *at != ';' && *at != '{') {
        const char *end = skip_comment(at);
        if (end != at && causes_diagnostic(at, end)) return true;
        at = end == at ? at + 1 : end;
    }
    return false;
}

struct preamble preamble_of(const char *source) {
    static const char *const hard_to_follow[] = {"R\"", "??", "*\\", "/\\", "\\ ", "\\\t", NULL};
    const char *at = source, *end = source;
    bool includes = false, renumbers = false;
    while (*(at = skip_blank(at, " \t\r\n\f\v")) == '#') {
        const char *word = skip_blank(at + 1, " \t");
        includes |= text_after(word, "include") != NULL;
        renumbers |= text_after(word, "line") || (*word >= '0' && *word <= '9');
        at = end = skip_directive(at);
    }
    struct preamble preamble = {.text = {(const uint8_t *)source, (size_t)(end - source)}};
    for (const char *c = source; c < end; c++)
        if (*c == '\n') preamble.lines++;
    /* NVRTC would put the effect of a _Pragma here into the precompiled header. */
    bool has_code = *at && !strchr("%?\\/*", *at) && !text_after(at, "_Pragma");
    preamble.worth_precompiling = includes && !renumbers && has_code &&
                                  !contains_any(preamble.text, hard_to_follow) &&
                                  !has_comment_with_diagnostic(end);
    return preamble;
}

static bool is_one_of(char letter, const char *set) {
    return letter && strchr(set, letter);
}

static const char *skip_any_of(const char *at, const char *end, const char *set) {
    while (at < end && is_one_of(*at, set)) at++;
    return at;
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

    after = skip_any_of(after, end, blanks);
    if (after == end || *after++ != '(') return false;
    after = skip_any_of(after, end, blanks);
    return (after < end && is_one_of(*after, "0123456789)")) ||
           (end - after >= 4 && (memcmp(after, "push", 4) == 0 || memcmp(after, "pop", 3) == 0));
}

static bool has_pack_pragma(struct slice text) {
    const char *start = (const char *)text.at, *end = start + text.size;
    for (const char *at = start; (at = memmem(at, (size_t)(end - at), "pack", 4)); at += 4)
        if (is_pack_pragma(start, at, end)) return true;
    return false;
}

static bool starts_with(const char *at, const char *end, const char *word) {
    return slice_starts_with((struct slice){(const uint8_t *)at, (size_t)(end - at)}, word,
                             strlen(word));
}

/* Whether code comes after the line at `at`. A NUL ends an in-memory header. */
static bool code_follows(const char *at, const char *end) {
    for (const char *stop = "\n"; stop;) {
        while (at < end && *at && !starts_with(at, end, stop)) at += *at == '\\' ? 2 : 1;
        if (at >= end || !*at) return false;
        at = skip_any_of(at + strlen(stop), end, " \t\r\n");
        if (starts_with(at, end, "/*"))
            stop = "*/";
        else if (starts_with(at, end, "#") || starts_with(at, end, "//"))
            stop = "\n";
        else
            stop = NULL;
    }
    return at < end && *at;
}

static bool starts_line(const char *start, const char *at) {
    if (at == start || at[-1] == '\0') return true;
    bool is_spliced = at - start >= 2 && at[-2] == '\\';
    return at[-1] == '\n' && !is_spliced;
}

static bool is_in_macro_or_comment(const char *start, const char *at) {
    const char *line = at;
    while (!starts_line(start, line)) line--;
    struct slice before = {(const uint8_t *)line, (size_t)(at - line)};
    return slice_contains(before, "define") || slice_contains(before, "//");
}

/* Whether the text ends with a pragma that applies to the next statement or declaration. */
static bool ends_with_pragma(struct slice text) {
    static const char *const names[] = {"unroll", "nv_exec_check_disable", "hd_warning_disable"};
    const char *start = (const char *)text.at, *end = start + text.size;
    for (const char *at = start; (at = memmem(at, (size_t)(end - at), "ragma", 5)); at += 5) {
        const char *name = skip_any_of(at + 5, end, " \t(\"");
        for (size_t i = 0; i < COUNT_OF(names); i++)
            if (starts_with(name, end, names[i]) && !is_in_macro_or_comment(start, at) &&
                !code_follows(name, end))
                return true;
    }
    return false;
}

/* A precompiled header keeps the __BASE_FILE__ of the source that made it, and NVRTC 13.5 loses a
 * pragma at its end. `pack` and `nv_abi` are rare and change the code, so they count anywhere. */
bool is_unfit_for_pch(struct slice text) {
    return text.size && (slice_contains(text, "__BASE_FILE__") || has_pack_pragma(text) ||
                         slice_contains(text, "nv_abi") || ends_with_pragma(text));
}

bool quotes_file(struct slice text, const char *path) {
    const char *name = basename(path);
    size_t length = strlen(name);
    if (!length || text.size < length + 2) return false;
    const char *end = (const char *)text.at + text.size - 1;
    for (const char *at = (const char *)text.at + 1;
         (at = memmem(at, (size_t)(end - at), name, length)); at++)
        if (is_one_of(at[-1], "\"</") && is_one_of(at[length], "\">")) return true;
    return false;
}
