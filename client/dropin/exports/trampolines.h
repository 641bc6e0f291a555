/* The ways into the drop-in: a table of gates, each a few instructions that lead to gate_route.
 *
 *   the first three   dlsym, dladdr and dladdr1
 *   the linked ones   each gated function under each symbol version
 *   the bound ones    handed out by dlsym, each for one function of one library
 *
 * They are assembly because passing a call on must be a true jump, which C cannot promise: dlsym
 * goes by its return address, and an unknown function may have any arguments. */
#pragma once

#define GATE_SIZE 16
#define GATE_COUNT 1024

#ifndef __ASSEMBLER__

#include "client/dropin/nvrtc/functions.h"

enum {
    GATE_DLSYM,
    GATE_DLADDR,
    GATE_DLADDR1,
    FIRST_LINKED_GATE,
    FIRST_BOUND_GATE = FIRST_LINKED_GATE + SYMBOL_VERSION_COUNT * GATED_FUNCTION_COUNT,
};

extern __attribute__((visibility("hidden"))) char gates[GATE_COUNT][GATE_SIZE];

/* A register that holds an argument. The first also takes the result. */
union word {
    void *pointer;
    int integer;
};

/* Returns the function to jump to, or NULL when words[0] is the result. */
void *gate_route(union word *words, const char *gate, const void *caller);

/* For the path that dlsym takes while a sanitizer is starting, and cannot yet be called. */
#define BEFORE_SANITIZERS __attribute__((no_sanitize("address", "thread", "undefined")))

#endif
