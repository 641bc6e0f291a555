/* The test driver: a libcuda.so.1 for machines without a GPU, built against NVIDIA's own cuda.h.
 *
 * It is as unhelpful as a driver may be. Device addresses cannot be read by the host, and new
 * memory holds junk. Work runs only when something waits for it, and then only what that depends
 * on; copies touch host memory only then. A call that a real driver need not survive aborts.
 *
 * It loads real cubins and PTX, but runs a C version of each kernel, from cpu_kernels.c.
 * TEST_DRIVER_GPUS lists the devices' capabilities, by default "86 90". With TEST_DRIVER_ANY_PTX,
 * no PTX is too new. TEST_DRIVER_INIT_ERROR is a number for cuInit to fail with. */
#pragma once

#include "base/common.h"

#pragma GCC visibility push(default)
#include <cuda.h>

struct copies {
    size_t count, bytes;
};

struct driver_counts {
    struct copies up, down, within, across, cleared;
    size_t calls, launches, loads, occupancy_questions, host_waits, stream_waits;
    size_t blocks, events, modules, queued; /* that there are now */
    struct last_launch {
        unsigned grid[3], block[3], shared_bytes;
        int device;
        char target[16]; /* of its code, such as "sm_86" or "compute_90" */
    } last_launch;
};

struct driver_counts test_driver_counts(void);

/* Where the bytes at a device address are kept. */
void *test_driver_bytes(CUdeviceptr address);

/* Runs the next work of a stream that has some, which `choice` picks. */
void test_driver_advance(unsigned choice);

/* Makes the nth call from now that takes resources fail, and all after it if it `persists`. With 0
 * none does. Returns whether any has failed since the last time. */
bool test_driver_fail(unsigned nth, bool persists);
#pragma GCC visibility pop

#define TEST_DRIVER_MEMORY GIB
#define TEST_DRIVER_MOST_SHARED (99 * KIB)
#define TEST_DRIVER_VERSION 13000
