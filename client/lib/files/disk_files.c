#include "client/lib/files/disk_files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"
#include "client/lib/files/file_system.h"

#ifndef STATX_MNT_ID_UNIQUE
#define STATX_MNT_ID_UNIQUE 0x4000U
#endif
#define STX_MNT_ID_OFFSET 0x90
#ifdef STATX_MNT_ID
_Static_assert(offsetof(struct statx, stx_mnt_id) == STX_MNT_ID_OFFSET,
               "the kernel's layout is fixed");
#endif

/* Asking for the access time would make a network mount ask its server after each read. */
#define WANTED_FIELDS ((STATX_BASIC_STATS & ~STATX_ATIME) | STATX_BTIME | STATX_MNT_ID_UNIQUE)

/* On a network mount a cached status may be a minute old, and a fresh one is a call to the server.
 */
#define CACHED AT_STATX_SYNC_AS_STAT
#define FRESH AT_STATX_FORCE_SYNC

#define LOOP_MAJOR 7

#define SETTLING_NS (FILE_SETTLING_MS * (NS_PER_SECOND / 1000))
#define DAY_NS (NS_PER_SECOND * 24 * 3600)

/* For a status that needs no mount's tag. It makes the status differ from an older client's, which
 * may have been called settled by the wrong clock. */
#define ANY_MOUNT_TAG UINT64_C(0x6b696c6e2d616e79)

struct file_stat {
    struct file_status status;
    struct file_location location;
    bool has_birth_time;
};

static int64_t ns_of(int64_t seconds, int64_t ns) {
    /* Unsigned, since times beyond 2262 exist on disk. Wrapped, they still compare equal. */
    return (int64_t)((uint64_t)seconds * NS_PER_SECOND + (uint64_t)ns);
}

static struct file_status status_by_fstatat(int dir, const char *path, int flags) {
    struct stat found;
    if (fstatat(dir, path, &found, flags) < 0)
        return (struct file_status){.error = (uint32_t)errno};
    return (struct file_status){.device = found.st_dev,
                                .inode = found.st_ino,
                                .size = (uint64_t)found.st_size,
                                .mtime_ns = ns_of(found.st_mtim.tv_sec, found.st_mtim.tv_nsec),
                                .ctime_ns = ns_of(found.st_ctim.tv_sec, found.st_ctim.tv_nsec),
                                .mode = found.st_mode};
}

/* 0 if the kernel gave none. The headers of Linux 4.18 have only padding where stx_mnt_id is. */
static uint64_t mount_id_of(const struct statx *found) {
    uint64_t id;
    memcpy(&id, (const char *)found + STX_MNT_ID_OFFSET, sizeof id);
    return found->stx_mask & STATX_MNT_ID_UNIQUE ? id : 0;
}

/* An empty path is for the open file `dir` itself. */
static struct file_stat stat_file(int dir, const char *path, int flags) {
    if (!*path) flags |= AT_EMPTY_PATH;
    struct statx found;
    if (statx(dir, path, flags, WANTED_FIELDS, &found) < 0) {
        bool forbidden = errno == EPERM || errno == ENOSYS || errno == EINVAL; /* old sandboxes */
        struct file_status status = {.error = (uint32_t)errno};
        if (forbidden) status = status_by_fstatat(dir, path, flags & ~FRESH);
        return (struct file_stat){status, .location = {dir, path, status.device, 0}};
    }
    uint64_t device = makedev(found.stx_dev_major, found.stx_dev_minor);
    return (struct file_stat){
        .status = {.device = device,
                   .inode = found.stx_ino,
                   .size = found.stx_size,
                   .mtime_ns = ns_of(found.stx_mtime.tv_sec, found.stx_mtime.tv_nsec),
                   .ctime_ns = ns_of(found.stx_ctime.tv_sec, found.stx_ctime.tv_nsec),
                   .mode = found.stx_mode},
        .location = {dir, path, device, mount_id_of(&found)},
        .has_birth_time = found.stx_mask & STATX_BTIME};
}

/* An empty path names no file, though stat_file takes it for the open one. */
static struct file_stat stat_path(int dir, const char *path, int flags) {
    return *path ? stat_file(dir, path, flags) : (struct file_stat){.status.error = ENOENT};
}

/* A clock gives such times. Image builders and coarse file systems mostly give whole seconds. */
static bool has_fine_ctime(const struct file_status *status) {
    return status->ctime_ns % 1000000 != 0;
}

/* Whether the file's ctime is the moment of a real write, which no other file system repeats. */
static bool has_unique_ctime(const struct file_stat *file) {
    struct file_system system = file_system_of(&file->location);
    if (system.kind == FILE_SYSTEM_LUSTRE) return true;
    if (!has_fine_ctime(&file->status) || major(file->status.device) == LOOP_MAJOR) return false;
    return system.kind == FILE_SYSTEM_NETWORK ||
           (system.kind == FILE_SYSTEM_LOCAL && !system.is_read_only);
}

/* The common case, told without another system call. The read-only formats have no birth time, and
 * major 0 is for file systems that do not name their disk. */
static bool is_on_ordinary_disk(const struct file_stat *file) {
    unsigned driver = major(file->status.device);
    return driver != 0 && driver != LOOP_MAJOR && file->has_birth_time &&
           has_fine_ctime(&file->status);
}

/* The tag goes into the ctime, which no result depends on, so that every daemon compares it. The
 * device must stay, as `#pragma once` goes by it. Fails if the mount has no tag. */
static bool tag_status(const struct file_stat *file, struct file_status *ret_status) {
    *ret_status = file->status;
    if (!S_ISREG(file->status.mode) || is_on_ordinary_disk(file)) return true;
    uint64_t tag = has_unique_ctime(file) ? ANY_MOUNT_TAG : file_system_mount_tag(&file->location);
    /* Inverted, so that a tag of 0 also gives a status that was never called settled. */
    ret_status->ctime_ns = (int64_t)((uint64_t)file->status.ctime_ns + ~tag);
    return tag != 0;
}

struct file_status disk_plain_status(int dir, const char *path) {
    return stat_path(dir, path, FRESH).status;
}

static struct file_status tagged_status(int dir, const char *path, int flags) {
    struct file_stat file = stat_path(dir, path, flags);
    struct file_status status;
    tag_status(&file, &status);
    return status;
}

struct file_status disk_status_in(int dir, const char *path) {
    return tagged_status(dir, path, FRESH);
}

struct file_status disk_link_status(const char *path) {
    return tagged_status(AT_FDCWD, path, FRESH | AT_SYMLINK_NOFOLLOW);
}

struct file_status disk_status(const char *path) {
    file_systems_refresh();
    return disk_status_in(AT_FDCWD, path);
}

/* Whether this machine's clock can tell that the tick of the file's last write is over. Coarse
 * times may be a server's, whatever a sandbox says of the file system's type. */
static bool uses_local_clock(const struct file_stat *file, struct file_system system,
                             int64_t now_ns) {
    if (system.kind != FILE_SYSTEM_LOCAL && system.kind != FILE_SYSTEM_OVERLAY) return false;
    if (has_fine_ctime(&file->status)) return true;
    if (system.kind == FILE_SYSTEM_OVERLAY && system.is_read_only) return true;
    /* A disk that was made from an image, as a virtual machine's is, has old files with coarse
     * times. If its format has birth times, then any write to it gets a fine time. */
    return file->has_birth_time && file->status.ctime_ns < now_ns - DAY_NS;
}

/* For a file that did not change while it was read, from `began_ns` on. An installed file is not
 * rewritten in place, so its server's clock is good enough. */
static uint32_t flags_of(const struct file_stat *file, int64_t began_ns, bool is_installed) {
    struct file_system system = file_system_of(&file->location);
    int64_t ctime_ns = file->status.ctime_ns;
    if (system.kind == FILE_SYSTEM_IMAGE) return FILE_SETTLED;
    bool is_old = ctime_ns < began_ns - SETTLING_NS;
    if (is_installed && is_old) return FILE_SETTLED;
    if (!uses_local_clock(file, system, began_ns) || ctime_ns > began_ns) return FILE_STEADY;
    return is_old ? FILE_SETTLED : 0;
}

/* On entry `answer` has the status of the path. That status was tagged before the file was opened,
 * so that a tag is never newer than the content. Only the status before the read needs to be fresh:
 * a later write from another machine gives the file a status that differs from it for good. */
static void read_open_file(int fd, bool is_installed, struct file_answer *answer,
                           struct buffer *content) {
    int64_t began_ns = clock_wall_ns();
    struct file_status of_path = answer->status;
    struct file_stat before = stat_file(fd, "", is_installed ? CACHED : FRESH);
    bool is_tagged = tag_status(&before, &answer->status);
    if (!S_ISREG(answer->status.mode)) return;
    errno = EFBIG;
    if (answer->status.size > content->limit || !fd_read_all(fd, content)) {
        answer->read_error = (uint32_t)errno;
        return;
    }
    answer->content = buffer_slice(content);
    struct file_status after = stat_file(fd, "", CACHED).status;
    if (is_tagged && file_status_equals(&of_path, &answer->status) &&
        file_status_equals(&before.status, &after) && after.size == content->size)
        answer->flags = flags_of(&before, began_ns, is_installed);
}

static struct file_answer read_path(int dir, const char *path, bool is_installed,
                                    struct buffer *content) {
    struct file_answer answer = {.status = tagged_status(dir, path, CACHED)};
    if (content->error) buffer_free(content);
    content->size = 0;
    if (!S_ISREG(answer.status.mode)) return answer;
    /* Non-blocking, in case the file has just become a FIFO. */
    int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd >= 0) {
        read_open_file(fd, is_installed, &answer, content);
        fd_close(&fd);
        return answer;
    }
    /* The cached status may be that of a file that another machine has deleted. */
    uint32_t cause = (uint32_t)errno;
    answer.status = tagged_status(dir, path, FRESH);
    if (S_ISREG(answer.status.mode)) answer.read_error = cause;
    return answer;
}

struct file_answer disk_read(int dir, const char *path, struct buffer *content) {
    return read_path(dir, path, false, content);
}

struct file_answer disk_read_installed(const char *path, struct buffer *content) {
    return read_path(AT_FDCWD, path, true, content);
}

uint32_t disk_absent_length(int dir, const char *path) {
    char parent[PATH_MAX];
    uint32_t length = 0;
    if (!text_format(parent, sizeof parent, "%s", path)) return 0;
    for (char *slash; (slash = strrchr(parent, '/')) && slash != parent;) {
        *slash = '\0';
        if (stat_path(dir, parent, CACHED).status.error != ENOENT) break;
        length = (uint32_t)(slash - parent);
    }
    return length;
}
