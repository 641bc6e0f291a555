/* A PCH is an image of memory, with addresses in NVRTC's heap and in its libraries. Another process
 * can use it if those are at the same addresses. The rest of the address space stays random, so
 * that any other address in the image is likely to crash rather than to give a wrong result. */
#pragma once

#include "base/common.h"

/* These are far from where Linux and the sanitizers put things, with 47 or 48 bits of address. */
#define FIXED_HEAP_START UINT64_C(0x300000000000)
#define FIXED_BUILTINS_END UINT64_C(0x310000000000)
#define FIXED_LIBRARY_END UINT64_C(0x320000000000)

/* dlopen, which tries to put the library just below `end`. Gives the address that it got if that
 * worked, and otherwise 0. */
void *dlopen_below(const char *path, uint64_t end, uint64_t *ret_address);
