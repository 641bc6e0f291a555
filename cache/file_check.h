/* Decides whether a client's files are those that an entry was compiled from. The check takes one
 * batch of stats, and then reads each file whose status the stat cache does not know.
 *
 * This is a state machine with no I/O. Each function returns the step that its caller must take. */
#pragma once

#include "cache/entry.h"
#include "cache/stat_cache.h"

enum file_check_step {
    FILE_CHECK_STAT, /* send `question` as OP_STAT, and pass the answer to file_check_feed */
    FILE_CHECK_READ, /* the same, as OP_READ */
    FILE_CHECK_HASH, /* call file_check_hash on any thread, and then file_check_compare */
    FILE_CHECK_MATCH,
    FILE_CHECK_MISMATCH,  /* see `reason` and `path` */
    FILE_CHECK_MALFORMED, /* the answer does not fit the question */
};

struct seen_file {
    struct file_status status;
    bool has_digest;
    struct digest digest;
};

/* Starts zeroed. */
struct file_check {
    struct entry *entry;
    struct block *question;
    enum reason reason;
    const char *path;      /* points into the entry's dependency set */
    struct seen_file seen; /* what the client has at that path */

    struct stat_cache *stat_cache;
    uint64_t scope;
    uint32_t *to_read; /* indexes of dependencies; NULL until the stats have arrived */
    uint32_t to_read_count, read_count;

    /* The answer to OP_READ that is being hashed. */
    struct block *answer;
    struct file_answers files;
    struct digest *digests;
};

/* Ends any earlier check, and takes a reference to the entry. `scope` is the stat cache's. Returns
 * FILE_CHECK_STAT, or FILE_CHECK_MATCH for an entry that depends on no files. */
enum file_check_step file_check_begin(struct file_check *check, struct entry *entry,
                                      struct stat_cache *stat_cache, uint64_t scope);
enum file_check_step file_check_feed(struct file_check *check, struct block *answer);
void file_check_hash(struct file_check *check);

/* The client read the files between these two times of clock_monotonic_ms. */
enum file_check_step file_check_compare(struct file_check *check, int64_t asked_ms,
                                        int64_t answered_ms);

/* After a mismatch: whether the same file rules out this entry too. A header that is being edited
 * leaves an entry for each of its versions, and those then need no question. */
bool file_check_rules_out(const struct file_check *check, const struct entry *entry);
void file_check_end(struct file_check *check);
