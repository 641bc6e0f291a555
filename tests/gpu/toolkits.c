/* The device's header through each NVRTC, and the driver's calls against each cuda.h. */
#include "tests/gpu/helpers.h"

#define EVERY_CALL                                                                                 \
    "#include <kiln/host.cuh>\n"                                                                   \
    "__global__ void k(kiln_port port, char *text, long long *out) {\n"                            \
    "    int file = kiln_open(port, text, \"r+\");\n"                                              \
    "    void *memory = kiln_alloc(port, 8);\n"                                                    \
    "    *out = kiln_read(port, KILN_STDIN, text, 9) + kiln_write(port, KILN_STDOUT, text, 9) +\n" \
    "        kiln_read_at(port, file, memory, 8, 1) + kiln_write_at(port, file, memory, 8, 2) +\n" \
    "        kiln_eof(port, file) + kiln_file_error(port, file) + kiln_close(port, file) +\n"      \
    "        kiln_call(port, \"f\", text, 3) + kiln_free(port, memory);\n"                         \
    "}\n"

static const struct {
    int nvrtc;
    const char *archs[13];
} toolkits[] = {
    {NVRTC_12_0, {"sm_75", "sm_90"}},
    {NVRTC_12_9, {"sm_75", "sm_120"}},
    {NVRTC_13_5,
     {"sm_75", "sm_80", "sm_86", "sm_87", "sm_89", "sm_90", "sm_100", "sm_103", "sm_110", "sm_120",
      "sm_121"}},
};

TEST_SPLIT(the_device_header_compiles_without_a_warning, 1, COUNT_OF(toolkits)) {
    use_nvrtc(toolkits[_i].nvrtc);
    for (const char *const *arch = toolkits[_i].archs; *arch; arch++) {
        struct test_job job = {.text = EVERY_CALL, .arch = *arch, .toolkit_headers = true};
        const kiln_result *result = compile(&job);
        ck_assert_str_eq(kiln_result_log(result), "");
        ck_assert_ptr_nonnull(kiln_result_code(result, KILN_CUBIN, NULL));
        const char *ptx = kiln_result_code(result, KILN_PTX, NULL);
        assert_contains(ptx, "ld.acquire.sys");
    }
}
END_TEST

TEST(a_program_may_have_a_mailbox_h_of_its_own) {
    struct test_job job = {
        .text = EVERY_CALL, .headers = {{"mailbox.h", "#error mine"}}, .toolkit_headers = true};
    ck_assert_str_eq(kiln_result_log(compile(&job)), "");
}
END_TEST

/* This release is keen to move code out of a loop. */
TEST(a_thread_unlocks_its_mailbox_before_it_leaves_the_others_of_its_warp) {
    use_nvrtc(NVRTC_12_9);
    struct test_job job = {.text = "#include <kiln/host.cuh>\n"
                                   "__global__ void k(kiln_port port) { kiln_close(port, 3); }",
                           .toolkit_headers = true};
    const char *rest = kiln_result_code(compile(&job), KILN_PTX, NULL);
    for (const char *release; (release = strstr(rest, "st.release"));) rest = release + 1;
    assert_contains(rest, "bra");
}
END_TEST

TEST(a_device_whose_threads_cannot_wait_for_each_other_is_refused) {
    use_nvrtc(NVRTC_12_9);
    const kiln_result *result =
        compile(&(struct test_job){.text = EVERY_CALL, .arch = "sm_61", .toolkit_headers = true});
    assert_contains(kiln_result_log(result), "host calls need sm_70 or later");
}
END_TEST

static const char *const cuda_h_dirs[] = {"12.0/nvidia/cuda_runtime", "12.9/nvidia/cuda_runtime",
                                          "13.5/nvidia/cu13"};

TEST_EACH(every_driver_call_is_as_cuda_h_declares_it, COUNT_OF(cuda_h_dirs)) {
    struct run run = RUN("/usr/bin/env", TEST_CC, "-fsyntax-only", "-iquote", TEST_SOURCE,
                         "-isystem", format(TEST_SOURCE "/build/nvrtc/%s/include", cuda_h_dirs[_i]),
                         (TEST_SOURCE "/tests/gpu/programs/against_cuda_h.c"));
    ck_assert_msg(run.status == 0, "%.2000s", run.err);
}
END_TEST
