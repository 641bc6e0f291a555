/* For the tests of precompiled headers. */
#pragma once

#include "tests/system/cache_helpers.h"

#define PLAIN ((struct test_job){0})
#define INCLUDE_V "#include \"v.h\""

/* Compiles a kernel that stores `value`, after `start`, and compares the result with NVRTC's. Each
 * call has a new body, so it reaches a worker. */
const kiln_result *compile_anew(struct test_job job, const char *start, const char *value);

#define expect_pch(job, start, value, pch) \
    ck_assert_int_eq(kiln_result_pch(compile_anew(job, start, value)), pch)

/* Asserts that the compile had no PCH, for a reason whose sentence has `words`. */
#define expect_no_pch(job, start, value, words) \
    assert_no_pch(compile_anew(job, start, value), words)
void assert_no_pch(const kiln_result *result, const char *words);

/* The paths of the published PCHs, other than the probe's. */
size_t find_pchs(const char *paths[], size_t capacity);
