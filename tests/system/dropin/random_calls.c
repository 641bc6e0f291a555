/* The same random calls, against NVRTC and against the drop-in. */
#include "tests/support/env_options.h"
#include "tests/support/host_programs.h"

/* KILN_TEST_EPISODES and KILN_TEST_SEED make a longer or another run. */
TEST_EACH(random_calls_cannot_tell_the_dropin_from_nvrtc, NVRTC_VERSIONS) {
    build_host("random-calls", "random_calls", "");
    const char *const *calls = ARGV("./random-calls", nvrtc_library(_i),
                                    from_environment("KILN_TEST_SEED", format("%d", _i + 1)),
                                    from_environment("KILN_TEST_EPISODES", "6"));
    const char *cold = run_with_and_without_kiln(calls), *warm = run_with_and_without_kiln(calls);
    ck_assert_uint_gt(count_of_text(cold, ": miss in "), 5);
    ck_assert_uint_gt(count_of_text(cold, ": direct in "), 0);
    ck_assert_uint_gt(count_of_text(warm, ": hit in "), 5);
}
END_TEST
