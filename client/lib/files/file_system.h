/* The mounted file system that holds a file. Each thread remembers the last few that it met. */
#pragma once

#include "base/common.h"

enum file_system_kind {
    FILE_SYSTEM_OTHER,   /* FUSE, and all that are not known */
    FILE_SYSTEM_LOCAL,   /* this kernel sets the times of its files */
    FILE_SYSTEM_OVERLAY, /* as LOCAL for files that change, but it may have images below */
    FILE_SYSTEM_IMAGE,   /* it cannot be written, and its builder chose the times */
    FILE_SYSTEM_NETWORK, /* another machine sets the times */
    FILE_SYSTEM_LUSTRE,  /* as NETWORK, and always in whole seconds */
};

struct file_system {
    enum file_system_kind kind;
    bool is_read_only;
};

/* A file, and what its status says about where it is. */
struct file_location {
    int dir;
    const char *path; /* from `dir`; "" if that is the file itself */
    uint64_t device;
    uint64_t mount_id; /* never reused, which needs Linux 6.8; else 0 */
};

/* Forgets what a mount or an unmount could have changed. Call this before each batch of files. */
void file_systems_refresh(void);

struct file_system file_system_of(const struct file_location *location);

/* A number that the file gets from no other mount with the same device, at any time or on any
 * host. The same mount may give another, to another process or later. 0 if there is none. */
uint64_t file_system_mount_tag(const struct file_location *location);
