/* Architectures: those that the user names, and the one to take when they name none. */
#pragma once

#include "base/error.h"
#include "proto/list.h"

/* Adds each architecture of a list that is joined by commas or, as in CMake, semicolons. */
bool arch_add_all(struct list_builder *archs, const char *typed, struct error *err);

enum gpu_state {
    GPU_NO_DRIVER,
    GPU_NO_DEVICE,
    GPU_DRIVER_BROKEN, /* so there may be a GPU, of an unknown architecture */
    GPU_FOUND,
};

/* The first GPU. */
struct local_gpu {
    enum gpu_state state;
    int driver_version; /* 12090 for CUDA 12.9; 0 if the driver does not say */
    char arch[32];      /* "" unless the state is GPU_FOUND */
    char cause[256];    /* why not, in the loader's or the driver's words */
};

struct local_gpu gpu_find(void);

/* Gives the first GPU's architecture, or NVRTC's default if there is no driver or device, and says
 * which on stderr. Fails, with NULL, if the driver does not work. The name is static. */
const char *arch_default(struct error *err);
