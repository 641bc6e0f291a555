/* The sizes of a kernel's parameters, from its code. The driver tells them only from CUDA 12.4. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

#define MAX_PARAMETERS 256

struct parameter_sizes {
    size_t count;
    uint32_t sizes[MAX_PARAMETERS];
};

/* `code` is a cubin, or PTX with a NUL at its end. */
bool parameter_sizes_read(struct slice code, const char *symbol, struct parameter_sizes *ret_sizes,
                          struct error *err);
