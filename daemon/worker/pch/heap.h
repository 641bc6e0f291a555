/* The memory in which NVRTC keeps what it has parsed, when it makes or uses a PCH. */
#pragma once

#include "base/common.h"

/* The heap is only address space until it is used. NVRTC's default of 256 MiB is too small for CUB
 * on 13.5, and changing the size later would void every precompiled header. */
#define PCH_HEAP_SIZE GIB

/* Sets `start` aside for the heap. If that fails, the heap will be wherever the kernel puts it. */
bool heap_reserve(uint64_t start);

/* Has another thread fault in the first `size` bytes, which will soon be needed. */
void heap_prefault(uint64_t size);
