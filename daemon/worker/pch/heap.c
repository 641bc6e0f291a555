/* NVRTC fills its PCH heap with thousands of small private mappings of files, maps zeros over it
 * all for the next compile, and spends a third of a short compile in the page faults that follow.
 * The worker's own mmap reads the same contents into pages that stay. NVRTC touches only what it
 * has mapped, so those pages need no clearing. */
#include "daemon/worker/pch/heap.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* Linux 5.14; older kernels refuse it */
#endif

#define STEP (2 * MIB) /* in which the heap is faulted in */
#define STEPS_AHEAD 4
#define READ_WRITE (PROT_READ | PROT_WRITE)

static struct {
    uint8_t *start;
    size_t written; /* the heap is all zeros from here on */
    size_t faulted; /* its pages are there up to here, or soon will be */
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

/* One step at a time: the kernel locks the address space for each call, and the compile may want
 * to change it. */
static _Noreturn void *populate(void *unused) {
    (void)unused;
    for (;;) {
        pthread_mutex_lock(&ahead.mutex);
        while (!ahead.left) pthread_cond_wait(&ahead.has_work, &ahead.mutex);
        uint8_t *at = ahead.next;
        size_t size = min_u64(ahead.left, STEP);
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

void heap_prefault(uint64_t size) {
    size_t end = min_u64((size + STEP - 1) / STEP * STEP, PCH_HEAP_SIZE);
    if (!heap.start || end <= heap.faulted) return;
    size_t start = heap.written / STEP * STEP;
    prefault(heap.start + start, end - start);
    heap.faulted = end;
}

static bool fill(size_t position, size_t size, int fd, off_t offset) {
    bool is_untouched = position >= heap.written;
    if (position + size > heap.written) heap.written = position + size;
    heap_prefault(heap.written + STEPS_AHEAD * STEP);
    /* The one device that NVRTC is given is /dev/zero. */
    struct stat status;
    if (is_untouched && fstat(fd, &status) == 0 && S_ISCHR(status.st_mode)) return true;
    return pread(fd, heap.start + position, size, offset) == (ssize_t)size;
}

static void *map_heap(void *at, int flags) {
    at = kernel_mmap(at, PCH_HEAP_SIZE, READ_WRITE, flags, -1, 0);
    if (at == MAP_FAILED) return at;
    madvise(at, PCH_HEAP_SIZE, MADV_HUGEPAGE);
    heap.start = at;
    heap.written = heap.faulted = 0;
    heap.has_no_other_mappings = true;
    return at;
}

bool heap_reserve(uint64_t start) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    void *wanted = (void *)(uintptr_t)start;
    return map_heap(wanted, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE) == wanted;
}

/* The pages are kept, so that a small compile does not cost the next large one its pages. The
 * kernel may take them back if it runs short. madvise fails if NVRTC has unmapped the heap. */
static void *remap_heap(void *at, int flags) {
    if (!(flags & MAP_FIXED)) at = heap.start;
    if (at && at == heap.start && heap.has_no_other_mappings &&
        madvise(at, PCH_HEAP_SIZE, MADV_FREE) == 0)
        return at;
    return map_heap(at, flags);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) void *mmap(void *at, size_t size, int access, int flags,
                                                  int fd, off_t offset) {
    if (size == PCH_HEAP_SIZE && access == READ_WRITE &&
        (flags & ~MAP_FIXED) == (MAP_PRIVATE | MAP_ANONYMOUS))
        return remap_heap(at, flags);

    size_t position = (uintptr_t)at - (uintptr_t)heap.start;
    if (heap.start && position < PCH_HEAP_SIZE) {
        if (flags == (MAP_PRIVATE | MAP_FIXED) && access == READ_WRITE &&
            size <= PCH_HEAP_SIZE - position && fill(position, size, fd, offset))
            return at;
        heap.has_no_other_mappings = false;
    }
    return kernel_mmap(at, size, access, flags, fd, offset);
}
