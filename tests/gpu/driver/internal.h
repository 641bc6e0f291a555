/* What the test driver's files share. One lock covers it all, and is held while kernels run, since
 * a real driver may hold its own while it waits for one. */
#pragma once

#include "tests/gpu/driver/control.h"

#define MAX_GPUS 4

struct CUctx_st {
    int ordinal, capability;
    CUresult fault; /* of a kernel; it sticks */
    CUstream legacy;
};

extern struct driver_counts counts;

#define REQUIRE(rule) ((rule) ? (void)0 : misuse(__func__, #rule))
_Noreturn void misuse(const char *place, const char *rule);

/* Zeroed. */
void *new_object(size_t size);

CUcontext current_context(void);

int lock_take(void);
void lock_drop(const int *held);
#define LOCKED const int held __attribute__((cleanup(lock_drop), unused)) = lock_take()

/* Starts a call that needs a context. One that `may_fail` is counted by test_driver_fail. */
CUresult begin_call(bool may_fail);
#define ENTER(may_fail)                      \
    LOCKED;                                  \
    CUresult refusal = begin_call(may_fail); \
    if (refusal) return refusal

/* Queues `run`, with a copy of `data`. Its failure is the context's fault. */
typedef CUresult work_fn(void *data);
void stream_put(CUstream handle, work_fn *run, const void *data, size_t size);

/* They must lie in one live block, of that context unless it is NULL. */
void *memory_at(CUdeviceptr address, size_t size, CUcontext context);

#define MAX_CPU_KERNEL_PARAMETERS 8

union parameter {
    unsigned word;
    float real;
    long long wide;
    void *pointer;
    unsigned char bytes[24];
};

struct cpu_kernel {
    const char *symbol; /* or how it starts, if it is mangled */
    const char *layout; /* a letter a parameter: 4 or 8 bytes, a pointer, or a Port */
    void (*run)(const union parameter *parameters); /* NULL for one that faults */
    bool needs_threads;
};

/* NULL for a kernel that is only launched, and does nothing. */
const struct cpu_kernel *cpu_kernel_named(const char *symbol);
CUresult cpu_kernel_run(const struct cpu_kernel *cpu_kernel, const union parameter *parameters,
                        unsigned lanes);
