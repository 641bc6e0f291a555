#include "client/gpu/heap.h"

#include <errno.h>

struct heap_block {
    uint64_t begin, end;
};

int64_t heap_alloc(struct heap *heap, uint64_t size) {
    if (size > heap->end - heap->begin) return -ENOMEM;
    size = size ? (size + HEAP_ALIGNMENT - 1) / HEAP_ALIGNMENT * HEAP_ALIGNMENT : HEAP_ALIGNMENT;
    if (!buffer_reserve(&heap->blocks, sizeof(struct heap_block))) return -ENOMEM;
    struct heap_block *blocks = (struct heap_block *)heap->blocks.at;
    size_t count = heap->blocks.size / sizeof *blocks, index = 0;
    uint64_t gap = heap->begin;
    while (index < count && blocks[index].begin - gap < size) gap = blocks[index++].end;
    if (heap->end - gap < size) return -ENOMEM;
    memmove(&blocks[index + 1], &blocks[index], (count - index) * sizeof *blocks);
    blocks[index] = (struct heap_block){gap, gap + size};
    heap->blocks.size += sizeof *blocks;
    return (int64_t)gap;
}

int64_t heap_free(struct heap *heap, uint64_t address) {
    struct heap_block *blocks = (struct heap_block *)heap->blocks.at;
    size_t count = heap->blocks.size / sizeof *blocks, index = 0;
    while (index < count && blocks[index].begin != address) index++;
    if (index == count) return address ? -EINVAL : 0;
    memmove(&blocks[index], &blocks[index + 1], (count - index - 1) * sizeof *blocks);
    heap->blocks.size -= sizeof *blocks;
    return 0;
}
