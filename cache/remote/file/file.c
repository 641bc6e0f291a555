/* file://. An object is a file that never changes, published by rename. Its time is that of its
 * last use, to within a day. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"
#include "cache/remote/backend.h"
#include "cache/remote/file/lease_file.h"
#include "proto/limits.h"

#define DAY_MS INT64_C(86400000)
#define ABANDONED_MS (DAY_MS / 4) /* no write takes so long, and no clock is so wrong */
#define JUST_WRITTEN_MS 1000
#define LONGEST_PAUSE_MS 128

struct dir {
    struct remote base;
    struct lease_watch watch;
    char written[NAME_CAPACITY]; /* the last object that was put */
    int64_t written_ms;
};

/* Work on one name, which is begun again from the root if the file system falters. */
struct visit {
    struct dir *dir;
    const char *verb, *name;
    bool (*work)(struct visit *visit, const struct safe_dir *safe_dir);
    bool makes_dirs;
    bool may_be_absent; /* so that ENOENT is an answer */
    union {
        struct block **ret_object;
        struct slice object;
        struct {
            const struct lease_holder *self;
            uint64_t ms;
            struct lease_holder *ret_holder;
        };
        struct {
            struct stock *stock;
            bool tidies;
            int64_t now_ms;
        };
    };
};

/* ENOENT is among them, since NFS may not yet show what has just been made. */
static bool may_pass(int cause) {
    return cause == ESTALE || cause == EBUSY || cause == ENOENT || cause == EAGAIN ||
           cause == EINTR;
}

static bool carry_out(struct visit *visit, struct error *err) {
    const struct remote_config *site = visit->dir->base.site;
    for (unsigned pause_ms = 1;; pause_ms *= 2) {
        struct safe_dir safe_dir;
        bool ok = safe_dir_open(site->url.path, visit->name, visit->makes_dirs, &safe_dir) &&
                  visit->work(visit, &safe_dir);
        fd_close(&safe_dir.dir);
        /* A writer will make a missing root. To a reader it is more likely a missing mount. */
        bool lacks_root = !safe_dir.root.st_mode && site->options.is_read_only;
        if (ok || (errno == ENOENT && visit->may_be_absent && !lacks_root)) return true;
        if (!may_pass(errno) || pause_ms > LONGEST_PAUSE_MS)
            return fail_errno(err, errno == EFBIG ? ERROR_LIMIT : ERROR_IO, "cannot %s %.700s/%s",
                              visit->verb, site->url.path, visit->name);
        clock_sleep_ms(pause_ms);
    }
}

static bool configure(struct remote_config *site, struct error *err) {
    (void)err;
    char *path = site->url.path;
    for (size_t length = strlen(path); length > 1 && path[length - 1] == '/';)
        path[--length] = '\0';
    return true;
}

static struct dir *dir_of(struct remote *remote) {
    struct dir *dir = (struct dir *)remote;
    dir->watch.is_read_only = remote->site->options.is_read_only;
    return dir;
}

static struct block *read_whole(int fd, uint64_t size) {
    struct block *object = size <= LIMIT_RESULT ? block_new(size) : NULL;
    errno = size <= LIMIT_RESULT ? ENOMEM : EFBIG;
    for (size_t done = 0; object && done < size;) {
        ssize_t got = read(fd, object->bytes + done, size - done);
        if (got <= 0) {
            int cause = got ? errno : ESTALE;
            block_unref(object);
            errno = cause;
            return NULL;
        }
        done += (size_t)got;
    }
    return object;
}

static bool read_object(struct visit *visit, const struct safe_dir *safe_dir) {
    struct stat status;
    int fd = safe_dir_read(safe_dir, safe_dir->leaf, &status);
    if (fd < 0) return errno == ENXIO; /* a miss, so that a put replaces it */
    *visit->ret_object = read_whole(fd, (uint64_t)status.st_size);
    if (*visit->ret_object && !visit->dir->base.site->options.is_read_only &&
        clock_wall_us() / 1000 - modified_ms(&status) > DAY_MS)
        futimens(fd, NULL);
    fd_close(&fd);
    return *visit->ret_object;
}

static bool get(struct remote *remote, const char *name, struct block **ret_object,
                struct error *err) {
    struct dir *dir = dir_of(remote);
    bool is_expected =
        text_equals(name, dir->written) && clock_monotonic_ms() - dir->written_ms < JUST_WRITTEN_MS;
    struct visit visit = {
        dir, "read", name, read_object, .may_be_absent = !is_expected, .ret_object = ret_object};
    return carry_out(&visit, err) || (is_expected && errno == ENOENT);
}

static bool write_object(struct visit *visit, const struct safe_dir *safe_dir) {
    struct temporary file;
    if (!safe_dir_write(safe_dir, visit->object, true, &file)) return false;
    if (renameat(safe_dir->dir, file.leaf, safe_dir->dir, safe_dir->leaf) == 0) return true;
    safe_dir_discard(safe_dir, file.leaf);
    return false;
}

static bool put(struct remote *remote, const char *name, struct slice object, struct error *err) {
    struct dir *dir = dir_of(remote);
    struct visit visit = {dir, "write", name, write_object, .makes_dirs = true, .object = object};
    if (!carry_out(&visit, err)) return false;
    text_format(dir->written, sizeof dir->written, "%s", name);
    dir->written_ms = clock_monotonic_ms();
    return true;
}

static bool take_lease(struct visit *visit, const struct safe_dir *safe_dir) {
    return lease_file_take(&visit->dir->watch, safe_dir, visit->self, visit->ms, visit->ret_holder);
}

static bool lease(struct remote *remote, const char *name, const struct lease_holder *self,
                  uint64_t ms, struct lease_holder *ret_holder, struct error *err) {
    return carry_out(&(struct visit){dir_of(remote), "lease", name, take_lease, .makes_dirs = self,
                                     .may_be_absent = !self, .self = self, .ms = ms,
                                     .ret_holder = ret_holder},
                     err);
}

static bool release_lease(struct visit *visit, const struct safe_dir *safe_dir) {
    return lease_file_release(&visit->dir->watch, safe_dir, visit->self);
}

static bool release(struct remote *remote, const char *name, const struct lease_holder *self,
                    struct error *err) {
    return carry_out(&(struct visit){dir_of(remote), "release", name, release_lease,
                                     .may_be_absent = true, .self = self},
                     err);
}

static bool list_file(struct visit *visit, const struct safe_dir *safe_dir, const char *leaf) {
    struct stat status;
    struct error err;
    if (fstatat(safe_dir->dir, leaf, &status, AT_SYMLINK_NOFOLLOW) < 0) return errno == ENOENT;
    int64_t idle_ms = visit->now_ms - modified_ms(&status);
    char name[2 * NAME_MAX];
    size_t stem = strcspn(leaf, "-");
    text_format(name, sizeof name, "%s%.*s", visit->name, (int)stem, leaf);

    if (leaf_is_temporary(leaf)) {
        if (visit->tidies && idle_ms > ABANDONED_MS)
            unlinkat(safe_dir->dir, leaf, S_ISDIR(status.st_mode) ? AT_REMOVEDIR : 0);
    } else if (text_after(leaf + stem, LEASE_SUFFIX)) {
        if (visit->tidies && name_is_kilns(name))
            lease_file_tidy(&visit->dir->watch, safe_dir, leaf);
    } else if (!leaf[stem] && S_ISREG(status.st_mode) &&
               !stock_add(visit->stock, name, (uint64_t)status.st_size, idle_ms, &err)) {
        errno = ENOMEM;
        return false;
    }
    return true;
}

static bool list_dir(struct visit *visit, const struct safe_dir *safe_dir) {
    if (!visit->now_ms && !(visit->tidies && safe_dir_time_ms(safe_dir, &visit->now_ms)))
        visit->now_ms = clock_wall_us() / 1000;
    int fd = fcntl(safe_dir->dir, F_DUPFD_CLOEXEC, 0);
    DIR *files = fd < 0 ? NULL : fdopendir(fd);
    if (!files) {
        fd_close(&fd);
        return false;
    }
    const struct dirent *file;
    do {
        errno = 0;
        file = readdir(files);
    } while (file && list_file(visit, safe_dir, file->d_name));
    int cause = errno;
    closedir(files);
    errno = cause;
    return !cause;
}

static bool list(struct remote *remote, bool tidies, struct stock *stock, struct error *err) {
    char name[4] = ""; /* the root has only abandoned directories */
    struct visit visit = {dir_of(remote), "list",          name, list_dir, .may_be_absent = true,
                          .stock = stock, .tidies = tidies};
    if (!carry_out(&visit, err)) return false;
    for (unsigned byte = 0; byte <= UINT8_MAX; byte++) {
        text_format(name, sizeof name, "%02x/", byte);
        if (!carry_out(&visit, err) && errno != ENOTDIR && errno != ELOOP) return false;
    }
    return true;
}

static bool unlink_object(struct visit *visit, const struct safe_dir *safe_dir) {
    (void)visit;
    return unlinkat(safe_dir->dir, safe_dir->leaf, 0) == 0;
}

static bool remove_object(struct remote *remote, const char *name, struct error *err) {
    return carry_out(
        &(struct visit){dir_of(remote), "remove", name, unlink_object, .may_be_absent = true}, err);
}

const struct backend dir_backend = {
    .site_size = sizeof(struct remote_config),
    .remote_size = sizeof(struct dir),
    .configure = configure,
    .get = get,
    .put = put,
    .lease = lease,
    .release = release,
    .list = list,
    .remove = remove_object,
};
