/* nvrtcCompileProgram: through Kiln if it can be, else by the real library. */
#pragma once

#include "client/dropin/nvrtc/direct.h"

int compile_program(compile_fn *real, struct program *program, int option_count,
                    const char *const *options);
