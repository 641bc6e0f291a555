/* How a worker runs a tool. Each tool's functions are declared by hand, so that building Kiln needs
 * no NVIDIA header. */
#pragma once

#include "proto/tools/tool.h"

/* One run of a tool. `outputs` points into the buffers once it is finished. */
struct compilation {
    struct outputs outputs;
    bool pch_created;
    bool continues_last_run; /* so the time of that one counts too */
    bool spoils_tool;        /* a later run in this process could give another result */
    struct buffer log, advice, code[CODE_KIND_COUNT];
    struct list_builder lowered;
};

enum pch_mode { PCH_MODE_NONE, PCH_MODE_MAKE, PCH_MODE_USE };

struct runner {
    /* Finds the tool's functions in its library, which was loaded from `path`. `builtins` is NULL
     * if it has none. */
    bool (*bind)(void *library, void *builtins, const char *path, struct error *err);

    /* Fills the buffers of `out`, and returns a status in the terms of the tool's row in
     * proto/tools/. */
    uint32_t (*run)(const struct compile_request *request, enum pch_mode pch,
                    struct compilation *out);

    /* Drops what the last run kept for the next one. NULL for a tool that keeps nothing. */
    void (*forget)(void);

    /* Set by `bind`, if this release has precompiled headers. */
    bool has_pch;
    struct slice built_in_header; /* what it reads before every source; may be empty */
};

extern struct runner nvrtc_runner, nvjitlink_runner;

/* Loads the library, after its builtins if it has any, and checks that they are the builds that
 * the client saw. Gives a number that tells where they are if that is at their fixed addresses, and
 * otherwise 0. */
bool runner_load(const struct runner *runner, const struct compiler_name *name,
                 uint64_t *ret_placement, struct error *err);

/* Replaces `result`, which is zeroed or from an earlier run. */
void runner_run(const struct runner *runner, const struct compile_request *request,
                enum pch_mode pch, struct compilation *result);

/* Makes the outputs agree with the log's buffer again, after a change to that. */
void compilation_point_to_log(struct compilation *compilation);
void compilation_free(struct compilation *compilation);

/* A tool's pair of functions that give one output. */
struct output_getter {
    int (*size)(void *handle, size_t *ret_size);
    int (*copy)(void *handle, char *out);
};

/* An absent output leaves `out` empty. False if the output exists but cannot be copied. */
bool output_getter_copy(const struct output_getter *getter, void *handle, struct buffer *out);
