/* Compiling with the program's own library, in its own process. */
#pragma once

#include "client/dropin/nvrtc/program.h"

typedef int compile_fn(void *handle, int option_count, const char *const *options);

/* Has the real library repeat what Kiln served, and keeps the program there from now on. Kiln
 * goes on answering until the next compile, so that code and names that the caller has yet to
 * fetch match those that it has. `why` must last. */
void direct_hand_over(struct program *program, const char *why);

/* With exactly the caller's arguments. */
int direct_compile(compile_fn *real, struct program *program, int option_count,
                   const char *const *options, const char *why);

/* The same, but without the options that let NVRTC use a stale precompiled header. */
int direct_compile_afresh(compile_fn *real, struct program *program, struct text_list options,
                          const char *why);
