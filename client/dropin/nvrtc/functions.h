/* What Kiln knows of NVRTC's exports. The assembler reads this too. */
#pragma once

/* The functions that pass through Kiln: name, role, and the output that a getter is for. */
#define GATED_FUNCTIONS(X)                     \
    X(nvrtcCreateProgram, CREATE, 0)           \
    X(nvrtcDestroyProgram, DESTROY, 0)         \
    X(nvrtcAddNameExpression, ADD_NAME, 0)     \
    X(nvrtcSetFlowCallback, WATCH, 0)          \
    X(nvrtcCompileProgram, COMPILE, 0)         \
    X(nvrtcGetLoweredName, LOWERED_NAME, 0)    \
    X(nvrtcGetProgramLogSize, SIZE, LOG_KIND)  \
    X(nvrtcGetProgramLog, COPY, LOG_KIND)      \
    X(nvrtcGetPTXSize, SIZE, CODE_PTX)         \
    X(nvrtcGetPTX, COPY, CODE_PTX)             \
    X(nvrtcGetCUBINSize, SIZE, CODE_CUBIN)     \
    X(nvrtcGetCUBIN, COPY, CODE_CUBIN)         \
    X(nvrtcGetLTOIRSize, SIZE, CODE_LTOIR)     \
    X(nvrtcGetLTOIR, COPY, CODE_LTOIR)         \
    X(nvrtcGetNVVMSize, SIZE, CODE_LTOIR)      \
    X(nvrtcGetNVVM, COPY, CODE_LTOIR)          \
    X(nvrtcGetOptiXIRSize, SIZE, CODE_OPTIXIR) \
    X(nvrtcGetOptiXIR, COPY, CODE_OPTIXIR)

/* The symbol versions that linked callers ask for. exports.map declares them. */
#define SYMBOL_VERSIONS(X) \
    X("libnvrtc.so.12") X("libnvrtc.so.13") X("libnvrtc.alt.so.12") X("libnvrtc.alt.so.13")

#ifndef __ASSEMBLER__

#include "proto/message.h"

#define LOG_KIND CODE_KIND_COUNT

struct function {
    const char *name;
    enum {
        ROLE_CREATE,
        ROLE_DESTROY,
        ROLE_ADD_NAME,
        ROLE_WATCH,
        ROLE_COMPILE,
        ROLE_LOWERED_NAME,
        ROLE_SIZE,
        ROLE_COPY,
        ROLE_UNKNOWN,
    } role;
    unsigned kind; /* a code_kind, or LOG_KIND */
};

#define COUNT_ONE(...) +1
enum {
    GATED_FUNCTION_COUNT = 0 GATED_FUNCTIONS(COUNT_ONE),
    SYMBOL_VERSION_COUNT = 0 SYMBOL_VERSIONS(COUNT_ONE),
};

extern const struct function gated_functions[GATED_FUNCTION_COUNT];
extern const char *const symbol_versions[SYMBOL_VERSION_COUNT];

/* For a name that starts with "nvrtc". NULL if the real function is right whoever compiled. */
const struct function *function_named(const char *name);

#endif
