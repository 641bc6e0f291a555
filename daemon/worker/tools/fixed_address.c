#include "daemon/worker/tools/fixed_address.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#define LARGEST_GAP (UINT64_C(1) << 47)

struct reservations {
    struct reservation {
        void *start;
        size_t size;
    } at[512];
    size_t count;
};

/* The kernel hands out the highest gap that fits. So asking for ever smaller pieces, and keeping
 * those above `end`, fills every gap above it. */
static void reserve_gaps_above(uint64_t end, struct reservations *reserved) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    for (size_t size = LARGEST_GAP; size >= page && reserved->count < COUNT_OF(reserved->at);) {
        void *start = mmap(NULL, size, PROT_NONE, flags, -1, 0);
        if (start != MAP_FAILED && (uintptr_t)start >= end) {
            reserved->at[reserved->count++] = (struct reservation){start, size};
            continue;
        }
        if (start != MAP_FAILED) munmap(start, size);
        size /= 2;
    }
}

void *dlopen_below(const char *path, uint64_t end, uint64_t *ret_address) {
    struct reservations reserved = {0};
    reserve_gaps_above(end, &reserved);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    for (size_t i = 0; i < reserved.count; i++) munmap(reserved.at[i].start, reserved.at[i].size);
    /* The reservations count against a limit on address space. */
    if (!library) library = dlopen(path, RTLD_NOW | RTLD_LOCAL);

    struct link_map *map;
    bool is_placed = library && dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 && map->l_addr < end &&
                     map->l_addr > end - GIB;
    *ret_address = is_placed ? map->l_addr : 0;
    return library;
}
