#include "cache/pch_dir.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

#define LOCK_SUFFIX ".lock"
#define PART_SUFFIX ".part"
#define USED_BIT S_ISVTX

/* PCHs may take one part in this many of the space that would be free without them. */
#define SPACE_PARTS 4

/* A probe leaves a small PCH for another worker to try, and that worker may never come. */
#define MAX_PROBE_BYTES (32 * MIB)

#define MAX_IDLE_NS (NS_PER_SECOND * 30 * 24 * 3600)
#define NEW_NS (NS_PER_SECOND * 60)
#define LONG_IDLE_NS (NS_PER_SECOND * 300)

struct file_name {
    char text[sizeof(struct pch_file){0}.name];
};

bool pch_name_is_valid(const char *name) {
    size_t length = strnlen(name, PCH_NAME_SIZE);
    return length < PCH_NAME_SIZE && strspn(name, DIGITS "abcdefghijklmnopqrstuvwxyz-") == length;
}

/* What follows the ID, or NULL if the file is not one worker's. */
static const char *after_owner(const char *file) {
    if (strspn(file, HEX_DIGITS) != PCH_OWNER_DIGITS) return NULL;
    const char *rest = file + PCH_OWNER_DIGITS;
    bool is_known = text_equals(rest, LOCK_SUFFIX) || text_equals(rest, PART_SUFFIX) ||
                    (*rest == '_' && pch_name_is_valid(rest + 1));
    return is_known ? rest : NULL;
}

/* `owner` need only start with the ID. */
static struct file_name owned_name(const char *owner, const char *mark, const char *name) {
    struct file_name file;
    text_format(file.text, sizeof file.text, "%.*s%s%s", PCH_OWNER_DIGITS, owner, mark, name);
    return file;
}

/* Every call opens the directory anew, since people delete it under a running daemon. */
static int open_dir(const char *path) {
    struct stat status;
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0) return -1;
    if (fstat(fd, &status) == 0 && status.st_uid == geteuid() &&
        (!(status.st_mode & 077) || fchmod(fd, status.st_mode & 0700) == 0))
        return fd;
    close(fd);
    errno = EACCES;
    return -1;
}

static bool is_own_file(const struct stat *status) {
    return S_ISREG(status->st_mode) && status->st_uid == geteuid();
}

/* Reading is no use of a file, so it must leave the atime alone. */
static int open_file(int dir, const char *file) {
    struct stat status;
    int fd = openat(dir, file, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOATIME | O_CLOEXEC);
    if (fd >= 0 && fstat(fd, &status) == 0 && is_own_file(&status)) return fd;
    if (fd >= 0 || errno == ELOOP || errno == EPERM) errno = ENOENT;
    fd_close(&fd);
    return -1;
}

static bool describe(int dir, const char *file, struct pch_file *ret) {
    struct stat status;
    if (fstatat(dir, file, &status, AT_SYMLINK_NOFOLLOW) < 0 || !is_own_file(&status)) return false;
    /* A file may have any time, and nanoseconds overflow in the year 2262. */
    int64_t seconds = (int64_t)min_u64((uint64_t)status.st_atim.tv_sec, UINT32_MAX);
    *ret = (struct pch_file){.size = (uint64_t)status.st_size,
                             .used_ns = seconds * NS_PER_SECOND + status.st_atim.tv_nsec,
                             .was_used = status.st_mode & USED_BIT};
    return text_format(ret->name, sizeof ret->name, "%s", file);
}

static DIR *start_scan(const char *path) {
    int fd = open_dir(path);
    DIR *scan = fd < 0 ? NULL : fdopendir(fd);
    if (!scan) fd_close(&fd);
    return scan;
}

/* The directory, or else the nearest one above it that exists. */
static void find_existing(const char *path, char out[PATH_MAX]) {
    text_format(out, PATH_MAX, "%s", path);
    for (char *slash; access(out, F_OK) < 0 && errno == ENOENT && (slash = strrchr(out, '/'));) {
        slash[slash == out] = '\0';
        if (slash == out) break;
    }
}

bool pch_dir_is_usable(const char *path) {
    char existing[PATH_MAX];
    int fd = open_dir(path);
    if (fd < 0 && errno != ENOENT) return false;
    fd_close(&fd);
    find_existing(path, existing);
    return access(existing, W_OK | X_OK) == 0;
}

static bool has_private(const struct pch_dir *dir, int fd, const char *name) {
    return dir->has_private && faccessat(fd, owned_name(dir->owner, "_", name).text, F_OK, 0) == 0;
}

static struct file_name visible_name(const struct pch_dir *dir, int fd, const char *name) {
    return has_private(dir, fd, name) ? owned_name(dir->owner, "_", name)
                                      : owned_name("", "", name);
}

static int compare_latest_first(const void *a, const void *b) {
    const struct pch_file *first = a, *second = b;
    return (first->used_ns < second->used_ns) - (first->used_ns > second->used_ns);
}

void pch_dir_list(const struct pch_dir *dir, const char *prefix, struct buffer *files) {
    DIR *scan = start_scan(dir->path);
    if (!scan) return;
    struct file_name own = owned_name(dir->owner, "_", "");
    struct pch_file file;
    for (const struct dirent *each; (each = readdir(scan));) {
        const char *private = dir->has_private ? text_after(each->d_name, own.text) : NULL;
        const char *name = private ? private : each->d_name;
        if (!text_after(name, prefix) || !pch_name_is_valid(name) ||
            (!private && has_private(dir, dirfd(scan), name)) ||
            !describe(dirfd(scan), each->d_name, &file))
            continue;
        text_format(file.name, sizeof file.name, "%s", name);
        buffer_append(files, &file, sizeof file);
    }
    closedir(scan);
    if (files->size) qsort(files->at, files->size / sizeof file, sizeof file, compare_latest_first);
}

int pch_dir_open(const struct pch_dir *dir, const char *name, int *ret_fd) {
    int fd = open_dir(dir->path);
    *ret_fd = fd < 0 ? -1 : open_file(fd, visible_name(dir, fd, name).text);
    fd_close(&fd);
    return *ret_fd < 0 ? errno : 0;
}

/* UTIME_NOW is too coarse to order uses that follow each other closely. */
static void touch(int file) {
    struct timespec times[2] = {[1].tv_nsec = UTIME_OMIT};
    clock_gettime(CLOCK_REALTIME, &times[0]);
    futimens(file, times);
}

int pch_dir_note_use(const struct pch_dir *dir, const char *name) {
    int file, error = pch_dir_open(dir, name, &file);
    if (error) return error;
    fchmod(file, 0600 | USED_BIT);
    touch(file);
    close(file);
    return 0;
}

int pch_dir_remove(const struct pch_dir *dir, const char *name) {
    int fd = open_dir(dir->path);
    int error = fd < 0 || unlinkat(fd, visible_name(dir, fd, name).text, 0) < 0 ? errno : 0;
    fd_close(&fd);
    return error;
}

/* A leftover lock is removed while it is held, so that take_lock can tell. */
static bool remove_if_leftover(int dir, const char *file, bool is_dry) {
    int lock = open_file(dir, owned_name(file, LOCK_SUFFIX, "").text);
    bool is_leftover = lock < 0 ? errno == ENOENT : flock(lock, LOCK_SH | LOCK_NB) == 0;
    if (is_leftover && !is_dry) unlinkat(dir, file, 0);
    fd_close(&lock);
    return is_leftover;
}

/* A new file has had no chance to be used, so it outlasts those that have long been idle. */
static int eviction_rank(const struct pch_file *file, int64_t now_ns) {
    int64_t idle_ns = now_ns - file->used_ns;
    if (file->was_used) return idle_ns > LONG_IDLE_NS ? 1 : 3;
    return idle_ns > NEW_NS ? 0 : 2;
}

static int compare_for_eviction(const void *a, const void *b, void *now_ns) {
    int difference = eviction_rank(a, *(int64_t *)now_ns) - eviction_rank(b, *(int64_t *)now_ns);
    return difference ? difference : compare_latest_first(b, a);
}

static uint64_t free_space(const char *path) {
    char existing[PATH_MAX];
    struct statvfs system;
    find_existing(path, existing);
    /* A file system without a size, such as ramfs, reports no blocks at all. */
    if (statvfs(existing, &system) < 0 || !system.f_blocks) return UINT64_MAX / 2;
    return (uint64_t)system.f_bavail * system.f_frsize;
}

static void evict(int dir, const struct pch_file *file, bool is_dry, struct pch_usage *usage) {
    if (!is_dry && unlinkat(dir, file->name, 0) < 0 && errno != ENOENT) return;
    usage->count--;
    usage->bytes -= file->size;
    usage->removed_count++;
    usage->removed_bytes += file->size;
}

static void keep_latest(int dir, const struct buffer *found, uint64_t limit) {
    struct pch_file *files = (struct pch_file *)found->at;
    size_t count = found->size / sizeof *files;
    if (count) qsort(files, count, sizeof *files, compare_latest_first);
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        bytes += files[i].size;
        if (bytes > limit) unlinkat(dir, files[i].name, 0);
    }
}

struct pch_usage pch_dir_trim(const char *path, const struct pch_trim *trim) {
    uint64_t space = free_space(path);
    struct pch_usage usage = {.space_limit = space / SPACE_PARTS};
    DIR *scan = start_scan(path);
    if (!scan) return usage;
    int dir = dirfd(scan);
    int64_t now_ns = clock_wall_ns();
    struct buffer kept = BUFFER_UP_TO(64 * MIB), probes = kept;
    struct pch_file file;
    for (const struct dirent *each; (each = readdir(scan));) {
        const char *rest = after_owner(each->d_name);
        if ((!rest && !pch_name_is_valid(each->d_name)) || !describe(dir, each->d_name, &file))
            continue;
        space += file.size;
        if (rest && remove_if_leftover(dir, file.name, trim->is_dry)) {
            usage.removed_count += !text_equals(rest, LOCK_SUFFIX);
            usage.removed_bytes += file.size;
            continue;
        }
        if (rest && *rest == '.') {
            usage.writers += text_equals(rest, PART_SUFFIX);
            continue;
        }
        bool is_due = trim->clears || file.used_ns < trim->used_before_ns ||
                      now_ns - file.used_ns > MAX_IDLE_NS;
        if (text_after(rest ? rest + 1 : file.name, PCH_PROBE_PREFIX)) {
            if (is_due && !trim->is_dry) unlinkat(dir, file.name, 0);
            if (!is_due && file.size) buffer_append(&probes, &file, sizeof file);
            continue;
        }
        usage.count++;
        usage.bytes += file.size;
        if (is_due)
            evict(dir, &file, trim->is_dry, &usage);
        else if (!trim->spared || !text_equals(file.name, trim->spared))
            buffer_append(&kept, &file, sizeof file);
    }
    usage.space_limit = space / SPACE_PARTS;
    struct pch_file *files = (struct pch_file *)kept.at;
    size_t count = kept.size / sizeof file;
    if (count) qsort_r(files, count, sizeof file, compare_for_eviction, &now_ns);
    for (size_t i = 0; i < count && usage.bytes > min_u64(trim->budget, usage.space_limit); i++)
        evict(dir, &files[i], trim->is_dry, &usage);
    if (!trim->is_dry) keep_latest(dir, &probes, min_u64(MAX_PROBE_BYTES, usage.space_limit));
    buffer_free(&probes);
    buffer_free(&kept);
    closedir(scan);
    return usage;
}

static int create_file(int dir, struct file_name file) {
    return openat(dir, file.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static void drop_lock(struct pch_dir *dir, int fd) {
    if (fd >= 0 && *dir->owner) unlinkat(fd, owned_name(dir->owner, LOCK_SUFFIX, "").text, 0);
    fd_close(&dir->lock);
    *dir->owner = '\0';
    dir->has_private = false;
}

/* Each lock has a new ID, so that a scan that has found an ID dead is never wrong. */
static int take_lock(struct pch_dir *dir, int fd) {
    /* The directory may have been deleted, or a scan may have come between open and flock. */
    while (faccessat(fd, owned_name(dir->owner, LOCK_SUFFIX, "").text, F_OK, 0) < 0 ||
           !*dir->owner) {
        if (*dir->owner && errno != ENOENT) return errno;
        drop_lock(dir, fd);
        uint8_t id[PCH_OWNER_DIGITS / 2];
        randombytes_buf(id, sizeof id);
        text_hex(dir->owner, (struct slice){id, sizeof id});
        dir->lock = create_file(fd, owned_name(dir->owner, LOCK_SUFFIX, ""));
        if (dir->lock < 0 || flock(dir->lock, LOCK_EX) < 0) return errno;
    }
    return 0;
}

static void end_writing(struct pch_dir *dir, int fd) {
    if (fd >= 0 && *dir->owner) unlinkat(fd, owned_name(dir->owner, PART_SUFFIX, "").text, 0);
    dir->is_writing = false;
    if (!dir->has_private) drop_lock(dir, fd);
    fd_close(&fd);
}

static int begin_writing(struct pch_dir *dir, int fd, uint64_t budget, int *ret_fd,
                         uint64_t *ret_max_size) {
    int error = take_lock(dir, fd);
    if (error) return error;
    *ret_fd = create_file(fd, owned_name(dir->owner, PART_SUFFIX, ""));
    if (*ret_fd < 0) return errno;
    /* The scan comes after the file, so that workers that start together count each other. */
    struct pch_usage usage = pch_dir_trim(dir->path, &(struct pch_trim){.budget = budget});
    *ret_max_size = min_u64(budget, usage.space_limit / (usage.writers ? usage.writers : 1));
    if (*ret_max_size) return 0;
    fd_close(ret_fd);
    return ENOSPC;
}

int pch_dir_create(struct pch_dir *dir, uint64_t budget, int *ret_fd, uint64_t *ret_max_size) {
    if (dir->is_writing) return EINVAL;
    if (!budget) return ENOSPC;
    if (*dir->path) dir_make(dir->path, &(struct error){0});
    int fd = open_dir(dir->path);
    int error = fd < 0 ? errno : begin_writing(dir, fd, budget, ret_fd, ret_max_size);
    if (error) {
        end_writing(dir, fd);
        return error == EDQUOT ? ENOSPC : error;
    }
    dir->is_writing = true;
    close(fd);
    return 0;
}

static int rename_part(const struct pch_dir *dir, int fd, const char *target, uint64_t budget) {
    struct file_name part = owned_name(dir->owner, PART_SUFFIX, "");
    struct pch_file written;
    if (!describe(fd, part.text, &written)) return ENOENT;
    struct pch_usage usage = pch_dir_trim(dir->path, &(struct pch_trim){.is_dry = true});
    if (written.size > min_u64(budget, usage.space_limit)) return ENOSPC;
    int file = open_file(fd, part.text);
    if (file < 0) return errno;
    touch(file);
    close(file);
    return renameat(fd, part.text, fd, target) < 0 ? errno : 0;
}

int pch_dir_publish(struct pch_dir *dir, const char *name, bool is_private, uint64_t budget) {
    if (!dir->is_writing) return EINVAL;
    struct file_name private = owned_name(dir->owner, "_", name);
    const char *target = is_private ? private.text : name;
    int fd = open_dir(dir->path);
    int error = fd < 0 ? errno : rename_part(dir, fd, target, budget);
    if (!error && is_private) dir->has_private = true;
    if (!error && !is_private) unlinkat(fd, private.text, 0);
    end_writing(dir, fd);
    if (!error) pch_dir_trim(dir->path, &(struct pch_trim){.budget = budget, .spared = target});
    return error;
}

int pch_dir_discard(struct pch_dir *dir) {
    if (!dir->is_writing) return EINVAL;
    end_writing(dir, open_dir(dir->path));
    return 0;
}

void pch_dir_close(struct pch_dir *dir) {
    DIR *scan = *dir->owner ? start_scan(dir->path) : NULL;
    for (const struct dirent *each; scan && (each = readdir(scan));)
        if (text_after(each->d_name, dir->owner) && after_owner(each->d_name))
            unlinkat(dirfd(scan), each->d_name, 0);
    if (scan) closedir(scan);
    drop_lock(dir, -1);
    dir->is_writing = false;
}
