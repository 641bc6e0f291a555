/* The kernels in a cubin, and the resources that each takes. */
#pragma once

#include "base/bytes.h"

#define STACK_UNBOUNDED UINT32_MAX /* it recurses */

struct cubin_kernel {
    const char *symbol; /* in the cubin's bytes */
    uint32_t registers, stack_bytes;
    uint64_t shared_bytes; /* static, and without what the driver reserves */
};

/* Appends a cubin_kernel for each kernel, ordered by symbol. Malformed parts are skipped. */
void cubin_list_kernels(struct slice cubin, struct buffer *kernels);

/* Sets the size of each of the kernel's parameters, up to `capacity` of them, and gives their
 * number. False if the cubin has no such kernel. */
bool cubin_read_parameters(struct slice cubin, const char *symbol, uint32_t *ret_sizes,
                           size_t capacity, size_t *ret_count);
