/* String helpers. None depends on the locale. */
#pragma once

#include "base/bytes.h"

/* Sets of characters, for strspn. URL_UNRESERVED is those that a URL need not escape. */
#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define URL_UNRESERVED LETTERS DIGITS "-._~"

bool text_equals(const char *a, const char *b);
bool text_ends_with(const char *text, const char *suffix);

/* What follows `prefix` in `text`, or NULL if it does not start so. */
const char *text_after(const char *text, const char *prefix);

/* Takes the next item off the front of `*list`, whose items have one or more of `separators`
 * between them. The item is empty at the end. */
struct slice text_next_item(const char **list, const char *separators);

/* snprintf that says whether everything fitted. */
PRINTF_LIKE(3) bool text_format(char *out, size_t capacity, const char *format, ...);

/* Copies the text. One that does not fit is cut between two characters, and ends with "...". */
void text_shorten(char *out, size_t capacity, const char *text);

PRINTF_LIKE(2) void text_append(struct buffer *out, const char *format, ...);

/* ASCII's capitals to small letters. */
static inline int text_fold(char letter) {
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

/* For "%zu thing%s". */
static inline const char *text_plural(uint64_t count) {
    return count == 1 ? "" : "s";
}

/* `out` takes two characters a byte and a NUL. */
void text_hex(char *out, struct slice bytes);

/* Reads up to `size` bytes' worth of digits. Returns how many there were, or 0 for other text. */
size_t text_parse_hex(const char *text, uint8_t *out, size_t size);

/* FNV-1a: for tables and file names, never for content. Chain calls through `hash`. */
#define TEXT_HASH_START UINT64_C(0xcbf29ce484222325)
uint64_t text_hash(uint64_t hash, const char *text);
uint64_t text_hash_bytes(uint64_t hash, const void *bytes, size_t size);

/* A hash that is never 0. Clients and daemons of different releases compare these. */
uint64_t text_tag(const char *text);

/* Reads "4096", "500M", "5 GiB" or "1.5g". Every unit is a power of 1024. */
bool text_parse_size(const char *text, uint64_t *ret_bytes);
bool text_parse_count(const char *text, uint64_t *ret_count);
bool text_parse_seconds(const char *text, uint64_t *ret_ms);

/* Reads "90s", "30 min", "12h", "7d" or "2 weeks". The unit must be there. */
bool text_parse_age(const char *text, uint64_t *ret_ms);

struct size_text {
    char text[24];
};
struct size_text text_of_size(uint64_t bytes);
struct size_text text_of_duration(uint64_t ms); /* such as "85 ms", "4.5 s" or "3 days" */

/* Appends `text` with each byte that is not valid UTF-8 replaced by U+FFFD. */
void text_append_utf8(struct buffer *out, const char *text);

/* Appends `bytes` with control characters, and bytes that are not valid UTF-8, spelled \xNN. Unless
 * `one_line` is set, newline and tab stay as they are, and a CR before a newline is dropped. */
void text_append_escaped(struct buffer *out, struct slice bytes, bool one_line);

/* Splits `line` in place at blanks. Quotes and backslashes group as in a shell, and nothing is
 * expanded. `words` ends with NULL. Fails on an open quote or when `capacity` is too small. */
bool text_split_words(char *line, char **words, size_t capacity);

/* For a file as an editor saved it: makes the text UTF-8 with no byte-order mark, and its line ends
 * plain newlines. The input may be UTF-16, or UTF-32 with a mark. On failure the text is unchanged,
 * and errno is EILSEQ or ENOMEM. */
bool encoding_normalize(struct buffer *text);

/* A guess at which word was meant. Case, and dashes against underscores, make no difference. */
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
