/* The tools that Kiln runs and caches. Each has a file here that says what the tool is, and one in
 * runner/ that runs it. Other code asks the row, and does not compare tool ids. */
#pragma once

#include "proto/tools/compiler.h"
#include "proto/tools/options.h"

struct tool {
    const char *name;           /* in messages */
    const char *version_prefix; /* what is shown before a request's compiler version */
    const char *verb;           /* as in "cannot compile" */
    const char *stem;           /* the service looks for libSTEM.so.12 to .19 */

    /* Reads the library's files, without loading them. */
    bool (*identify)(struct compiler *compiler, const char *path, struct error *err);

    /* A request has a named source, which may include the client's files. Otherwise it has
     * `inputs`, and the tool is never told the client's working directory. */
    bool takes_source;

    /* The tool is NVRTC, which `kiln warm` and `kiln verify` find as they find a toolkit. */
    bool is_toolkit_compiler;

    const struct option_table *options;
    /* The table that says which options embed paths and times, or name reports. Keys depend on
     * it, so it stays as it is once entries exist. */
    const struct option_table *path_options;
    bool blames_last_option; /* of several that prevent caching, in place of the first */

    /* The statuses that Kiln acts on, as outputs hold them. Success is 0 for every tool. */
    uint32_t bad_input_status, bad_option_status, out_of_memory_status;
    enum error_code error; /* what the library reports for any other failure, and for bad input */
};

extern const struct tool nvrtc_tool, nvjitlink_tool;
extern const struct tool *const tools[TOOL_COUNT];

static inline const struct tool *tool_of(const struct compile_request *request) {
    return tools[request->tool];
}

/* Goes by the file's name. A name that has no tool's stem is taken for NVRTC's. */
const struct tool *tool_of_library(const char *path);

/* The union of the traits that the tool's `path_options` give to the request's options. */
unsigned tool_path_traits(const struct compile_request *request);

/* Finds an option of the request whose effect is unknown, or that asks for a report or a trace. */
bool tool_find_uncacheable_option(const struct compile_request *request, struct tool_option *ret);

/* Takes options off the list, up to one that the tool may go on applying to later requests. */
bool tool_next_sticky_option(const struct tool *tool, struct text_list *options,
                             struct tool_option *ret);

/* What the library reports for a status other than 0. */
enum error_code tool_error(const struct tool *tool, uint32_t status);
