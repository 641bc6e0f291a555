/* Private copies of NVRTC and nvJitLink, loaded into this process.
 *
 * The program may use the same library itself. With a copy, Kiln can change the library's imports,
 * and no sticky option passes between the program's compiles and Kiln's. A copy takes as much
 * memory as the library's file, so few are kept, and each is loaded again when a request needs
 * other options. */
#pragma once

#include "runner/runner.h"

struct tool_copy;

/* A copy that is in the state of a new process as far as this request can tell. Other threads may
 * use it too, unless it `is_exclusive`. NULL on failure. */
struct tool_copy *tool_copy_take(const struct compile_request *request, bool is_exclusive,
                                 struct error *err);

/* A copy that `is_spoiled` is loaded again before its next use. */
void tool_copy_return(struct tool_copy *copy, bool is_spoiled);

struct runner *tool_copy_new_runner(struct tool_copy *copy, const struct compile_request *request,
                                    struct error *err);
