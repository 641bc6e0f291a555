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
#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

int64_t modified_ms(const struct stat *status) {
    /* Anyone may have set it, to anything. */
    time_t seconds = status->st_mtim.tv_sec < 0 ? 0 : status->st_mtim.tv_sec;
    return (int64_t)least((uint64_t)seconds, UINT64_C(1) << 40) * 1000 +
           status->st_mtim.tv_nsec / 1000000;
}

uint64_t random_token(void) {
    uint64_t token;
    randombytes_buf(&token, sizeof token);
    return token;
}

static struct temporary name_temporary(void) {
    struct temporary file;
    text_format(file.leaf, sizeof file.leaf, TEMPORARY_PREFIX "%016" PRIx64, random_token());
    return file;
}

bool leaf_is_temporary(const char *leaf) {
    uint8_t token[sizeof(uint64_t)];
    const char *digits = text_after(leaf, TEMPORARY_PREFIX);
    return digits && strlen(digits) == 2 * sizeof token &&
           text_parse_hex(digits, token, sizeof token);
}

/* Some file systems have no owners or modes, and the root's group may not be ours to give. */
static void take_after_root(const struct spot *spot, int fd, mode_t bits) {
    mode_t mode = spot->root.st_mode & bits;
    bool needs_group = !(spot->root.st_mode & S_ISGID) && spot->root.st_gid != getegid();
    if (needs_group && fchown(fd, (uid_t)-1, spot->root.st_gid) < 0)
        mode = (mode & ~(mode_t)S_IRWXG) | (mode & S_IRWXO) << 3; /* ours is just anyone */
    fchmod(fd, mode);
}

/* Under systemd's RestrictSUIDSGID= no chmod may keep the set-group-id bit, so a folder that
 * inherits it must be born with its mode. The umask is every thread's until one takes its own. */
static bool make_empty_folder(const struct spot *spot, const char *leaf) {
    if (!(spot->root.st_mode & S_ISGID) || unshare(CLONE_FS) < 0)
        return mkdirat(spot->folder, leaf, 0700) == 0;
    mode_t mask = umask(0);
    bool ok = mkdirat(spot->folder, leaf, (spot->root.st_mode & 01777) | S_IRWXU) == 0;
    umask(mask);
    return ok;
}

/* Under another name until its mode is right, or a crash would shut other users out for good. */
static bool make_folder(const struct spot *spot, const char *leaf) {
    struct temporary made = name_temporary();
    if (!make_empty_folder(spot, made.leaf)) return false;
    int fd = openat(spot->folder, made.leaf, OPEN_FOLDER | O_NOFOLLOW);
    if (fd >= 0) take_after_root(spot, fd, 07777);
    /* NFS has no flags. There this may replace an empty folder, whose user then tries again. */
    bool ok = fd >= 0 &&
              (renameat2(spot->folder, made.leaf, spot->folder, leaf, RENAME_NOREPLACE) == 0 ||
               (errno != EEXIST && renameat(spot->folder, made.leaf, spot->folder, leaf) == 0));
    int cause = errno;
    if (!ok) unlinkat(spot->folder, made.leaf, AT_REMOVEDIR);
    fd_close(&fd);
    errno = cause;
    return ok || cause == EEXIST || cause == ENOTEMPTY;
}

bool spot_open(const char *root, const char *name, bool makes_folders, struct spot *ret_spot) {
    struct spot *spot = ret_spot;
    struct error err;
    *spot = (struct spot){.folder = open(root, OPEN_FOLDER), .leaf = name};
    if (spot->folder < 0 && errno == ENOENT && makes_folders && folder_make(root, &err))
        spot->folder = open(root, OPEN_FOLDER);
    if (spot->folder < 0 || fstat(spot->folder, &spot->root) < 0) return false;

    for (const char *slash; (slash = strchr(spot->leaf, '/')); spot->leaf = slash + 1) {
        char part[NAME_MAX + 1];
        text_format(part, sizeof part, "%.*s", (int)(slash - spot->leaf), spot->leaf);
        int inner = openat(spot->folder, part, OPEN_FOLDER | O_NOFOLLOW);
        if (inner < 0 && errno == ENOENT && makes_folders && make_folder(spot, part))
            inner = openat(spot->folder, part, OPEN_FOLDER | O_NOFOLLOW);
        fd_close(&spot->folder);
        spot->folder = inner;
        if (inner < 0) return false;
    }
    return true;
}

int spot_read(const struct spot *spot, const char *leaf, struct stat *ret_status) {
    int fd = openat(spot->folder, leaf, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 && errno != ELOOP && errno != ENXIO) return -1;
    bool is_known = fd >= 0 ? fstat(fd, ret_status) == 0
                            : fstatat(spot->folder, leaf, ret_status, AT_SYMLINK_NOFOLLOW) == 0;
    if (is_known && fd >= 0 && S_ISREG(ret_status->st_mode)) return fd;
    if (is_known) errno = ENXIO;
    fd_close(&fd);
    return -1;
}

bool spot_write(const struct spot *spot, struct slice bytes, bool syncs,
                struct temporary *ret_file) {
    *ret_file = name_temporary();
    int fd = openat(spot->folder, ret_file->leaf, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0) return false;
    take_after_root(spot, fd, 0666);
    bool ok = fd_write_all(fd, bytes) && (!syncs || fsync(fd) == 0 || errno == EINVAL);
    /* NFS may report a failed write only now. */
    if (ok)
        ok = close(fd) == 0;
    else
        fd_close(&fd);
    if (!ok) spot_discard(spot, ret_file->leaf);
    return ok;
}

void spot_discard(const struct spot *spot, const char *leaf) {
    int saved = errno;
    for (int tries = 0; tries < 4; tries++)
        if (unlinkat(spot->folder, leaf, 0) == 0 || (errno != ESTALE && errno != EBUSY)) break;
    errno = saved;
}

bool spot_time_ms(const struct spot *spot, int64_t *ret_ms) {
    struct temporary probe;
    struct stat status;
    if (!spot_write(spot, (struct slice){0}, false, &probe)) return false;
    bool ok = fstatat(spot->folder, probe.leaf, &status, AT_SYMLINK_NOFOLLOW) == 0;
    if (ok) *ret_ms = modified_ms(&status);
    spot_discard(spot, probe.leaf);
    return ok;
}
