/* `kiln warm`: the same request, made for the new target, must hit. */
#include <signal.h>
#include <unistd.h>

#include "tests/support/host_programs.h"
#include "tests/support/service.h"
#include "tests/system/cache_helpers.h"

static long counted(const cJSON *report, const char *outcome) {
    return json_number(json_member(report, "counts"), outcome);
}

static void put_headers(void) {
    put_file("inc/v.h", "#pragma once\n#if __CUDA_ARCH__ >= 900\n#include <hopper.h>\n#else\n"
                        "#define V 80\n#endif\n");
    put_file("inc/hopper.h", "#include \"../inc/v.h\"\n#define V 90\n");
}

TEST_EACH(another_architecture_hits_with_headers_that_only_it_reads, 2) {
    put_headers();
    struct test_job job = {.text = kernel_storing("#include <v.h>", "V"),
                           .options = {"-Iabsent", "-Iinc", _i ? "-lineinfo" : NULL}};
    expect_value(&job, KILN_MISS, 80);
    ck_assert_int_eq(chdir("/"), 0);
    ck_assert_int_eq(counted(KILN_JSON(0, "warm", "--arch", "89,9.0", "--arch", "80"), "compiled"),
                     2);
    ck_assert_int_eq(counted(KILN_JSON(0, "warm", "--arch", "90", "--from", "80"), "present"), 1);
    ck_assert_int_eq(chdir(test_dir()), 0);
    job.arch = "sm_90";
    assert_equals_nvrtc(&job, expect(&job, KILN_HIT));
    job.arch = "sm_89";
    expect_value(&job, KILN_HIT, 80);
}

static int offer_header(void *text, const char *name, const char **ret_text, size_t *ret_size) {
    *ret_text = text;
    *ret_size = strlen(text);
    return text_equals(name, "offered.h");
}

TEST(the_stored_headers_are_used_and_not_those_on_disk) {
    put_file("v.h", "#define V 1\n");
    struct test_job job = {.text =
                               kernel_storing("#include \"v.h\"\n#include <offered.h>", "V + W"),
                           .find_header = offer_header,
                           .context = "#define W 10\n"};
    expect_value(&job, KILN_MISS, 11);
    put_file("v.h", "#define V 2\n");
    RUN_KILN(0, "warm", "--arch", "sm_90");
    job.arch = "sm_90";
    expect_value(&job, KILN_MISS, 12);
    put_file("v.h", "#define V 1\n");
    expect_value(&job, KILN_HIT, 11);
}

TEST_EACH(another_compiler_hits_with_its_own_toolkit, NVRTC_VERSIONS - 1) {
    put_file("inc/v.h", "\xef\xbb\xbf#define V __CUDACC_VER_MINOR__\r\n");
    put_file("src/k.cu", kernel_storing("#include <cuda_fp16.h>\n#include \"../inc/v.h\"", "V"));
    RUN_KILN(0, "compile", "src/k.cu", "--arch", "80");
    RUN_KILN(0, "warm", "--nvrtc", nvrtc_library(_i + 1));
    use_nvrtc(_i + 1);
    ck_assert_str_eq(json_text(KILN_JSON(0, "compile", "src/k.cu", "--arch", "80"), "cache"),
                     "hit");
}

TEST(an_unmodified_program_hits_in_its_own_spelling_and_a_new_dir) {
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    const char *source = kernel_storing("#include \"beside.h\"", "V");
    for (int round = 0; round < 2; round++) {
        const char *dir = format("%s/tmp%d", test_dir(), round), *name = format("%s/k.cu", dir);
        put_file(format("%s/beside.h", dir), "#define V 5\n");
        const char *number = round ? "90" : "80", *outcome = round ? "hit" : "miss";
        expect_outcomes(run_with_and_without_kiln(
                            ARGV("./user", name, source, "-arch", format("sm_%s", number))),
                        outcome);
        expect_outcomes(run_with_and_without_kiln(
                            ARGV("./user", name, source, format("-arch=compute_%s", number))),
                        outcome);
        remove_tree(dir);
        if (!round) RUN_KILN(0, "warm", "--arch", "sm_90");
    }
}

/* As CuPy does. Code that depends on the name must go to no other name. */
TEST_EACH(a_name_that_is_a_hash_of_the_target_hits_unless_the_code_holds_it, 3) {
    static const char *const headers[] = {
        "__device__ int v;", "namespace { __device__ int v; }",
        "#define LETTER __FILE__[sizeof __FILE__ - 5]\n__device__ int v;"};
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    put_file("inc/h.h", headers[_i]);
    const char *source =
        format("#include <h.h>\n#warning names the file\n"
               "extern \"C\" __global__ void k() { constexpr int n = %s; v += n; }",
               _i == 2 ? "LETTER" : "1");
    setenv("KILN_PCH", "0", 1);
    for (int round = 0; round < 2; round++) {
        const char *name = format("%s/tmp%d/%s.cu", test_dir(), round, repeat("ab"[round], 40));
        put_file(name, source);
        const char *const *user =
            ARGV("./user", name, source, "-Iinc", round ? "-arch=compute_90" : "-arch=compute_80");
        expect_outcomes(run_with_and_without_kiln(user), round && !_i ? "hit" : "miss");
        if (round) break;
        assert_contains(RUN(KILN, "warm", "--arch", "90").out,
                        _i ? "holds its name" : "1 compiled");
        assert_contains(RUN(KILN, "warm", "--arch", "90", "--from", "compute_80").out,
                        _i ? "1 skipped" : "1 already");
    }
}

TEST(a_miss_under_a_hashed_name_is_one_request_where_nothing_was_warmed) {
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    setenv("KILN_LOG_LEVEL", "debug", 1);
    pid_t daemon = start_program(ARGV(KILND), "daemon");
    await_text("daemon.err", "listening");
    const char *name = format("%s/tmp0/%s.cu", test_dir(), repeat('a', 40));
    expect_outcomes(run_under_kiln(USER(name, kernel_storing("", "1"))).err, "miss");
    ck_assert(daemon_count("requests") == 1 && daemon_count("misses") == 1);
    restart_daemon();
    ck_assert_int_eq(finish_program(daemon), 0);
    ck_assert_uint_eq(count_of_text(get_file("daemon.err"), " wants key "), 1);
}

TEST(a_toolkit_that_is_upgraded_in_place_gives_its_own_headers) {
    const char *install = "rm -rf kit && mkdir -p kit/lib kit/include && cp \"$(dirname "
                          "\"$0\")\"/libnvrtc*.so.12* kit/lib";
    struct test_job job = {.text = kernel_storing("#include <cuda_fp16.h>", "V"),
                           .toolkit_headers = true};
    setenv("KILN_NVRTC", format("%s/kit", test_dir()), 1);
    for (int round = 0; round < 2; round++) {
        ck_assert_int_eq(
            RUN("sh", "-c", install, nvrtc_library(round ? NVRTC_12_9 : NVRTC_12_0)).status, 0);
        put_file("kit/include/cuda_fp16.h", format("#define V %d\n", round));
        if (round) RUN_KILN(0, "warm");
        expect_value(&job, round ? KILN_HIT : KILN_MISS, round);
    }
}

TEST(warming_is_no_use_of_an_entry) {
    add_axpy("axpy<int, 1>", "sm_80");
    RUN_KILN(0, "warm", "--arch", "80,90");
    ck_assert(daemon_count("requests") == 1 && daemon_count("hits") == 0);
    ck_assert_int_eq(json_number(item_of(KILN_JSON(0, "ls", "--arch", "80"), "entries", 0), "hits"),
                     0);
}

TEST(with_no_target_it_is_this_machine) {
    add_axpy("axpy<int, 1>", "sm_80");
    use_nvrtc(NVRTC_12_9);
    setenv("LD_LIBRARY_PATH", TEST_BUILD "/tests/fakes", 1);
    assert_contains(RUN_KILN(0, "warm").err,
                    "using NVRTC 12.9, for each entry's architecture and sm_86");
    expect(&(struct test_job){"blas.cu", AXPY, "sm_80", .expressions = {"axpy<int, 1>"}}, KILN_HIT);
    expect(&(struct test_job){"blas.cu", AXPY, "sm_86", .expressions = {"axpy<int, 1>"}}, KILN_HIT);
}

TEST(one_failure_stops_no_other_and_is_reported) {
    expect(
        &(struct test_job){"old.cu", .text = "#if __CUDA_ARCH__ >= 900\n#error too new\n#endif\n"},
        KILN_MISS);
    expect(&(struct test_job){"meant.cu", .text = "#error to fail\n"}, KILN_MISS);
    put_file("k.cu", kernel_storing("", "1"));
    RUN_KILN(0, "compile", "k.cu", "--arch", "80", "-o", "k.ptx");
    RUN_KILN(0, "link", "k.ptx", "--arch", "80");
    const cJSON *report = KILN_JSON(1, "warm", "--arch", "90");
    ck_assert_str_eq(column_of(report, "results", "outcome"),
                     "compiled | skipped | compiled | failed");
    assert_contains(json_text(item_of(report, "results", 3), "detail"), "too new");
    assert_contains(RUN_KILN(3, "warm", "--nvrtc", "nowhere.so").err, "nowhere.so");
}

TEST(an_unknown_architecture_is_not_tried_for_every_entry) {
    for (int n = 1; n <= 6; n++) add_axpy(format("axpy<int, %d>", n), "sm_80");
    ck_assert_int_eq(counted(KILN_JSON(1, "warm", "--arch", "sm_900"), "failed"), 6);
    ck_assert_int_le(daemon_count("compiles"), 6 + 3);
}

TEST(warming_fills_every_worker_and_shows_progress) {
    for (int n = 1; n <= 3; n++) add_axpy(format("axpy<int, %d>", n), "sm_80");
    setenv("KILN_WORKERS", "1", 1);
    restart_daemon();
    RUN_KILN(0, "warm", "--arch", "86", "*1*");
    pid_t worker = daemon_worker();
    kill(worker, SIGSTOP);
    struct terminal terminal = terminal_start(ARGV(KILN, "warm", "--arch", "90", "--from", "80"));
    terminal_await(&terminal, "[0/3] compiling");
    await_count("in_flight", 2);
    kill(worker, SIGCONT);
    assert_contains(terminal_finish(&terminal).out, "3 compiled, 0 already there");
}
