/* --use-bundled-headers. Unpacking takes NVRTC a third of a second, so most tests give it a
 * directory that only has its marker and a few headers. */
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/host_programs.h"
#include "tests/system/cache_helpers.h"

#define HALF_KERNEL "#include <cuda_fp16.h>\n__global__ void k(__half *x) { x[0] = x[1]; }\n"
#define USES_V kernel_storing("#include <v.h>", "V")
#define V_WARNS "#define V 1\ninline __device__ void noisy() { int unused; }\n"

static void begin(void) {
    use_nvrtc(NVRTC_13_5);
    setenv("TMPDIR", test_dir(), 1);
    if (!IS_SANITIZED) return;
    /* For its log_path, AddressSanitizer would call the mkdir of `kiln-worker --install-headers`
     * before that can run. So only the daemon keeps that option. */
    daemon_stats();
    char *options = (char *)format("%s", getenv("ASAN_OPTIONS"));
    setenv("ASAN_OPTIONS", strsep(&options, ":"), 1);
}

static const char *option_for(const char *name) {
    return format("--use-bundled-headers=%s/%s", test_dir(), name);
}

static void put_marker(const char *dir, int minor) {
    put_file(format("%s/.nvrtc_install.lock", dir), "");
    put_file(format("%s/.nvrtc_headers_version", dir),
             format("#\nformat_version=1\ncuda_major=13\ncuda_minor=%d\n", minor));
}

static const char *with_header(const char *dir, const char *header) {
    put_marker(dir, 5);
    put_file(format("%s/cccl/v.h", dir), header);
    return option_for(dir);
}

TEST(a_new_dir_is_filled_and_hits) {
    begin();
    build_nvrtc_caller(nvrtc_library(NVRTC_13_5));
    struct run first = run_under_kiln(USER("k.cu", HALF_KERNEL, option_for("first")));
    expect_outcomes(first.err, "miss");
    ck_assert_str_eq(first.out, run_program(USER("k.cu", HALF_KERNEL, option_for("first"))).out);
    expect_outcomes(run_under_kiln(USER("k.cu", HALF_KERNEL, option_for("a/second"))).err, "hit");
    ck_assert_int_eq(RUN("diff", "-r", "-x", ".nvrtc_headers_version", "first", "a/second").status,
                     0);
}

TEST_LONG(the_command_fills_the_dir_and_stored_requests_compile_again, 1) {
    begin();
    put_file("k.cu", HALF_KERNEL);
    RUN_KILN(0, "compile", "k.cu", "--arch", "80", "--", option_for("first"));
    assert_contains(get_file("first/cccl/cuda/std/version"), "#define");
    remove_tree("first");
    assert_contains(RUN_KILN(0, "warm", "--arch", "90").out, "1 compiled");
    glob_t left;
    ck_assert_int_eq(glob("kiln-headers-*", 0, NULL, &left), GLOB_NOMATCH);
    globfree(&left);
    assert_contains(RUN_KILN(3, "warm", "--nvrtc", nvrtc_library(NVRTC_12_9)).out, "does not have");
    if (!is_long_run()) return;
    assert_contains(RUN_KILN(0, "compile", "k.cu", "--arch", "90", "--", option_for("second")).out,
                    "hit");
    assert_contains(RUN_KILN(0, "verify", "--recompile").out, "no problems");

    struct test_job job = {.text = "#include <cooperative_groups.h>\n#include <cuda_pipeline.h>\n",
                           .options = {option_for("second"), "-dlto"}};
    expect(&job, KILN_MISS);
    ck_assert_int_eq(rename("second", "third"), 0);
    job.options[0] = option_for("third");
    expect(&job, KILN_HIT);
}

TEST(edited_headers_are_seen_and_the_log_has_the_real_dir) {
    begin();
    struct test_job job = {.text = USES_V, .options = {with_header("a", V_WARNS)}};
    expect_value(&job, KILN_MISS, 1);
    job.options[0] = with_header("longer name", V_WARNS);
    const kiln_result *hit = expect(&job, KILN_HIT);
    assert_contains(kiln_result_log(hit), "/longer name/cccl/v.h(2): warning");
    assert_equals_nvrtc(&job, hit);
    job.options[0] = with_header("c", "#define V 2\n");
    const kiln_result *miss = expect(&job, KILN_MISS);
    ck_assert_int_eq(stored_value(miss), 2);
    assert_contains(kiln_result_reason(miss), format("changed: %s/c/cccl/v.h", test_dir()));
    assert_contains(RUN_KILN(0, "why").out, "+#define V 2");
}

TEST(every_spelling_and_order_is_nvrtcs) {
    begin();
    put_file("own/v.h", "#define V 2\n");
    const char *absolute = with_header("a", V_WARNS);
    with_header(" b", V_WARNS);
    const char *const lists[][2] = {{absolute, "-Iown"},
                                    {"-Iown", absolute},
                                    {format("%s//", absolute)},
                                    {"--use-bundled-headers=./a"},
                                    {" --use-bundled-headers= b "},
                                    {"--use-bundled-headers= b", absolute},
                                    {"--use-bundled-headers="},
                                    {"--use-bundled-headers", "a"},
                                    {"-use-bundled-headers=a"}};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        struct test_job job = {.text = USES_V, .options = {lists[i][0], lists[i][1]}};
        assert_equals_nvrtc(&job, compile(&job));
    }
    use_nvrtc(NVRTC_12_9);
    struct test_job job = {.text = USES_V, .options = {absolute}};
    assert_contains(kiln_result_log(compile(&job)), "unrecognized option");
}

static const struct {
    const char *dir, *cause;
} unusable[] = {
    {"older", "version mismatch"}, {"file/below", "file"}, {"locked", "Permission denied"}};

TEST_EACH(an_unusable_dir_gives_nvrtcs_error, COUNT_OF(unusable)) {
    begin();
    build_nvrtc_caller(nvrtc_library(NVRTC_13_5));
    put_marker("older", 4);
    put_file("file", "");
    put_marker("locked", 5);
    ck_assert_int_eq(chmod("locked/.nvrtc_install.lock", 0400), 0);
    obey_file_modes();
    struct test_job job = {.text = USES_V, .options = {option_for(unusable[_i].dir)}};
    kiln_error err;
    ck_assert_ptr_null(try_compile(&job, &err));
    assert_contains(err.text, "cannot put NVRTC's bundled headers in ");
    assert_contains(strstr(err.text, ": "), unusable[_i].cause);
    expect_outcomes(run_with_and_without_kiln(USER("k.cu", job.text, job.options[0])), "direct");
}

#define CHECKS \
    "inline __device__ int check(int x) { assert(x); return x; }\n#define V check(*out)\n"
#define PLAIN "#define V 1\n"

/* `why` is NULL where another directory hits. */
static const struct {
    const char *header, *options[2], *why;
} uses[] = {
    {PLAIN, {"-dlto"}, NULL},
    {CHECKS, {"-dlto", "-DNDEBUG"}, NULL},
    {CHECKS, {"-dlto"}, "has an assert"},
    {PLAIN, {"-dlto", "-DCCCL_ENABLE_ASSERTIONS"}, "assertions"},
    {CHECKS, {NULL}, "holds the path"},
    {"constexpr int V = sizeof __FILE__;\n", {NULL}, "mentions __FILE__"},
    {PLAIN, {"-lineinfo"}, "embed paths"},
};

TEST_EACH(a_path_in_the_code_ties_the_entry_and_leaves_no_pile, COUNT_OF(uses)) {
    begin();
    struct test_job job = {
        .text = "#include <v.h>\nextern \"C\" __global__ void k(int *out) { *out = V; }\n",
        .options = {with_header("a", uses[_i].header), uses[_i].options[0], uses[_i].options[1]}};
    expect(&job, KILN_MISS);
    long entries = daemon_count("entries");
    job.options[0] = with_header("bb", uses[_i].header);
    const kiln_result *result = expect(&job, uses[_i].why ? KILN_MISS : KILN_HIT);
    ck_assert_int_eq(daemon_count("entries"), entries);
    assert_equals_nvrtc(&job, result);
    if (!uses[_i].why) return;
    assert_contains(kiln_result_reason(result), "tied to its bundled headers' directory");
    assert_contains(kiln_result_reason(result), uses[_i].why);
    expect(&job, KILN_HIT);
}

TEST(base_dirs_and_bundled_headers_are_replaced_together) {
    begin();
    for (int i = 0; i < 2; i++) {
        const char *checkout = format("%s/checkout%d", test_dir(), i);
        put_file(format("%s/w.h", checkout), "#include <v.h>\n");
        setenv("KILN_BASE_DIRS", checkout, 1);
        struct test_job job = {
            .text = kernel_storing("#include <w.h>", "V"),
            .options = {format("-I%s", checkout), with_header(i ? "a" : "bb", V_WARNS)}};
        assert_equals_nvrtc(&job, expect(&job, i ? KILN_HIT : KILN_MISS));
    }
}
