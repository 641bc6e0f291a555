#include "client/lib/disk_files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"

/* File times are as coarse as 2 s, so a file this young can change again without a trace. */
#define SETTLING_NS (3 * NS_PER_SECOND)

static int64_t ns_of(int64_t seconds, int64_t ns) {
    /* Unsigned, since times beyond 2262 exist on disk. Wrapped, they still compare equal. */
    return (int64_t)((uint64_t)seconds * NS_PER_SECOND + (uint64_t)ns);
}

static struct file_status status_by_stat(int folder, const char *path, int flags) {
    struct stat found;
    if (fstatat(folder, path, &found, flags) < 0)
        return (struct file_status){.error = (uint32_t)errno};
    return (struct file_status){.device = found.st_dev,
                                .inode = found.st_ino,
                                .size = (uint64_t)found.st_size,
                                .mtime_ns = ns_of(found.st_mtim.tv_sec, found.st_mtim.tv_nsec),
                                .ctime_ns = ns_of(found.st_ctim.tv_sec, found.st_ctim.tv_nsec),
                                .mode = found.st_mode};
}

/* On a network mount a plain stat may be a minute old, where an open is not. */
static struct file_status status_at(int folder, const char *path, int flags) {
    struct statx found;
    if (statx(folder, path, flags | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &found) < 0) {
        bool forbidden = errno == EPERM || errno == ENOSYS || errno == EINVAL; /* old sandboxes */
        return forbidden ? status_by_stat(folder, path, flags)
                         : (struct file_status){.error = (uint32_t)errno};
    }
    return (struct file_status){.device = makedev(found.stx_dev_major, found.stx_dev_minor),
                                .inode = found.stx_ino,
                                .size = found.stx_size,
                                .mtime_ns = ns_of(found.stx_mtime.tv_sec, found.stx_mtime.tv_nsec),
                                .ctime_ns = ns_of(found.stx_ctime.tv_sec, found.stx_ctime.tv_nsec),
                                .mode = found.stx_mode};
}

struct file_status disk_status(const char *path) {
    return status_at(AT_FDCWD, path, 0);
}

struct file_status disk_status_in(int folder, const char *path) {
    return status_at(folder, path, 0);
}

/* ctime cannot be set, so it decides. Where a file system has none, mtime does, unless it was
 * set to the far future. */
static bool is_settled(const struct file_status *status, int64_t now_ns) {
    return status->ctime_ns < now_ns - SETTLING_NS &&
           (status->mtime_ns < now_ns - SETTLING_NS ||
            status->mtime_ns > now_ns + 20 * SETTLING_NS);
}

static void read_open_file(int fd, struct file_answer *answer, struct buffer *content) {
    int64_t now_ns = clock_wall_ns();
    answer->status = status_at(fd, "", AT_EMPTY_PATH);
    if (!S_ISREG(answer->status.mode)) return;
    errno = EFBIG;
    if (answer->status.size > content->limit || !fd_read_all(fd, content)) {
        answer->read_error = (uint32_t)errno;
        return;
    }
    answer->content = buffer_slice(content);
    struct file_status after = status_at(fd, "", AT_EMPTY_PATH);
    if (file_status_equals(&after, &answer->status) && after.size == content->size &&
        is_settled(&after, now_ns))
        answer->flags = FILE_SETTLED;
}

struct file_answer disk_read(int folder, const char *path, struct buffer *content) {
    struct file_answer answer = {.status = disk_status_in(folder, path)};
    if (content->fault) buffer_free(content);
    content->size = 0;
    if (!S_ISREG(answer.status.mode)) return answer;
    /* Non-blocking, in case it has just become a FIFO. */
    int fd = openat(folder, path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0)
        answer.read_error = (uint32_t)errno;
    else
        read_open_file(fd, &answer, content);
    fd_close(&fd);
    return answer;
}

uint32_t disk_absent_length(int folder, const char *path) {
    char parent[PATH_MAX];
    uint32_t length = 0;
    if (!text_format(parent, sizeof parent, "%s", path)) return 0;
    for (char *slash; (slash = strrchr(parent, '/')) && slash != parent;) {
        *slash = '\0';
        if (disk_status_in(folder, parent).error != ENOENT) break;
        length = (uint32_t)(slash - parent);
    }
    return length;
}
