/* What the commands do without --arch, when the driver gives no GPU. */
#include <unistd.h>

#include "tests/system/cache_helpers.h"

struct fault {
    const char *variable, *value, *words;
};

static void use_driver_with(const struct fault *fault) {
    setenv("LD_LIBRARY_PATH", TEST_BUILD "/tests/fakes", 1);
    setenv(fault->variable, fault->value, 1);
    put_file("k.cu", kernel_storing("", "1"));
}

static const struct fault broken_drivers[] = {
    {"FAKE_DRIVER_ERROR", "803", "cuInit gave CUDA_ERROR_SYSTEM_DRIVER_MISMATCH (803)"},
    {"FAKE_DRIVER_ERROR", "4242", "cuInit gave an unknown error (4242)"},
    {"FAKE_DEVICE_ERROR", "803", "cuDeviceGet gave CUDA_ERROR_SYSTEM_DRIVER_MISMATCH (803)"},
};

TEST_EACH(a_broken_driver_is_named_and_no_architecture_is_guessed, COUNT_OF(broken_drivers)) {
    const char *words = broken_drivers[_i].words;
    use_driver_with(&broken_drivers[_i]);
    const char *complaint = RUN_KILN(3, "compile", "k.cu", "-o", "k.cubin").err;
    assert_contains(complaint, words);
    assert_contains(complaint, "--arch");
    assert_contains(RUN_KILN(3, "compile", "k.cu", "--json").out, words);
    ck_assert_int_ne(access("k.cubin", F_OK), 0);
    ck_assert_int_eq(daemon_count("requests"), 0);

    RUN_KILN(0, "compile", "k.cu", "--arch", "80", "-o", "k.ptx");
    assert_contains(RUN_KILN(3, "link", "k.ptx").err, words);
    assert_contains(RUN_KILN(0, "warm").err, words);
    ck_assert_str_eq(column_of(KILN_JSON(0, "ls"), "entries", "arch"), "sm_80");
}

static const struct fault absent_gpus[] = {
    {"FAKE_DRIVER_ERROR", "100", "cuInit gave CUDA_ERROR_NO_DEVICE (100)"},
    {"FAKE_DRIVER_ERROR", "34", "the toolkit's stub"},
    {"FAKE_GPU_COUNT", "0", "cuDeviceGetCount gave 0"},
};

TEST_EACH(without_a_gpu_it_is_the_default_of_nvrtc, COUNT_OF(absent_gpus)) {
    use_driver_with(&absent_gpus[_i]);
    use_nvrtc(NVRTC_13_5);
    assert_contains(RUN_KILN(0, "compile", "k.cu").err,
                    "using sm_75, the default of NVRTC 13.5, as no GPU was found");
    assert_contains(RUN(KILN, "doctor").out, absent_gpus[_i].words);
}
