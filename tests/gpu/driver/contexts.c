/* Devices, contexts, errors, and what every call does first. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/gpu/driver/internal.h"

struct driver_counts counts;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct CUctx_st contexts[MAX_GPUS];
static int gpu_count;

static _Thread_local CUcontext stack[8];
static _Thread_local size_t depth;

static struct {
    unsigned countdown;
    bool persists, happened;
} failure;

void misuse(const char *place, const char *rule) {
    fprintf(stderr, "the test driver's %s insists that %s\n", place, rule);
    abort();
}

void *new_object(size_t size) {
    void *object = calloc(1, size);
    REQUIRE(object);
    return object;
}

int lock_take(void) {
    return pthread_mutex_lock(&lock);
}

void lock_drop(const int *held) {
    REQUIRE(*held == 0);
    pthread_mutex_unlock(&lock);
}

CUcontext current_context(void) {
    return depth ? stack[depth - 1] : NULL;
}

CUresult begin_call(bool may_fail) {
    counts.calls++;
    REQUIRE(current_context());
    if (!may_fail) return CUDA_SUCCESS;
    if (!failure.countdown || --failure.countdown) return current_context()->fault;
    failure.countdown = failure.persists;
    failure.happened = true;
    return CUDA_ERROR_OUT_OF_MEMORY;
}

bool test_driver_fail(unsigned nth, bool persists) {
    LOCKED;
    bool happened = failure.happened;
    failure.countdown = nth;
    failure.persists = persists;
    failure.happened = false;
    return happened;
}

struct driver_counts test_driver_counts(void) {
    LOCKED;
    return counts;
}

CUresult cuInit(unsigned flags) {
    LOCKED;
    REQUIRE(!flags);
    if (gpu_count) return CUDA_SUCCESS;
    const char *error = getenv("TEST_DRIVER_INIT_ERROR");
    if (error) return (CUresult)strtol(error, NULL, 10);
    char *list = getenv("TEST_DRIVER_GPUS");
    if (!list) list = "86 90";
    for (int capability; gpu_count < MAX_GPUS && (capability = (int)strtol(list, &list, 10));) {
        contexts[gpu_count] = (struct CUctx_st){.ordinal = gpu_count, .capability = capability};
        gpu_count++;
    }
    return gpu_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *version) {
    *version = TEST_DRIVER_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAME(known) \
    case known: *name = #known; return CUDA_SUCCESS
    switch (error) {
        NAME(CUDA_ERROR_INVALID_VALUE);
        NAME(CUDA_ERROR_OUT_OF_MEMORY);
        NAME(CUDA_ERROR_NO_DEVICE);
        NAME(CUDA_ERROR_NO_BINARY_FOR_GPU);
        NAME(CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
        NAME(CUDA_ERROR_NOT_FOUND);
        NAME(CUDA_ERROR_LAUNCH_FAILED);
        NAME(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
    default: *name = NULL; return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuDeviceGetCount(int *count) {
    *count = gpu_count;
    return gpu_count ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

/* A handle is not an ordinal, so that mixing them up shows. */
#define FIRST_HANDLE 100

static CUcontext context_of(CUdevice device) {
    REQUIRE(device >= FIRST_HANDLE && device < FIRST_HANDLE + gpu_count);
    return &contexts[device - FIRST_HANDLE];
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    *device = FIRST_HANDLE + ordinal;
    return ordinal >= 0 && ordinal < gpu_count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    bool is_major = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
    REQUIRE(is_major || attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    *value = is_major ? context_of(device)->capability / 10 : context_of(device)->capability % 10;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    *context = context_of(device);
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    *context = current_context();
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    REQUIRE(context && depth < COUNT_OF(stack));
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    REQUIRE(depth);
    *context = stack[--depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    if (depth) depth--;
    return context ? cuCtxPushCurrent(context) : CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    ENTER(false);
    *device = FIRST_HANDLE + current_context()->ordinal;
    return CUDA_SUCCESS;
}
