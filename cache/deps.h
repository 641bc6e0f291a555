/* A dependency set: what the compiler saw at each path that it looked at.
 *
 * Encoded as a u32 count, then for each path: text path; u32 kind, detail, same_as; u64 size,
 * mtime in seconds; bytes digest. Fields that a kind does not use are zero. */
#pragma once

#include "cache/digest.h"
#include "cache/reason.h"
#include "proto/files.h"

/* The numbers are stored, so append only. */
enum dep_kind {
    DEP_ABSENT,     /* detail is the errno */
    DEP_PRESENT,    /* looked at but not read; detail is the file type, a directory for instance */
    DEP_UNREADABLE, /* a regular file; detail is the errno */
    DEP_CONTENT,    /* a regular file with this size and digest */
};

struct dep {
    const char *path;
    uint64_t path_hash; /* set by deps_decode, so that no hit computes it */
    uint32_t kind, detail;
    uint32_t same_as; /* the first dep that is the same file: `#pragma once` goes by inode */
    uint64_t size;
    int64_t mtime_s; /* DEP_UNTIMED unless line information embeds the time and size */
    struct digest digest;
};

#define DEP_UNTIMED INT64_MIN

struct dep_set {
    uint32_t count;
    struct dep *deps;
};

/* Describes a path from its answer. `digest` is NULL unless the compiler opened the file. */
struct dep dep_describe(const char *path, const struct file_answer *answer,
                        const struct digest *digest, bool timed);

/* In a word: "absent", "folder", "examined", "unreadable" or "read". */
const char *dep_state(const struct dep *dep);

/* What has happened to the path, as far as its status tells. */
enum reason dep_compare_status(const struct dep *dep, const struct file_status *status);

/* Whether an unchanged status still leaves the file to be read. */
bool dep_needs_reading(const struct dep *dep);
enum reason dep_compare_read(const struct dep *dep, const struct file_answer *answer,
                             const struct digest *digest);

/* For each status, the index of the first with the same device and inode. Free the result.
 * NULL if out of memory. */
uint32_t *deps_find_aliases(const struct file_status *statuses, uint32_t count);

void deps_encode(struct buffer *out, const struct dep_set *set);

/* Paths point into `bytes`. Free `ret->deps`. */
bool deps_decode(struct slice bytes, struct dep_set *ret);

/* Finds the first `length` bytes of `path` in the set, which is sorted by path. NULL if absent. */
const struct dep *deps_find(const struct dep_set *set, const char *path, size_t length);

/* Whether the compile read one file by two paths that only their inode shows to be the same.
 * `#pragma once` knows a file by its inode, and by its name and directory. A PCH keeps only the
 * name and directory, so NVRTC reads the file again if a symlink or hard link gives it others. */
bool aliases_need_inodes(const struct dep_set *set);
