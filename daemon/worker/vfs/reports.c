#include "daemon/worker/vfs/reports.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"
#include "proto/limits.h"

static int find(const struct reports *reports, const char *path) {
    for (size_t i = 0; i < reports->count; i++)
        if (text_equals(reports->files[i].path, path)) return reports->files[i].fd;
    return -1;
}

bool reports_have(const struct reports *reports, const char *path) {
    return find(reports, path) >= 0;
}

static int add(struct reports *reports, struct vfs *vfs, const char *path) {
    errno = EMFILE;
    int fd = reports->count < COUNT_OF(reports->files) ? memfd_create("report", MFD_CLOEXEC) : -1;
    if (fd < 0) return -1;
    reports->files[reports->count].path = must(strdup(path));
    reports->files[reports->count++].fd = fd;
    return fd_write_all(fd, vfs_open(vfs, path)->content) ? fd : -1;
}

int reports_open(struct reports *reports, struct vfs *vfs, const char *path, int flags) {
    int fd = find(reports, path);
    if (fd < 0) fd = add(reports, vfs, path);
    /* Copies of a descriptor share their position and flags. NVRTC uses one at a time. */
    if (fd < 0 || ((flags & O_TRUNC) && ftruncate(fd, 0) < 0) || lseek(fd, 0, SEEK_SET) < 0 ||
        fcntl(fd, F_SETFL, flags & O_APPEND) < 0)
        return -1;
    return dup(fd);
}

void reports_drain(struct reports *reports, struct buffer *out) {
    for (size_t i = 0; i < reports->count; i++) {
        struct buffer content = BUFFER_UP_TO(LIMIT_RESULT);
        int fd = reports->files[i].fd;
        if (lseek(fd, 0, SEEK_SET) == 0 && fd_read_all(fd, &content)) {
            buffer_text(out, reports->files[i].path);
            buffer_bytes(out, buffer_slice(&content));
        }
        buffer_free(&content);
        free(reports->files[i].path);
        close(fd);
    }
    reports->count = 0;
}
