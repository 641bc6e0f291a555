/* The directory that holds a name, below a root that others may write to. No symlink below the root
 * is followed, and new files get the root's permissions and group, whatever the umask.
 *
 * Failures leave their cause in errno. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "base/bytes.h"

struct safe_dir {
    int fd;
    const char *leaf; /* the last part of the name */
    struct stat root;
};

/* Opens each directory afresh. That makes NFS check it with the server, and so forget that a file
 * was missing from it. Close `fd` whatever the result. */
bool safe_dir_open(const char *root, const char *name, bool makes_dirs, struct safe_dir *dir);

/* Returns a descriptor. Anything but a regular file gives -1 with ENXIO, and its status. */
int safe_dir_read(const struct safe_dir *dir, const char *leaf, struct stat *ret_status);

struct file_name {
    char text[NAME_MAX + 1];
};

bool is_temporary_name(const char *leaf);

/* Writes a new file, and leaves none if it fails. */
bool safe_dir_write(const struct safe_dir *dir, struct slice bytes, bool syncs,
                    struct file_name *ret_file);

/* The file may be gone already. Preserves errno. */
void safe_dir_unlink(const struct safe_dir *dir, const char *leaf);

/* The time that a file gets if it is written now. */
bool safe_dir_time_ms(const struct safe_dir *dir, int64_t *ret_ms);

int64_t modified_ms(const struct stat *status);
uint64_t random_token(void);
