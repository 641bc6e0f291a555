/* NVRTC fills its PCH heap with thousands of small private mappings of files, maps zeros over it
 * all for the next compile, and spends a third of a short compile in the page faults that follow.
 * Here it gets the same contents in huge pages that stay. */
#include "daemon/worker/pch/heap.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/worker/pch/prefault.h"

#define HUGE_PAGE (2 * MIB)
#define PAGES_AHEAD 4
#define READ_WRITE (PROT_READ | PROT_WRITE)

static struct {
    uint8_t *start;
    size_t used; /* the huge pages that files have been read into, since it was cleared */
    size_t kept; /* the most ever */
    bool has_no_other_mappings; /* nothing else has been mapped into it */
} heap;

static void *kernel_mmap(void *at, size_t size, int access, int flags, int fd, off_t offset) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return (void *)syscall(SYS_mmap, at, size, access, flags, fd, offset);
}

/* The used pages are cleared and kept, so that a small compile does not cost the next large one its
 * pages, though the kernel may take them back if it runs short. They are shut until a file is
 * mapped there again, so that none is dirtied unnoticed. mprotect fails if any of the heap is
 * unmapped. */
static bool clear_in_place(void) {
    if (heap.kept < heap.used) heap.kept = heap.used;
    if (madvise(heap.start + heap.kept, PCH_HEAP_SIZE - heap.kept, MADV_DONTNEED) < 0 ||
        mprotect(heap.start, PCH_HEAP_SIZE, READ_WRITE) < 0)
        return false;
    memset(heap.start, 0, heap.used);
    madvise(heap.start, heap.used, MADV_FREE);
    return mprotect(heap.start, heap.kept, PROT_NONE) == 0;
}

static bool open_up_to(size_t end) {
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
    bool again = at == heap.start && (flags & MAP_FIXED) && heap.has_no_other_mappings;
    if (!again || !clear_in_place()) {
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

    size_t place = (uintptr_t)at - (uintptr_t)heap.start;
    if (heap.start && place < PCH_HEAP_SIZE) {
        if (flags == (MAP_PRIVATE | MAP_FIXED) && access == READ_WRITE &&
            size <= PCH_HEAP_SIZE - place && open_up_to(place + size) &&
            pread(fd, at, size, offset) == (ssize_t)size)
            return at;
        heap.has_no_other_mappings = false;
    }
    return kernel_mmap(at, size, access, flags, fd, offset);
}
