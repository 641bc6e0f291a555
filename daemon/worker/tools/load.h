/* Loads a worker's one tool. */
#pragma once

#include "runner/runner.h"

struct loaded_tool {
    struct runner *runner;
    uint64_t placement; /* tells where its libraries are, if at their fixed addresses; else 0 */

    bool has_pch;
    struct slice built_in_header; /* what NVRTC reads before every source; may be empty */
};

/* Loads the library, after its builtins if it has any, and checks that they are the builds that
 * the client saw. `ret` must be zeroed. */
bool tool_load(enum tool_id tool, const struct compiler_name *name, struct loaded_tool *ret,
               struct error *err);
