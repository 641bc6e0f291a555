#include "client/cli/arch.h"

#include <dlfcn.h>

#include "base/log.h"
#include "base/text.h"
#include "client/lib/toolkit.h"

/* Of CUdevice_attribute. */
enum { CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };

/* The driver is never closed, since it starts threads. */
static bool ask_driver(struct arch_choice *choice) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!driver) return false;
    int (*init)(unsigned flags) = dlsym(driver, "cuInit");
    int (*get_device)(int *device, int ordinal) = dlsym(driver, "cuDeviceGet");
    int (*get_attribute)(int *value, int attribute, int device) =
        dlsym(driver, "cuDeviceGetAttribute");
    int device, major, minor;
    if (!init || !get_device || !get_attribute || init(0) || get_device(&device, 0) ||
        get_attribute(&major, CAPABILITY_MAJOR, device) ||
        get_attribute(&minor, CAPABILITY_MINOR, device))
        return false;
    text_format(choice->name, sizeof choice->name, "sm_%d%d", major, minor);
    text_format(choice->origin, sizeof choice->origin, "the architecture of GPU 0");
    return true;
}

static bool find_default(struct arch_choice *ret_choice, struct error *err) {
    if (ask_driver(ret_choice)) return true;
    const struct toolkit *toolkit = toolkit_find(NULL, err);
    if (!toolkit) return false;
    /* Left to itself, NVRTC takes the virtual form of these, and makes no cubin. */
    text_format(ret_choice->name, sizeof ret_choice->name, toolkit->major < 13 ? "sm_52" : "sm_75");
    text_format(ret_choice->origin, sizeof ret_choice->origin,
                "the default of NVRTC %s, as no GPU was found", toolkit->version);
    return true;
}

bool arch_choose(struct arch_choice *ret_choice, struct error *err) {
    if (!find_default(ret_choice, err)) return false;
    log_line("no --arch given: using %s, %s", ret_choice->name, ret_choice->origin);
    return true;
}
