/* Requests that are tied to a temporary path, which may or may not come again. */
#include "tests/support/host_programs.h"
#include "tests/system/cache_helpers.h"

static struct test_job job_named(const char *name) {
    setenv("TMPDIR", test_dir(), 1);
    return (struct test_job){.name = *name == '/' ? name : format("%s/%s", test_dir(), name),
                             .text = kernel_storing("", "1"),
                             .options = {"-lineinfo"}};
}

static const kiln_result *request(const char *name, kiln_outcome outcome) {
    struct test_job job = job_named(name);
    return expect(&job, outcome);
}

static const char *const patterns[] = {"app_%d.cu", "tmp%d/k.cu"};

TEST_EACH(random_names_leave_one_entry_one_upload_and_no_pch, COUNT_OF(patterns)) {
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    setenv("TMPDIR", test_dir(), 1);
    put_file("remote/.keep", "");
    setenv("KILN_REMOTE", format("%s/remote", test_dir()), 1);
    setenv("KILN_REMOTE_TIMEOUT", "60", 1);
    put_file("v.h", "#define V 1\n");
    const char *source = kernel_storing("#include <v.h>", "V");
    for (int i = 0; i < 3; i++) {
        const char *name = format("%s/%s", test_dir(), format(patterns[_i], i));
        put_file(name, source);
        const char *log = run_with_and_without_kiln(USER(name, source, "-lineinfo", "-I."));
        assert_contains(expect_outcomes(log, "miss"), "pch: none (temporary_path)");
        if (i) assert_contains(log, "replaces an unused one");
    }
    ck_assert_int_eq(daemon_count("entries"), 1);
    ck_assert_int_eq(daemon_count("pch_made"), 0);
    ck_assert_int_eq(daemon_count("evictions"), 0);
    restart_daemon();
    ck_assert_int_eq(json_number(json_member(daemon_stats(), "total"), "remote_uploads"), 1);
}

TEST(names_that_come_again_end_up_cached) {
    request("a.cu", KILN_MISS);
    request("b.cu", KILN_MISS);
    assert_contains(kiln_result_reason(request("a.cu", KILN_MISS)), "was replaced");
    request("b.cu", KILN_HIT);
    request("c.cu", KILN_MISS);
    request("d.cu", KILN_MISS);
    restart_daemon();
    request("a.cu", KILN_HIT);
    request("b.cu", KILN_HIT);
    ck_assert_int_eq(daemon_count("entries"), 3);
}

TEST(only_an_entry_that_differs_in_nothing_else_is_replaced) {
    RUN_KILN(0, "pin", kiln_result_id(request("pinned.cu", KILN_MISS)));
    request("/not/temporary.cu", KILN_MISS);
    request("a.cu", KILN_MISS);
    request("/not/temporary/either.cu", KILN_MISS);
    struct test_job job = job_named("b.cu");
    job.options[1] = "-DOTHER";
    expect(&job, KILN_MISS);
    job = job_named("c.cu");
    job.text = kernel_storing("", "2");
    expect(&job, KILN_MISS);
    ck_assert_int_eq(daemon_count("entries"), 6);
    for (int i = 0; i < 2; i++) {
        job.options[1] = format("--include-path=/include%d", i);
        expect(&job, KILN_MISS);
    }
    ck_assert_int_eq(daemon_count("entries"), 8);
}

TEST(a_name_that_comes_again_gets_a_pch) {
    put_file("v.h", "#define V 1\n");
    static const kiln_pch expected[] = {KILN_PCH_NONE, KILN_PCH_MADE, KILN_PCH_USED};
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        struct test_job job = job_named("k.cu");
        job.text = kernel_storing("#include \"v.h\"", format("V + %zu", i));
        ck_assert_int_eq(kiln_result_pch(expect(&job, KILN_MISS)), expected[i]);
    }
}
