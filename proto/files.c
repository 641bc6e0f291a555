#include "proto/files.h"

#include <errno.h>
#include <string.h>

void file_answer_encode(struct buffer *out, const struct file_answer *answer) {
    buffer_u32(out, answer->status.error);
    buffer_u32(out, answer->status.mode);
    buffer_u64(out, answer->status.device);
    buffer_u64(out, answer->status.inode);
    buffer_u64(out, answer->status.size);
    buffer_u64(out, (uint64_t)answer->status.mtime_ns);
    buffer_u64(out, (uint64_t)answer->status.ctime_ns);
    buffer_u32(out, answer->flags);
    buffer_u32(out, answer->read_error);
    buffer_u32(out, answer->absent_length);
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

bool file_status_equals(const struct file_status *a, const struct file_status *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

bool file_error_is_passing(uint32_t error) {
    return error != 0 && error != ENOENT && error != ENOTDIR && error != EACCES && error != ELOOP &&
           error != ENAMETOOLONG;
}
