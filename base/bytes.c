#include "base/bytes.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct slice slice_of_text(const char *text) {
    return (struct slice){(const uint8_t *)text, strlen(text)};
}

bool slice_equals(struct slice a, struct slice b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.at, b.at, a.size) == 0);
}

bool slice_is(struct slice slice, const char *text) {
    return slice_equals(slice, slice_of_text(text));
}

bool slice_starts_with(struct slice whole, const char *mark, size_t size) {
    return whole.size >= size && memcmp(whole.at, mark, size) == 0;
}

bool slice_contains(struct slice haystack, const char *needle) {
    return haystack.size && memmem(haystack.at, haystack.size, needle, strlen(needle));
}

/* Most of the time that it takes to fill fresh memory goes to page faults. glibc gives an
 * allocation of this size a mapping of its own. The madvise covers that whole mapping, since
 * advice on a part would split it, and mremap needs it in one piece. */
static void prefer_huge_pages(void *at, size_t size) {
    if (size < 32 * MIB) return;
    size_t into_page = (uintptr_t)at % (size_t)getpagesize();
    madvise((char *)at - into_page, into_page + size, MADV_HUGEPAGE);
}

struct block *block_new(size_t size) {
    struct block *block = size < SIZE_MAX / 2 ? malloc(sizeof *block + size) : NULL;
    if (!block) return NULL;
    prefer_huge_pages(block, sizeof *block + size);
    *block = (struct block){.refcount = 1, .size = size};
    return block;
}

struct block *block_copy(struct slice bytes) {
    struct block *block = block_new(bytes.size);
    if (block && bytes.size) memcpy(block->bytes, bytes.at, bytes.size);
    return block;
}

struct block *block_ref(struct block *block) {
    if (block) block->refcount++;
    return block;
}

void (*_Atomic block_disposer)(struct block *block);

void block_unref(struct block *block) {
    if (!block || --block->refcount) return;
    void (*dispose)(struct block *) = block->size < BLOCK_LARGE ? NULL : block_disposer;
    if (dispose)
        dispose(block);
    else
        free(block);
}

struct slice block_slice(const struct block *block) {
    return block ? (struct slice){block->bytes, block->size} : (struct slice){0};
}

uint8_t *buffer_reserve(struct buffer *buffer, size_t size) {
    if (!buffer->error && size > buffer->limit - buffer->size) buffer->error = BUFFER_OVER_LIMIT;
    if (buffer->error) return NULL;
    /* One spare byte, so that a full buffer can still be read as a string. */
    size_t needed = buffer->size + size + 1;
    if (needed > buffer->capacity) {
        size_t capacity = min_u64(buffer->capacity * 2 + 512, buffer->limit);
        if (capacity < needed) capacity = needed;
        uint8_t *grown = realloc(buffer->at, capacity);
        if (!grown) {
            buffer->error = BUFFER_OUT_OF_MEMORY;
            return NULL;
        }
        prefer_huge_pages(grown, capacity);
        buffer->at = grown;
        buffer->capacity = capacity;
    }
    return buffer->at + buffer->size;
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t size) {
    uint8_t *end = buffer_reserve(buffer, size);
    if (!end || !size) return;
    memcpy(end, bytes, size);
    buffer->size += size;
}

void buffer_append_string(struct buffer *buffer, const char *string) {
    buffer_append(buffer, string, strlen(string));
}

void buffer_u32(struct buffer *buffer, uint32_t value) {
    value = htole32(value);
    buffer_append(buffer, &value, sizeof value);
}

void buffer_u64(struct buffer *buffer, uint64_t value) {
    value = htole64(value);
    buffer_append(buffer, &value, sizeof value);
}

void buffer_bytes(struct buffer *buffer, struct slice bytes) {
    if (bytes.size > UINT32_MAX) buffer->error = BUFFER_OVER_LIMIT;
    buffer_u32(buffer, (uint32_t)bytes.size);
    buffer_append(buffer, bytes.at, bytes.size);
}

void buffer_text(struct buffer *buffer, const char *text) {
    buffer_bytes(buffer, slice_of_text(text));
    buffer_append(buffer, "", 1);
}

const char *buffer_string(struct buffer *buffer) {
    if (buffer->error || !buffer->at) return "";
    buffer->at[buffer->size] = '\0';
    return (const char *)buffer->at;
}

struct slice buffer_slice(const struct buffer *buffer) {
    return (struct slice){buffer->at, buffer->size};
}

void buffer_free(struct buffer *buffer) {
    free(buffer->at);
    *buffer = BUFFER_UP_TO(buffer->limit);
}

struct reader reader_of(struct slice bytes) {
    return (struct reader){.at = bytes.at, .left = bytes.size};
}

struct slice reader_bytes(struct reader *reader) {
    return reader_take(reader, reader_u32(reader));
}

const char *reader_text(struct reader *reader) {
    size_t length = reader_u32(reader);
    const char *text = (const char *)reader_take(reader, length + 1).at;
    if (text && strnlen(text, length + 1) == length) return text;
    reader->bad = true;
    return "";
}
