/* Splits C++ text into tokens, as far as Kiln needs to. It does not preprocess. */
#pragma once

#include "base/bytes.h"

enum token_kind {
    TOKEN_END,
    TOKEN_NEWLINE,
    TOKEN_COMMENT,
    TOKEN_WORD,
    TOKEN_NUMBER,
    TOKEN_STRING,  /* or a character constant */
    TOKEN_MARK,    /* one character of punctuation */
    TOKEN_UNCLEAR, /* text that the compiler may split in another way */
};

struct token {
    enum token_kind kind;
    struct slice text;
};

/* Takes a token off the front of `rest`, after any blanks. A splice beside a blank is a blank. */
struct token token_next(struct slice *rest);

/* Whether the token is one of `words`, which have spaces between them. */
bool token_is(struct token token, const char *words);

static inline bool is_word_letter(uint8_t letter) {
    return (uint8_t)((letter | 0x20) - 'a') < 26 || (uint8_t)(letter - '0') < 10 || letter == '_' ||
           letter == '$';
}

/* The length of the backslash and line end that start `text`, or 0. */
size_t splice_length(struct slice text);
