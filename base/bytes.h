/* Borrowed slices, shared blocks, a bounded writer and a checked reader.
 *
 * An error sticks in writers and readers, so codecs run straight through and check once.
 * Integers are little-endian. "Bytes" are a u32 length and the data. "Text" is the same with
 * no NUL inside and one after, so that a decoder can hand out C strings without copying. */
#pragma once

#include <endian.h>
#include <string.h>

#include "base/common.h"

struct slice {
    const uint8_t *at;
    size_t size;
};

struct slice slice_of_text(const char *text);
bool slice_equals(struct slice a, struct slice b);
bool slice_is(struct slice slice, const char *text);
bool slice_starts_with(struct slice whole, const char *mark, size_t size);
bool slice_contains(struct slice haystack, const char *needle);

/* `offset` must not be past the end. */
static inline struct slice slice_from(struct slice whole, size_t offset) {
    return offset ? (struct slice){whole.at + offset, whole.size - offset} : whole;
}

/* Bytes with several owners. The count is not atomic: only one thread may ref and unref a block. */
struct block {
    size_t refcount, size;
    uint8_t bytes[];
};

/* block_new and block_copy return NULL when out of memory. */
struct block *block_new(size_t size);
struct block *block_copy(struct slice bytes);
struct block *block_ref(struct block *block);
void block_unref(struct block *block);

/* If set, this frees each block of BLOCK_LARGE bytes or more, when its last reference goes. */
#define BLOCK_LARGE (512 * KIB)
extern void (*_Atomic block_disposer)(struct block *block);

struct slice block_slice(const struct block *block);

struct buffer {
    uint8_t *at;
    size_t size, capacity, limit;
    enum { BUFFER_GOOD, BUFFER_OVER_LIMIT, BUFFER_OUT_OF_MEMORY } error;
};

#define BUFFER_UP_TO(bytes) ((struct buffer){.limit = (bytes)})

/* Returns space for `size` more bytes, which the size does not count yet; NULL after an error. */
uint8_t *buffer_reserve(struct buffer *buffer, size_t size);
void buffer_append(struct buffer *buffer, const void *bytes, size_t size);
void buffer_append_string(struct buffer *buffer, const char *string); /* without its NUL */
void buffer_u32(struct buffer *buffer, uint32_t value);
void buffer_u64(struct buffer *buffer, uint64_t value);
void buffer_bytes(struct buffer *buffer, struct slice bytes);
void buffer_text(struct buffer *buffer, const char *text);

/* The contents as a C string that the buffer still owns; "" after an error. */
const char *buffer_string(struct buffer *buffer);
struct slice buffer_slice(const struct buffer *buffer);

/* Leaves the buffer empty, good and usable. */
void buffer_free(struct buffer *buffer);

struct reader {
    const uint8_t *at;
    size_t left;
    bool bad;
};

/* Past the end, these return zero, an empty slice or "". What they return is borrowed. */
struct reader reader_of(struct slice bytes);
struct slice reader_bytes(struct reader *reader);
const char *reader_text(struct reader *reader);

/* Inline, since a hit reads and writes ten numbers for each of its headers. */
static inline struct slice reader_take(struct reader *reader, size_t size) {
    if (size > reader->left) reader->bad = true;
    if (reader->bad || size == 0) return (struct slice){0};
    struct slice taken = {reader->at, size};
    reader->at += size;
    reader->left -= size;
    return taken;
}

static inline uint32_t reader_u32(struct reader *reader) {
    uint32_t value = 0;
    struct slice taken = reader_take(reader, sizeof value);
    if (taken.at) memcpy(&value, taken.at, sizeof value);
    return le32toh(value);
}

static inline uint64_t reader_u64(struct reader *reader) {
    uint64_t value = 0;
    struct slice taken = reader_take(reader, sizeof value);
    if (taken.at) memcpy(&value, taken.at, sizeof value);
    return le64toh(value);
}

/* store_u32 and store_u64 return the address after the number. */
static inline uint8_t *store_u32(uint8_t *at, uint32_t value) {
    value = htole32(value);
    return mempcpy(at, &value, sizeof value);
}

static inline uint8_t *store_u64(uint8_t *at, uint64_t value) {
    value = htole64(value);
    return mempcpy(at, &value, sizeof value);
}
