/* The standard headers that Kiln offers. */
#include "tests/support/harness.h"

static const int versions[] = {NVRTC_DEFAULT, NVRTC_12_9, NVRTC_13_5};

static const struct {
    const char *header, *use;
} uses[] = {
    {"stdint.h", "static_assert(sizeof(int_fast8_t) && UINT_LEAST16_MAX == 65535 && SIZE_MAX > "
                 "INTPTR_MAX, \"\");"},
    {"cstdint", "static_assert(sizeof(std::uint64_t) == 8, \"\");"},
    {"stddef.h", "struct s { char a; max_align_t b; }; static_assert(offsetof(s, b) > 1, \"\");"},
    {"cstddef", "std::size_t a = sizeof(std::ptrdiff_t); *p = a;"},
    {"stdbool.h", "static_assert(__bool_true_false_are_defined, \"\");"},
    {"cstdbool", "static_assert(__bool_true_false_are_defined, \"\");"},
    {"limits.h", "static_assert(INT_MAX == 2147483647 && CHAR_BIT == 8, \"\");"},
    {"climits", "static_assert(LLONG_MIN < 0, \"\");"},
    {"float.h", "static_assert(FLT_MAX == 0x1.fffffep127f && FLT_MIN == 0x1p-126f && FLT_EPSILON "
                "== 0x1p-23f, \"\");"},
    {"cfloat", "static_assert(DBL_MAX == 0x1.fffffffffffffp1023 && DBL_MIN == 0x1p-1022 && "
               "DBL_EPSILON == 0x1p-52, \"\");"},
    {"math.h", "*p = sqrtf(*p) + isnan(*p) + fpclassify(*p) + M_PI + HUGE_VAL + NAN;"},
    {"cmath", "*p = std::sqrt(*p) + std::floor(*p) + std::fma(*p, *p, *p) + std::abs(*p) + "
              "std::round(3) + std::fmod(*p, 2.0) + std::nan(\"\");"},
    {"assert.h", "assert(p);"},
    {"cassert", "assert(p);"},
    {"stdio.h", "printf(\"%d\", EOF);"},
    {"cstdio", "std::printf(\"%f\", *p);"},
    {"limits", "static_assert(std::numeric_limits<short>::max() == 32767, \"\");"},
    {"type_traits",
     "static_assert(std::is_same<std::make_unsigned_t<int>, unsigned>::value, \"\");"},
    {"utility", "auto [a, b] = std::make_pair(1, 2); std::swap(a, b); *p = std::move(a);"},
    {"tuple", "auto [a, b] = std::tuple<int, float>(1, 2); *p = a + b + "
              "std::tuple_size<std::tuple<>>::value;"},
    {"array", "constexpr std::array<int, 2> a{1, 2}; static_assert(std::get<1>(a) == 2, \"\");"},
    {"complex", "*p = std::abs(std::exp(std::complex<float>(p[0], p[1])));"},
};

static void expect_quiet(const char *text) {
    struct test_job job = {.text = text, .toolkit_headers = true, .arch = "compute_80"};
    const kiln_result *result = expect(&job, KILN_MISS);
    ck_assert_msg(kiln_result_nvrtc_status(result) == 0 && !*kiln_result_log(result),
                  "%.300s%.1000s", text, kiln_result_log(result));
}

static const char *kernel_using(size_t index) {
    return format("#include <%s>\n__global__ void k%zu(float *p) { %s }\n", uses[index].header,
                  index, uses[index].use);
}

/* Under the sanitizers, the next test is enough: it has Kiln serve the same headers. */
TEST_WITHOUT_SANITIZERS(each_header_works_alone) {
    setenv("KILN_PCH", "0", 1);
    for (size_t i = 0; i < COUNT_OF(uses); i++) expect_quiet(kernel_using(i));
}
END_TEST

TEST_SPLIT(all_headers_work_together_and_with_the_toolkits, 1, COUNT_OF(versions)) {
    use_nvrtc(versions[_i]);
    setenv("KILN_PCH", "0", 1);
    const char *forward = "", *backward = "#include <cuda_fp16.h>\n#include <cuda/std/limits>\n";
    for (size_t i = 0; i < COUNT_OF(uses); i++) {
        forward = format("%s%s", forward, kernel_using(i));
        backward = format("%s%s", backward, kernel_using(COUNT_OF(uses) - 1 - i));
    }
    expect_quiet(format("%s#include <cuda/std/atomic>\n", forward));
    expect_quiet(backward);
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
    job.text = "#include <vector>\n";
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
    struct test_job job = {.text = "#include <stdint.h>\n", .toolkit_headers = true};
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
