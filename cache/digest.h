/* BLAKE2b-256, for keys, content addresses and checksums. */
#pragma once

#include <sodium.h>

#include "base/bytes.h"

#define DIGEST_SIZE 32

struct digest {
    uint8_t bytes[DIGEST_SIZE];
};

struct digest digest_of(struct slice bytes);
bool digest_equals(const struct digest *a, const struct digest *b);
struct slice digest_slice(const struct digest *digest);

struct digest_text {
    char text[2 * DIGEST_SIZE + 1];
};
struct digest_text digest_hex(const struct digest *digest);

/* Zero unless `bytes` has a digest's size. */
struct digest digest_from(struct slice bytes);

/* A digest of several fields. Each goes in with its length, so no two sequences collide. */
struct hasher {
    crypto_generichash_state state;
};

void hasher_start(struct hasher *hasher);
void hasher_bytes(struct hasher *hasher, struct slice bytes);
void hasher_text(struct hasher *hasher, const char *text);
void hasher_u32(struct hasher *hasher, uint32_t value);
void hasher_more(struct hasher *hasher, struct slice bytes); /* for one field that comes in parts */
struct digest hasher_finish(struct hasher *hasher);
struct digest digest_of_pair(struct slice first, struct slice second); /* as two fields */
