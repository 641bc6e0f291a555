#include "cache/hints.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/text.h"

#define BUCKET_COUNT 512
#define BUCKET_SIZE 8

struct slot {
    struct digest key, value, checksum;
};

struct bucket {
    struct slot slots[BUCKET_SIZE];
};

static struct slot slot_of(const struct digest *key, const struct digest *value) {
    return (struct slot){*key, *value, digest_of_pair(digest_slice(key), digest_slice(value))};
}

static off_t bucket_offset(const struct digest *key) {
    struct reader in = reader_of(digest_slice(key));
    return (off_t)(reader_u32(&in) % BUCKET_COUNT * sizeof(struct bucket));
}

static int open_file(const char *dir, int flags) {
    char path[PATH_MAX];
    if (!*dir || !text_format(path, sizeof path, "%s/hints", dir)) return -1;
    return open(path, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
}

/* Gives the bucket for `key`, with zeros for what the file lacks. Returns the valid slot for
 * that key, or NULL. */
static const struct slot *read_bucket(int fd, const struct digest *key, struct bucket *ret) {
    *ret = (struct bucket){0};
    if (pread(fd, ret, sizeof *ret, bucket_offset(key)) <= 0) return NULL;
    for (const struct slot *slot = ret->slots; slot < ret->slots + BUCKET_SIZE; slot++) {
        struct slot valid = slot_of(key, &slot->value);
        if (memcmp(slot, &valid, sizeof valid) == 0) return slot;
    }
    return NULL;
}

bool hints_add(const char *dir, const struct digest *key, const struct digest *value) {
    int fd = open_file(dir, O_RDWR | O_CREAT);
    if (fd < 0) return false;
    struct bucket bucket;
    bool was_there = read_bucket(fd, key, &bucket);
    if (!was_there && lseek(fd, bucket_offset(key), SEEK_SET) >= 0) {
        memmove(&bucket.slots[1], bucket.slots, sizeof bucket - sizeof *bucket.slots);
        bucket.slots[0] = slot_of(key, value);
        fd_write_all(fd, (struct slice){(const uint8_t *)&bucket, sizeof bucket});
    }
    fd_close(&fd);
    return was_there;
}

bool hints_find(const char *dir, const struct digest *key, struct digest *ret_value) {
    int fd = open_file(dir, O_RDONLY);
    struct bucket bucket;
    const struct slot *slot = fd < 0 ? NULL : read_bucket(fd, key, &bucket);
    if (slot) *ret_value = slot->value;
    fd_close(&fd);
    return slot;
}
