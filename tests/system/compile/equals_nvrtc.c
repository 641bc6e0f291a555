/* Kiln gives what NVRTC gives: on a miss, on a hit, and on a hit after a restart. */
#include <unistd.h>

#include "tests/support/harness.h"

/* Without an ordinary definition, NVRTC puts its process id in internal names. */
#define AXPY                       \
    "__device__ int anchor = 1;\n" \
    "template <class T, int N> __global__ void axpy(T a, T *y) { y[N] *= a; }\n"
#define WITH_HEADER                                                                              \
    "#include \"twice.h\"\n#include <deep/one.h>\n__global__ void k(int *p) { *p = twice(ONE); " \
    "}\n"

static const struct test_job table[] = {
    {.text = AXPY, .expressions = {"axpy<float, 4>", "&axpy<int, 1>"}},
    {.text = AXPY, .expressions = {"axpy<double, 2>"}, .arch = "compute_90"},
    {.text = AXPY, .expressions = {"axpy<double, 2>"}, .arch = ""},
    {.text = AXPY,
     .expressions = {"axpy<float, 0>"},
     .options = {"--use_fast_math", "-std=c++17", "--maxrregcount", "32", "-rdc=true"}},
    {.text = "", .options = {"--frandom-seed=1"}},
    {.text = "__global__ void k() { int unused; }\r\n// ends without a newline"},
    {.text = "__global__ void k() { undeclared(); }\n"},
    {.text = "\xef\xbb\xbf__global__ void k() {}\n"},
    {.text = AXPY, .expressions = {"axpy<nothing, 4>"}},
    {.text = AXPY, .arch = "sm_1"},
    {.text = "#include <absent.h>\n", .options = {"-Iinc"}},
    {.text = "#include <deep>\n", .options = {"-Iinc"}},
    {.text = "#include \"/dev/null\"\n"},
    {.text = "__global__ void k(int *p) { asm(\"no such thing;\"); }\n"},
    {.text = WITH_HEADER, .name = "src/k.cu", .options = {"-I", "inc"}},
    {.text = WITH_HEADER, .name = "inc/../src/k.cu", .options = {"--include-path=./inc/"}},
    {.text = WITH_HEADER, .name = "src/k.cu", .options = {"-Iinc", "-lineinfo"}},
    {.text = WITH_HEADER, .name = "src/k.cu", .options = {"-Iinc", "-G"}},
    {.text = WITH_HEADER, .name = "src/k.cu", .options = {"-Iinc", "-dlto"}},
    {.text = WITH_HEADER, .name = "src/k.cu", .options = {"-Iinc", "--optix-ir"}},
    {.text = WITH_HEADER, .name = "src/k.cu", .options = {"-Iinc", "-Xptxas", "-O1 -lineinfo"}},
    {.text = "__global__ void k(int *p) { *p = ONE + N; }\n",
     .options = {"-include", "inc/deep/one.h", "-DN=2"}},
    {.text = "#include \"a.h\"\n#include \"a.h\"\n__global__ void k(S *p) { p->x = B; }\n",
     .headers = {{"a.h", "#pragma once\n#include <b.h>\nstruct S { int x; };"},
                 {"b.h", "#define B 3"}}},
    {.text = "#include <warn.h>\nnamespace { __device__ int hidden; }\n"
             "__global__ void k(const char **p) { p[0] = __FILE__; p[1] = where(); hidden++; }\n",
     .name = "some/folder/k.cu",
     .options = {"-Iinc"}},
    {.text = "#include <cuda_fp16.h>\n" AXPY,
     .expressions = {"axpy<__half, 1>"},
     .toolkit_headers = true},
};

static void put_headers(void) {
    put_file("src/k.cu", "// only this file's time matters, and only to line information\n");
    put_file("src/twice.h", "__device__ inline int twice(int x) { return 2 * x; }\n");
    put_file("inc/deep/one.h", "#define ONE 1\n");
    put_file("inc/warn.h",
             "__device__ inline const char *where() { int idle; return __FILE__; }\n");
}

/* Each job runs on every release. In the first round of each job, the releases take turns. */
TEST_SPLIT(equals_nvrtc_byte_for_byte, COUNT_OF(table), COUNT_OF(table) * NVRTC_VERSIONS) {
    int index = _i % (int)COUNT_OF(table), pass = _i / (int)COUNT_OF(table);
    const struct test_job *job = &table[index];
    use_nvrtc((index + pass) % NVRTC_VERSIONS);
    setenv("KILN_PCH", "0", 1);
    put_headers();

    const kiln_result *miss = expect(job, KILN_MISS);
    ck_assert_int_eq(kiln_result_pch(miss), KILN_PCH_NONE);
    assert_equals_nvrtc(job, miss);
    assert_same_results(expect(job, KILN_HIT), miss);
    restart_daemon();
    assert_same_results(expect(job, KILN_HIT), miss);
    ck_assert_int_eq(daemon_count("compiles"), 0);
}

/* The second compile differs by a comment, so it uses the header that the first one made. */
TEST_EACH(equals_nvrtc_with_precompiled_headers, COUNT_OF(table)) {
    struct test_job job = table[_i];
    put_headers();
    assert_equals_nvrtc(&job, expect(&job, KILN_MISS));
    job.text = format("%s\n// another\n", job.text);
    const kiln_result *second = expect(&job, KILN_MISS);
    assert_equals_nvrtc(&job, second);
    restart_daemon();
    assert_same_results(expect(&job, KILN_HIT), second);
}

/* ptxas reports its own run time, so NVRTC's log is not repeatable here. */
TEST(a_hit_has_the_log_of_the_miss) {
    struct test_job job = {.text = "__global__ void k() { int idle; }",
                           .options = {"-Xptxas", "-v"}};
    const kiln_result *miss = expect(&job, KILN_MISS);
    assert_contains(kiln_result_log(miss), "registers");
    assert_contains(kiln_result_log(miss), "\"idle\" was declared but never referenced");
    assert_same_results(expect(&job, KILN_HIT), miss);
    restart_daemon();
    assert_same_results(expect(&job, KILN_HIT), miss);
}

TEST(paths_may_have_spaces_and_non_ascii_letters) {
    put_file("naïve ünï/日本 語.h", "#define V 25\n");
    setenv("KILN_CACHE_PATH", format("%s/my cache ✓%%3f?#", test_dir()), 1);
    struct test_job job = {.name = "my kernels/ядро.cu",
                           .text = kernel_storing("#include <日本 語.h>", "V"),
                           .options = {"-Inaïve ünï"}};
    assert_equals_nvrtc(&job, expect(&job, KILN_MISS));
    restart_daemon();
    expect_value(&job, KILN_HIT, 25);
    put_file("naïve ünï/日本 語.h", "#define V 52\n");
    expect_value(&job, KILN_MISS, 52);
}

TEST_EACH(report_files_come_back_to_the_client, NVRTC_VERSIONS) {
    use_nvrtc(_i);
    if (_i == NVRTC_12_0) {
        struct test_job unknown = {.text = AXPY, .options = {"--time=times.csv"}};
        assert_equals_nvrtc(&unknown, expect(&unknown, KILN_BYPASS));
        return;
    }
    struct test_job job = {.text = AXPY,
                           .expressions = {"axpy<int, 1>"},
                           .options = {"--time=times.csv", "--fdevice-time-trace=trace"}};
    assert_contains(kiln_result_reason(expect(&job, KILN_BYPASS)), "writes a report");
    ck_assert(cJSON_HasObjectItem(parse_json(get_file("trace.json")), "traceEvents"));
    const char *first = get_file("times.csv");
    assert_contains(first, "k.cu");
    unlink("trace.json"); /* NVRTC fails on one that it left itself */
    expect(&job, KILN_BYPASS);
    const char *added = text_after(get_file("times.csv"), first);
    ck_assert_ptr_nonnull(added);
    assert_contains(added, "k.cu");
}

TEST_EACH(a_worker_opens_no_header, NVRTC_VERSIONS) {
    use_nvrtc(_i);
    put_file("k.cu", kernel_storing("#include <cuda_fp16.h>\n#include \"mine.h\"", "V"));
    put_file("mine.h", "#define V 1\n");
    /* The leak checker cannot work under a tracer. */
    setenv("ASAN_OPTIONS", "detect_leaks=0", 1);
    pid_t tracer = start_program(
        ARGV("strace", "-f", "-e", "trace=%file", "-o", "trace", KILND, "--socket", "s"), "out");
    while (access("s", F_OK) < 0 && process_is_running(tracer)) usleep(2000);
    setenv("KILN_SERVER", "s", 1);
    const cJSON *outcome =
        parse_json(RUN(KILN, "compile", "k.cu", "--arch", "sm_80", "--json").out);
    ck_assert(cJSON_IsTrue(cJSON_GetObjectItem(outcome, "ok")));
    ck_assert_int_eq(daemon_count("compiles"), 1);
    restart_daemon();
    ck_assert_int_eq(finish_program(tracer), 0);

    const char *trace = get_file("trace");
    assert_contains(trace, "kiln-worker");
    assert_contains(trace, "libnvrtc-builtins");
    static const char *const never[] = {".h\"", ".hpp\"", "k.cu", "/include", "libcuda.so"};
    for (size_t i = 0; i < COUNT_OF(never); i++)
        ck_assert_msg(!strstr(trace, never[i]), "%.200s", strstr(trace, never[i]));
}
