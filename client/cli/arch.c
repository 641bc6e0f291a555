#include "client/cli/arch.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "client/gpu/driver_api.h"
#include "client/lib/source.h"
#include "client/lib/toolkit/toolkit.h"

bool arch_add_all(struct list_builder *archs, const char *typed, struct error *err) {
    char *copy = must(strdup(typed)), *rest = copy;
    bool ok = true;
    struct arch_name arch;
    while (ok && (typed = strsep(&rest, ",;"))) {
        ok = *typed ? arch_name_parse(typed, &arch, err)
                    : fail(err, ERROR_INVALID, "--arch needs a value such as sm_90");
        if (ok) list_add_new(archs, arch.text);
    }
    free(copy);
    return ok;
}

static bool call_succeeded(struct local_gpu *gpu, void *driver, const char *call,
                           cu_result result) {
    if (!result) return true;
    if (result == DRIVER_IS_STUB) {
        gpu->state = GPU_NO_DRIVER;
        text_format(gpu->cause, sizeof gpu->cause, DRIVER_STUB_TEXT);
        return false;
    }
    cu_result (*get_name)(cu_result result, const char **name) = dlsym(driver, "cuGetErrorName");
    const char *name = NULL;
    if (!get_name || get_name(result, &name) || !name) name = "an unknown error";
    gpu->state = result == DRIVER_NO_DEVICE ? GPU_NO_DEVICE : GPU_DRIVER_BROKEN;
    text_format(gpu->cause, sizeof gpu->cause, "%s gave %s (%u)", call, name, result);
    return false;
}

static void probe_driver(struct local_gpu *gpu, void *driver) {
    cu_result (*init)(unsigned flags) = dlsym(driver, "cuInit");
    cu_result (*get_version)(int *version) = dlsym(driver, "cuDriverGetVersion");
    cu_result (*get_count)(int *count) = dlsym(driver, "cuDeviceGetCount");
    cu_result (*get_device)(cu_device * device, int ordinal) = dlsym(driver, "cuDeviceGet");
    cu_result (*get_attribute)(int *value, cu_enum attribute, cu_device device) =
        dlsym(driver, "cuDeviceGetAttribute");
    if (!init || !get_version || !get_count || !get_device || !get_attribute) {
        gpu->state = GPU_NO_DRIVER;
        text_format(gpu->cause, sizeof gpu->cause, "libcuda.so.1 lacks the driver's functions");
        return;
    }
    get_version(&gpu->driver_version);
    int count, major, minor;
    cu_device device;
    if (!call_succeeded(gpu, driver, "cuInit", init(0)) ||
        !call_succeeded(gpu, driver, "cuDeviceGetCount", get_count(&count)))
        return;
    if (!count) {
        gpu->state = GPU_NO_DEVICE;
        text_format(gpu->cause, sizeof gpu->cause, "cuDeviceGetCount gave 0");
        return;
    }
    if (!call_succeeded(gpu, driver, "cuDeviceGet", get_device(&device, 0)) ||
        !call_succeeded(gpu, driver, "cuDeviceGetAttribute",
                        get_attribute(&major, DEVICE_MAJOR, device)) ||
        !call_succeeded(gpu, driver, "cuDeviceGetAttribute",
                        get_attribute(&minor, DEVICE_MINOR, device)))
        return;
    gpu->state = GPU_FOUND;
    text_format(gpu->arch, sizeof gpu->arch, "sm_%d%d", major, minor);
}

/* The driver is never closed, since it starts threads. */
struct local_gpu gpu_find(void) {
    struct local_gpu gpu = {.state = GPU_NO_DRIVER};
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (driver)
        probe_driver(&gpu, driver);
    else
        text_format(gpu.cause, sizeof gpu.cause, "%s", dlerror());
    return gpu;
}

const char *arch_default(struct error *err) {
    static struct local_gpu gpu;
    gpu = gpu_find();
    if (gpu.state == GPU_DRIVER_BROKEN) {
        error_set(err, ERROR_GPU,
                  "the NVIDIA driver does not work: %s; repair it, or name a target with --arch",
                  gpu.cause);
        return NULL;
    }
    if (gpu.state == GPU_FOUND) {
        log_line("no --arch given: using %s, the architecture of GPU 0", gpu.arch);
        return gpu.arch;
    }
    const struct toolkit *toolkit = toolkit_find(NULL, err);
    if (!toolkit) return NULL;
    /* Left to itself, NVRTC takes the virtual form of these, and makes no cubin. */
    const char *arch = toolkit->nvrtc.major < 13 ? "sm_52" : "sm_75";
    log_line("no --arch given: using %s, the default of NVRTC %s, as no GPU was found", arch,
             toolkit->nvrtc.version);
    return arch;
}
