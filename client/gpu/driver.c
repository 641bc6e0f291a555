#include "client/gpu/driver.h"

#include <dlfcn.h>

struct driver driver;

void driver_explain(cu_result result, const char *call, struct error *err) {
    const char *name = NULL;
    if (driver.cuGetErrorName(result, &name) || !name) name = "an unknown error";
    error_set(err, result == DRIVER_OUT_OF_MEMORY ? ERROR_MEMORY : ERROR_GPU, "%s gave %s (%u)",
              call, name, result);
}

/* The library is never closed, since it starts threads. */
bool driver_open(struct error *err) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) return fail(err, ERROR_NO_GPU, "there is no NVIDIA driver: %s", dlerror());
    const char *missing = NULL;
#define LOOK_UP(name, version, ...) \
    if (!(driver.name = dlsym(library, #name #version))) missing = #name #version;
    DRIVER_CALLS(LOOK_UP)
    if (missing) return fail(err, ERROR_NO_GPU, "the NVIDIA driver lacks %s; upgrade it", missing);
    cu_result result = driver.cuInit(0);
    if (driver_check(result, "cuInit", err)) return true;
    if (result == DRIVER_IS_STUB)
        return fail(err, ERROR_NO_GPU, "there is no NVIDIA driver: " DRIVER_STUB_TEXT);
    if (result == DRIVER_NO_DEVICE)
        return fail(err, ERROR_NO_GPU, "the NVIDIA driver has no usable GPU: %s", err->text);
    return fail(err, ERROR_NO_GPU, "the NVIDIA driver does not work: %s", err->text);
}
