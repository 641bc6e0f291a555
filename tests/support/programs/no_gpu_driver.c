/* A CUDA driver that finds no GPU, for Python clients that need a libcuda.so.1 only to compile. */
#include <string.h>

enum { CUDA_SUCCESS = 0, CUDA_ERROR_NO_DEVICE = 100, CUDA_ERROR_NOT_FOUND = 500 };

int cuDriverGetVersion(int *version) {
    *version = 99000;
    return CUDA_SUCCESS;
}

/* cuda.core asks for the driver's version in this way before it compiles to PTX. */
int cuGetProcAddress_v2(const char *name, void **function) {
    *function = strcmp(name, "cuDriverGetVersion") == 0 ? (void *)cuDriverGetVersion : NULL;
    return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

#define NO_DEVICE(name)              \
    int name(void) {                 \
        return CUDA_ERROR_NO_DEVICE; \
    }

/* cuda.compute's library does not load without these. */
NO_DEVICE(cuCtxGetCurrent)
NO_DEVICE(cuCtxGetDevice)
NO_DEVICE(cuCtxPopCurrent_v2)
NO_DEVICE(cuCtxPushCurrent_v2)
NO_DEVICE(cuDeviceGet)
NO_DEVICE(cuDeviceGetAttribute)
NO_DEVICE(cuDevicePrimaryCtxRetain)
NO_DEVICE(cuFuncGetAttribute)
NO_DEVICE(cuFuncSetAttribute)
NO_DEVICE(cuGetErrorString)
NO_DEVICE(cuInit)
NO_DEVICE(cuKernelGetFunction)
NO_DEVICE(cuLaunchKernel)
NO_DEVICE(cuLaunchKernelEx)
NO_DEVICE(cuLibraryGetKernel)
NO_DEVICE(cuLibraryLoadData)
NO_DEVICE(cuLibraryUnload)
NO_DEVICE(cuMemcpyAsync)
NO_DEVICE(cuMemsetD8Async)
NO_DEVICE(cuOccupancyMaxActiveBlocksPerMultiprocessor)
