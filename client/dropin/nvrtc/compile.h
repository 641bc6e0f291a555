/* nvrtcCompileProgram: through the daemon where that is safe, and else directly, which means by the
 * program's own library in its own process. */
#pragma once

#include "client/dropin/interpose/interpose.h"
#include "client/dropin/nvrtc/program.h"

int compile_program(struct binding binding, struct program *program, int option_count,
                    const char *const *options);

/* Has the real library repeat what Kiln served, and compiles the program directly from then on.
 * Kiln goes on answering until the next compile, so that code and names that the caller has yet to
 * fetch match those that it has. `why` must outlive the program. */
void compile_hand_over(struct program *program, const char *why);

/* NVRTC reads some environment variables once, when it is loaded, and the drop-in does not see that
 * moment. So it serves a program only while they have the values that the program started with.
 * This looks at them, and remembers a change even if the program undoes it. */
void variables_sample(void);
