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
#include "cache/remote/file/lease_file.h"
#include "proto/limits.h"

#define DAY_MS INT64_C(86400000)
#define ABANDONED_MS (DAY_MS / 4) /* no write takes so long, and no clock is so wrong */
#define JUST_WRITTEN_MS 1000
#define MAX_PAUSE_MS 128

struct file_remote {
    struct remote base;
    struct lease_clock clock;
    char written[NAME_CAPACITY]; /* the last object that was put */
    int64_t written_ms;
};

/* An operation on one name. After a transient error it is repeated, starting from the root. */
struct file_op {
    struct lease_clock *clock; /* set by run_op, as is the name */
    const char *name, *verb;
    bool (*work)(struct file_op *op, const struct safe_dir *dir);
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
            struct buffer *listing;
            bool cleans_up;
            int64_t now_ms;
        };
    };
};

/* ENOENT counts, since NFS may not yet show what has just been made. */
static bool is_transient(int cause) {
    return cause == ESTALE || cause == EBUSY || cause == ENOENT || cause == EAGAIN ||
           cause == EINTR;
}

static bool run_op(struct remote *remote, const char *name, struct file_op *op, struct error *err) {
    const struct remote_config *config = remote->config;
    op->name = name;
    op->clock = &((struct file_remote *)remote)->clock;
    op->clock->is_read_only = config->options.is_read_only;
    for (unsigned pause_ms = 1;; pause_ms *= 2) {
        struct safe_dir dir;
        bool ok = safe_dir_open(config->url.path, name, op->makes_dirs, &dir) && op->work(op, &dir);
        fd_close(&dir.fd);
        /* A writer will make a missing root. To a reader it is more likely a missing mount. */
        bool lacks_root = !dir.root.st_mode && config->options.is_read_only;
        if (ok || (errno == ENOENT && op->may_be_absent && !lacks_root)) return true;
        if (!is_transient(errno) || pause_ms > MAX_PAUSE_MS)
            return fail_errno(err, errno == EFBIG ? ERROR_LIMIT : ERROR_IO, "cannot %s %.700s/%s",
                              op->verb, config->url.path, name);
        clock_sleep_ms(pause_ms);
    }
}

static bool configure(struct remote_config *config, struct error *err) {
    (void)err;
    char *path = config->url.path;
    for (size_t length = strlen(path); length > 1 && path[length - 1] == '/';)
        path[--length] = '\0';
    return true;
}

static struct block *read_whole(int fd, uint64_t size) {
    struct block *object = size <= LIMIT_RESULT ? block_new(size) : NULL;
    if (!object) errno = size <= LIMIT_RESULT ? ENOMEM : EFBIG;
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

static bool read_object(struct file_op *op, const struct safe_dir *dir) {
    struct stat status;
    int fd = safe_dir_read(dir, dir->leaf, &status);
    if (fd < 0) return errno == ENXIO; /* a miss, so that a put replaces it */
    *op->ret_object = read_whole(fd, (uint64_t)status.st_size);
    bool is_old = clock_wall_us() / 1000 - modified_ms(&status) > DAY_MS;
    if (*op->ret_object && is_old && !op->clock->is_read_only) futimens(fd, NULL);
    fd_close(&fd);
    return *op->ret_object;
}

static bool get(struct remote *remote, const char *name, struct block **ret_object,
                struct error *err) {
    struct file_remote *conn = (struct file_remote *)remote;
    bool is_expected = text_equals(name, conn->written) &&
                       clock_monotonic_ms() - conn->written_ms < JUST_WRITTEN_MS;
    struct file_op op = {.verb = "read",
                         .work = read_object,
                         .may_be_absent = !is_expected,
                         .ret_object = ret_object};
    return run_op(remote, name, &op, err) || (is_expected && errno == ENOENT);
}

static bool write_object(struct file_op *op, const struct safe_dir *dir) {
    struct file_name file;
    if (!safe_dir_write(dir, op->object, true, &file)) return false;
    if (renameat(dir->fd, file.text, dir->fd, dir->leaf) == 0) return true;
    safe_dir_unlink(dir, file.text);
    return false;
}

static bool put(struct remote *remote, const char *name, struct slice object, struct error *err) {
    struct file_remote *conn = (struct file_remote *)remote;
    struct file_op op = {
        .verb = "write", .work = write_object, .makes_dirs = true, .object = object};
    if (!run_op(remote, name, &op, err)) return false;
    text_format(conn->written, sizeof conn->written, "%s", name);
    conn->written_ms = clock_monotonic_ms();
    return true;
}

static bool take_lease(struct file_op *op, const struct safe_dir *dir) {
    return lease_file_take(op->clock, dir, op->self, op->ms, op->ret_holder);
}

static bool lease(struct remote *remote, const char *name, const struct lease_holder *self,
                  uint64_t ms, struct lease_holder *ret_holder, struct error *err) {
    struct file_op op = {.verb = "lease",
                         .work = take_lease,
                         .makes_dirs = self,
                         .may_be_absent = !self,
                         .self = self,
                         .ms = ms,
                         .ret_holder = ret_holder};
    return run_op(remote, name, &op, err);
}

static bool release_lease(struct file_op *op, const struct safe_dir *dir) {
    return lease_file_release(op->clock, dir, op->self);
}

static bool release(struct remote *remote, const char *name, const struct lease_holder *self,
                    struct error *err) {
    struct file_op op = {
        .verb = "release", .work = release_lease, .may_be_absent = true, .self = self};
    return run_op(remote, name, &op, err);
}

static bool list_file(struct file_op *op, const struct safe_dir *dir, const char *leaf) {
    struct stat status;
    struct error err;
    if (fstatat(dir->fd, leaf, &status, AT_SYMLINK_NOFOLLOW) < 0) return errno == ENOENT;
    int64_t idle_ms = op->now_ms - modified_ms(&status);
    char name[2 * NAME_MAX];
    size_t stem = strcspn(leaf, "-");
    text_format(name, sizeof name, "%s%.*s", op->name, (int)stem, leaf);

    if (is_temporary_name(leaf)) {
        if (op->cleans_up && idle_ms > ABANDONED_MS)
            unlinkat(dir->fd, leaf, S_ISDIR(status.st_mode) ? AT_REMOVEDIR : 0);
    } else if (text_after(leaf + stem, LEASE_SUFFIX)) {
        if (op->cleans_up && name_is_kilns(name)) lease_file_remove_expired(op->clock, dir, leaf);
    } else if (!leaf[stem] && S_ISREG(status.st_mode) &&
               !listing_add(op->listing, name, (uint64_t)status.st_size, idle_ms, &err)) {
        errno = ENOMEM;
        return false;
    }
    return true;
}

static bool list_dir(struct file_op *op, const struct safe_dir *dir) {
    /* The file system's clock is the better one, but reading it writes a file. */
    if (!op->now_ms && op->cleans_up) safe_dir_time_ms(dir, &op->now_ms);
    if (!op->now_ms) op->now_ms = clock_wall_us() / 1000;
    int fd = fcntl(dir->fd, F_DUPFD_CLOEXEC, 0);
    DIR *files = fd < 0 ? NULL : fdopendir(fd);
    if (!files) {
        fd_close(&fd);
        return false;
    }
    const struct dirent *file;
    do {
        errno = 0;
        file = readdir(files);
    } while (file && list_file(op, dir, file->d_name));
    int cause = errno;
    closedir(files);
    errno = cause;
    return !cause;
}

static bool list(struct remote *remote, bool cleans_up, struct buffer *listing, struct error *err) {
    char name[4] = ""; /* the root has only abandoned directories */
    struct file_op op = {.verb = "list",
                         .work = list_dir,
                         .may_be_absent = true,
                         .listing = listing,
                         .cleans_up = cleans_up};
    if (!run_op(remote, name, &op, err)) return false;
    for (unsigned byte = 0; byte <= UINT8_MAX; byte++) {
        text_format(name, sizeof name, "%02x/", byte);
        if (!run_op(remote, name, &op, err) && errno != ENOTDIR && errno != ELOOP) return false;
    }
    return true;
}

static bool unlink_object(struct file_op *op, const struct safe_dir *dir) {
    (void)op;
    return unlinkat(dir->fd, dir->leaf, 0) == 0;
}

static bool remove_object(struct remote *remote, const char *name, struct error *err) {
    struct file_op op = {.verb = "remove", .work = unlink_object, .may_be_absent = true};
    return run_op(remote, name, &op, err);
}

const struct backend file_backend = {
    .config_size = sizeof(struct remote_config),
    .remote_size = sizeof(struct file_remote),
    .configure = configure,
    .get = get,
    .put = put,
    .lease = lease,
    .release = release,
    .list = list,
    .remove = remove_object,
};
