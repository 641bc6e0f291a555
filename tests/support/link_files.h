/* Files for tests of linking, made with the NVRTC that is in use. */
#pragma once

#include "tests/support/harness.h"

#define LINK_KERNEL \
    "extern __device__ int op(int); extern \"C\" __global__ void k(int *p) { *p = op(*p); }"

/* The nvJitLink that belongs to the NVRTC in use. */
const char *nvjitlink_library(void);

/* Writes STEM.cubin, STEM.ptx and STEM.ltoir, for sm_80. */
void put_link_inputs(const char *stem, const char *text);

/* Writes op.fatbin, which holds the file `code` of this kind, op.o, which holds the fatbin as an
 * object of nvcc's does, and op.a, which holds the object. */
void put_link_containers(const char *code, kiln_code kind);

/* Writes the inputs of LINK_KERNEL as k.*, and those of a function `op` that adds `value` as op.*,
 * with its cubin in the containers. */
void put_link_files(int value);
