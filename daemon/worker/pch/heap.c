/* NVRTC fills its PCH heap with thousands of small private mappings of files, maps zeros over it
 * all for the next compile, and spends a third of a short compile in the page faults that follow.
 * The worker's own mmap gives it the same contents in huge pages that stay. */
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/worker/pch/pch.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* Linux 5.14; older kernels refuse it */
#endif

#define HUGE_PAGE (2 * MIB)
#define PAGES_AHEAD 4
#define READ_WRITE (PROT_READ | PROT_WRITE)

static struct {
    uint8_t *start;
    size_t used; /* bytes of huge pages that files were read into since the last clearing */
    size_t kept; /* the most that `used` has been */
    bool has_no_other_mappings;
} heap;

/* The range that a second thread is to fault in, ahead of its use. In a virtual machine, each huge
 * page can take milliseconds. No byte changes, and the range may be unmapped at any time. */
static struct {
    pthread_mutex_t mutex;
    pthread_cond_t has_work;
    uint8_t *next;
    size_t left;
} ahead = {.mutex = PTHREAD_MUTEX_INITIALIZER, .has_work = PTHREAD_COND_INITIALIZER};

/* One page at a time: the kernel locks the address space for each call, and the compile may want
 * to change it. */
static _Noreturn void *populate(void *unused) {
    (void)unused;
    for (;;) {
        pthread_mutex_lock(&ahead.mutex);
        while (!ahead.left) pthread_cond_wait(&ahead.has_work, &ahead.mutex);
        uint8_t *at = ahead.next;
        size_t size = min_u64(ahead.left, HUGE_PAGE);
        ahead.next += size;
        ahead.left -= size;
        pthread_mutex_unlock(&ahead.mutex);
        madvise(at, size, MADV_POPULATE_WRITE);
    }
}

/* Returns at once, and replaces any earlier range. */
static void prefault(uint8_t *start, size_t size) {
    static bool has_thread;
    pthread_t thread;
    if (!has_thread) has_thread = pthread_create(&thread, NULL, populate, NULL) == 0;
    pthread_mutex_lock(&ahead.mutex);
    ahead.next = start;
    ahead.left = size;
    pthread_mutex_unlock(&ahead.mutex);
    pthread_cond_signal(&ahead.has_work);
}

static void *kernel_mmap(void *at, size_t size, int access, int flags, int fd, off_t offset) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return (void *)syscall(SYS_mmap, at, size, access, flags, fd, offset);
}

/* The used pages are cleared and kept, so that a small compile does not cost the next large one its
 * pages, though the kernel may take them back if it runs short. They are inaccessible until a
 * file is mapped there again, so that none is dirtied unnoticed. mprotect fails if any of the heap
 * is unmapped. */
static bool clear_in_place(void) {
    if (heap.kept < heap.used) heap.kept = heap.used;
    if (madvise(heap.start + heap.kept, PCH_HEAP_SIZE - heap.kept, MADV_DONTNEED) < 0 ||
        mprotect(heap.start, PCH_HEAP_SIZE, READ_WRITE) < 0)
        return false;
    memset(heap.start, 0, heap.used);
    madvise(heap.start, heap.used, MADV_FREE);
    return mprotect(heap.start, heap.kept, PROT_NONE) == 0;
}

static bool make_accessible(size_t end) {
    if (end <= heap.used) return true;
    end = min_u64((end + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE, PCH_HEAP_SIZE);
    if (heap.used < heap.kept && mprotect(heap.start + heap.used, end - heap.used, READ_WRITE) < 0)
        return false;
    heap.used = end;
    if (end >= heap.kept)
        prefault(heap.start + end, min_u64(PAGES_AHEAD * HUGE_PAGE, PCH_HEAP_SIZE - end));
    return true;
}

static void *map_heap(void *at, int flags) {
    bool is_remap = at == heap.start && (flags & MAP_FIXED) && heap.has_no_other_mappings;
    if (!is_remap || !clear_in_place()) {
        at = kernel_mmap(at, PCH_HEAP_SIZE, READ_WRITE, flags, -1, 0);
        if (at == MAP_FAILED) return at;
        madvise(at, PCH_HEAP_SIZE, MADV_HUGEPAGE);
        heap.kept = 0;
    }
    heap.start = at;
    heap.used = 0;
    heap.has_no_other_mappings = true;
    return at;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) void *mmap(void *at, size_t size, int access, int flags,
                                                  int fd, off_t offset) {
    if (size == PCH_HEAP_SIZE && access == READ_WRITE &&
        (flags & ~MAP_FIXED) == (MAP_PRIVATE | MAP_ANONYMOUS))
        return map_heap(at, flags);

    size_t position = (uintptr_t)at - (uintptr_t)heap.start;
    if (heap.start && position < PCH_HEAP_SIZE) {
        if (flags == (MAP_PRIVATE | MAP_FIXED) && access == READ_WRITE &&
            size <= PCH_HEAP_SIZE - position && make_accessible(position + size) &&
            pread(fd, at, size, offset) == (ssize_t)size)
            return at;
        heap.has_no_other_mappings = false;
    }
    return kernel_mmap(at, size, access, flags, fd, offset);
}
