#include "cache/digest.h"

#include <string.h>

#include "base/text.h"

struct digest digest_of(struct slice bytes) {
    struct digest digest;
    crypto_generichash(digest.bytes, DIGEST_SIZE, bytes.at, bytes.size, NULL, 0);
    return digest;
}

bool digest_equals(const struct digest *a, const struct digest *b) {
    return memcmp(a->bytes, b->bytes, DIGEST_SIZE) == 0;
}

struct slice digest_slice(const struct digest *digest) {
    return (struct slice){digest->bytes, DIGEST_SIZE};
}

struct digest digest_from(struct slice bytes) {
    struct digest digest = {0};
    if (bytes.size == DIGEST_SIZE) memcpy(digest.bytes, bytes.at, DIGEST_SIZE);
    return digest;
}

void hasher_start(struct hasher *hasher) {
    crypto_generichash_init(&hasher->state, NULL, 0, DIGEST_SIZE);
}

void hasher_u32(struct hasher *hasher, uint32_t value) {
    uint8_t bytes[4];
    store_u32(bytes, value);
    crypto_generichash_update(&hasher->state, bytes, sizeof bytes);
}

void hasher_bytes(struct hasher *hasher, struct slice bytes) {
    hasher_u32(hasher, (uint32_t)bytes.size);
    crypto_generichash_update(&hasher->state, bytes.at, bytes.size);
}

void hasher_text(struct hasher *hasher, const char *text) {
    hasher_bytes(hasher, slice_of_text(text));
}

void hasher_more(struct hasher *hasher, struct slice bytes) {
    crypto_generichash_update(&hasher->state, bytes.at, bytes.size);
}

struct digest hasher_finish(struct hasher *hasher) {
    struct digest digest;
    crypto_generichash_final(&hasher->state, digest.bytes, DIGEST_SIZE);
    return digest;
}

struct digest digest_of_pair(struct slice first, struct slice second) {
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_bytes(&hasher, first);
    hasher_bytes(&hasher, second);
    return hasher_finish(&hasher);
}

struct digest_text digest_hex(const struct digest *digest) {
    struct digest_text hex;
    text_hex(hex.text, digest_slice(digest));
    return hex;
}
