/* A kernel, and its module on each device. */
#pragma once

#include <kiln_gpu.h>
#include <pthread.h>

#include "client/gpu/device.h"
#include "client/gpu/parameters.h"

struct loaded_kernel {
    struct device *device;
    cu_module module;
    cu_function function;
    _Atomic size_t shared_allowed; /* bytes of dynamic shared memory; only rises */
    _Atomic uint64_t best_block;   /* cached: shared bytes << 32 | threads in a block */
    struct parameter_sizes parameter_sizes;
};

struct kiln_kernel {
    _Atomic(struct loaded_kernel *) on[MAX_DEVICES];
    pthread_mutex_t lock;  /* held to load, and to raise shared_allowed */
    kiln_program *program; /* NULL if the kernel was given as `code` */
    struct buffer code;
    struct buffer name; /* an expression of the program, or a symbol of the code, with a NUL */
};

static inline const char *kernel_name(const kiln_kernel *kernel) {
    return (const char *)kernel->name.at;
}

/* The device's context must be current. `ret_result` may be NULL. */
struct loaded_kernel *kernel_load(kiln_kernel *kernel, struct device *device,
                                  kiln_result **ret_result, struct error *err);
