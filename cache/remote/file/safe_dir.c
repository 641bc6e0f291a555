#include "cache/remote/file/safe_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <sodium.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/text.h"

#define TEMPORARY_PREFIX ".kiln-"
#define OPEN_DIR (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

int64_t modified_ms(const struct stat *status) {
    /* Anyone may have set the time, to any value. */
    time_t seconds = status->st_mtim.tv_sec < 0 ? 0 : status->st_mtim.tv_sec;
    return (int64_t)min_u64((uint64_t)seconds, UINT64_C(1) << 40) * 1000 +
           status->st_mtim.tv_nsec / 1000000;
}

uint64_t random_token(void) {
    uint64_t token;
    randombytes_buf(&token, sizeof token);
    return token;
}

static struct file_name temporary_name(void) {
    struct file_name file;
    text_format(file.text, sizeof file.text, TEMPORARY_PREFIX "%016" PRIx64, random_token());
    return file;
}

bool is_temporary_name(const char *leaf) {
    uint8_t token[sizeof(uint64_t)];
    const char *digits = text_after(leaf, TEMPORARY_PREFIX);
    return digits && strlen(digits) == 2 * sizeof token &&
           text_parse_hex(digits, token, sizeof token);
}

/* Some file systems have no owners or modes, and the root's group may not be ours to give. */
static void copy_root_permissions(const struct safe_dir *dir, int fd, mode_t bits) {
    mode_t mode = dir->root.st_mode & bits;
    bool needs_group = !(dir->root.st_mode & S_ISGID) && dir->root.st_gid != getegid();
    mode_t others_as_group = (mode & S_IRWXO) << 3;
    if (needs_group && fchown(fd, (uid_t)-1, dir->root.st_gid) < 0)
        mode = (mode & ~(mode_t)S_IRWXG) | others_as_group;
    fchmod(fd, mode);
}

/* Under systemd's RestrictSUIDSGID= no chmod may keep the set-group-id bit, so a directory that
 * inherits it must be created with its mode. unshare keeps the umask to this thread. */
static bool make_empty_dir(const struct safe_dir *dir, const char *leaf) {
    if (!(dir->root.st_mode & S_ISGID) || unshare(CLONE_FS) < 0)
        return mkdirat(dir->fd, leaf, 0700) == 0;
    mode_t mask = umask(0);
    bool ok = mkdirat(dir->fd, leaf, (dir->root.st_mode & 01777) | S_IRWXU) == 0;
    umask(mask);
    return ok;
}

/* The directory has a temporary name until its mode is right, or a crash could lock others out. */
static bool make_dir(const struct safe_dir *dir, const char *leaf) {
    struct file_name made = temporary_name();
    if (!make_empty_dir(dir, made.text)) return false;
    int fd = openat(dir->fd, made.text, OPEN_DIR | O_NOFOLLOW);
    if (fd >= 0) copy_root_permissions(dir, fd, 07777);
    bool ok = fd >= 0 && renameat2(dir->fd, made.text, dir->fd, leaf, RENAME_NOREPLACE) == 0;
    /* NFS has no flags. There this may replace an empty directory, whose user then tries again. */
    if (fd >= 0 && !ok && errno != EEXIST) ok = renameat(dir->fd, made.text, dir->fd, leaf) == 0;
    int cause = errno;
    if (!ok) unlinkat(dir->fd, made.text, AT_REMOVEDIR);
    fd_close(&fd);
    errno = cause;
    return ok || cause == EEXIST || cause == ENOTEMPTY;
}

bool safe_dir_open(const char *root, const char *name, bool makes_dirs, struct safe_dir *dir) {
    struct error err;
    *dir = (struct safe_dir){.fd = open(root, OPEN_DIR), .leaf = name};
    if (dir->fd < 0 && errno == ENOENT && makes_dirs && dir_make(root, &err))
        dir->fd = open(root, OPEN_DIR);
    if (dir->fd < 0 || fstat(dir->fd, &dir->root) < 0) return false;

    for (const char *slash; (slash = strchr(dir->leaf, '/')); dir->leaf = slash + 1) {
        char part[NAME_MAX + 1];
        text_format(part, sizeof part, "%.*s", (int)(slash - dir->leaf), dir->leaf);
        int inner = openat(dir->fd, part, OPEN_DIR | O_NOFOLLOW);
        if (inner < 0 && errno == ENOENT && makes_dirs && make_dir(dir, part))
            inner = openat(dir->fd, part, OPEN_DIR | O_NOFOLLOW);
        fd_close(&dir->fd);
        dir->fd = inner;
        if (inner < 0) return false;
    }
    return true;
}

int safe_dir_read(const struct safe_dir *dir, const char *leaf, struct stat *ret_status) {
    int fd = openat(dir->fd, leaf, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 && errno != ELOOP && errno != ENXIO) return -1;
    bool is_known = fd >= 0 ? fstat(fd, ret_status) == 0
                            : fstatat(dir->fd, leaf, ret_status, AT_SYMLINK_NOFOLLOW) == 0;
    if (is_known && fd >= 0 && S_ISREG(ret_status->st_mode)) return fd;
    if (is_known) errno = ENXIO;
    fd_close(&fd);
    return -1;
}

bool safe_dir_write(const struct safe_dir *dir, struct slice bytes, bool syncs,
                    struct file_name *ret_file) {
    *ret_file = temporary_name();
    int fd = openat(dir->fd, ret_file->text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0) return false;
    copy_root_permissions(dir, fd, 0666);
    bool ok = fd_write_all(fd, bytes) && (!syncs || fsync(fd) == 0 || errno == EINVAL);
    /* NFS may report a failed write only now. */
    if (ok)
        ok = close(fd) == 0;
    else
        fd_close(&fd);
    if (!ok) safe_dir_unlink(dir, ret_file->text);
    return ok;
}

void safe_dir_unlink(const struct safe_dir *dir, const char *leaf) {
    int saved = errno;
    for (int tries = 0; tries < 4; tries++)
        if (unlinkat(dir->fd, leaf, 0) == 0 || (errno != ESTALE && errno != EBUSY)) break;
    errno = saved;
}

bool safe_dir_time_ms(const struct safe_dir *dir, int64_t *ret_ms) {
    struct file_name probe;
    struct stat status;
    if (!safe_dir_write(dir, (struct slice){0}, false, &probe)) return false;
    bool ok = fstatat(dir->fd, probe.text, &status, AT_SYMLINK_NOFOLLOW) == 0;
    if (ok) *ret_ms = modified_ms(&status);
    safe_dir_unlink(dir, probe.text);
    return ok;
}
