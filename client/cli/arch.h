/* Architectures: those that the user names, and the one to take when they name none. */
#pragma once

#include "base/error.h"
#include "proto/list.h"

/* Adds each of a list that is joined by commas or, as in CMake, semicolons. */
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
    int driver_version; /* 12090 for CUDA 12.9; 0 if it does not say */
    char arch[32];      /* "" unless it was found */
    char cause[256];    /* why it was not, in the loader's or the driver's words */
};

struct local_gpu gpu_find(void);

struct arch_choice {
    char name[32];
    char origin[160]; /* for telling the user */
};

/* The first GPU's, or NVRTC's default if there is no driver or device. Says which on stderr. Fails
 * if the driver does not work. */
bool arch_choose(struct arch_choice *ret_choice, struct error *err);
