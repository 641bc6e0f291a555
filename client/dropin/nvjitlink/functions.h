/* What Kiln knows of nvJitLink's exports. The assembler reads this too. */
#pragma once

/* The functions that pass through Kiln: name, role, and the output that a getter is for. */
#define NVJITLINK_FUNCTIONS(X)                       \
    X(nvJitLinkCreate, CREATE, 0)                    \
    X(nvJitLinkDestroy, DESTROY, 0)                  \
    X(nvJitLinkAddData, ADD_DATA, 0)                 \
    X(nvJitLinkAddFile, ADD_FILE, 0)                 \
    X(nvJitLinkComplete, COMPLETE, 0)                \
    X(nvJitLinkGetErrorLogSize, SIZE, ERROR_LOG)     \
    X(nvJitLinkGetErrorLog, COPY, ERROR_LOG)         \
    X(nvJitLinkGetInfoLogSize, SIZE, INFO_LOG)       \
    X(nvJitLinkGetInfoLog, COPY, INFO_LOG)           \
    X(nvJitLinkGetLinkedCubinSize, SIZE, CODE_CUBIN) \
    X(nvJitLinkGetLinkedCubin, COPY, CODE_CUBIN)     \
    X(nvJitLinkGetLinkedPtxSize, SIZE, CODE_PTX)     \
    X(nvJitLinkGetLinkedPtx, COPY, CODE_PTX)         \
    X(nvJitLinkGetLinkedLTOIRSize, SIZE, CODE_LTOIR) \
    X(nvJitLinkGetLinkedLTOIR, COPY, CODE_LTOIR)

/* A function has its plain name from 12.3 on, and a name such as __nvJitLinkCreate_12_1 for each
 * release so far of its major version. All of these lead to the same code. */
/* clang-format off */
#define NVJITLINK_SPELLINGS_OF(X, version, major)                            \
    X(version, , )                                                           \
    X(version, __, major##_0) X(version, __, major##_1) X(version, __, major##_2) \
    X(version, __, major##_3) X(version, __, major##_4) X(version, __, major##_5) \
    X(version, __, major##_6) X(version, __, major##_7) X(version, __, major##_8) \
    X(version, __, major##_9)
/* clang-format on */

#define NVJITLINK_SPELLINGS(X)                           \
    NVJITLINK_SPELLINGS_OF(X, "libnvJitLink.so.12", _12) \
    NVJITLINK_SPELLINGS_OF(X, "libnvJitLink.so.13", _13)
