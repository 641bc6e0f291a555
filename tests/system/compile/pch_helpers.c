#include "tests/system/compile/pch_helpers.h"

#include <glob.h>

const kiln_result *compile_anew(struct test_job job, const char *start, const char *value) {
    static int serial;
    job.text = kernel_storing(format("%s\ntypedef int serial%d;", start, serial++), value);
    const kiln_result *result = expect(&job, KILN_MISS);
    assert_equals_nvrtc(&job, result);
    return result;
}

void assert_no_pch(const kiln_result *result, const char *words) {
    ck_assert_int_eq(kiln_result_pch(result), KILN_PCH_NONE);
    assert_contains(kiln_result_pch_reason(result), words);
}

size_t find_pchs(const char *paths[], size_t capacity) {
    glob_t files = {0};
    glob(format("%s/pch/[0-9a-f]*", getenv("KILN_CACHE_PATH")), 0, NULL, &files);
    size_t count = files.gl_pathc;
    for (size_t i = 0; i < count && i < capacity; i++) paths[i] = format("%s", files.gl_pathv[i]);
    globfree(&files);
    return count;
}
