/* What Kiln knows of NVRTC's exports. The assembler reads this too. */
#pragma once

/* The functions that pass through Kiln: name, role, and the output that a getter is for. */
#define NVRTC_FUNCTIONS(X)                     \
    X(nvrtcCreateProgram, CREATE, 0)           \
    X(nvrtcDestroyProgram, DESTROY, 0)         \
    X(nvrtcAddNameExpression, ADD_NAME, 0)     \
    X(nvrtcSetFlowCallback, SET_CALLBACK, 0)   \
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
    X(nvrtcGetOptiXIR, COPY, CODE_OPTIXIR)     \
    X(nvrtcGetTileIRSize, SIZE, CODE_TILEIR)   \
    X(nvrtcGetTileIR, COPY, CODE_TILEIR)

/* The symbol versions that linked callers ask for. The names have no affixes. */
#define NVRTC_SPELLINGS(X)  \
    X("libnvrtc.so.12", , ) \
    X("libnvrtc.so.13", , ) X("libnvrtc.alt.so.12", , ) X("libnvrtc.alt.so.13", , )
