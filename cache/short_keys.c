#include "cache/short_keys.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/text.h"
#include "cache/key.h"
#include "proto/fingerprint.h"
#include "proto/limits.h"

#define BUCKET_COUNT 512
#define BUCKET_SIZE 8

struct slot {
    struct digest short_key, key, checksum;
};

struct bucket {
    struct slot slots[BUCKET_SIZE];
};

static struct slot slot_of(const struct digest *short_key, const struct digest *key) {
    return (struct slot){*short_key, *key,
                         digest_of_pair(digest_slice(short_key), digest_slice(key))};
}

static off_t bucket_offset(const struct digest *short_key) {
    struct reader in = reader_of(digest_slice(short_key));
    return (off_t)(reader_u32(&in) % BUCKET_COUNT * sizeof(struct bucket));
}

static int open_file(const char *dir, int flags) {
    char path[PATH_MAX];
    if (!*dir || !text_format(path, sizeof path, "%s/short-keys", dir)) return -1;
    return open(path, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
}

/* Gives the bucket for `short_key`, with zeros for what the file lacks. Returns the valid slot for
 * that key, or NULL. */
static const struct slot *read_bucket(int fd, const struct digest *short_key, struct bucket *ret) {
    *ret = (struct bucket){0};
    if (pread(fd, ret, sizeof *ret, bucket_offset(short_key)) <= 0) return NULL;
    for (const struct slot *slot = ret->slots; slot < ret->slots + BUCKET_SIZE; slot++) {
        struct slot valid = slot_of(short_key, &slot->key);
        if (memcmp(slot, &valid, sizeof valid) == 0) return slot;
    }
    return NULL;
}

static bool add(int fd, const struct digest *short_key, const struct digest *key) {
    struct bucket bucket;
    if (read_bucket(fd, short_key, &bucket)) return true;
    memmove(&bucket.slots[1], bucket.slots, sizeof bucket - sizeof *bucket.slots);
    bucket.slots[0] = slot_of(short_key, key);
    return pwrite(fd, &bucket, sizeof bucket, bucket_offset(short_key)) == sizeof bucket;
}

void short_keys_add(const char *dir, const struct compile_request *whole,
                    const struct digest *key) {
    int fd = open_file(dir, O_RDWR | O_CREAT);
    if (fd < 0) return;
    struct list_builder headers = LIST_BUILDER_UP_TO(LIMIT_REQUEST);
    headers_shorten(whole->headers, &headers);
    struct compile_request shortened = *whole;
    shortened.headers = list_built(&headers);
    struct digest short_key = key_of(&shortened);
    if (!headers.items.error) add(fd, &short_key, key);
    list_builder_free(&headers);
    fd_close(&fd);
}

bool short_keys_find(const char *dir, const struct digest *short_key, struct digest *ret_key) {
    int fd = open_file(dir, O_RDONLY);
    struct bucket bucket;
    const struct slot *slot = fd < 0 ? NULL : read_bucket(fd, short_key, &bucket);
    if (slot) *ret_key = slot->key;
    fd_close(&fd);
    return slot;
}
