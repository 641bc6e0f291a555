/* The place of a name in a shared folder, which others may write to. Below the root no link is
 * followed, and what is made gets the root's permissions and group, whatever the umask.
 *
 * Failures leave their cause in errno. */
#pragma once

#include <sys/stat.h>

#include "base/bytes.h"

struct spot {
    int folder;       /* open */
    const char *leaf; /* the end of the name */
    struct stat root;
};

/* Opens each folder afresh. That makes NFS check it with the server, and so forget that a file was
 * missing from it. Close `folder` whatever the result. */
bool spot_open(const char *root, const char *name, bool makes_folders, struct spot *ret_spot);

/* Returns a descriptor. Anything but a regular file gives -1 with ENXIO, and its status. */
int spot_read(const struct spot *spot, const char *leaf, struct stat *ret_status);

struct temporary {
    char leaf[32];
};

bool leaf_is_temporary(const char *leaf);

/* Writes a new file, and leaves none if it fails. */
bool spot_write(const struct spot *spot, struct slice bytes, bool syncs,
                struct temporary *ret_file);

/* For a file that may be gone already. Preserves errno. */
void spot_discard(const struct spot *spot, const char *leaf);

/* The time that a file gets if it is written now. */
bool spot_time_ms(const struct spot *spot, int64_t *ret_ms);

int64_t modified_ms(const struct stat *status);
uint64_t random_token(void);
