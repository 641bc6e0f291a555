#include "proto/fingerprint.h"

/* Inline, since libkiln and the drop-in link only libc. */
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/text.h"

#define LARGE_HEADERS (256 * KIB)

/* No #include can spell this. */
#define FINGERPRINT_NAME "\nfingerprint"

uint64_t fingerprint_of(struct slice bytes) {
    return XXH3_64bits(bytes.at, bytes.size);
}

bool headers_are_large(struct text_list headers) {
    return headers.items.size >= LARGE_HEADERS;
}

/* XXH3 is ten times as fast as BLAKE2b, and its 128 bits rule out an accident. It does not rule out
 * a forgery, so a fingerprint never leaves its user's cache directory. */
void headers_shorten(struct text_list headers, struct list_builder *out) {
    XXH128_canonical_t hash;
    XXH128_canonicalFromHash(&hash, XXH3_128bits(headers.items.at, headers.items.size));
    for (; headers.count; list_next(&headers)) {
        list_add(out, list_next(&headers));
        list_add(out, "");
    }
    char hex[2 * sizeof hash + 1];
    text_hex(hex, (struct slice){hash.digest, sizeof hash});
    list_add(out, FINGERPRINT_NAME);
    list_add(out, hex);
}
