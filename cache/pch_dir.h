/* A user's directory of precompiled headers: its file names, its budget and its eviction.
 *
 * Several daemons may use one directory at once, so files only come and go by rename and unlink.
 * A published file keeps its inode and mtime, by which a worker knows a file that it has verified.
 * Its atime says when it was last used, and its sticky bit that it has been used at all.
 *
 *   NAME      a published file
 *   ID_NAME   a file that is private to one worker
 *   ID.part   the file that the worker is writing
 *   ID.lock   locked while the worker has either; without that lock, ID's files are leftovers
 *
 * All calls block on the disk. Those that return an int give an errno, or 0. */
#pragma once

#include "base/fs.h"

/* A name is at most this long with its NUL, and has only digits, small letters and dashes. */
#define PCH_NAME_SIZE 64

/* Files whose names start so belong to the probe of an NVRTC build. They are outside the budget,
 * and those that are not empty have a small limit of their own. */
#define PCH_PROBE_PREFIX "probe-"

#define PCH_OWNER_DIGITS 16

/* An empty name is valid, as the start of any other. */
bool pch_name_is_valid(const char *name);

struct pch_file {
    char name[PCH_OWNER_DIGITS + 1 + PCH_NAME_SIZE];
    uint64_t size;
    int64_t used_ns;
    bool was_used;
};

/* One worker's access to the directory, for one thread at a time. */
struct pch_dir {
    char path[PATH_MAX];
    char owner[PCH_OWNER_DIGITS + 1]; /* the ID; "" while there is no lock */
    int lock;
    bool is_writing, has_private;
};

#define PCH_DIR_EMPTY ((struct pch_dir){.lock = -1})

/* Whether the directory is this user's and can be written, or else could be made. */
bool pch_dir_is_usable(const char *path);

/* Appends a struct pch_file for each file that the worker sees, latest use first. */
void pch_dir_list(const struct pch_dir *dir, const char *prefix, struct buffer *files);

/* In these three, a private file hides a published one of the same name. */
int pch_dir_open(const struct pch_dir *dir, const char *name, int *ret_fd);
int pch_dir_note_use(const struct pch_dir *dir, const char *name);
int pch_dir_remove(const struct pch_dir *dir, const char *name);

/* Makes the directory if need be, and a file in it. The caller closes the descriptor. */
int pch_dir_create(struct pch_dir *dir, uint64_t budget, int *ret_fd, uint64_t *ret_max_size);

/* Each ends what pch_dir_create began, even if it fails. */
int pch_dir_publish(struct pch_dir *dir, const char *name, bool is_private, uint64_t budget);
int pch_dir_discard(struct pch_dir *dir);

/* Removes the worker's private and unfinished files. */
void pch_dir_close(struct pch_dir *dir);

struct pch_trim {
    uint64_t budget;
    int64_t used_before_ns; /* such files go too */
    bool clears, is_dry;
    const char *spared; /* a file that is never evicted, or NULL */
};

struct pch_usage {
    uint64_t count, bytes; /* of the PCHs that stay */
    uint64_t removed_count, removed_bytes;
    uint64_t space_limit; /* what the free space allows, whatever the budget */
    uint64_t writers;
};

/* Removes leftovers and old files, and evicts until the rest fit the budget and the free space. */
struct pch_usage pch_dir_trim(const char *path, const struct pch_trim *trim);
