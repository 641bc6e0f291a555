/* Runs a tool whose library is loaded, in a worker or in a caller's own process. Each tool's
 * functions are declared by hand, so that building Kiln needs no NVIDIA header. */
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

struct tool_library {
    const char *path; /* for messages */
    void *handle;
    void *(*find)(void *handle, const char *symbol);

    /* These collect what the library prints to stderr between them. */
    void (*begin_capture)(void);
    void (*end_capture)(struct buffer *printed);
};

/* Each tool's own struct starts with this. It serves one thread at a time. */
struct runner {
    /* Fills the buffers of `out`, and returns a status in the terms of the tool's row in
     * proto/tools/. */
    uint32_t (*run)(struct runner *runner, const struct compile_request *request,
                    const char *const *pch_options, struct compilation *out);

    /* Drops what the last run kept for the next one. NULL for a tool that keeps nothing. */
    void (*forget)(struct runner *runner);
};

/* NULL if the library lacks one of the tool's functions. */
struct runner *runner_new(enum tool_id tool, const struct tool_library *library, struct error *err);
void runner_free(struct runner *runner);

/* Replaces `result`, which is zeroed or from an earlier run. `pch_options` is NULL, or the
 * PCH_OPTION_COUNT options with which NVRTC makes or uses a precompiled header. */
#define PCH_OPTION_COUNT 3
void runner_run(struct runner *runner, const struct compile_request *request,
                const char *const *pch_options, struct compilation *result);

/* Whether NVRTC failed to find a header. If so, gives the path that it would have in `dir`. */
bool compilation_lacks_header(const struct compilation *compilation, const char *dir,
                              char ret_path[PATH_MAX]);

/* Makes the outputs agree with the log's buffer again, after a change to that. */
void compilation_point_to_log(struct compilation *compilation);
void compilation_free(struct compilation *compilation);
