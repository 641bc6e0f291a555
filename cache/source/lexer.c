#include "cache/source/lexer.h"

#include "base/text.h"

#define MAX_RAW_DELIMITER 16

static bool is_blank(uint8_t letter) {
    return letter == ' ' || letter == '\t';
}

size_t splice_length(struct slice text) {
    if (!text.size || text.at[0] != '\\') return 0;
    if (slice_starts_with(text, "\\\n", 2)) return 2;
    return slice_starts_with(text, "\\\r\n", 3) ? 3 : 0;
}

static size_t blanks_length(struct slice text) {
    size_t length = 0;
    for (;;) {
        while (length < text.size && is_blank(text.at[length])) length++;
        size_t splice = splice_length(slice_from(text, length)), after = length + splice;
        if (!splice || !(length || (after < text.size && is_blank(text.at[after])))) return length;
        length = after;
    }
}

/* The length up to and including `closing`, which is looked for from `start` on; or 0. */
static size_t length_through(struct slice text, size_t start, const void *closing, size_t size) {
    const uint8_t *found = memmem(text.at + start, text.size - start, closing, size);
    return found ? (size_t)(found - text.at) + size : 0;
}

static size_t line_comment_length(struct slice text) {
    for (size_t length = 0; (length = length_through(text, length, "\n", 1));) {
        size_t end = length - (text.at[length - 2] == '\r' ? 2 : 1);
        if (text.at[end - 1] != '\\') return end;
    }
    return text.size;
}

/* An open quote, as in "#error don't", ends with its line. It is unclear if it may hide a comment.
 */
static enum token_kind measure_quoted(struct slice text, size_t *ret_length) {
    size_t length = 1;
    while (length < text.size && text.at[length] != text.at[0] && text.at[length] != '\n') {
        size_t splice = splice_length(slice_from(text, length));
        length += splice ? splice : 1 + (text.at[length] == '\\');
    }
    bool is_closed = length < text.size && text.at[length] != '\n';
    *ret_length = min_u64(length + is_closed, text.size);
    return is_closed || !memchr(text.at, '/', *ret_length) ? TOKEN_STRING : TOKEN_UNCLEAR;
}

/* `quote` is the position of the opening quote. */
static size_t raw_string_length(struct slice text, size_t quote) {
    size_t body = length_through(text, quote, "(", 1), size = body - quote - 2;
    if (!body || size > MAX_RAW_DELIMITER) return text.size;
    char closing[MAX_RAW_DELIMITER + 2] = ")";
    memcpy(closing + 1, text.at + quote + 1, size);
    closing[size + 1] = '"';
    size_t length = length_through(text, body, closing, size + 2);
    return length ? length : text.size;
}

static enum token_kind measure_word(struct slice text, size_t *ret_length) {
    bool is_number = text.at[0] >= '0' && text.at[0] <= '9';
    size_t length = 1;
    while (length < text.size) {
        bool separates_digits = is_number && text.at[length] == '\'' && length + 1 < text.size &&
                                is_word_letter(text.at[length + 1]);
        if (!is_word_letter(text.at[length]) && !separates_digits) break;
        length++;
    }
    *ret_length = length;
    if (is_number) return TOKEN_NUMBER;
    struct token word = {TOKEN_WORD, {text.at, length}};
    if (length == text.size || text.at[length] != '"' || !token_is(word, "R LR uR UR u8R"))
        return TOKEN_WORD;
    /* Whether a raw string is one depends on the standard. */
    *ret_length = raw_string_length(text, length);
    return TOKEN_UNCLEAR;
}

static enum token_kind measure(struct slice text, size_t *ret_length) {
    *ret_length = text.size ? 1 : 0;
    if (!text.size) return TOKEN_END;
    uint8_t first = text.at[0], second = text.size > 1 ? text.at[1] : 0;
    if (is_word_letter(first)) return measure_word(text, ret_length);
    if (first == '"' || first == '\'') return measure_quoted(text, ret_length);
    if (first == '\n') return TOKEN_NEWLINE;
    if (first == '\r' && second == '\n') {
        *ret_length = 2;
        return TOKEN_NEWLINE;
    }
    if (first == '/' && second == '/') {
        *ret_length = line_comment_length(text);
        return TOKEN_COMMENT;
    }
    if (first == '/' && second == '*') {
        size_t length = length_through(text, 2, "*/", 2);
        *ret_length = length ? length : text.size;
        return length ? TOKEN_COMMENT : TOKEN_UNCLEAR;
    }
    bool is_trigraph = first == '?' && second == '?';
    bool is_digraph =
        (first == '%' && (second == ':' || second == '>')) || (first == '<' && second == '%');
    bool is_punctuation = first > ' ' && first < 0x7f && first != '\\';
    return is_punctuation && !is_trigraph && !is_digraph ? TOKEN_MARK : TOKEN_UNCLEAR;
}

struct token token_next(struct slice *rest) {
    struct token token = {.text = slice_from(*rest, blanks_length(*rest))};
    struct slice text = token.text;
    token.kind = measure(text, &token.text.size);
    *rest = slice_from(text, token.text.size);
    return token;
}

bool token_is(struct token token, const char *words) {
    for (struct slice word; (word = text_next_item(&words, " ")).size;)
        if (slice_equals(word, token.text)) return true;
    return false;
}
