/* A CUDA driver with one GPU, of compute capability 8.6 unless the environment says otherwise. */
#include <stdlib.h>

static int number(const char *variable, int fallback) {
    const char *text = getenv(variable);
    return text ? (int)strtol(text, NULL, 10) : fallback;
}

int cuDriverGetVersion(int *version) {
    *version = number("FAKE_DRIVER_VERSION", 99000);
    return 0;
}

int cuInit(unsigned flags) {
    return flags ? 1 : number("FAKE_DRIVER_ERROR", 0);
}

int cuGetErrorName(int error, const char **name) {
    *name = NULL;
    if (error == 100) *name = "CUDA_ERROR_NO_DEVICE";
    if (error == 803) *name = "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH";
    return !*name;
}

int cuDeviceGetCount(int *count) {
    *count = number("FAKE_GPU_COUNT", 1);
    return 0;
}

int cuDeviceGet(int *device, int ordinal) {
    *device = 0;
    return ordinal != 0 ? 101 : number("FAKE_DEVICE_ERROR", 0);
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    *value = attribute == 75 ? number("FAKE_GPU_MAJOR", 8) : 6;
    return device != 0 || (attribute != 75 && attribute != 76);
}
