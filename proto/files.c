#include "proto/files.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"

void file_answer_encode(struct buffer *out, const struct file_answer *answer) {
    const struct file_status *status = &answer->status;
    uint8_t fields[FILE_ANSWER_MIN_SIZE - sizeof(uint32_t)];
    uint8_t *at = store_u32(store_u32(fields, status->error), status->mode);
    at = store_u64(store_u64(store_u64(at, status->device), status->inode), status->size);
    at = store_u64(store_u64(at, (uint64_t)status->mtime_ns), (uint64_t)status->ctime_ns);
    store_u32(store_u32(store_u32(at, answer->flags), answer->read_error), answer->absent_length);
    buffer_append(out, fields, sizeof fields);
    buffer_bytes(out, answer->content);
}

bool file_answers_next(struct file_answers *answers, struct file_answer *ret) {
    if (answers->count == 0) return false;
    answers->count--;
    struct reader *in = &answers->records;
    ret->status.error = reader_u32(in);
    ret->status.mode = reader_u32(in);
    ret->status.device = reader_u64(in);
    ret->status.inode = reader_u64(in);
    ret->status.size = reader_u64(in);
    ret->status.mtime_ns = (int64_t)reader_u64(in);
    ret->status.ctime_ns = (int64_t)reader_u64(in);
    ret->flags = reader_u32(in);
    ret->read_error = reader_u32(in);
    ret->absent_length = reader_u32(in);
    ret->content = reader_bytes(in);
    return !in->bad;
}

bool file_answers_decode(struct slice payload, struct file_answers *ret) {
    ret->records = reader_of(payload);
    ret->count = reader_u32(&ret->records);
    struct file_answers trial = *ret;
    for (struct file_answer answer; file_answers_next(&trial, &answer);) continue;
    return !trial.records.bad;
}

static struct timespec timespec_of(int64_t ns) {
    return (struct timespec){ns / NS_PER_SECOND, ns % NS_PER_SECOND};
}

struct stat file_status_to_stat(const struct file_status *status) {
    return (struct stat){.st_dev = status->device,
                         .st_ino = status->inode,
                         .st_mode = status->mode,
                         .st_nlink = 1,
                         .st_size = (off_t)status->size,
                         .st_mtim = timespec_of(status->mtime_ns),
                         .st_ctim = timespec_of(status->ctime_ns)};
}

bool file_status_equals(const struct file_status *a, const struct file_status *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

bool file_answer_is_settled(const struct file_answer *answer, int64_t seen_ms, int64_t asked_ms) {
    if (answer->flags & FILE_SETTLED) return true;
    return (answer->flags & FILE_STEADY) && asked_ms - seen_ms >= FILE_SETTLING_MS;
}

bool file_error_is_transient(uint32_t error) {
    return error != 0 && error != ENOENT && error != ENOTDIR && error != EACCES && error != ELOOP &&
           error != ENAMETOOLONG;
}
