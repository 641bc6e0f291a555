/* The same random calls, against NVRTC and against the drop-in. */
#include "tests/support/host_programs.h"

/* KILN_TEST_EPISODES and KILN_TEST_SEED make a longer or another run. */
TEST_SPLIT(random_calls_cannot_tell_the_dropin_from_nvrtc, 1, NVRTC_VERSIONS) {
    build_host("random-calls", "random_calls", "");
    unsigned long seed = number_from_environment("KILN_TEST_SEED", (unsigned long)_i + 1);
    unsigned long episodes = number_from_environment("KILN_TEST_EPISODES", 6);
    const char *const *calls =
        ARGV("./random-calls", nvrtc_library(_i), format("%lu", seed), format("%lu", episodes));
    /* By default, LTO IR has a placeholder for the working directory. */
    setenv("ANY_LTO_IR", "1", 1);
    const char *cold = run_with_and_without_kiln(calls), *warm = run_with_and_without_kiln(calls);
    ck_assert_uint_gt(count_of_text(cold, ": miss in "), 5);
    ck_assert_uint_gt(count_of_text(cold, ": direct in "), 0);
    ck_assert_uint_gt(count_of_text(warm, ": hit in "), 5);
    unsetenv("ANY_LTO_IR");
    setenv("KILN_PCH", "0", 1);
    run_with_and_without_kiln(calls);
}
END_TEST
