#include "client/dropin/nvrtc/functions.h"

#include "base/text.h"

#define DESCRIBE(name, role, kind) {#name, ROLE_##role, kind},
const struct function gated_functions[] = {GATED_FUNCTIONS(DESCRIBE)};

#define LIST(version) version,
const char *const symbol_versions[] = {SYMBOL_VERSIONS(LIST)};

static const char *const ungated[] = {
    /* These take no program. */
    "nvrtcVersion",
    "nvrtcGetErrorString",
    "nvrtcGetNumSupportedArchs",
    "nvrtcGetSupportedArchs",
    "nvrtcGetPCHHeapSize",
    "nvrtcSetPCHHeapSize",
    "nvrtcGetBundledHeadersInfo",
    "nvrtcInstallBundledHeaders",
    "nvrtcRemoveBundledHeaders",
    /* A compile that Kiln serves leaves no Tile IR, and no precompiled header of the caller's. */
    "nvrtcGetTileIRSize",
    "nvrtcGetTileIR",
    "nvrtcGetPCHCreateStatus",
    "nvrtcGetPCHHeapSizeRequired",
};

const struct function *function_named(const char *name) {
    static const struct function unknown = {"", ROLE_UNKNOWN, 0};
    for (size_t i = 0; i < COUNT_OF(gated_functions); i++)
        if (text_equals(name, gated_functions[i].name)) return &gated_functions[i];
    for (size_t i = 0; i < COUNT_OF(ungated); i++)
        if (text_equals(name, ungated[i])) return NULL;
    return &unknown;
}
