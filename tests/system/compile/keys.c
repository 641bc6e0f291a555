/* What tells one request from another. */
#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fs.h"
#include "tests/support/harness.h"

TEST(another_source_under_the_same_name_misses) {
    expect_value(&(struct test_job){.text = kernel_storing("", "1")}, KILN_MISS, 1);
    expect_value(&(struct test_job){.text = kernel_storing("", "2")}, KILN_MISS, 2);
    struct test_job job = {.text = kernel_storing("#include \"v.h\"", "V"),
                           .headers = {{"v.h", "#define V 3"}}};
    expect_value(&job, KILN_MISS, 3);
    job.headers[0].text = "#define V 4";
    expect_value(&job, KILN_MISS, 4);
}

#define VERSION_KERNEL kernel_storing("", "__CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__")

TEST(releases_share_a_daemon_and_a_cache) {
    static const long versions[] = {[NVRTC_12_0] = 1200, [NVRTC_12_9] = 1209, [NVRTC_13_5] = 1305};
    struct test_job job = {.text = VERSION_KERNEL};
    long pid = daemon_count("pid");
    for (int round = 0; round < 2; round++) {
        for (int version = NVRTC_12_0; version < NVRTC_VERSIONS; version++) {
            use_nvrtc(version);
            expect_value(&job, round ? KILN_HIT : KILN_MISS, versions[version]);
        }
    }
    ck_assert_int_eq(daemon_count("pid"), pid);
}

static void install(int version, const char *builtins) {
    char path[PATH_MAX];
    ck_assert(path_beside(nvrtc_library(version), builtins, path));
    put_link(format("lib/%s", builtins), path);
    copy_file(nvrtc_library(version), "lib/new");
    ck_assert_int_eq(rename("lib/new", "lib/libnvrtc.so.12"), 0);
}

TEST(a_compiler_replaced_under_a_live_daemon_is_noticed) {
    setenv("KILN_NVRTC", format("%s/lib/libnvrtc.so.12", test_dir()), 1);
    struct test_job job = {.text = VERSION_KERNEL};
    install(NVRTC_12_0, "libnvrtc-builtins.so.12.0");
    expect_value(&job, KILN_MISS, 1200);
    install(NVRTC_12_9, "libnvrtc-builtins.so.12.9");
    expect_value(&job, KILN_MISS, 1209);
    install(NVRTC_12_0, "libnvrtc-builtins.so.12.0");
    expect_value(&job, KILN_HIT, 1200);
}

/* Before Linux 6.8, any mount gives a new status to a library in a container's image. */
TEST(a_library_that_only_gets_a_new_status_costs_no_memory) {
    enum { ROUNDS = 50 };
    setenv("KILN_NVRTC", format("%s/lib/libnvrtc.so.12", test_dir()), 1);
    struct test_job job = {.text = VERSION_KERNEL};
    install(NVRTC_12_0, "libnvrtc-builtins.so.12.0");
    expect_value(&job, KILN_MISS, 1200);
    kiln_source source = source_of(&job);
    size_t before = mallinfo2().uordblks;
    for (int round = 0; round < ROUNDS; round++) {
        struct timespec times[2] = {{.tv_sec = round}, {.tv_sec = round}};
        ck_assert_int_eq(utimensat(AT_FDCWD, "lib/libnvrtc.so.12", times, 0), 0);
        kiln_result *result;
        ck_assert_int_eq(kiln_compile(&source, NULL, 0, &result, NULL), KILN_OK);
        kiln_result_free(result);
    }
    ck_assert_uint_lt(mallinfo2().uordblks, before + (size_t)ROUNDS * PATH_MAX);
}

TEST(each_architecture_has_its_entry) {
    static const char *const archs[] = {"sm_80", "sm_90", "sm_90a", "compute_90"};
    for (size_t i = 0; i < 2 * COUNT_OF(archs); i++) {
        struct test_job job = {.text = kernel_storing("", "__CUDA_ARCH__"), .arch = archs[i % 4]};
        assert_equals_nvrtc(&job, expect(&job, i < 4 ? KILN_MISS : KILN_HIT));
    }
    ck_assert_int_eq(daemon_count("entries"), 4);
}

TEST(arguments_do_not_run_together) {
    struct test_job job = {.text = "struct a; struct c; struct a_b; struct b_c;\n"
                                   "template <class, class> __global__ void k() {}"};
    kiln_source source = source_of(&job);
    kiln_program *program;
    kiln_result *first, *second;
    ck_assert_int_eq(kiln_program_create(&source, &program, NULL), KILN_OK);
    ck_assert_int_eq(kiln_program_kernel(program, "k", ARGV("a_b", "c"), 2, &first, NULL), KILN_OK);
    ck_assert_int_eq(kiln_program_kernel(program, "k", ARGV("a", "b_c"), 2, &second, NULL),
                     KILN_OK);
    kiln_program_free(program);
    ck_assert_str_eq(kiln_result_lowered(first, 0), "_Z1kI3a_b1cEvv");
    ck_assert_str_eq(kiln_result_lowered(second, 0), "_Z1kI1a3b_cEvv");
    ck_assert_int_eq(daemon_count("entries"), 2);
    kiln_result_free(first);
    kiln_result_free(second);
}

TEST(names_with_commas_typedefs_and_enums_hit_after_a_restart) {
    struct test_job job = {
        .text = "template <class, class> struct pair {};\ntypedef unsigned long size;\n"
                "enum class op { add, mul };\n"
                "template <class T, op O> __global__ void k() {}",
        .expressions = {"k<pair<int, float>, op::add>", "k<size, op::mul>",
                        "k<unsigned long,(op)1>"}};
    expect(&job, KILN_MISS);
    restart_daemon();
    const kiln_result *hit = expect(&job, KILN_HIT);
    assert_equals_nvrtc(&job, hit);
    ck_assert_str_eq(kiln_result_lowered(hit, 1), kiln_result_lowered(hit, 2));
}

TEST(a_name_expression_of_10_kb_is_cached) {
    const char *type = repeat('t', 10240);
    struct test_job job = {.text =
                               format("struct %s; template <class> __global__ void k() {}", type),
                           .expressions = {format("k<%s>", type)}};
    assert_equals_nvrtc(&job, expect(&job, KILN_MISS));
    restart_daemon();
    ck_assert_uint_gt(strlen(kiln_result_lowered(expect(&job, KILN_HIT), 0)), 10240);
}

TEST(a_request_too_large_to_hash_on_the_loop) {
    const char *padding = format("/* %s */\n", repeat('x', 6 * MIB));
    put_file("disk.h", format("%s#define D 1", padding));
    put_file("more.h", format("%s#define E 2", padding));
    put_file("last.h", "#define F 4");
    struct test_job job = {.text = kernel_storing("#include \"disk.h\"\n#include \"more.h\"\n"
                                                  "#include \"zero.h\"\n#include \"m.h\"",
                                                  "D + E + F + M"),
                           .headers = {{"m.h", format("%s#define M 8", padding)}}};
    put_file("zero.h", "#include \"last.h\"");
    expect_value(&job, KILN_MISS, 15);
    restart_daemon();
    expect_value(&job, KILN_HIT, 15);
    put_file("zero.h", "#define F 5      ");
    expect_value(&job, KILN_MISS, 16);
}

TEST(an_unknown_option_is_compiled_but_not_cached) {
    struct test_job job = {.text = kernel_storing("", "1"), .options = {"-Xcudafe", "--remarks"}};
    const kiln_result *result = expect(&job, KILN_BYPASS);
    assert_contains(kiln_result_reason(result), "does not know an option: --remarks");
    assert_equals_nvrtc(&job, result);
    expect(&job, KILN_BYPASS);
}

TEST(disable_acts_per_request) {
    struct test_job job = {.text = kernel_storing("", "1")};
    expect(&job, KILN_MISS);
    setenv("KILN_DISABLE", "yes", 1);
    expect_value(&job, KILN_BYPASS, 1);
    setenv("KILN_DISABLE", "Off", 1);
    expect(&job, KILN_HIT);
}
