/* Files that options such as --time tell NVRTC to write. They are kept in memory and go back
 * to the client as outputs. */
#pragma once

#include "daemon/worker/vfs/vfs.h"

struct reports {
    size_t count;
    struct {
        char *path;
        int fd;
    } files[4];
};

bool reports_have(const struct reports *reports, const char *path);

/* As open(2). The file starts with what the client has at that path, which NVRTC may add to. */
int reports_open(struct reports *reports, struct vfs *vfs, const char *path, int flags);

/* Appends them in the form of outputs.reports, and forgets them. */
void reports_drain(struct reports *reports, struct buffer *out);
