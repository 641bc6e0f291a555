#include "client/cli/equivalence/ptx.h"

bool ptx_is_word_letter(uint8_t letter) {
    int small = text_fold((char)letter);
    return (small >= 'a' && small <= 'z') || (small >= '0' && small <= '9') || small == '_' ||
           small == '$';
}

static const char *skip_blanks(const char *text) {
    text += strspn(text, " \t\r\n");
    while (text[0] == '/' && text[1] == '/') {
        text += strcspn(text, "\n");
        text += strspn(text, " \t\r\n");
    }
    return text;
}

static const char *end_of_string(const char *text) {
    for (text++; *text && *text != '"'; text++)
        if (text[0] == '\\' && text[1]) text++;
    return *text ? text + 1 : text;
}

/* A directive's dot is part of its word. */
static const char *end_of_token(const char *text) {
    if (!*text) return text;
    if (*text == '"') return end_of_string(text);
    const char *end = text + 1;
    if (*text == '.' || ptx_is_word_letter((uint8_t)*text))
        while (ptx_is_word_letter((uint8_t)*end)) end++;
    return end;
}

struct slice ptx_next(const char **text) {
    const char *start = skip_blanks(*text);
    *text = end_of_token(start);
    return (struct slice){(const uint8_t *)start, (size_t)(*text - start)};
}

struct slice ptx_peek(const char *text) {
    return ptx_next(&text);
}
