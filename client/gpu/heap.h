/* Shares out memory that was mapped beforehand, since the driver's allocator may wait for the very
 * kernel that asks. Its records are kept elsewhere, out of kernels' reach. */
#pragma once

#include "base/bytes.h"

#define HEAP_ALIGNMENT 16

struct heap {
    uint64_t begin, end;
    struct buffer blocks; /* in order of address */
};

#define HEAP_OF(address, size) \
    ((struct heap){(address), (address) + (size), BUFFER_UP_TO(SIZE_MAX / 2)})

/* These give an address, and 0, or minus an errno. */
int64_t heap_alloc(struct heap *heap, uint64_t size);
int64_t heap_free(struct heap *heap, uint64_t address);
