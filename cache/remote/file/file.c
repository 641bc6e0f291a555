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

/* An operation on one name. After a transient error it is tried again, starting from the root:
 *     while (next_try(&op)) op.ok = work(&op.dir); */
struct file_op {
    struct remote *remote;
    const char *verb, *name;
    struct error *err;
    bool makes_dirs;
    bool may_be_absent; /* so that ENOENT is an answer */

    struct safe_dir dir; /* open during a try */
    bool ok;             /* the result of a try, and in the end that of the operation */
    unsigned pause_ms;   /* before the next try; 0 until the first has begun */
};

static struct lease_clock *clock_of(struct remote *remote) {
    struct lease_clock *clock = &((struct file_remote *)remote)->clock;
    clock->is_read_only = remote->config->options.is_read_only;
    return clock;
}

/* ENOENT counts, since NFS may not yet show what has just been made. */
static bool is_transient(int cause) {
    return cause == ESTALE || cause == EBUSY || cause == ENOENT || cause == EAGAIN ||
           cause == EINTR;
}

/* Returns whether to try again. If not, the result or the error is set, and errno is the try's. */
static bool end_try(struct file_op *op) {
    const struct remote_config *config = op->remote->config;
    fd_close(&op->dir.fd);
    /* A writer will make a missing root. To a reader it is more likely a missing mount. */
    bool lacks_root = !op->dir.root.st_mode && config->options.is_read_only;
    if (errno == ENOENT && op->may_be_absent && !lacks_root) op->ok = true;
    if (op->ok) return false;
    if (!is_transient(errno) || op->pause_ms > MAX_PAUSE_MS)
        return fail_errno(op->err, errno == EFBIG ? ERROR_LIMIT : ERROR_IO, "cannot %s %.700s/%s",
                          op->verb, config->url.path, op->name);
    clock_sleep_ms(op->pause_ms);
    return true;
}

static bool next_try(struct file_op *op) {
    const char *root = op->remote->config->url.path;
    while (!op->pause_ms || end_try(op)) {
        op->pause_ms = op->pause_ms ? 2 * op->pause_ms : 1;
        if (safe_dir_open(root, op->name, op->makes_dirs, &op->dir)) return true;
    }
    return false;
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

static bool read_object(const struct file_op *op, struct block **ret_object) {
    struct stat status;
    int fd = safe_dir_read(&op->dir, op->dir.leaf, &status);
    if (fd < 0) return errno == ENXIO; /* a miss, so that a put replaces it */
    *ret_object = read_whole(fd, (uint64_t)status.st_size);
    bool is_old = clock_wall_us() / 1000 - modified_ms(&status) > DAY_MS;
    if (*ret_object && is_old && !op->remote->config->options.is_read_only) futimens(fd, NULL);
    fd_close(&fd);
    return *ret_object;
}

static bool get(struct remote *remote, const char *name, struct block **ret_object,
                struct error *err) {
    struct file_remote *conn = (struct file_remote *)remote;
    bool is_expected = text_equals(name, conn->written) &&
                       clock_monotonic_ms() - conn->written_ms < JUST_WRITTEN_MS;
    struct file_op op = {remote, "read", name, err, .may_be_absent = !is_expected};
    while (next_try(&op)) op.ok = read_object(&op, ret_object);
    return op.ok || (is_expected && errno == ENOENT);
}

static bool write_object(const struct safe_dir *dir, struct slice object) {
    struct file_name file;
    if (!safe_dir_write(dir, object, true, &file)) return false;
    if (renameat(dir->fd, file.text, dir->fd, dir->leaf) == 0) return true;
    safe_dir_unlink(dir, file.text);
    return false;
}

static bool put(struct remote *remote, const char *name, struct slice object, struct error *err) {
    struct file_remote *conn = (struct file_remote *)remote;
    struct file_op op = {remote, "write", name, err, .makes_dirs = true};
    while (next_try(&op)) op.ok = write_object(&op.dir, object);
    if (!op.ok) return false;
    text_format(conn->written, sizeof conn->written, "%s", name);
    conn->written_ms = clock_monotonic_ms();
    return true;
}

static bool lease(struct remote *remote, const char *name, const struct lease_holder *self,
                  uint64_t ms, struct lease_holder *ret_holder, struct error *err) {
    struct file_op op = {remote, "lease", name, err, .makes_dirs = self, .may_be_absent = !self};
    while (next_try(&op)) op.ok = lease_file_take(clock_of(remote), &op.dir, self, ms, ret_holder);
    return op.ok;
}

static bool release(struct remote *remote, const char *name, const struct lease_holder *self,
                    struct error *err) {
    struct file_op op = {remote, "release", name, err, .may_be_absent = true};
    while (next_try(&op)) op.ok = lease_file_release(clock_of(remote), &op.dir, self);
    return op.ok;
}

static bool list_file(const struct file_op *op, const char *leaf, int64_t now_ms, bool cleans_up,
                      struct buffer *listing) {
    const struct safe_dir *dir = &op->dir;
    struct stat status;
    if (fstatat(dir->fd, leaf, &status, AT_SYMLINK_NOFOLLOW) < 0) return errno == ENOENT;
    int64_t idle_ms = now_ms - modified_ms(&status);
    char name[2 * NAME_MAX];
    size_t stem = strcspn(leaf, "-");
    text_format(name, sizeof name, "%s%.*s", op->name, (int)stem, leaf);

    if (is_temporary_name(leaf)) {
        if (cleans_up && idle_ms > ABANDONED_MS)
            unlinkat(dir->fd, leaf, S_ISDIR(status.st_mode) ? AT_REMOVEDIR : 0);
    } else if (text_after(leaf + stem, LEASE_SUFFIX)) {
        if (cleans_up && name_is_kilns(name))
            lease_file_remove_expired(clock_of(op->remote), dir, leaf);
    } else if (!leaf[stem] && S_ISREG(status.st_mode) &&
               !listing_add(listing, name, (uint64_t)status.st_size, idle_ms, op->err)) {
        errno = ENOMEM;
        return false;
    }
    return true;
}

/* Sets `*now_ms` if it is 0. */
static bool list_dir(const struct file_op *op, int64_t *now_ms, bool cleans_up,
                     struct buffer *listing) {
    /* The file system's clock is the better one, but reading it writes a file. */
    if (!*now_ms && cleans_up) safe_dir_time_ms(&op->dir, now_ms);
    if (!*now_ms) *now_ms = clock_wall_us() / 1000;
    int fd = fcntl(op->dir.fd, F_DUPFD_CLOEXEC, 0);
    DIR *files = fd < 0 ? NULL : fdopendir(fd);
    if (!files) {
        fd_close(&fd);
        return false;
    }
    const struct dirent *file;
    do {
        errno = 0;
        file = readdir(files);
    } while (file && list_file(op, file->d_name, *now_ms, cleans_up, listing));
    int cause = errno;
    closedir(files);
    errno = cause;
    return !cause;
}

/* Lists "00/" to "ff/", after the root, which has only abandoned directories. */
static bool list(struct remote *remote, bool cleans_up, struct buffer *listing, struct error *err) {
    int64_t now_ms = 0;
    for (int byte = -1; byte <= UINT8_MAX; byte++) {
        char name[4] = "";
        if (byte >= 0) text_format(name, sizeof name, "%02x/", (unsigned)byte);
        struct file_op op = {remote, "list", name, err, .may_be_absent = true};
        while (next_try(&op)) op.ok = list_dir(&op, &now_ms, cleans_up, listing);
        bool is_foreign_file = *name && (errno == ENOTDIR || errno == ELOOP);
        if (!op.ok && !is_foreign_file) return false;
    }
    return true;
}

static bool remove_object(struct remote *remote, const char *name, struct error *err) {
    struct file_op op = {remote, "remove", name, err, .may_be_absent = true};
    while (next_try(&op)) op.ok = unlinkat(op.dir.fd, op.dir.leaf, 0) == 0;
    return op.ok;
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
