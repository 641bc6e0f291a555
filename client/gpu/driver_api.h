/* All that Kiln uses of the CUDA driver, so that it builds without NVIDIA's headers. The tests
 * check each line against the cuda.h of several releases. */
#pragma once

#include <stddef.h>

typedef unsigned cu_result, cu_enum;
typedef int cu_device;
typedef unsigned long long cu_address;
typedef struct CUctx_st *cu_context;
typedef struct CUmod_st *cu_module;
typedef struct CUfunc_st *cu_function;
typedef struct CUstream_st *cu_stream;
typedef struct CUevent_st *cu_event;

/* X(name in cuda.h, our name, value) */
#define DRIVER_CONSTANTS(X)                                                            \
    X(CUDA_ERROR_INVALID_VALUE, DRIVER_INVALID_VALUE, 1)                               \
    X(CUDA_ERROR_OUT_OF_MEMORY, DRIVER_OUT_OF_MEMORY, 2)                               \
    X(CUDA_ERROR_STUB_LIBRARY, DRIVER_IS_STUB, 34)                                     \
    X(CUDA_ERROR_NO_DEVICE, DRIVER_NO_DEVICE, 100)                                     \
    X(CUDA_ERROR_INVALID_IMAGE, DRIVER_INVALID_IMAGE, 200)                             \
    X(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, DRIVER_PTX_TOO_NEW, 222)                     \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, DEVICE_MAJOR, 75)                  \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, DEVICE_MINOR, 76)                  \
    X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, FUNCTION_MAX_DYNAMIC_SHARED, 8) \
    X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, POINTER_DEVICE, 9)                          \
    X(CU_MEMHOSTALLOC_DEVICEMAP, HOST_MEMORY_MAPPED, 2)                                \
    X(CU_STREAM_NON_BLOCKING, STREAM_NON_BLOCKING, 1)                                  \
    X(CU_STREAM_LEGACY, STREAM_LEGACY, 1)                                              \
    X(CU_STREAM_PER_THREAD, STREAM_PER_THREAD, 2)                                      \
    X(CU_EVENT_DISABLE_TIMING, EVENT_UNTIMED, 2)

/* X(name, what cuda.h appends to it, parameters). A symbol never changes its meaning, so these are
 * looked up by dlsym. They are the forms in which a NULL stream is the legacy one. */
#define DRIVER_CALLS(X)                                                                            \
    X(cuInit, , unsigned)                                                                          \
    X(cuDriverGetVersion, , int *)                                                                 \
    X(cuGetErrorName, , cu_result, const char **)                                                  \
    X(cuDeviceGetCount, , int *)                                                                   \
    X(cuDeviceGet, , cu_device *, int)                                                             \
    X(cuDeviceGetAttribute, , int *, cu_enum, cu_device)                                           \
    X(cuDevicePrimaryCtxRetain, , cu_context *, cu_device)                                         \
    X(cuCtxGetCurrent, , cu_context *)                                                             \
    X(cuCtxSetCurrent, , cu_context)                                                               \
    X(cuCtxPushCurrent, _v2, cu_context)                                                           \
    X(cuCtxPopCurrent, _v2, cu_context *)                                                          \
    X(cuCtxGetDevice, , cu_device *)                                                               \
    X(cuCtxSynchronize, , void)                                                                    \
    X(cuModuleLoadData, , cu_module *, const void *)                                               \
    X(cuModuleUnload, , cu_module)                                                                 \
    X(cuModuleGetFunction, , cu_function *, cu_module, const char *)                               \
    X(cuFuncGetAttribute, , int *, cu_enum, cu_function)                                           \
    X(cuFuncSetAttribute, , cu_function, cu_enum, int)                                             \
    X(cuOccupancyMaxPotentialBlockSize, , int *, int *, cu_function, size_t (*)(int), size_t, int) \
    X(cuLaunchKernel, , cu_function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,   \
      unsigned, cu_stream, void **, void **)                                                       \
    X(cuMemAlloc, _v2, cu_address *, size_t)                                                       \
    X(cuMemFree, _v2, cu_address)                                                                  \
    X(cuMemHostAlloc, , void **, size_t, unsigned)                                                 \
    X(cuMemHostGetDevicePointer, _v2, cu_address *, void *, unsigned)                              \
    X(cuMemFreeHost, , void *)                                                                     \
    X(cuPointerGetAttribute, , void *, cu_enum, cu_address)                                        \
    X(cuMemcpyHtoDAsync, _v2, cu_address, const void *, size_t, cu_stream)                         \
    X(cuMemcpyDtoHAsync, _v2, void *, cu_address, size_t, cu_stream)                               \
    X(cuMemcpyDtoDAsync, _v2, cu_address, cu_address, size_t, cu_stream)                           \
    X(cuMemcpyPeerAsync, , cu_address, cu_context, cu_address, cu_context, size_t, cu_stream)      \
    X(cuMemsetD8Async, , cu_address, unsigned char, size_t, cu_stream)                             \
    X(cuStreamCreate, , cu_stream *, unsigned)                                                     \
    X(cuStreamSynchronize, , cu_stream)                                                            \
    X(cuStreamWaitEvent, , cu_stream, cu_event, unsigned)                                          \
    X(cuEventCreate, , cu_event *, unsigned)                                                       \
    X(cuEventRecord, , cu_event, cu_stream)                                                        \
    X(cuEventSynchronize, , cu_event)                                                              \
    X(cuEventDestroy, _v2, cu_event)

#define AS_ENUMERATOR(theirs, ours, value) ours = (value),
enum { DRIVER_CONSTANTS(AS_ENUMERATOR) };
#undef AS_ENUMERATOR

/* The stub cannot name its own error, DRIVER_IS_STUB. */
#define DRIVER_STUB_TEXT "libcuda.so.1 is the toolkit's stub, which is only for linking"
