#include "cache/store/unsent.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/text.h"
#include "proto/endpoint.h"

#define MAX_AGE_S ((time_t)30 * 86400)

struct unsent_name {
    char text[sizeof(struct digest_text) + 24];
};

/* With NULL for `id`, what all of the destination's names start with. */
static struct unsent_name name_of(uint64_t destination, const struct digest *id) {
    struct unsent_name name;
    text_format(name.text, sizeof name.text, "%016" PRIx64 "-%s", destination,
                id ? digest_hex(id).text : "");
    return name;
}

/* Root may be using another user's store, and must not shut that user out. */
static void make_dir(const char *store_dir, const char *path) {
    char lock_path[PATH_MAX + 16];
    struct stat lock;
    text_format(lock_path, sizeof lock_path, "%s/" STORE_LOCK_NAME, store_dir);
    if (mkdir(path, 0700) < 0 || lstat(lock_path, &lock) < 0 || lock.st_uid == geteuid()) return;
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fchown(fd, lock.st_uid, lock.st_gid) < 0) rmdir(path);
    fd_close(&fd);
}

static int open_dir(const char *store_dir, bool makes_it) {
    char path[PATH_MAX];
    if (!*store_dir || !text_format(path, sizeof path, "%s/unsent", store_dir)) return -1;
    if (makes_it) make_dir(store_dir, path);
    return open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

void unsent_add(const char *dir, uint64_t destination, const struct digest *id) {
    int fd = open_dir(dir, true);
    if (fd < 0) return;
    int file =
        openat(fd, name_of(destination, id).text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    fd_close(&file);
    fd_close(&fd);
}

void unsent_remove(const char *dir, uint64_t destination, const struct digest *id) {
    int fd = open_dir(dir, false);
    if (fd >= 0) unlinkat(fd, name_of(destination, id).text, 0);
    fd_close(&fd);
}

static bool is_too_old(DIR *listing, const char *name) {
    struct stat status;
    return fstatat(dirfd(listing), name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           status.st_mtime < time(NULL) - MAX_AGE_S;
}

void unsent_list(const char *dir, uint64_t destination, struct buffer *ids) {
    int fd = open_dir(dir, false);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing) {
        fd_close(&fd);
        return;
    }
    struct unsent_name prefix = name_of(destination, NULL);
    for (const struct dirent *file; (file = readdir(listing));) {
        const char *hex = text_after(file->d_name, prefix.text);
        uint8_t id[DIGEST_SIZE];
        if (is_too_old(listing, file->d_name))
            unlinkat(fd, file->d_name, 0);
        else if (hex && text_parse_hex(hex, id, sizeof id) == 2 * sizeof id)
            buffer_append(ids, id, sizeof id);
    }
    closedir(listing);
}
