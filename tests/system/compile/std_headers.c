/* The standard headers that Kiln offers. */
#include <unistd.h>

#include "tests/support/harness.h"
#include "tests/system/compile/std_headers_snippets.h"

/* The releases that come with libcu++. */
static const int versions[] = {NVRTC_DEFAULT, NVRTC_12_9, NVRTC_13_5};

static const kiln_result *expect_quiet_in(const char *dialect, const char *text) {
    struct test_job job = {
        .text = text, .options = {dialect}, .toolkit_headers = true, .arch = "compute_80"};
    const kiln_result *result = expect(&job, KILN_MISS);
    ck_assert_msg(kiln_result_nvrtc_status(result) == 0 && !*kiln_result_log(result),
                  "%.300s%.1000s", text, kiln_result_log(result));
    /* Only the driver's own functions may be left for the linker. */
    const char *ptx = kiln_result_code(result, KILN_PTX, NULL);
    for (const char *at = ptx; (at = strstr(at, ".extern .func")); at++) {
        const char *mangled = strstr(at, " _Z");
        ck_assert_msg(!mangled || mangled > strchr(at, '\n'), "no definition of %.200s", at);
    }
    return result;
}

static void expect_quiet(const char *text) {
    expect_quiet_in(NULL, text);
}

static const char *includes_of(const char *headers) {
    const char *text = "";
    for (struct slice name; (name = text_next_item(&headers, " ")).size;)
        text = format("%s#include <%s>\n", text, keep(name));
    return text;
}

static const char *kernel_using(size_t index) {
    const struct snippet *snippet = &snippets[index];
    return format("%s%s\n__global__ void k%zu(float *p) { %s }\n", includes_of(snippet->headers),
                  snippet->declarations ? snippet->declarations : "", index, snippet->body);
}

enum order { FORWARD, BACKWARD };

static const char *kernels_up_to(enum snippet_kind last_kind, enum order order) {
    const char *text = "";
    for (size_t i = 0; i < snippet_count; i++) {
        size_t index = order == FORWARD ? i : snippet_count - 1 - i;
        if (snippets[index].kind <= last_kind) text = format("%s%s", text, kernel_using(index));
    }
    return text;
}

/* Where `.tools/setup nvcc` finds or puts it. */
static const char *nvcc(void) {
    static const char *const places[] = {"/usr/local/cuda/bin/nvcc",
                                         TEST_SOURCE "/build/nvcc/nvidia/cu13/bin/nvcc"};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (access(places[i], X_OK) == 0) return places[i];
    return NULL;
}

/* Only `make test-long` runs this. The option lets device code call the host's library. */
TEST_REGISTER(nvcc_compiles_every_snippet, 0, 0, nvcc() != NULL, "nvcc, and `make test-long`") {
    put_file("k.cu", kernels_up_to(SNIPPET_RARE, FORWARD));
    struct run run =
        RUN(nvcc(), "-std=c++20", "--expt-relaxed-constexpr", "-arch=sm_80", "-ptx", "k.cu");
    ck_assert_msg(run.status == 0 && !*run.err, "%.2000s", run.err);
}
END_TEST

/* Under the sanitizers, the next test is enough: it has Kiln serve the same headers. */
TEST_REGISTER(each_header_works_alone, !IS_SANITIZED, 1, !IS_SANITIZED * 2,
              "a build without sanitizers") {
    setenv("KILN_PCH", "0", 1);
    for (size_t i = 0; i < snippet_count; i++)
        if ((snippets[i].kind == SNIPPET_RARE) == is_long_run()) expect_quiet(kernel_using(i));
}
END_TEST

/* What works because std has libcu++'s own types and functions. nvcc's std does not. */
static const char shared_with_libcudacxx[] =
    "#include <ccomplex>\n#include <expected>\n#include <mdspan>\n"
    "struct q { int n; };\n"
    "namespace cuda::std {\n"
    "template <> class numeric_limits<q> { public: static constexpr int digits = 15; };\n"
    "template <> struct tuple_size<q> : integral_constant<size_t, 3> {};\n"
    "}\n"
    "static_assert(std::numeric_limits<q>::digits == 15 && std::tuple_size_v<q> == 3);\n"
    "static_assert(std::is_same_v<std::pair<int, int>, cuda::std::pair<int, int>>);\n"
    "static_assert(std::abs(-2) == 2 && std::is_same_v<decltype(std::sqrt(4)), double>);\n"
    "static_assert(std::is_same_v<decltype(std::sqrt(__half())), __half>);\n"
    "constexpr __device__ int ordered(int a, int b, int c) {\n"
    "    int in[] = {a, b, c}, out[3] = {};\n"
    "    std::move(in, in + 3, out);\n"
    "    std::sort(out, out + 3);\n"
    "    std::nth_element(in, in + 0, in + 3, std::greater<>());\n"
    "    return in[0] * 1000 + out[0] * 100 + out[1] * 10 + out[2];\n"
    "}\n"
    "static_assert(ordered(2, 3, 1) == 3123);\n"
    "using namespace std;\n"
    "__global__ void k(complex<float> *z, atomic<int> *n, float *p) {\n"
    "    *z = sqrt(*z) + std::exp(*z) + pow(*z, 2.0f) + std::pow(2.0f, *z) + pow(*z, *z);\n"
    "    *p = abs(*z) + std::abs<float>(*z) + sqrt(*p) + n->fetch_add(1, memory_order_relaxed);\n"
    "    *p += *make_unique<int>(1) + *expected<int, int>(2) + mdspan<float, extents<int, "
    "2>>(p).size();\n"
    "}\n";

TEST_SPLIT(all_headers_work_together_and_with_the_toolkits, 1, COUNT_OF(versions)) {
    use_nvrtc(versions[_i]);
    setenv("KILN_PCH", "0", 1);
    expect_quiet(format("%s#include <cuda/std/atomic>\n#include <cooperative_groups.h>\n%s",
                        kernels_up_to(SNIPPET_RARE, FORWARD), shared_with_libcudacxx));
    /* Kernels often have such macros. The <cuda/std/type_traits> of 13.5 must come before them. */
    const char *parameters = "#define T float\n#define A 1\n#define B 2\n#define I 3\n";
    expect_quiet(format(
        "%s%s%s", includes_of("cuda_fp16.h cuda/std/limits cuda/std/ctime cuda/std/type_traits"),
        parameters, kernels_up_to(SNIPPET_LIBCUDACXX, BACKWARD)));
}
END_TEST

TEST_SPLIT(all_headers_work_after_cub_and_in_cpp20, 0, COUNT_OF(versions)) {
    use_nvrtc(versions[_i]);
    setenv("KILN_PCH", "0", 1);
    const char *toolkits = includes_of("cub/block/block_reduce.cuh cooperative_groups.h");
    expect_quiet_in("-std=c++20", format("%s%s", toolkits, kernels_up_to(SNIPPET_RARE, BACKWARD)));
}
END_TEST

/* NVRTC 12.0 comes without libcu++, and that of 13 refuses C++11. */
TEST_SPLIT(the_c_headers_work_in_cpp11_and_without_libcudacxx, 2, NVRTC_VERSIONS) {
    use_nvrtc(_i);
    setenv("KILN_PCH", "0", 1);
    expect_quiet_in("-std=c++11", kernels_up_to(SNIPPET_PLAIN, FORWARD));
}
END_TEST

/* Statements that set `ok`. nvcc has no device versions of most of these functions. */
static const char *const constant_results[] = {
    "ok = strlen(\"\") == 0 && std::strlen(\"abc\") == 3;",
    "ok = !strcmp(\"ab\", \"ab\") && strcmp(\"a\", \"ab\") < 0 && strcmp(\"\\xff\", \"a\") > 0;",
    "ok = !strncmp(\"abc\", \"abd\", 2) && strncmp(\"abc\", \"abd\", 3) < 0;",
    "char a[] = \"xxxx\"; strcpy(a, \"ab\"); ok = a[1] == 'b' && !a[2] && a[3] == 'x';",
    "char a[] = \"xxxx\"; strncpy(a, \"a\", 3); ok = a[0] == 'a' && !a[2] && a[3] == 'x';",
    "char a[] = \"a\\0xxx\"; strcat(a, \"b\"); ok = a[1] == 'b' && !a[2] && a[3] == 'x';",
    "char a[] = \"a\\0xxx\"; strncat(a, \"bc\", 1); ok = a[1] == 'b' && !a[2];",
    "char a[] = \"aba\"; ok = strchr(a, 'a') == a && strchr(a, 0) == a + 3 && !strchr(a, 'c');",
    "char a[] = \"aba\"; ok = strrchr(a, 'a') == a + 2 && !strrchr(a, 'c');",
    "char a[] = \"aab\"; ok = strstr(a, \"ab\") == a + 1 && !strstr(a, \"ba\");",
    "ok = strspn(\"abc\", \"ba\") == 2 && strcspn(\"abc\", \"c\") == 2;",
    "ok = strcspn(\"a\", \"\") == 1;",
    "ok = atoi(\" -12x\") == -12 && atol(\"+7\") == 7 && atoll(\"5000000000\") == 5000000000;",
    "ok = div(-7, 2).quot == -3 && ldiv(-7, 2).rem == -1 && lldiv(7, -2).rem == 1;",
    "ok = imaxabs(-3) == 3 && imaxdiv(7, 2).quot == 3 && imaxdiv(7, 2).rem == 1;",
    "ok = std::abs(-3) == 3 && std::abs(-5000000000) == 5000000000 && std::llabs(2) == 2;",
};

/* These are no constant expressions, but the optimiser works them out. */
static const char *const results[] = {
    "char a[] = \"abcd\"; ok = memmove(a + 1, a, 3) == a + 1 && a[1] == 'a' && a[3] == 'c';",
    "char a[] = \"abcd\"; memmove(a, a + 1, 3); ok = a[0] == 'b' && a[2] == 'd' && a[3] == 'd';",
    "ok = memcmp(\"ab\", \"ac\", 1) == 0 && memcmp(\"ab\", \"ac\", 2) < 0;",
    "ok = memcmp(\"\\0\\xff\", \"\\0a\", 2) > 0;",
    "char a[] = \"ab\"; ok = memchr(a, 'b', 2) == a + 1 && !memchr(a, 'b', 1);",
    "ok = std::abs(-1.5f) == 1.5f && std::labs(-2) == 2 && !std::isnan(1);",
    "ok = !calloc(SIZE_MAX / 2 + 1, 2);",
    "ok = difftime(5, 7) == -2;",
    "ok = isdigit('9') && !isdigit(':') && isalpha('Z');",
    "ok = !isalnum('_') && isxdigit('F') && !isxdigit('g');",
    "ok = isspace('\\r') && !isblank('\\n') && ispunct('~');",
    "ok = iscntrl(127) && !isgraph(' ') && isprint(' ');",
    "ok = toupper('a') == 'A' && toupper('1') == '1' && tolower('Z') == 'z' && tolower(-1) == -1;",
    "ok = sizeof sqrt(4) == 8 && sqrt(4) == 2;",
    "ok = sizeof std::sqrt(4.0f) == 4 && std::floor(3) == 3;",
    "ok = fpclassify(1e-40f) == FP_SUBNORMAL && fpclassify(1e-40) == FP_NORMAL;",
    "ok = fpclassify(0.0) == FP_ZERO;",
    "ok = fpclassify(NAN) == FP_NAN && fpclassify(-INFINITY) == FP_INFINITE;",
    "ok = !std::isnormal(0.0f);",
    "ok = std::isless(1.0, 2.0f) && !std::isgreater(1.0, 1.0);",
    "ok = std::isunordered(NAN, 1.0f) && !std::islessgreater(NAN, 1.0f);",
    /* The conversion must match the type, which is long long and not the host's long. */
    "int64_t x = 0; long long *same = &x; ok = same && !strcmp(PRId64, \"lld\");",
    "ok = !strcmp(PRIxPTR, \"llx\") && !strcmp(PRIu32, \"u\");",
};

/* In C++14 these releases have no libcu++ to use, so each function is Kiln's or NVRTC's. */
static const int plain_versions[] = {NVRTC_DEFAULT, NVRTC_12_0, NVRTC_13_5};

TEST_SPLIT(the_c_functions_give_the_right_results, 2, COUNT_OF(plain_versions)) {
    use_nvrtc(plain_versions[_i]);
    const char *text = includes_of("ctype.h inttypes.h math.h stdlib.h string.h time.h");
    for (size_t i = 0; i < COUNT_OF(constant_results); i++)
        text = format("%sconstexpr __device__ bool f%zu() { bool ok = false; %s return ok; }\n"
                      "static_assert(f%zu(), \"constant result %zu\");\n",
                      text, i, constant_results[i], i, i);
    for (size_t i = 0; i < COUNT_OF(results); i++)
        text = format(
            "%s__global__ void k%zu() { bool ok; %s\n"
            "if (ok) asm volatile(\"// right %zu.\"); else asm volatile(\"// wrong %zu.\"); }\n",
            text, i, results[i], i, i);
    const char *ptx = kiln_result_code(expect_quiet_in("-std=c++14", text), KILN_PTX, NULL);
    for (size_t i = 0; i < COUNT_OF(results); i++)
        ck_assert_msg(strstr(ptx, format("right %zu.", i)) && !strstr(ptx, format("wrong %zu.", i)),
                      "%s", results[i]);
}
END_TEST

TEST(a_macro_shows_all_of_libcudacxx_in_std) {
    const char *text = "#include <cstdint>\n#include <cuda/std/limits>\n"
                       "static_assert(std::numeric_limits<int>::digits == 31);\n";
    expect_quiet_in("-DKILN_STD_USING_DIRECTIVE", text);
}
END_TEST

/* Each compiled with Kiln's first release. */
TEST_EACH(a_source_may_rely_on_libcudacxx_being_in_std, 2) {
    static const char *const preambles[] = {
        "#include <cstdint>\n#include <cuda/std/ratio>\nconst int n = std::kilo::num;",
        "#include <cstdint>\n#include <cuda/std/ratio>\nusing namespace std;\n"
        "const int n = ratio<1000>::num;",
        "#include <cstdint>\n#include <cuda/std/ratio>\nconst int n = std::ratio<1000>::num;",
        "#include <stdio.h>\ntypedef int FILE;\nconst FILE n = 1000;",
    };
    struct test_job job = {.toolkit_headers = true, .settings = _i ? &always_in_process : NULL};
    for (size_t i = 0; i < COUNT_OF(preambles); i++) {
        job.text = kernel_storing(preambles[i], "n");
        ck_assert_int_eq(stored_value(compile(&job)), 1000);
    }
    /* With the using-directive, the call of abs would be an error too. */
    job.text = "#include <cstdlib>\nusing namespace std;\n"
               "__global__ void k(int *p) { *p = abs(*p) + std::absent; }";
    assert_contains(kiln_result_log(compile(&job)), "1 error detected");
}
END_TEST

TEST_SPLIT(thrusts_complex_numbers_need_no_other_include, 0, 2 * COUNT_OF(versions)) {
    use_nvrtc(versions[_i / 2]);
    struct test_job job = {
        .text = kernel_storing("#include <thrust/complex.h>", "sizeof(thrust::complex<float>)"),
        .toolkit_headers = true,
        .settings = _i % 2 ? &always_in_process : NULL};
    ck_assert_int_eq(stored_value(compile(&job)), 8);
}
END_TEST

TEST(a_programs_own_c_function_is_preferred) {
    const char *own = "#include <string.h>\n"
                      "__device__ constexpr size_t strlen(const char *) { return 7; }";
    struct test_job job = {.text = kernel_storing(own, "strlen(\"a\")")};
    expect_value(&job, KILN_MISS, 7);
}
END_TEST

TEST(host_code_is_left_out_also_with_a_precompiled_header) {
    const char *shared = "#include <cuda.h>\nint host_count = 1;\nint host_call() { return 2; }";
    struct test_job job = {.text = kernel_storing(shared, "1"), .toolkit_headers = true};
    expect_value(&job, KILN_MISS, 1);
    job.text = kernel_storing(shared, "2");
    const kiln_result *result = expect(&job, KILN_MISS);
    ck_assert_int_eq(kiln_result_pch(result), KILN_PCH_USED);
    ck_assert_int_eq(stored_value(result), 2);

    static const char *const names[] = {"host_count", "host_call"}, *const ends[] = {"", "()"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        job.text =
            format("%s\n__global__ void k(int *p) { *p = %s%s; }\n", shared, names[i], ends[i]);
        result = expect(&job, KILN_MISS);
        ck_assert_int_ne(kiln_result_nvrtc_status(result), 0);
        assert_contains(kiln_result_log(result), names[i]);
    }
}
END_TEST

#define PROBE "#if __has_include(<cstdint>)\n#define VALUE 1\n#else\n#define VALUE 2\n#endif"

TEST_EACH(a_source_that_compiles_without_them_cannot_tell, 2) {
    setenv("KILN_PCH", _i ? "1" : "0", 1);
    put_file("h.h", "");
    /* The first needs them after its leading directives, which the second shares. */
    const char *text = kernel_storing("#include \"h.h\"\n" PROBE, "VALUE");
    struct test_job job = {.text = format("%s#include <cstdint>\n", text), .toolkit_headers = true};
    expect_value(&job, KILN_MISS, 1);
    job.text = text;
    expect_value(&job, KILN_MISS, 2);
    assert_equals_nvrtc(&job, expect(&job, KILN_HIT));
    job.text = "#include <filesystem>\n";
    assert_equals_nvrtc(&job, expect(&job, KILN_MISS));
}
END_TEST

TEST(a_precompiled_header_does_not_lend_them_to_a_source_that_asks_for_none) {
    put_file(
        "h.h",
        "#if __has_include(<climits>)\n#include <climits>\n#endif\nconst int bits = CHAR_BIT;\n");
    const char *text = kernel_storing("#include \"h.h\"", "bits");
    struct test_job job = {.text = format("%s#include <climits>\n", text), .toolkit_headers = true};
    expect_value(&job, KILN_MISS, 8);
    job.text = text;
    assert_equals_nvrtc(&job, expect(&job, KILN_MISS));
}
END_TEST

TEST(a_toolkit_without_libcudacxx_is_named) {
    use_nvrtc(NVRTC_12_0);
    struct test_job job = {.text = "#include <tuple>\n", .toolkit_headers = true};
    assert_contains(kiln_result_log(expect(&job, KILN_MISS)), "install CCCL");
}
END_TEST

TEST(the_users_own_header_wins_even_when_it_comes_later) {
    struct test_job job = {.options = {"-Iinc"}, .toolkit_headers = true};
    job.text = kernel_storing("#include <climits>", "CHAR_BIT");
    expect_value(&job, KILN_MISS, 8);
    expect_value(&job, KILN_HIT, 8);
    job.text = kernel_storing("#include <climits>", "CHAR_BIT + 1");
    const kiln_result *second = expect(&job, KILN_MISS);
    ck_assert_int_eq(kiln_result_pch(second), KILN_PCH_USED);
    put_file("inc/climits", "#define CHAR_BIT 30\n");
    expect_value(&job, KILN_MISS, 31);
}
END_TEST

TEST(the_headers_can_be_turned_off) {
    put_file("k.cu", "#include <stdbool.h>\n");
    ck_assert_int_eq(RUN(KILN, "compile", "k.cu").status, 0);
    ck_assert_int_eq(RUN(KILN, "compile", "k.cu", "--no-std-headers").status, 1);
    setenv("KILN_STD_HEADERS", "off", 1);
    struct test_job job = {.text = "#include <stdbool.h>\n"};
    assert_equals_nvrtc(&job, expect(&job, KILN_MISS));
}
END_TEST
