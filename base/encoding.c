#include "base/encoding.h"

#include <errno.h>
#include <iconv.h>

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
