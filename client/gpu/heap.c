#include "client/gpu/heap.h"

#include <errno.h>

struct heap_block {
    uint64_t begin, end;
};

int64_t heap_take(struct heap *heap, uint64_t size) {
    if (size > heap->end - heap->begin) return -ENOMEM;
    size = size ? (size + HEAP_ALIGNMENT - 1) / HEAP_ALIGNMENT * HEAP_ALIGNMENT : HEAP_ALIGNMENT;
    if (!buffer_reserve(&heap->blocks, sizeof(struct heap_block))) return -ENOMEM;
    struct heap_block *blocks = (struct heap_block *)heap->blocks.at;
    size_t count = heap->blocks.size / sizeof *blocks, place = 0;
    uint64_t gap = heap->begin;
    while (place < count && blocks[place].begin - gap < size) gap = blocks[place++].end;
    if (heap->end - gap < size) return -ENOMEM;
    memmove(&blocks[place + 1], &blocks[place], (count - place) * sizeof *blocks);
    blocks[place] = (struct heap_block){gap, gap + size};
    heap->blocks.size += sizeof *blocks;
    return (int64_t)gap;
}

int64_t heap_give_back(struct heap *heap, uint64_t address) {
    struct heap_block *blocks = (struct heap_block *)heap->blocks.at;
    size_t count = heap->blocks.size / sizeof *blocks, place = 0;
    while (place < count && blocks[place].begin != address) place++;
    if (place == count) return address ? -EINVAL : 0;
    memmove(&blocks[place], &blocks[place + 1], (count - place - 1) * sizeof *blocks);
    heap->blocks.size -= sizeof *blocks;
    return 0;
}
