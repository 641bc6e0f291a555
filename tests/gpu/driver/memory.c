/* Device memory, mapped memory and copies. */
#include <stdlib.h>
#include <string.h>

#include "tests/gpu/driver/internal.h"

#define UNINITIALISED_BYTE 0xa5
#define ALIGNMENT 256

static struct region {
    CUdeviceptr address;
    size_t size;
    uint8_t *bytes;
    CUcontext context; /* NULL for mapped memory, whose address is that of its bytes */
    struct region *next;
} * regions;

/* No CPU maps these, and none is used twice. */
static CUdeviceptr next_address = 0xd000000000000000;

static struct region *region_holding(CUdeviceptr address) {
    struct region *region = regions;
    while (region && (address < region->address || address - region->address > region->size))
        region = region->next;
    return region;
}

void *memory_at(CUdeviceptr address, size_t size, CUcontext context) {
    const struct region *region = region_holding(address);
    REQUIRE(region && size <= region->size - (address - region->address));
    REQUIRE(!context || !region->context || region->context == context);
    return region->bytes + (address - region->address);
}

void *test_driver_bytes(CUdeviceptr address) {
    LOCKED;
    return memory_at(address, 0, NULL);
}

static CUresult allocate(size_t size, CUcontext context) {
    if (!size) return CUDA_ERROR_INVALID_VALUE;
    if (size > TEST_DRIVER_MEMORY) return CUDA_ERROR_OUT_OF_MEMORY;
    struct region *region = new_object(sizeof *region);
    uint8_t *bytes = memset(new_object(size), UNINITIALISED_BYTE, size);
    *region =
        (struct region){context ? next_address : (uintptr_t)bytes, size, bytes, context, regions};
    next_address += (size / ALIGNMENT + 2) * ALIGNMENT;
    regions = region;
    counts.blocks++;
    return CUDA_SUCCESS;
}

/* It waits for nothing, so work that still needs the block aborts. */
static CUresult release(CUdeviceptr address, CUcontext context) {
    struct region **link = &regions;
    while (*link && (*link)->address != address) link = &(*link)->next;
    struct region *region = *link;
    REQUIRE(region && region->context == context);
    *link = region->next;
    free(region->bytes);
    free(region);
    counts.blocks--;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    ENTER(true);
    CUresult result = allocate(size, current_context());
    if (!result) *address = regions->address;
    return result;
}

CUresult cuMemFree(CUdeviceptr address) {
    ENTER(false);
    return release(address, current_context());
}

CUresult cuMemHostAlloc(void **bytes, size_t size, unsigned flags) {
    ENTER(true);
    REQUIRE(flags == CU_MEMHOSTALLOC_DEVICEMAP);
    CUresult result = allocate(size, NULL);
    if (!result) *bytes = regions->bytes;
    return result;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *bytes, unsigned flags) {
    ENTER(true);
    REQUIRE(!flags && memory_at((uintptr_t)bytes, 1, NULL) == bytes);
    *address = (uintptr_t)bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *bytes) {
    ENTER(false);
    return release((uintptr_t)bytes, NULL);
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address) {
    ENTER(true);
    REQUIRE(attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
    const struct region *region = region_holding(address);
    if (!region) return CUDA_ERROR_INVALID_VALUE;
    *(int *)value = region->context ? region->context->ordinal : 0;
    return CUDA_SUCCESS;
}

/* On the host unless it has a context. With no place at all, it is `filler` again and again. */
struct copy_endpoint {
    CUcontext context;
    CUdeviceptr address;
    const void *host;
    uint8_t filler;
};

struct pending_copy {
    struct copy_endpoint to, from;
    size_t size;
};

static void *bytes_of(struct copy_endpoint place, size_t size) {
    return place.context ? memory_at(place.address, size, place.context) : (void *)place.host;
}

static CUresult run_copy(void *data) {
    const struct pending_copy *copy = data;
    void *to = bytes_of(copy->to, copy->size), *from = bytes_of(copy->from, copy->size);
    if (from)
        memcpy(to, from, copy->size);
    else
        memset(to, copy->from.filler, copy->size);
    return CUDA_SUCCESS;
}

static CUresult put_copy(struct copies *kind, struct pending_copy copy, CUstream stream) {
    ENTER(true);
    REQUIRE(copy.size && bytes_of(copy.to, copy.size));
    kind->count++;
    kind->bytes += copy.size;
    stream_put(stream, run_copy, &copy, sizeof copy);
    return CUDA_SUCCESS;
}

static struct copy_endpoint here(CUdeviceptr address) {
    return (struct copy_endpoint){current_context(), .address = address};
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
    REQUIRE(from);
    return put_copy(&counts.up, (struct pending_copy){here(to), {.host = from}, size}, stream);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
    return put_copy(&counts.down, (struct pending_copy){{.host = to}, here(from), size}, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    return put_copy(&counts.within, (struct pending_copy){here(to), here(from), size}, stream);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t size, CUstream stream) {
    return put_copy(
        &counts.across,
        (struct pending_copy){{to_context, .address = to}, {from_context, .address = from}, size},
        stream);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
    return put_copy(&counts.cleared, (struct pending_copy){here(to), {.filler = value}, size},
                    stream);
}
