/* What a worker can do besides compile. The fake NVRTC tries what a real one cannot be asked to. */
#include <sys/stat.h>
#include <unistd.h>

#include "tests/system/cache_helpers.h"

static const char *attempt(const char *way, const char *path) {
    setenv("KILN_NVRTC", FAKE_NVRTC, 1);
    const char *text = format("stray %s %ld\n%s", way, daemon_count("pid"), path);
    return kiln_result_log(compile(&(struct test_job){.text = text}));
}

TEST(a_worker_reaches_no_network_and_no_other_process) {
    static const char *const ways[] = {"socket", "signal", "thread", "owner",
                                       "limits", "memory", "fork"};
    for (size_t i = 0; i < COUNT_OF(ways); i++)
        ck_assert_msg(text_equals(attempt(ways[i], ""), "refused"), "%s got through", ways[i]);
    const char *status = get_file(format("/proc/%d/status", daemon_worker()));
    assert_contains(status, "NoNewPrivs:\t1");
    assert_contains(status, "Seccomp:\t2");
    ck_assert_str_eq(get_file(format("/proc/%d/oom_score_adj", daemon_worker())), "500\n");
}

TEST(a_worker_has_no_descriptor_of_the_store_and_can_get_none) {
    ck_assert_str_eq(attempt("open", format("%s/" STORE, test_dir())), "refused");
    ck_assert_str_eq(attempt("open", format("%s/new", test_dir())), "refused");
    const char *open_files = RUN("ls", "-l", format("/proc/%d/fd", daemon_worker())).out;
    assert_contains(open_files, "socket:");
    ck_assert_ptr_null(strstr(open_files, test_dir()));
}

TEST(a_worker_cannot_make_even_a_file_without_a_name) {
    ck_assert_str_eq(attempt("nameless", "."), "refused");
    ck_assert_str_eq(attempt("nameless", "/tmp"), "refused");
    ck_assert_str_eq(attempt("nameless", format("%s/cache", test_dir())), "refused");
}

TEST_EACH(no_option_makes_a_worker_write, NVRTC_VERSIONS) {
    static const char *const options[] = {"-Xptxas=--output-file=",
                                          "-Xptxas=--options-file=",
                                          "--create-pch=",
                                          "--pch-dir=",
                                          "-Xnvvm=-o=",
                                          "--gen-opt-lto="};
    use_nvrtc(_i);
    allow_crashes();
    mkdir("closed", 0700);
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        const char *path = format("%s/closed/%zu", test_dir(), i);
        const char *option = format("%s%s", options[i], path);
        try_compile(&(struct test_job){.text = kernel_storing("", "1"), .options = {option}},
                    &(kiln_error){0});
    }
    ck_assert_int_eq(daemon_count("compiles"), COUNT_OF(options));
    ck_assert_str_eq(RUN("ls", "closed").out, "");
}
