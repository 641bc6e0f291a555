#include "cache/source/scan.h"

#include "base/text.h"
#include "cache/source/lexer.h"

uint64_t name_set_find(const struct name_set *set, struct slice name) {
    for (size_t i = 0; i < set->count; i++)
        if (set->names[i].size == name.size && slice_equals(set->names[i], name))
            return UINT64_C(1) << i;
    return 0;
}

/* A pragma can name a macro in a string, as push_macro does. */
static uint64_t find_words(struct slice text, const struct name_set *set) {
    uint64_t found = 0;
    for (size_t start = 0, end = 0; start < text.size; start = ++end) {
        while (end < text.size && is_word_letter(text.at[end])) end++;
        found |= name_set_find(set, (struct slice){text.at + start, end - start});
    }
    return found;
}

/* Takes a macro's name and parameters off `rest`, and returns the name. */
static uint64_t take_macro_head(struct slice *rest, const struct name_set *set,
                                uint64_t *ret_parameters) {
    struct slice head = *rest;
    struct token name = token_next(&head), token;
    if (name.kind != TOKEN_WORD || !slice_starts_with(head, "(", 1)) return 0;
    uint64_t parameters = 0;
    while ((token = token_next(&head)).kind == TOKEN_WORD || token_is(token, "( , ."))
        parameters |= name_set_find(set, token.text);
    if (!token_is(token, ")")) return 0;
    *rest = head;
    *ret_parameters = parameters;
    return name_set_find(set, name.text);
}

static uint64_t find_in_line(struct slice *rest, const struct name_set *set) {
    uint64_t found = 0, parameters = 0;
    bool has_word = false, is_macro = false;
    for (struct token token; (token = token_next(rest)).kind > TOKEN_NEWLINE;) {
        if (token.kind == TOKEN_STRING || token.kind == TOKEN_UNCLEAR)
            found |= find_words(token.text, set);
        if (token.kind != TOKEN_WORD) continue;
        found |= name_set_find(set, token.text) & ~parameters;
        if (is_macro && slice_is(token.text, "defined")) found |= MENTIONS_ANY_NAME;
        if (!has_word && slice_is(token.text, "define")) {
            is_macro = true;
            found |= take_macro_head(rest, set, &parameters);
        }
        has_word = true;
    }
    return found;
}

/* Blanks between a backslash and the line's end make a splice for some compilers only. */
static bool is_doubtful_splice(struct slice text) {
    size_t end = 1;
    while (end < text.size && (text.at[end] == ' ' || text.at[end] == '\t')) end++;
    return end > 1 && end < text.size && (text.at[end] == '\n' || text.at[end] == '\r');
}

static bool remove_splices(struct slice text, struct buffer *out) {
    for (const uint8_t *at; (at = memchr(text.at, '\\', text.size));) {
        size_t before = (size_t)(at - text.at), splice = splice_length(slice_from(text, before));
        if (is_doubtful_splice(slice_from(text, before))) return false;
        buffer_append(out, text.at, splice ? before : before + 1);
        text = slice_from(text, before + (splice ? splice : 1));
    }
    buffer_append(out, text.at, text.size);
    return !out->error;
}

/* A carriage return alone may end a line, and with it a comment. */
static bool has_lone_return(struct slice text) {
    for (const uint8_t *at; (at = memchr(text.at, '\r', text.size));) {
        text = slice_from(text, (size_t)(at - text.at) + 1);
        if (text.size && text.at[0] != '\n') return true;
    }
    return false;
}

uint64_t find_mentions(struct slice text, const struct name_set *set) {
    if (!set->count || !text.size) return 0;
    struct buffer spliced = BUFFER_UP_TO(text.size + 1);
    uint64_t found = 0;
    if (slice_contains(text, "?\?/") || has_lone_return(text) || !remove_splices(text, &spliced))
        found = MENTIONS_ANY_NAME;
    for (struct slice rest = buffer_slice(&spliced); rest.size;) found |= find_in_line(&rest, set);
    buffer_free(&spliced);
    return found;
}

bool include_line_next(struct slice *rest, struct include_line *ret) {
    for (const uint8_t *at; rest->size && (at = memchr(rest->at, '#', rest->size));) {
        *rest = slice_from(*rest, (size_t)(at - rest->at) + 1);
        if (!slice_is(token_next(rest).text, "include")) continue;
        struct token name = token_next(rest);
        ret->is_quoted = name.kind == TOKEN_STRING && name.text.size > 2;
        if (ret->is_quoted) {
            ret->name = (struct slice){name.text.at + 1, name.text.size - 2};
            return true;
        }
        if (!slice_is(name.text, "<")) continue;
        ret->name = (struct slice){rest->at, 0};
        while (ret->name.size < rest->size && !strchr(">\n", rest->at[ret->name.size]))
            ret->name.size++;
        return true;
    }
    return false;
}

static bool is_one_of(char letter, const char *set) {
    return letter && strchr(set, letter);
}

static const char *skip_any_of(const char *at, const char *end, const char *set) {
    while (at < end && is_one_of(*at, set)) at++;
    return at;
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
    const char *start = (const char *)text.at, *end = start + text.size;
    for (const char *at = start; (at = memmem(at, (size_t)(end - at), "ragma", 5)); at += 5) {
        const char *name = skip_any_of(at + 5, end, " \t(\"");
        struct slice rest = {(const uint8_t *)name, (size_t)(end - name)};
        if (token_is(token_next(&rest), NEXT_ITEM_PRAGMAS) && !is_in_macro_or_comment(start, at) &&
            !code_follows(name, end))
            return true;
    }
    return false;
}

/* A preprocessor's marker such as `# 1 "a.h" 1` enters or leaves a file. After the #line of a
 * rewritten source, NVRTC then quotes other lines in its log, or crashes. */
static bool has_nesting_marker(struct slice text) {
    for (const uint8_t *at; text.size && (at = memchr(text.at, '#', text.size));) {
        text = slice_from(text, (size_t)(at - text.at) + 1);
        struct slice rest = text;
        if (token_next(&rest).kind != TOKEN_NUMBER) continue;
        if (token_next(&rest).kind == TOKEN_STRING && token_is(token_next(&rest), "1 2"))
            return true;
    }
    return false;
}

/* A precompiled header keeps the __BASE_FILE__ of the source that made it, and its headers are
 * included one level deeper than the source includes them. NVRTC 13.5 loses a pragma at its end.
 * `nv_abi` is rare and changes the code, so it counts anywhere. */
bool is_unfit_for_pch(struct slice text) {
    return text.size &&
           (slice_contains(text, "__BASE_FILE__") || slice_contains(text, "__INCLUDE_LEVEL__") ||
            slice_contains(text, "nv_abi") || ends_with_pragma(text) || has_nesting_marker(text));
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
