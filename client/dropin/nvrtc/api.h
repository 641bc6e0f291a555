/* NVRTC's functions, as the program sees them. Kiln answers only for what it served, and only a
 * well-formed call: the real library judges all the rest, in its own version's way. */
#pragma once

#include "client/dropin/interpose/lookup.h"
#include "client/dropin/nvrtc/program.h"

/* The program that a call is about, if Kiln knows it. */
struct program *api_program(const struct function *function, const union word *words);

/* As gate_route. */
void *api_route(struct binding binding, union word *words);
