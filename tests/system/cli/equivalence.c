/* Which results `verify --recompile` and `warm` take for the same, on what NVRTC really gives. */
#include "client/cli/equivalence/equivalence.h"
#include "tests/system/cache_helpers.h"

/* This source has every kind of name that NVRTC makes up, and no external definition to name them
 * after. */
#define INTERNAL_NAMES                                                                      \
    "namespace { __device__ int a, b; struct pair { int first; const float *second; }; }\n" \
    "static __device__ __noinline__ int twice(pair p) { return p.first + *p.second; }\n"    \
    "namespace { template <int N> __global__ void k(int *p, int (*f)(int)) {\n"             \
    "    int local[3] = {1, 2, p[0]};\n"                                                    \
    "    assert(p[1]);\n"                                                                   \
    "    if (p[2]) printf(\"one\");\n"                                                      \
    "    if (p[3]) printf(\"two\");\n"                                                      \
    "    *p = f(a++) + N * b++ + twice({local[*p], (float *)p});\n"                         \
    "} }\n"

struct texts {
    const char *ptx, *log, *lowered;
};

/* Compiles in a new worker, and so with another process id. */
static struct texts compile_afresh(const char *text, const char *option, const char *expression) {
    static int caches;
    use_cache(format("cache%d", caches++));
    struct test_job job = {
        .text = text, .options = {"-Xptxas=-v", option}, .expressions = {expression}};
    const kiln_result *result = expect(&job, KILN_MISS);
    ck_assert_msg(kiln_result_nvrtc_status(result) == 0, "%s", kiln_result_log(result));
    return (struct texts){kiln_result_code(result, KILN_PTX, NULL), kiln_result_log(result),
                          expression ? kiln_result_lowered(result, 0) : ""};
}

static struct outputs outputs_of(struct texts texts, struct list_builder *names) {
    list_add(names, texts.lowered);
    struct outputs outputs = {.log = texts.log, .lowered = list_built(names)};
    outputs.code[CODE_PTX] = (struct slice){(const uint8_t *)texts.ptx, strlen(texts.ptx) + 1};
    return outputs;
}

/* "identical", "equivalent", or the part that differs. */
static const char *verdict_on(struct texts a, struct texts b) {
    struct list_builder names[2] = {LIST_BUILDER_UP_TO(MIB), LIST_BUILDER_UP_TO(MIB)};
    struct outputs first = outputs_of(a, &names[0]), second = outputs_of(b, &names[1]);
    const char *part;
    enum equivalence equivalence = equivalence_of(&first, &second, &part);
    list_builder_free(&names[0]);
    list_builder_free(&names[1]);
    if (equivalence == EQUIVALENCE_DIFFERENT) return part;
    return equivalence == EQUIVALENCE_IDENTICAL ? "identical" : "equivalent";
}

static const char *replace_first(const char *text, const char *old, const char *new) {
    const char *at = strstr(text, old);
    ck_assert_msg(at, "there is no \"%s\"", old);
    return format("%.*s%s%s", (int)(at - text), text, new, at + strlen(old));
}

static const char *const debug_options[] = {"-w", "-lineinfo", "-G"};

TEST_EACH(two_compiles_of_one_source_are_equivalent, NVRTC_VERSIONS) {
    use_nvrtc(_i);
    for (size_t i = 0; i < COUNT_OF(debug_options); i++) {
        struct texts first = compile_afresh(INTERNAL_NAMES, debug_options[i], "k<1>");
        struct texts second = compile_afresh(INTERNAL_NAMES, debug_options[i], "k<1>");
        ck_assert_str_ne(first.lowered, second.lowered);
        ck_assert_str_eq(verdict_on(first, second), "equivalent");
        ck_assert_str_eq(verdict_on(first, first), "identical");
    }
}

/* On one line, so that the debug information gives each the same place. Internal names hold the
 * name of the first definition, so that one stays first. */
#define GLOBALS(first, second)                \
    "__device__ int anchor = 1;" first second \
    "\nextern \"C\" __global__ void k() { printf(x::s, y::s, *x::p, *y::p); }\n"
#define IN_X "namespace x { __device__ const char *s = \"one\"; __device__ const int *p; }"
#define IN_Y "namespace y { __device__ const char *s = \"two\"; __device__ float *p; }"

TEST_EACH(the_order_of_globals_does_not_count, NVRTC_VERSIONS) {
    use_nvrtc(_i);
    for (size_t i = 0; i < COUNT_OF(debug_options); i++) {
        struct texts first = compile_afresh(GLOBALS(IN_X, IN_Y), debug_options[i], NULL);
        struct texts second = compile_afresh(GLOBALS(IN_Y, IN_X), debug_options[i], NULL);
        ck_assert(!text_equals(first.ptx, second.ptx));
        ck_assert_str_eq(verdict_on(first, second), "equivalent");
    }
}

/* Each edit changes only digits of a name that NVRTC made up, or only the debug information. */
static const struct {
    const char *option, *old, *new;
} source_changes[] = {
    {"-w", "f(a++) + N * b++", "f(b++) + N * a++"},
    {"-w", "if (p[2]) printf(\"one\");\n    if (p[3]) printf(\"two\");",
     "if (p[2]) printf(\"two\");\n    if (p[3]) printf(\"one\");"},
    {"-G", "int local[3] =", "unsigned local[3] ="},
    {"-G", "struct pair { int first;", "struct pair { public: const int first;"},
};

TEST_EACH(code_that_means_something_else_is_different, COUNT_OF(source_changes)) {
    const char *option = source_changes[_i].option;
    const char *changed =
        replace_first(INTERNAL_NAMES, source_changes[_i].old, source_changes[_i].new);
    struct texts first = compile_afresh(INTERNAL_NAMES, option, "k<1>");
    struct texts second = compile_afresh(changed, option, "k<1>");
    second.log = first.log;
    ck_assert_str_eq(verdict_on(first, second), "PTX");
}

TEST(another_template_argument_is_another_lowered_name) {
    ck_assert_str_eq(verdict_on(compile_afresh(INTERNAL_NAMES, "-w", "k<1>"),
                                compile_afresh(INTERNAL_NAMES, "-w", "k<2>")),
                     "lowered names");
}

#define ENTRY(body) ".entry k() {\n" body "\n}\n"
#define BLOCKS(first, second) first ": st.u32 [%rd1], 1;\n" second ": ret;"
#define STRINGS(first, second) ".global .b8 " first "[1] = {1};\n.global .b8 " second "[1] = {2};\n"
#define EQUAL_ARRAYS ".global .b8 __unnamed_1[1];\n.global .b8 __unnamed_2[1];\n"
#define INTERNAL(length, process) \
    "_ZN" length "_GLOBAL__N__00000000_4_a_cu_e51bca4d_" process "1kEv"

/* A variable with an internal name, and then its type, whose offset depends on that name. */
#define DEBUG_INFO(size, process, type_offset)                                        \
    ".section .debug_abbrev {\n.b8 1,17,1,0,0,2,52,0,3,8,73,19,0,0,3,36,0,0,0,0\n}\n" \
    ".section .debug_info {\n.b32 " size "\n.b8 2,0\n.b32 .debug_abbrev\n.b8 8,1,2\n" \
    ".b8 95,73,78,84,69,82,78,65,76,95,48,48,48,48,48,48,48,48,95,49,95,97,95\n"      \
    ".b8 48,48,48,48,48,48,48,48,95," process ",0\n.b32 " type_offset "\n.b8 3,0\n}\n"

static const struct {
    const char *first, *second, *verdict;
} modules[] = {
    {ENTRY("bra $L__BB0_2;" BLOCKS("$L__BB0_2", "$L__BB0_3")),
     ENTRY("bra $L__BB0_3;" BLOCKS("$L__BB0_2", "$L__BB0_3")), "PTX"},
    {ENTRY("bra $L__BB0_2;" BLOCKS("$L__BB0_2", "$L__BB0_3")),
     ENTRY("bra $L__BB7_3;" BLOCKS("$L__BB7_3", "$L__BB7_12")), "equivalent"},
    {STRINGS("$str", "$str$1") ENTRY("mov %rd1, $str;"),
     STRINGS("$str", "$str$1") ENTRY("mov %rd1, $str$1;"), "PTX"},
    {STRINGS("$str", "$str$1") ENTRY("mov %rd1, $str;"),
     STRINGS("$str$1", "$str") ENTRY("mov %rd1, $str$1;"), "equivalent"},
    {EQUAL_ARRAYS ENTRY("st [__unnamed_1], 1; ld %r1, [__unnamed_1];"),
     EQUAL_ARRAYS ENTRY("st [__unnamed_1], 1; ld %r1, [__unnamed_2];"), "PTX"},
    {EQUAL_ARRAYS ENTRY("st [__unnamed_1], 1; ld %r1, [__unnamed_2];"),
     EQUAL_ARRAYS ENTRY("st [__unnamed_2], 1; ld %r1, [__unnamed_1];"), "equivalent"},
    {ENTRY("prototype_4 : .callprototype ()_ (); call %rd1, (), prototype_4; // callseq 4"),
     ENTRY("prototype_9 : .callprototype ()_ (); call %rd1, (), prototype_9; // callseq 9"),
     "equivalent"},
    {".visible .entry prototype_1() {}", ".visible .entry prototype_2() {}", "PTX"},
    {".global .u32 my_INTERNAL_a;", ".global .u32 my_INTERNAL_b;", "PTX"},
    {".global .u32 " INTERNAL("41", "9999") ";", ".global .u32 " INTERNAL("42", "10000") ";",
     "equivalent"},
    {DEBUG_INFO("49", "57", "51"), DEBUG_INFO("50", "49,48", "52"), "equivalent"},
    {DEBUG_INFO("49", "57", "51"), DEBUG_INFO("49", "57", "12"), "PTX"},
    {".section .debug_info {\n.b8 1\n}", ".section .debug_info {\n.b8 2\n}", "PTX"},
    {".section .debug_str {\n$L__info_string0:\n.b8 97,0\n}",
     ".section .debug_str {\n$L__info_string0:\n.b8 98,0\n}", "PTX"},
    {".address_size 64\n", ".address_size 32\n", "PTX"},
    {".file 1 \"src//a.cu\"\n", ".file 1 \"src//b.cu\"\n", "PTX"},
    {ENTRY(".loc 1 12 3"), ENTRY(".loc 1 1 23"), "PTX"},
    {".entry a() .pragma \"nounroll\"; { exit; }\n.entry b() .pragma \"nounroll\"; { trap; }",
     ".entry a() .pragma \"nounroll\"; { trap; }\n.entry b() .pragma \"nounroll\"; { exit; }",
     "PTX"},
};

TEST(names_must_match_one_to_one_and_all_else_exactly) {
    for (size_t i = 0; i < COUNT_OF(modules); i++) {
        const char *verdict = verdict_on((struct texts){modules[i].first, "", ""},
                                         (struct texts){modules[i].second, "", ""});
        ck_assert_msg(text_equals(verdict, modules[i].verdict), "pair %zu: %s", i, verdict);
    }
}

static const struct {
    const char *first, *second, *verdict;
} logs[] = {
    {"ptxas info    : Compile time = 3.6 ms\n", "ptxas info    : Compile time = 12.1 ms\n",
     "equivalent"},
    {"warning: Compile time check 1\n", "warning: Compile time check 2\n", "log"},
    {"inc//a.h(1): warning\n", "inc//a.h(2): warning\n", "log"},
    {"  int a;\n  int b;\n", "  int b;\n  int a;\n", "log"},
    {"  f(a, b);\n    ^\n", "  f(a, b);\n       ^\n", "log"},
};

TEST(a_log_may_differ_only_in_its_timings) {
    for (size_t i = 0; i < COUNT_OF(logs); i++) {
        const char *verdict = verdict_on((struct texts){"", logs[i].first, ""},
                                         (struct texts){"", logs[i].second, ""});
        ck_assert_msg(text_equals(verdict, logs[i].verdict), "pair %zu: %s", i, verdict);
    }
}
