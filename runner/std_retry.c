#include "runner/std_retry.h"

#define NOT_IN_STD "error: namespace \"std\" has no member "
#define USING_STD "using namespace std"

static bool lacks_qualified_name(const char *log) {
    return strstr(log, NOT_IN_STD) || strstr(log, "must be a class or namespace name") ||
           strstr(log, "must be a namespace name");
}

static bool lacks_unqualified_name(const struct compile_request *request, const char *log) {
    if (!strstr(log, "\" is undefined") && !strstr(log, " is not a template")) return false;
    return strstr(request->source, USING_STD) || slice_contains(request->headers.items, USING_STD);
}

struct std_retry std_retry_after(const struct compile_request *request,
                                 const struct compilation *first, bool used_std_headers) {
    const char *log = first->outputs.log;
    if (!*request->std_headers_dir || first->outputs.status != NVRTC_BAD_SOURCE)
        return (struct std_retry){0};
    /* CUDA 13.5's <thrust/complex.h> counts on nvcc to have declared the streams. */
    if (strstr(log, "thrust/") && strstr(log, NOT_IN_STD "\"basic_ostream\""))
        return (struct std_retry){"--pre-include=iosfwd", false};

    /* A source may get std::atomic from <cuda/std/atomic> and any one standard header, or define
     * its own FILE. Kiln's first release allowed both. */
    bool may_help = lacks_qualified_name(log) || lacks_unqualified_name(request, log) ||
                    strstr(log, "redeclaration of type name \"FILE\"");
    if (used_std_headers && may_help) return (struct std_retry){"-DKILN_STD_USING_DIRECTIVE", true};
    return (struct std_retry){0};
}

void std_retry_choose(struct std_retry retry, struct compilation *first,
                      struct compilation *second) {
    if (retry.keeps_first_failure && second->outputs.status == NVRTC_BAD_SOURCE) {
        compilation_free(second);
        *second = *first;
    } else {
        compilation_free(first);
    }
}
