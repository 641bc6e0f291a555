/* Guessing which word was meant. Case, and dashes against underscores, make no difference. */
#pragma once

#include "base/common.h"

struct suggestion {
    const char *typed;
    const char *best; /* NULL while no word has come close */
    size_t distance;
};

/* Returns whether `word`, which is borrowed, is the best so far. */
bool suggestion_offer(struct suggestion *suggestion, const char *word);

/* "; did you mean WORD?", or "" for NULL. */
struct suggestion_text {
    char text[96];
};
struct suggestion_text text_of_suggestion(const char *word);
