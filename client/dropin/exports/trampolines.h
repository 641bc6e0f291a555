/* The ways into the drop-in: a table of trampolines, each a few instructions that lead to route.
 *
 *   the first four    dlsym, dladdr, dladdr1 and dlopen, of which the last is not exported
 *   the linked ones   each tool's wrapped functions, in each of its spellings
 *   the rest          handed out by dlsym, each for one function of one library
 *
 * They are assembly because passing a call on must be a true jump, which C cannot promise: dlsym
 * goes by its return address, and an unknown function may have any arguments. */
#pragma once

#include "client/dropin/nvjitlink/functions.h"
#include "client/dropin/nvrtc/functions.h"

/* Each tool's interposed_tool, functions and spellings. exports.map declares the symbol versions.
 */
#define INTERPOSED_TOOLS(X)                               \
    X(interposed_nvrtc, NVRTC_FUNCTIONS, NVRTC_SPELLINGS) \
    X(interposed_nvjitlink, NVJITLINK_FUNCTIONS, NVJITLINK_SPELLINGS)

#define TRAMPOLINE_SIZE 16
#define TRAMPOLINE_COUNT 1408
