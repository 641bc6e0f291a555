/* Calls NVRTC in this process, as the reference for Kiln's results and times. This file shares no
 * code with the worker, so that one bug cannot hide in both. */
#pragma once

#include <kiln.h>

#include "base/bytes.h"

#define DIRECT_EXPRESSIONS 4

struct direct_result {
    int status;
    char *log, *lowered[DIRECT_EXPRESSIONS];
    struct {
        char *at;
        size_t size;
    } code[KILN_TILEIR + 1]; /* by kiln_code */
};

/* `library` is the path of a libnvrtc.so. Takes the name, text, arch, options and headers of
 * `source`, and adds no include directory. Aborts if the library cannot be loaded. */
struct direct_result direct_compile(const char *library, const kiln_source *source,
                                    const char *const *expressions, size_t expression_count);
void direct_free(struct direct_result *result);
