/* NVRTC goes on applying some options to all that its process compiles later. A worker serves many
 * programs, and none may get another's. */
#include <stdio.h>
#include <unistd.h>

#include "tests/support/harness.h"

/* Most options change this kernel's code or log. It makes a call only on new targets, since old
 * releases number calls across compiles. */
static const char kernel[] =
    "inline __device__ float scale(float x) { return x * x / 3 + sqrtf(x); }\n"
    "__global__ void k(float *out, const float *in, int n) {\n"
    "    int idle;\n"
    "    for (int i = 0; i < n; i++) out[i] = scale(in[i]) / out[i + 1] * in[1] + 0.0f;\n"
    "#if __CUDA_ARCH__ >= 1000 && !defined(ONE_FUNCTION)\n"
    "    *out += pow(n, 1.5);\n"
    "#endif\n"
    "}\n";

/* Those that reach the back end, where such state is kept. A failure means that the option before
 * needs OPTION_STICKY. */
static const char *const options[] = {"--restrict",
                                      "--optimization-info=inline",
                                      "--split-compile=2",
                                      "-Ofc=mid",
                                      "-Ofc=min",
                                      "-Ofc=max",
                                      "-G",
                                      "-lineinfo",
                                      "-dlto",
                                      "--optix-ir",
                                      "-rdc=true",
                                      "-ewp",
                                      "--use_fast_math",
                                      "--ftz=true",
                                      "--fmad=false",
                                      "--prec-div=false",
                                      "--prec-sqrt=false",
                                      "--ffinite-math-only",
                                      "--fno-signed-zeros",
                                      "--extra-device-vectorization",
                                      "--device-stack-protector=true",
                                      "--jump-table-density=10",
                                      "--maxrregcount=24",
                                      "-w",
                                      "-Xptxas=-O0",
                                      "-Xptxas=-dlcm=cg",
                                      "-Xptxas=-Ofc=max",
                                      "-Xptxas=-opt-fp-atomics",
                                      "--enable-tile",
                                      "--tile-only",
                                      "-DLAST"};

/* From sm_100 on, NVRTC has another back end. The short run has the first target of each. */
static const struct {
    int version;
    const char *arch;
} targets[] = {{NVRTC_12_9, "sm_80"},
               {NVRTC_DEFAULT, "sm_120"},
               {NVRTC_12_0, "sm_80"},
               {NVRTC_13_5, "sm_80"},
               {NVRTC_13_5, "sm_120"}};

TEST_SPLIT(no_option_reaches_a_later_compile, 1, COUNT_OF(targets)) {
    use_nvrtc(targets[_i].version);
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        struct test_job job = {.text = kernel, .arch = targets[_i].arch, .options = {options[i]}};
        /* Split over threads, several functions do not compile to the same code each time. */
        if (text_after(options[i], "--split-compile")) job.options[1] = "-DONE_FUNCTION";
        const kiln_result *result = compile(&job);
        /* In a new process, which has no earlier compile. */
        pid_t child = check_fork();
        if (child == 0) {
            const char *difference = compare_with_nvrtc(&job, result).difference;
            if (difference) fprintf(stderr, "%s\n", difference);
            _exit(difference ? EXIT_FAILURE : EXIT_SUCCESS);
        }
        ck_assert_msg(finish_program(child) == 0, "%s gives another result", options[i]);
    }
}

TEST(programs_with_the_same_sticky_option_share_a_worker) {
    expect(&(struct test_job){.text = kernel, .options = {"--restrict", "-DA"}}, KILN_MISS);
    pid_t worker = daemon_worker();
    expect(&(struct test_job){.text = kernel, .options = {"--restrict", "-DB"}}, KILN_MISS);
    ck_assert_int_eq(daemon_worker(), worker);
}
