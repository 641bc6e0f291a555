/* Splits PTX into words, quoted strings and single other characters. */
#pragma once

#include "base/bytes.h"

/* Skips blanks and comments, and moves `*text` past the token. It is empty at the end. */
struct slice ptx_next(const char **text);
struct slice ptx_peek(const char *text);

bool ptx_is(struct slice token, const char *spelling);
bool ptx_is_word_letter(uint8_t letter);
