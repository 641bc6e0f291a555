/* slow-fs SOURCE MOUNT DELAY_US COUNT_FILE
 *
 * A file server's stand-in: mounts SOURCE read-only on MOUNT through FUSE, with the kernel's caches
 * as libfuse sets them. Each call takes DELAY_US longer, and adds one to the u64 in COUNT_FILE. It
 * returns once the mount is there, and its child serves until that is unmounted. */
#define FUSE_USE_VERSION 31

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fuse3/fuse.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static int source;
static useconds_t delay_us;
static _Atomic uint64_t *call_count;

/* Returns the path from `source`. */
static const char *begin_call(const char *path) {
    ++*call_count;
    usleep(delay_us);
    return path[1] ? path + 1 : ".";
}

static int result_of(long value) {
    return value < 0 ? -errno : (int)value;
}

static int get_status(const char *path, struct stat *status, struct fuse_file_info *file) {
    (void)file;
    return result_of(fstatat(source, begin_call(path), status, AT_SYMLINK_NOFOLLOW));
}

static int read_link(const char *path, char *target, size_t capacity) {
    ssize_t length = readlinkat(source, begin_call(path), target, capacity - 1);
    if (length < 0) return -errno;
    target[length] = '\0';
    return 0;
}

static int open_file(const char *path, struct fuse_file_info *file) {
    int fd = openat(source, begin_call(path), O_RDONLY);
    file->fh = (uint64_t)fd;
    return fd < 0 ? -errno : 0;
}

static int read_file(const char *path, char *bytes, size_t size, off_t offset,
                     struct fuse_file_info *file) {
    begin_call(path);
    return result_of(pread((int)file->fh, bytes, size, offset));
}

static int close_file(const char *path, struct fuse_file_info *file) {
    (void)path;
    return result_of(close((int)file->fh));
}

static int list_dir(const char *path, void *listing, fuse_fill_dir_t add, off_t offset,
                    struct fuse_file_info *file, enum fuse_readdir_flags flags) {
    (void)offset, (void)file, (void)flags;
    DIR *dir = fdopendir(openat(source, begin_call(path), O_RDONLY | O_DIRECTORY));
    if (!dir) return -errno;
    for (const struct dirent *each; (each = readdir(dir));) add(listing, each->d_name, NULL, 0, 0);
    return closedir(dir);
}

/* A server's inode numbers are the same in every mount. */
static void *configure(struct fuse_conn_info *connection, struct fuse_config *config) {
    (void)connection;
    config->use_ino = 1;
    return NULL;
}

int main(int argc, char **argv) {
    static const struct fuse_operations operations = {.init = configure,
                                                      .getattr = get_status,
                                                      .readlink = read_link,
                                                      .open = open_file,
                                                      .read = read_file,
                                                      .release = close_file,
                                                      .readdir = list_dir};
    if (argc != 5) return EXIT_FAILURE;
    source = open(argv[1], O_RDONLY | O_DIRECTORY);
    delay_us = (useconds_t)strtoul(argv[3], NULL, 10);
    int counter = open(argv[4], O_RDWR | O_CREAT, 0600);
    if (source < 0 || ftruncate(counter, sizeof *call_count) < 0) return EXIT_FAILURE;
    call_count = mmap(NULL, sizeof *call_count, PROT_READ | PROT_WRITE, MAP_SHARED, counter, 0);
    char *arguments[] = {argv[0], argv[2], "-oro", NULL};
    return fuse_main(3, arguments, &operations, NULL);
}
