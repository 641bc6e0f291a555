/* Where a precompiled header ends, and what is deferred until after it. */
#include "tests/system/compile/pch_helpers.h"

#define RELEASES_WITH_PCH (NVRTC_VERSIONS - NVRTC_12_9)
#define TEST_ON_RELEASES(name) TEST_SPLIT(name, 1, RELEASES_WITH_PCH)
#define WITH_OPTION(option) ((struct test_job){.options = {option}})

static void begin(int round) {
    use_nvrtc(NVRTC_12_9 + round);
    put_file("v.h", format("#pragma once\n/* N W %s */\n#define TWICE(N) (2 * N)\n#define V 1\n",
                           repeat('.', 2000)));
}

TEST_ON_RELEASES(a_macro_that_no_header_reads_may_change) {
    begin(_i);
    expect_pch(WITH_OPTION("-DBLOCK=1"), INCLUDE_V, "BLOCK", KILN_PCH_MADE);
    expect_pch(WITH_OPTION("-DBLOCK=2"), INCLUDE_V, "BLOCK + __LINE__", KILN_PCH_USED);
    expect_pch(WITH_OPTION("-DBLOCK"), INCLUDE_V, "BLOCK", KILN_PCH_USED);
    expect_pch(PLAIN, "#define BLOCK(x) \\\n x\n" INCLUDE_V, "BLOCK(__LINE__)", KILN_PCH_USED);
    expect_pch(PLAIN, INCLUDE_V "\nconstexpr int BLOCK = 5;", "BLOCK", KILN_PCH_USED);
    const char *with_default = "#ifndef BLOCK\n#define BLOCK 9\n#endif\n" INCLUDE_V;
    expect_pch(((struct test_job){.options = {"-D", "BLOCK=6/2"}}), with_default, "BLOCK",
               KILN_PCH_USED);
    expect_pch(PLAIN, with_default, "BLOCK", KILN_PCH_USED);
    expect_pch(WITH_OPTION("--maxrregcount=40"), INCLUDE_V, "V", KILN_PCH_USED);
}

TEST(a_second_definition_keeps_its_warning) {
    put_file("v.h", "#pragma nv_diag_suppress 47\n");
    expect_pch(PLAIN, "#define ITEMS 1\n" INCLUDE_V, "ITEMS", KILN_PCH_MADE);
    const char *twice = "#define ITEMS 1\n#define ITEMS 2\n" INCLUDE_V;
    assert_contains(kiln_result_log(compile_anew(PLAIN, twice, "ITEMS")), "redefinition");
}

TEST(one_mistake_does_not_end_a_sweep) {
    begin(0);
    expect_pch(WITH_OPTION("-DBLOCK=1"), INCLUDE_V, "BLOCK", KILN_PCH_MADE);
    expect_no_pch(WITH_OPTION("-DBLOCK=2"), INCLUDE_V "\n#define BLOCK 9", "BLOCK",
                  "could not be shown");
    expect_pch(WITH_OPTION("-DBLOCK=3"), INCLUDE_V, "BLOCK", KILN_PCH_USED);
    expect_no_pch(WITH_OPTION("--define-macro BLOCK=4"), INCLUDE_V, "BLOCK", "");
    expect_pch(WITH_OPTION("-DBLOCK=5"), INCLUDE_V, "BLOCK", KILN_PCH_USED);
}

TEST_ON_RELEASES(packing_holds_after_the_headers) {
    use_nvrtc(NVRTC_13_5 - _i);
    put_file("v.h", "#define DO(x) _Pragma(#x)\n#pragma pack(push, 2)\nDO(pack(push, 1))\n");
    const char *start = INCLUDE_V "\n%s\nstruct S { char c; int i; };";
    expect_pch(PLAIN, format(start, ""), "sizeof(S)", KILN_PCH_MADE);
    expect_pch(PLAIN, format(start, ""), "sizeof(S)", KILN_PCH_USED);
    expect_pch(PLAIN, format(start, "#pragma pack(pop)"), "sizeof(S)", KILN_PCH_USED);
}

TEST(a_header_may_define_inline) {
    put_file("v.h", "#define inline\n");
    for (int i = 0; i < 3; i++) compile_anew(WITH_OPTION("-dlto"), INCLUDE_V, "1");
}

TEST(a_line_of_a_header_is_not_taken_for_one_of_the_prelude) {
    put_file("v.h", "struct [[deprecated]] old {}; __device__ void f(int), f(long);\n"
                    "template <class T> __device__ void g(T t) { f(t); }\n");
    const char *start = INCLUDE_V "\n__device__ void h() { g(1.0); }";
    expect_pch((struct test_job){.name = "a.cu"}, start, "1", KILN_PCH_MADE);
    expect_pch((struct test_job){.name = "b.cu"}, start, "1", KILN_PCH_USED);
}

TEST_ON_RELEASES(a_typedef_that_no_later_header_names_may_change) {
    begin(_i);
    put_file("early.h", "template <class W> struct box { W w; };\n");
    const char *start = "#include \"early.h\"\n%s\n" INCLUDE_V;
    expect_pch(PLAIN, format(start, "typedef char W;"), "sizeof(box<W>)", KILN_PCH_MADE);
    expect_pch(PLAIN, format(start, "using W = double;"), "sizeof(box<W>)", KILN_PCH_USED);
}

/* Each header means something else without the definition before it. The first of them are found
 * before the compile, and the rest only by a trap or in a header that was not foreseen. */
static const struct {
    const char *definition, *header;
} readers[] = {
    {"#define NAME %d", "#ifdef NAME\nconstexpr int V = 7;\n#endif\n"},
    {"#define NAME %d", "#define CAT(a, b) a##b\nconstexpr int V = CAT(NA, ME);\n"},
    {"typedef %s NAME;", "#define CAT(a, b) a##b\n"
                         "__device__ void g(int(CAT(NA, ME)));\n"
                         "constexpr int V = sizeof(CAT(NA, ME));\n"},
    {"#define NAME %d", "#define NEXT \"next.h\"\n#include NEXT\n"},
    {"#define NAME %d", "#define HAS(a) defined(NA##a)\n#if HAS(ME)\n#define V 7\n#endif\n"},
    {"#define NAME %d", "#undef NAME\n#define NAME 9\n#define V NAME\n"},
    {"#define NAME %d", "#pragma nv_diag_suppress 7, 54, 55, 75\n#define S(x) #x\n"
                        "#define T(x) S(x)\n#define CAT(a, b) a##b\n"
                        "constexpr int V = sizeof T(CAT(NA, ME));\n"},
    {"typedef %s NAME;", "#define char long\n#define short long\n#define V sizeof(NAME##S)\n"},
};

TEST_SPLIT(what_a_header_reads_stays_before_it, 4, COUNT_OF(readers) * RELEASES_WITH_PCH) {
    use_nvrtc(NVRTC_12_9 + _i / (int)COUNT_OF(readers));
    const char *definition = readers[(size_t)_i % COUNT_OF(readers)].definition;
    put_file("v.h", readers[(size_t)_i % COUNT_OF(readers)].header);
    put_file("next.h", "#ifdef NAME\n#define V 7\n#else\n#define V 8\n#endif\n");
    const kiln_result *result = NULL;
    for (int i = 0; i < 4; i++) {
        const char *line = *definition == '#' ? format(definition, i ? 100 : 2)
                                              : format(definition, i ? "short" : "char");
        result = compile_anew(PLAIN, format("%s\n" INCLUDE_V, line), "V + sizeof(NAME)");
    }
    ck_assert_int_eq(kiln_result_pch(result), KILN_PCH_USED);
}

TEST(a_macro_that_the_built_in_header_reads_stays_before_it) {
    begin(0);
    const char *start = INCLUDE_V "\n__global__ void check(int *p) { assert(*p); }";
    expect_pch(WITH_OPTION("-DNDEBUG"), start, "V", KILN_PCH_MADE);
    expect_pch(PLAIN, start, "V", KILN_PCH_MADE);
}

TEST_ON_RELEASES(a_typedef_stays_in_the_scope_that_a_header_opened) {
    begin(_i);
    put_file("open.h", "namespace inner {\n");
    put_file("close.h", "}\n");
    for (int i = 0; i < 2; i++)
        compile_anew(PLAIN, "#include \"open.h\"\ntypedef char W;\n#include \"close.h\"",
                     "sizeof(inner::W)");
}

TEST_ON_RELEASES(unchanged_code_before_the_includes_is_precompiled) {
    begin(_i);
    put_file("user.h", "struct user { pair p; };\n");
    const char *start =
        "struct pair { int a[__LINE__]; };\nconstexpr __device__ int f() { return 3; }\n"
        "#include \"user.h\"";
    expect_pch(PLAIN, start, "sizeof(user)", KILN_PCH_MADE);
    expect_pch(PLAIN, start, "sizeof(user) + f()", KILN_PCH_USED);
    expect_pch(PLAIN, format("\n%s", start), "sizeof(user)", KILN_PCH_MADE);

    const char *unused = "\nstatic __device__ int idle;\n" INCLUDE_V;
    const kiln_result *result = compile_anew(PLAIN, unused, "V");
    assert_contains(kiln_result_log(result), "\"idle\"");
    assert_no_pch(result, "line 2 cannot be precompiled");
}

TEST(an_alias_is_shared_between_programs_unless_it_uses_a_macro) {
    begin(0);
    put_file("size.h", "#define SIZE sizeof __FILE__\nstruct tag;\n");
    struct test_job a = {.name = "a.cu"}, b = {.name = "longer.cu"};
    const char *start = "#include \"size.h\"\ntypedef %s;\n" INCLUDE_V;
    expect_pch(a, format(start, "tag *T"), "sizeof(T)", KILN_PCH_MADE);
    expect_pch(b, format(start, "tag *T"), "sizeof(T)", KILN_PCH_USED);
    expect_pch(a, format(start, "char T[SIZE]"), "sizeof(T)", KILN_PCH_MADE);
    expect_pch(b, format(start, "char T[SIZE]"), "sizeof(T)", KILN_PCH_MADE);
    for (int i = 0; i < 2; i++)
        compile_anew(
            a, format("%s%s", repeat('\n', (size_t)i), format(start, "char T[__builtin_LINE()]")),
            "sizeof(T)");
    expect_pch(a, "struct S { int a; };\n" INCLUDE_V, "sizeof(S)", KILN_PCH_MADE);
    expect_pch(b, "struct S { int a; };\n" INCLUDE_V, "sizeof(S)", KILN_PCH_USED);
}

/* Internal symbols are named after the header's variable. */
TEST_ON_RELEASES(a_source_may_be_only_includes) {
    begin(_i);
    put_file("k.h", "__device__ int version = 1;\n"
                    "namespace { template <int N> __global__ void k(int *p) { *p = N; } }\n");
    for (int i = 0; i < 2; i++) {
        struct test_job job = {.text = "#include \"k.h\"", .expressions = {format("k<%d>", i)}};
        const kiln_result *result = expect(&job, KILN_MISS);
        assert_equals_nvrtc(&job, result);
        ck_assert_int_eq(kiln_result_pch(result), i ? KILN_PCH_USED : KILN_PCH_MADE);
    }
}

TEST_ON_RELEASES(line_markers_and_errors_may_follow_the_includes) {
    begin(_i);
    expect_pch(PLAIN, INCLUDE_V "\n# 7 \"made.py\"", "undeclared", KILN_PCH_MADE);
    expect_pch(PLAIN, INCLUDE_V "\n#line 70", "__LINE__", KILN_PCH_USED);
    expect_pch(PLAIN, INCLUDE_V "\n# 1 \"other.py\"", "V V", KILN_PCH_USED);
}

TEST(a_late_warning_quotes_its_line_after_nested_line_markers) {
    begin(0);
    put_file("w.h", "");
    const char *start = "#include \"w.h\"\n# 1 \"in.h\" 1\n# 7 \"out.cu\" 2\n" INCLUDE_V
                        "\ntemplate <class T> __device__ void late() { int idle; }"
                        "\n__global__ void use() { late<int>(); }";
    const kiln_result *result = compile_anew(PLAIN, start, "V");
    assert_contains(kiln_result_log(result), "{ int idle; }");
    assert_no_pch(result, "line marker");
}

TEST(an_error_in_a_header_is_reported_as_it_is) {
    put_file("v.h", "#define V 1\nint broken = undeclared;\n");
    expect_no_pch(WITH_OPTION("-DBLOCK=1"), INCLUDE_V, "V", "failed before the end");
    put_file("v.h", "#include \"missing.h\"\n");
    expect_no_pch(PLAIN, "#define BLOCK 1\n" INCLUDE_V, "V", "failed before the end");
    put_file("v.h", "#define V 1\n");
    expect_pch(PLAIN, INCLUDE_V, "V", KILN_PCH_MADE);
}

TEST_ON_RELEASES(a_diagnostic_names_the_prelude_of_its_own_program) {
    begin(_i);
    const char *start = "%s#define V 2\n#undef V\ntypedef int *T;\n" INCLUDE_V "\ntypedef char *T;";
    expect_pch(PLAIN, format(start, ""), "V", KILN_PCH_MADE);
    expect_pch(PLAIN, format(start, ""), "V", KILN_PCH_USED);
    expect_no_pch(PLAIN, format(start, "\n\n"), "V", "name or lines");
}

TEST_ON_RELEASES(a_small_in_memory_header_after_the_others_may_change) {
    begin(_i);
    for (int i = 0; i < 2; i++) {
        struct test_job job = {.headers = {{"op.h", format("#define OP %d\n", i)}}};
        expect_pch(job, INCLUDE_V "\n#include <op.h>", "OP", i ? KILN_PCH_USED : KILN_PCH_MADE);
    }
}

TEST(a_light_last_header_is_left_out_once_it_has_varied) {
    static const kiln_pch expected[] = {KILN_PCH_MADE, KILN_PCH_MADE, KILN_PCH_USED};
    begin(0);
    for (int i = 0; i < 3; i++) {
        put_file("last.h", format("#define LAST %d\n", i));
        expect_pch(PLAIN, INCLUDE_V "\n#include \"last.h\"", "LAST", expected[i]);
    }
    put_file("w.h", format("/* %s */\n", repeat('.', 2000)));
    put_file("reader.h", "constexpr int read = BLOCK;\n");
    for (int i = 0; i < 3; i++)
        expect_pch(WITH_OPTION(format("-DBLOCK=%d", i)), "#include \"w.h\"\n#include \"reader.h\"",
                   "read", expected[i]);
}

TEST(a_heavy_header_after_a_precompiled_one_is_precompiled_too) {
    begin(0);
    put_file("heavy.h", format("/* %s */\n", repeat('.', 2000)));
    expect_pch(PLAIN, INCLUDE_V, "V", KILN_PCH_MADE);
    expect_pch(PLAIN, INCLUDE_V "\n#include \"heavy.h\"", "V", KILN_PCH_MADE);
}

TEST(a_source_without_headers_gets_one_when_its_options_come_again) {
    expect_no_pch(WITH_OPTION("-DBLOCK=1"), "", "BLOCK", "no headers");
    expect_pch(WITH_OPTION("-DBLOCK=2"), "", "BLOCK", KILN_PCH_MADE);
    expect_pch(WITH_OPTION("-DBLOCK=3"), "#define OTHER 1", "BLOCK + OTHER", KILN_PCH_USED);
}

TEST(a_source_that_includes_itself_sees_its_own_text) {
    begin(0);
    for (int i = 0; i < 2; i++) {
        struct test_job job = {.text = format("#undef SEEN\n" INCLUDE_V
                                              "\n#ifndef INNER\n#define INNER\n#define SEEN\n"
                                              "#include __FILE__\n#ifndef SEEN\n%s#endif\n#endif\n",
                                              kernel_storing("", format("%d", i)))};
        expect_value(&job, KILN_MISS, i);
    }
}

TEST(no_more_are_made_while_the_last_ones_lie_unused) {
    put_file("v.h", "constexpr int V = BLOCK;\n");
    expect_pch(WITH_OPTION("-DBLOCK=1"), INCLUDE_V, "V", KILN_PCH_MADE);
    expect_pch(WITH_OPTION("-DBLOCK=2"), INCLUDE_V, "V", KILN_PCH_MADE);
    expect_no_pch(WITH_OPTION("-DBLOCK=3"), INCLUDE_V, "V", "never used");
    expect_no_pch(WITH_OPTION("-DBLOCK=4"), INCLUDE_V, "V", "never used");
    ck_assert_uint_eq(find_pchs(NULL, 0), 2);
    expect_pch(WITH_OPTION("-DBLOCK=3"), INCLUDE_V, "V", KILN_PCH_MADE);
    expect_pch(WITH_OPTION("-DBLOCK=3"), INCLUDE_V, "V", KILN_PCH_USED);
}

TEST(unused_ones_count_across_options) {
    put_file("v.h", "");
    for (int i = 0; i < 7; i++)
        expect_pch(WITH_OPTION(format("-Idir%d", i)), INCLUDE_V, "1",
                   i < 6 ? KILN_PCH_MADE : KILN_PCH_NONE);
    expect_pch(WITH_OPTION("-Idir6"), INCLUDE_V, "1", KILN_PCH_MADE);
}

TEST(a_late_standard_header_shares_the_precompiled_header) {
    begin(0);
    struct test_job job = {.text = kernel_storing(INCLUDE_V, "V")};
    ck_assert_int_eq(kiln_result_pch(expect(&job, KILN_MISS)), KILN_PCH_MADE);
    job.text = kernel_storing(INCLUDE_V "\nnamespace n {}\n#include <stdbool.h>",
                              "V + __bool_true_false_are_defined");
    const kiln_result *result = expect(&job, KILN_MISS);
    ck_assert_int_eq(stored_value(result), 2);
    ck_assert_int_eq(kiln_result_pch(result), KILN_PCH_USED);
}
