/* A source with no ordinary external definition gets names such as
 *
 *     _ZN 42 _GLOBAL__N__ 00000000_ 4_a_cu_ e51bca4d_23095 1kEv
 *
 * without the spaces: a length, a mark, a hash, the file's name, then a checksum and a process id.
 * Only those last two change, and the length with them. */
#include <stdlib.h>

#include "client/cli/equivalence/ptx.h"

#define DIGITS "0123456789"
#define HASH_DIGITS 8

static const char *after_mark(const char *text) {
    const char *rest = text_after(text, "_GLOBAL__N__");
    return rest ? rest : text_after(text, "_INTERNAL_");
}

/* These take and return NULL where the text has another form. */
static const char *after_hash(const char *text) {
    if (!text || strspn(text, DIGITS "abcdef") != HASH_DIGITS) return NULL;
    return text_after(text + HASH_DIGITS, "_");
}

static const char *after_file_name(const char *text) {
    if (!text) return NULL;
    size_t length = strtoul(text, NULL, 10);
    const char *name = text_after(text + strspn(text, DIGITS), "_");
    if (!name || strnlen(name, length) < length) return NULL;
    return text_after(name + length, "_");
}

/* In a mangled name more digits may follow the process id, and only the length before the mark
 * tells where it ends. Removes that length from `out`, and returns the end. */
static const char *after_process_id(struct buffer *out, const char *mark, const char *id) {
    const char *last = id + strspn(id, DIGITS);
    for (const char *end = id + 1; end <= last; end++) {
        char length[24];
        text_format(length, sizeof length, "%td", end - mark);
        size_t size = strlen(length);
        if (out->size < size || memcmp(out->at + out->size - size, length, size) != 0) continue;
        out->size -= size;
        return end;
    }
    return last;
}

void internal_names_blank(struct buffer *out, const char *text) {
    while (*text) {
        const char *checksum = after_file_name(after_hash(after_mark(text)));
        const char *process_id = after_hash(checksum);
        if (!process_id || !strspn(process_id, DIGITS)) {
            size_t size = 1 + strcspn(text + 1, "_");
            buffer_append(out, text, size);
            text += size;
            continue;
        }
        const char *end = after_process_id(out, text, process_id);
        buffer_append(out, text, (size_t)(checksum - text));
        buffer_append_string(out, "PID_");
        text = end;
    }
}
