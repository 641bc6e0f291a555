#include "proto/tools/tool.h"

static const struct option_spec specs[] = {
    {"arch", NULL, FORM_ALONE, 0},
    {"Ofast-compile", "Ofc", FORM_ALONE, OPTION_STICKY},
    {"O", NULL, FORM_JOINED, OPTION_STICKY},
    {"Xptxas", NULL, FORM_PTXAS, 0},
    {"Xfinalizer", NULL, FORM_ALONE, OPTION_OPAQUE},
    {"Xnvvm", NULL, FORM_ALONE, OPTION_OPAQUE},
    {"uidx", NULL, FORM_ALONE, OPTION_OPAQUE},
    {"time", NULL, FORM_ALONE, OPTION_TRACE},
    {"trace", NULL, FORM_ALONE, OPTION_TRACE},
    {"device-stack-protector", NULL, FORM_ALONE, OPTION_STICKY},
    {"device-stack-protector-frame-size-threshold", NULL, FORM_ALONE, OPTION_STICKY},
    {"disable-smem-reserve", NULL, FORM_ALONE, OPTION_STICKY},
    {"dlto", NULL, FORM_ALONE, 0},
    {"enable-extended-smem", NULL, FORM_ALONE, OPTION_STICKY},
    {"fast-compile", NULL, FORM_ALONE, OPTION_STICKY},
    {"fma", NULL, FORM_ALONE, OPTION_STICKY},
    {"ftz", NULL, FORM_ALONE, OPTION_STICKY},
    {"g", NULL, FORM_ALONE, 0},
    {"jump-table-density", NULL, FORM_ALONE, OPTION_STICKY},
    {"kernels-used", NULL, FORM_ALONE, 0},
    {"lineinfo", NULL, FORM_ALONE, 0},
    {"lto", NULL, FORM_ALONE, 0},
    {"maxrregcount", NULL, FORM_ALONE, 0},
    {"no-cache", NULL, FORM_ALONE, 0},
    {"no-opt", NULL, FORM_ALONE, OPTION_STICKY},
    {"nvvm-latest", NULL, FORM_ALONE, OPTION_STICKY},
    {"nvvm-version", NULL, FORM_ALONE, OPTION_STICKY},
    {"optimize-unused-variables", NULL, FORM_ALONE, 0},
    {"prec-div", NULL, FORM_ALONE, OPTION_STICKY},
    {"prec-sqrt", NULL, FORM_ALONE, OPTION_STICKY},
    {"ptx", NULL, FORM_ALONE, 0},
    {"r", NULL, FORM_ALONE, 0},
    {"split-compile", NULL, FORM_ALONE, OPTION_STICKY},
    {"split-compile-extended", NULL, FORM_ALONE, OPTION_STICKY},
    {"variables-used", NULL, FORM_ALONE, 0},
    {"verbose", NULL, FORM_ALONE, 0},
};

static const struct option_table options = {specs, COUNT_OF(specs), .has_separate_values = false};

/* The keys and outputs of links are in NVRTC's terms: hence its options and statuses here. */
const struct tool nvjitlink_tool = {
    .name = "nvJitLink",
    .version_prefix = "", /* a request has the tool's name for a version */
    .verb = "link",
    .stem = "nvJitLink",
    .identify = compiler_identify_library,
    .options = &options,
    .path_options = &nvrtc_options,
    .bad_input_status = NVRTC_BAD_SOURCE,
    .bad_option_status = NVRTC_BAD_OPTION,
    .out_of_memory_status = NVRTC_OUT_OF_MEMORY,
    .error = ERROR_LINK,
};
