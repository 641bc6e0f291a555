#include "base/text.h"

#include <errno.h>
#include <iconv.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

bool text_equals(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

bool text_ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && text_equals(text + length - tail, suffix);
}

const char *text_after(const char *text, const char *prefix) {
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

struct slice text_next_item(const char **list, const char *separators) {
    *list += strspn(*list, separators);
    struct slice item = {(const uint8_t *)*list, strcspn(*list, separators)};
    *list += item.size;
    return item;
}

bool text_format(char *out, size_t capacity, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(out, capacity, format, arguments);
    va_end(arguments);
    return length >= 0 && (size_t)length < capacity;
}

void text_shorten(char *out, size_t capacity, const char *text) {
    if (text_format(out, capacity, "%s", text)) return;
    size_t length = capacity - sizeof "...";
    while (length && ((uint8_t)text[length] & 0xc0) == 0x80) length--;
    memcpy(out + length, "...", sizeof "...");
}

void text_append(struct buffer *out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *end = length > 0 ? (char *)buffer_reserve(out, (size_t)length + 1) : NULL;
    if (!end) return;
    va_start(arguments, format);
    vsnprintf(end, (size_t)length + 1, format, arguments);
    va_end(arguments);
    out->size += (size_t)length;
}

static const char hex_digits[] = HEX_DIGITS;

void text_hex(char *out, struct slice bytes) {
    for (size_t i = 0; i < bytes.size; i++) {
        *out++ = hex_digits[bytes.at[i] >> 4];
        *out++ = hex_digits[bytes.at[i] & 15];
    }
    *out = '\0';
}

size_t text_parse_hex(const char *text, uint8_t *out, size_t size) {
    size_t count = 0;
    memset(out, 0, size);
    for (; text[count]; count++) {
        const char *digit = strchr(hex_digits, text_fold(text[count]));
        if (!digit || count == 2 * size) return 0;
        out[count / 2] |= (uint8_t)((digit - hex_digits) << (count % 2 ? 0 : 4));
    }
    return count;
}

uint64_t text_hash_bytes(uint64_t hash, const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

uint64_t text_hash(uint64_t hash, const char *text) {
    /* The NUL counts, so that ("a", "bc") and ("ab", "c") differ. */
    return text_hash_bytes(hash, text, strlen(text) + 1);
}

uint64_t text_tag(const char *text) {
    return text_hash(TEXT_HASH_START, text) | 1;
}

/* Reads "12" or "1.5" and the blanks around it. Returns the rest, or NULL. */
static const char *parse_decimal(const char *text, double *ret_value) {
    double value = 0, scale = 1;
    size_t digits = 0;
    bool fraction = false;
    for (text += strspn(text, " \t");; text++) {
        if (*text == '.' && !fraction) {
            fraction = true;
            continue;
        }
        if (*text < '0' || *text > '9') break;
        value = value * 10 + (*text - '0');
        if (fraction) scale *= 10;
        digits++;
    }
    *ret_value = value / scale;
    return digits && digits < 20 ? text + strspn(text, " \t") : NULL;
}

static bool is_blank(const char *text) {
    return text[strspn(text, " \t\r\n")] == '\0';
}

static bool to_integer(double value, uint64_t *ret) {
    if (value >= 0x1p62) return false;
    *ret = (uint64_t)value;
    return true;
}

bool text_parse_size(const char *text, uint64_t *ret_bytes) {
    static const char units[] = "kmgt";
    double value;
    const char *rest = parse_decimal(text, &value);
    if (!rest) return false;
    const char *unit = *rest ? strchr(units, *rest | 0x20) : NULL;
    if (unit) {
        value *= (double)(KIB << (10 * (unit - units)));
        rest += strncasecmp(rest + 1, "i", 1) == 0 ? 2 : 1;
    }
    if (*rest == 'b' || *rest == 'B') rest++;
    return is_blank(rest) && to_integer(value, ret_bytes);
}

bool text_parse_count(const char *text, uint64_t *ret_count) {
    double value;
    const char *rest = parse_decimal(text, &value);
    return rest && is_blank(rest) && !strchr(text, '.') && to_integer(value, ret_count);
}

bool text_parse_seconds(const char *text, uint64_t *ret_ms) {
    double value;
    const char *rest = parse_decimal(text, &value);
    return rest && is_blank(*rest == 's' ? rest + 1 : rest) && to_integer(value * 1000, ret_ms);
}

bool text_parse_age(const char *text, uint64_t *ret_ms) {
    static const struct {
        const char *name;
        double seconds;
    } units[] = {
        {"seconds", 1}, {"minutes", 60}, {"hours", 3600}, {"days", 86400}, {"weeks", 604800}};
    double value;
    const char *unit = parse_decimal(text, &value);
    for (size_t i = 0; unit && *unit && i < COUNT_OF(units); i++)
        if (strncasecmp(unit, units[i].name, strlen(unit)) == 0)
            return to_integer(value * units[i].seconds * 1000, ret_ms);
    return false;
}

struct size_text text_of_duration(uint64_t ms) {
    struct size_text duration;
    double seconds = (double)ms / 1000;
    if (ms < 1000)
        text_format(duration.text, sizeof duration.text, "%u ms", (unsigned)ms);
    else if (seconds < 100)
        text_format(duration.text, sizeof duration.text, "%.1f s", seconds);
    else if (seconds < 6000)
        text_format(duration.text, sizeof duration.text, "%.0f min", seconds / 60);
    else if (seconds < 2 * 86400)
        text_format(duration.text, sizeof duration.text, "%.0f h", seconds / 3600);
    else
        text_format(duration.text, sizeof duration.text, "%.0f days", seconds / 86400);
    return duration;
}

struct size_text text_of_size(uint64_t bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    struct size_text size;
    size_t unit = 0;
    while (unit + 1 < COUNT_OF(units) && bytes >= MIB << (10 * unit)) unit++;
    if (bytes < KIB)
        text_format(size.text, sizeof size.text, "%u B", (unsigned)bytes);
    else
        text_format(size.text, sizeof size.text, "%.1f %s",
                    (double)bytes / (double)(KIB << (10 * unit)), units[unit]);
    return size;
}

/* The length of the UTF-8 character at `at`, or 0 if it is not one. */
static size_t utf8_decode(const uint8_t *at, uint32_t *ret_point) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    *ret_point = *at;
    if (*at < 0x80) return 1;
    if (*at < 0xc0 || *at > 0xf4) return 0;
    size_t length = 2;
    if (*at >= 0xe0) length = *at < 0xf0 ? 3 : 4;
    uint32_t point = *at & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80) return 0;
        point = point << 6 | (at[i] & 0x3f);
    }
    *ret_point = point;
    bool surrogate = point >= 0xd800 && point < 0xe000;
    return point < smallest[length] || point > 0x10ffff || surrogate ? 0 : length;
}

void text_append_utf8(struct buffer *out, const char *text) {
    for (const uint8_t *at = (const uint8_t *)text; *at;) {
        uint32_t point;
        size_t length = utf8_decode(at, &point);
        if (length)
            buffer_append(out, at, length);
        else
            buffer_append(out, "\xef\xbf\xbd", 3);
        at += length ? length : 1;
    }
}

void text_append_escaped(struct buffer *out, struct slice bytes, bool one_line) {
    for (struct reader in = reader_of(bytes); in.left;) {
        uint8_t at[5] = {0};
        uint32_t point;
        memcpy(at, in.at, min_u64(in.left, 4));
        size_t length = utf8_decode(at, &point);
        bool control = point < 0x20 || (point >= 0x7f && point < 0xa0);
        if (length && (!control || (!one_line && (point == '\n' || point == '\t')))) {
            buffer_append(out, reader_take(&in, length).at, length);
            continue;
        }
        char escape[5] = "\\x";
        text_hex(escape + 2, reader_take(&in, 1));
        if (one_line || at[0] != '\r' || at[1] != '\n') buffer_append(out, escape, 4);
    }
}

bool text_split_words(char *line, char **words, size_t capacity) {
    size_t count = 0;
    char *to = line;
    for (const char *from = line; *(from += strspn(from, " \t"));) {
        if (count + 1 >= capacity) return false;
        words[count++] = to;
        char quote = 0;
        for (; *from && (quote || (*from != ' ' && *from != '\t')); from++) {
            if (*from == quote)
                quote = 0;
            else if (!quote && (*from == '\'' || *from == '"'))
                quote = *from;
            else
                *to++ = *from == '\\' && quote != '\'' && from[1] ? *++from : *from;
        }
        if (quote) return false;
        if (*from) from++;
        *to++ = '\0';
    }
    words[count] = NULL;
    return true;
}

/* NULL for text that needs no conversion. Source starts with ASCII, which shows UTF-16 without a
 * mark. */
static const char *wide_encoding_of(struct slice text) {
    if (slice_starts_with(text, "\xff\xfe\0\0", 4)) return "UTF-32LE";
    if (slice_starts_with(text, "\0\0\xfe\xff", 4)) return "UTF-32BE";
    if (slice_starts_with(text, "\xff\xfe", 2)) return "UTF-16LE";
    if (slice_starts_with(text, "\xfe\xff", 2)) return "UTF-16BE";
    if (text.size < 4) return NULL;
    if (text.at[0] && !text.at[1] && text.at[2] && !text.at[3]) return "UTF-16LE";
    if (!text.at[0] && text.at[1] && !text.at[2] && text.at[3]) return "UTF-16BE";
    return NULL;
}

static bool convert(struct buffer *text, const char *encoding) {
    struct buffer utf8 = BUFFER_UP_TO(SIZE_MAX / 2);
    size_t in_left = text->size, capacity = 2 * in_left, out_left = capacity;
    char *in = (char *)text->at, *out = (char *)buffer_reserve(&utf8, capacity);
    iconv_t converter = iconv_open("UTF-8", encoding);
    bool opened = (intptr_t)converter != -1;
    bool ok = out && opened && iconv(converter, &in, &in_left, &out, &out_left) != (size_t)-1;
    if (opened) iconv_close(converter);
    utf8.size = capacity - out_left;
    utf8.limit = text->limit;
    ok = ok && utf8.size <= utf8.limit;
    buffer_free(ok ? text : &utf8);
    if (ok) *text = utf8;
    if (!ok) errno = out ? EILSEQ : ENOMEM;
    return ok;
}

/* A carriage return by itself ends lines only in a file that has no newline. */
static void drop_mark_and_returns(struct buffer *text) {
    size_t from = slice_starts_with(buffer_slice(text), "\xef\xbb\xbf", 3) ? 3 : 0, to = 0;
    if (!from && !memchr(text->at, '\r', text->size)) return;
    bool has_newline = memchr(text->at, '\n', text->size);
    for (; from < text->size; from++) {
        uint8_t byte = text->at[from];
        if (byte == '\n')
            while (to && text->at[to - 1] == '\r') to--;
        text->at[to++] = byte == '\r' && !has_newline ? '\n' : byte;
    }
    text->size = to;
}

bool encoding_normalize(struct buffer *text) {
    const char *encoding = wide_encoding_of(buffer_slice(text));
    if (encoding && !convert(text, encoding)) return false;
    if (text->size) drop_mark_and_returns(text);
    return true;
}

#define MAX_WORD 40

static bool is_alike(char a, char b) {
    return text_fold(a == '-' ? '_' : a) == text_fold(b == '-' ? '_' : b);
}

/* Counts insertions, deletions, changes and swaps of neighbours. */
static size_t distance_between(const char *a, size_t a_length, const char *b, size_t b_length) {
    size_t cost[MAX_WORD + 1][MAX_WORD + 1];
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
    if (typed > MAX_WORD || length > MAX_WORD) return false;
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
