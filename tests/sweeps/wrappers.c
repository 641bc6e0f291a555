/* tests.mk has the linker wrap every function that has a WRAP here. */
#include "tests/sweeps/wrappers.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>
#include <zstd_errors.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void *blocks[4096];
static size_t block_count;
static bool is_watching;

static void *remember(void *block) {
    if (!is_watching || !block) return block;
    pthread_mutex_lock(&mutex);
    if (block_count == COUNT_OF(blocks)) abort();
    blocks[block_count++] = block;
    pthread_mutex_unlock(&mutex);
    return block;
}

static void *forget(void *block) {
    pthread_mutex_lock(&mutex);
    for (size_t i = block_count; i--;)
        if (blocks[i] == block) blocks[i] = blocks[--block_count];
    pthread_mutex_unlock(&mutex);
    return block;
}

void blocks_watch(void) {
    is_watching = true;
}

size_t blocks_in_use(void) {
    int count, max;
    sqlite3_status(SQLITE_STATUS_MALLOC_COUNT, &count, &max, false);
    return block_count + (size_t)count;
}

/* Under a sanitizer, the linker takes the test driver to need these, and so refuses hidden ones. */
/* NOLINTBEGIN(*-reserved-identifier) */
#define WRAP(type, name, ...)                                               \
    type __real_##name(__VA_ARGS__);                                        \
    __attribute__((visibility("default"))) type __wrap_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__)

WRAP(void *, malloc, size_t size) {
    return allocation_fails() ? NULL : remember(__real_malloc(size));
}

WRAP(void *, calloc, size_t count, size_t size) {
    return allocation_fails() ? NULL : remember(__real_calloc(count, size));
}

WRAP(void *, realloc, void *block, size_t size) {
    return allocation_fails() ? NULL : remember(__real_realloc(forget(block), size));
}

WRAP(void *, strdup, const char *text) {
    return allocation_fails() ? NULL : remember(__real_strdup(text));
}

WRAP(void *, strndup, const char *text, size_t max) {
    return allocation_fails() ? NULL : remember(__real_strndup(text, max));
}

WRAP(void, free, void *block) {
    __real_free(forget(block));
}

WRAP(void *, must, void *allocation) {
    if (!allocation) trial_abort();
    return allocation;
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *how, void *(*run)(void *),
     void *context) {
    return allocation_fails() ? EAGAIN : __real_pthread_create(thread, how, run, context);
}

#define ZSTD_NO_MEMORY ((size_t)-ZSTD_error_memory_allocation)

WRAP(size_t, ZSTD_compress, void *to, size_t capacity, const void *from, size_t size, int level) {
    return allocation_fails() ? ZSTD_NO_MEMORY
                              : __real_ZSTD_compress(to, capacity, from, size, level);
}

WRAP(size_t, ZSTD_decompress, void *to, size_t capacity, const void *from, size_t size) {
    return allocation_fails() ? ZSTD_NO_MEMORY : __real_ZSTD_decompress(to, capacity, from, size);
}

WRAP(ssize_t, write, int fd, const void *bytes, size_t size) {
    return write_fails() ? -1 : __real_write(fd, bytes, size);
}

WRAP(ssize_t, writev, int fd, const struct iovec *parts, int count) {
    return write_fails() ? -1 : __real_writev(fd, parts, count);
}

WRAP(ssize_t, sendmsg, int fd, const struct msghdr *message, int flags) {
    return write_fails() ? -1 : __real_sendmsg(fd, message, flags);
}

WRAP(int, ftruncate, int fd, off_t size) {
    return write_fails() ? -1 : __real_ftruncate(fd, size);
}

WRAP(int, posix_fallocate, int fd, off_t offset, off_t size) {
    return write_fails() ? errno : __real_posix_fallocate(fd, offset, size);
}
/* NOLINTEND(*-reserved-identifier) */

/* SQLite has no hook for these, and binds to the program's. No trial cuts the power. */
__attribute__((visibility("default"))) int fsync(int fd) {
    (void)fd;
    return write_fails() ? -1 : 0;
}

__attribute__((visibility("default"), alias("fsync"))) int fdatasync(int fildes);

static ssize_t sqlite_pwrite(int fd, const void *bytes, size_t size, off_t offset) {
    return write_fails() ? -1 : pwrite(fd, bytes, size, offset);
}

static sqlite3_mem_methods sqlite_heap;

static void *sqlite_malloc(int size) {
    return sqlite_allocation_fails() ? NULL : sqlite_heap.xMalloc(size);
}

static void *sqlite_realloc(void *block, int size) {
    return sqlite_allocation_fails() ? NULL : sqlite_heap.xRealloc(block, size);
}

__attribute__((constructor)) static void hook_sqlite(void) {
    sqlite3_config(SQLITE_CONFIG_GETMALLOC, &sqlite_heap);
    sqlite3_mem_methods hooked = sqlite_heap;
    hooked.xMalloc = sqlite_malloc;
    hooked.xRealloc = sqlite_realloc;
    if (sqlite3_config(SQLITE_CONFIG_MALLOC, &hooked) != SQLITE_OK) abort();

    /* A build of SQLite uses one of the first two. */
    sqlite3_vfs *files = sqlite3_vfs_find(NULL);
    files->xSetSystemCall(files, "pwrite", (sqlite3_syscall_ptr)sqlite_pwrite);
    files->xSetSystemCall(files, "pwrite64", (sqlite3_syscall_ptr)sqlite_pwrite);
    files->xSetSystemCall(files, "ftruncate", (sqlite3_syscall_ptr)__wrap_ftruncate);
    files->xSetSystemCall(files, "fallocate", (sqlite3_syscall_ptr)__wrap_posix_fallocate);
}
