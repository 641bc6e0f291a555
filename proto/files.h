/* The client as the compiler's file system.
 *
 * OP_STAT and OP_READ carry a list of paths. OP_FILES answers with a count and one record for
 * each: all of them for OP_STAT, and at least the first for OP_READ. */
#pragma once

#include <sys/stat.h>

#include "proto/list.h"

enum file_flag {
    /* Any later change will show in the status, so that the status can stand for the bytes. */
    FILE_SETTLED = 1 << 0,

    /* The file did not change while it was read, but the client cannot tell how old it is. The
     * answer counts as settled if the same status was seen FILE_SETTLING_MS before the read. */
    FILE_STEADY = 1 << 1,
};

/* File times are as coarse as 2 s, so a file this young can change again without a trace. */
#define FILE_SETTLING_MS 3000

/* Two equal statuses have equal bytes in memory too: there is no padding. */
struct file_status {
    uint64_t device, inode, size;
    int64_t mtime_ns;
    int64_t ctime_ns; /* only for comparing: a client adds what else tells two contents apart */
    uint32_t mode;
    uint32_t error; /* the errno of stat, with all else zero */
};

struct file_answer {
    struct file_status status;
    uint32_t flags;
    uint32_t read_error;    /* OP_READ: the errno of opening or reading a regular file */
    uint32_t absent_length; /* OP_READ: this much of the path is a directory that is absent too */
    struct slice content;   /* OP_READ: a regular file's bytes */
};

#define FILE_ANSWER_MIN_SIZE 64

void file_answer_encode(struct buffer *out, const struct file_answer *answer);

struct file_answers {
    uint32_t count;
    struct reader records;
};

/* Checks every record, so that file_answers_next fails only when none is left. */
bool file_answers_decode(struct slice payload, struct file_answers *ret);
bool file_answers_next(struct file_answers *answers, struct file_answer *ret);

/* What a compiler is told. */
struct stat file_status_to_stat(const struct file_status *status);

bool file_status_equals(const struct file_status *a, const struct file_status *b);

/* Whether the status can stand for the bytes. Both times are from one monotonic clock: one after
 * this status was first seen, and one before the file was read. */
bool file_answer_is_settled(const struct file_answer *answer, int64_t seen_ms, int64_t asked_ms);

/* Whether asking again could give another answer with no change to the file: EIO, ESTALE... */
bool file_error_is_transient(uint32_t error);
