#include "base/suggest.h"

#include <string.h>

#include "base/text.h"

#define MAX_LENGTH 40

static bool is_alike(char a, char b) {
    return text_fold(a == '-' ? '_' : a) == text_fold(b == '-' ? '_' : b);
}

/* Counts insertions, deletions, changes and swaps of neighbours. */
static size_t distance_between(const char *a, size_t a_length, const char *b, size_t b_length) {
    size_t cost[MAX_LENGTH + 1][MAX_LENGTH + 1];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            size_t best = i + j;
            if (i && j)
                best = min_u64(min_u64(cost[i - 1][j], cost[i][j - 1]) + 1,
                               cost[i - 1][j - 1] + (is_alike(a[i - 1], b[j - 1]) ? 0 : 1));
            if (i > 1 && j > 1 && is_alike(a[i - 1], b[j - 2]) && is_alike(a[i - 2], b[j - 1]))
                best = min_u64(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_length][b_length];
}

bool suggestion_offer(struct suggestion *suggestion, const char *word) {
    size_t typed = strlen(suggestion->typed), length = strlen(word);
    if (typed > MAX_LENGTH || length > MAX_LENGTH) return false;
    size_t distance = distance_between(suggestion->typed, typed, word, length);
    bool is_prefix =
        typed >= 3 && typed < length && !distance_between(suggestion->typed, typed, word, typed);
    if (distance > (typed > 5 ? 2 : 1) && !is_prefix) return false;
    if (suggestion->best && distance >= suggestion->distance) return false;
    suggestion->best = word;
    suggestion->distance = distance;
    return true;
}

struct suggestion_text text_of_suggestion(const char *word) {
    struct suggestion_text phrase = {""};
    if (word) text_format(phrase.text, sizeof phrase.text, "; did you mean %s?", word);
    return phrase;
}
