/* Architectures: those that the user names, and the one to take when they name none. */
#pragma once

#include "base/error.h"
#include "proto/list.h"

/* Adds each of a list that is joined by commas or, as in CMake, semicolons. */
bool arch_add_all(struct list_builder *archs, const char *typed, struct error *err);

struct gpu {
    bool has_driver;
    int driver_version; /* 12090 for CUDA 12.9; 0 if it does not say */
    int failure;        /* the CUresult of asking about the first GPU */
    char arch[32];      /* "" if there is none */
};

struct gpu gpu_find(void);

struct arch_choice {
    char name[32];
    char origin[160]; /* for telling the user */
};

/* The first GPU's if there is a driver, else NVRTC's default. Says which on stderr. */
bool arch_choose(struct arch_choice *ret_choice, struct error *err);
