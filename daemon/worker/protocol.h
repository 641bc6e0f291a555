/* What the daemon and a worker say to each other. They come from one build, so this is free to
 * change.
 *
 * OP_WORK is a u32 of work_flags, then the client's request as it came. The
 * worker sends OP_STAT and OP_READ as it needs, and ends with OP_WORK_DONE or OP_ERROR. */
#pragma once

#include "base/bytes.h"

/* A worker is started through a descriptor of its program, which an upgrade cannot change. */
enum { WORKER_FD = 3, WORKER_PROGRAM_FD, WORKER_PCH_FD, WORKER_FD_COUNT };
#define WORKER_PROGRAM_PATH "/proc/self/fd/4"

#define CONFINEMENT_REQUIRED "required"
#define PCH_SHARING_ON "shared"

/* The worker's arguments, by position. */
enum worker_argument {
    WORKER_TOOL = 1, /* its name */
    WORKER_LIBRARY,
    WORKER_BUILTINS,
    WORKER_IDENTITY,
    WORKER_CONFINEMENT,
    WORKER_PCH_SHARING,
    WORKER_ARGUMENT_COUNT
};

enum work_flag {
    WORK_ALLOWS_PCH = 1 << 0,
    WORK_IS_FIRST_LTO = 1 << 1, /* as in compile_input */
};

struct work_done {
    uint32_t bypass; /* the reason why the result must not be cached, if any */
    const char *bypass_text;
    uint32_t pch_flags, compile_ms;
    struct slice pch_keys; /* the keys of the precompiled headers that the worker now holds */
    struct slice outputs, deps;
    struct slice files; /* as in OP_FILES: one answer for each DEP_CONTENT */
    uint32_t is_last;   /* the worker is unfit for another request */
};

void work_done_encode(struct buffer *out, const struct work_done *done);
bool work_done_decode(struct slice payload, struct work_done *ret);
