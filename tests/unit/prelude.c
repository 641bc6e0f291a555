/* What Kiln reads in a source: its prelude, and the names that it mentions. */
#include "cache/source/prelude.h"

#include "cache/source/scan.h"
#include "tests/support/test.h"

/* A letter for each item: its kind, in capitals if it could be deferred. Then any obstacle's line.
 */
static const char *outline(const char *option, const char *source) {
    struct list_builder options = LIST_BUILDER_UP_TO(KIB);
    if (option) list_add(&options, option);
    struct compile_request request = {.options = list_built(&options), .source = source};
    struct prelude prelude = prelude_of(&request, true);
    const char *letters = "";
    for (size_t i = 0; i < prelude.count; i++) {
        const struct prelude_item *item = &prelude.items[i];
        letters = format("%s%c", letters, (item->name.size ? "DUIMTO" : "duimto")[item->kind]);
    }
    if (prelude.obstacle_line) letters = format("%s %u", letters, prelude.obstacle_line);
    prelude_free(&prelude);
    list_builder_free(&options);
    return letters;
}

#define INCLUDE "#include <a>\n"

TEST(a_prelude_ends_with_its_last_include) {
    static const char *const cases[][2] = {
        {"", ""},
        {"#define A\nint x;", ""},
        {"#include <a>", "i"},
        {INCLUDE "#define A\nint x;", "i"},
        {"// c\n/* #x\n */ # /**/ include \"a\" // d\r\n\n/* doc */ int x;", "i"},
        {"#define A \\\n int x;\n" INCLUDE, "Mi"},
        {"#include <a> /* x\nint y; */\n#define S \"/*\"\n" INCLUDE, "iMi"},
        {"#include <a> // \\\nint y;\n" INCLUDE, "ii"},
        {"#if A\n#define B\n#else\n#error don't\n#endif\n#ifdef B\n" INCLUDE "#endif\n", "oi"},
        {"#ifndef A\n#define A 1\n#endif\n#ifndef B\n#define B\n#undef C\n#endif\n" INCLUDE, "Moi"},
        {"#define _A\n#define CUDA_B\n#undef C\n#pragma once\n" INCLUDE, "mmooi"},
        {"typedef unsigned long long T;\nusing U = bool;\ntypedef T V;\n" INCLUDE, "TToi"},
        {"typedef float int T;\ntypedef int A; typedef int B;\n" INCLUDE, "ooi"},
        {"struct S {\n static int x; };\ntemplate <class T> struct U {};\n" INCLUDE, "ooi"},
        {"__device__ int f() {\n return 1'000; }\n" INCLUDE, "oi"},
        {"__constant__ int a[] = {1};\nextern \"C\" __global__ void k() {}\n" INCLUDE, "ooi"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ck_assert_msg(strcmp(outline(NULL, cases[i][0]), cases[i][1]) == 0, "%s gave %s",
                      cases[i][0], outline(NULL, cases[i][0]));
}

TEST(what_means_something_else_in_a_header_ends_the_prelude) {
    static const char *const obstacles[] = {
        "int x;",
        "__device__ const int a[] = {1};",
        "__device__ T a;",
        "extern \"C\" { static __device__ void f() {} }",
        "static __device__ void f() {}",
        "constexpr int n = 1;",
        "struct S {} s;",
        "namespace {}",
        "struct A { int a; } const x{1};",
        "struct A const x = {1};",
        "typedef int",
        "#line 9",
        "# 1 \"a.py\"",
        "#pragma nv_hdrstop",
        "#pragma unroll",
        "#define float double",
        "#if 1",
        "#endif",
        "%:define A",
        "#def\\\nine A",
        "/* a /* b */",
        "// a \\ ",
        "#define S R\"(a)\"",
        "_Pragma(\"once\")",
    };
    for (size_t i = 0; i < COUNT_OF(obstacles); i++) {
        const char *got = outline(NULL, format(INCLUDE "%s\n" INCLUDE, obstacles[i]));
        ck_assert_msg(strcmp(got, "i 2") == 0, "%s gave %s", obstacles[i], got);
    }
}

TEST(only_a_plain_macro_option_can_be_deferred) {
    static const char *const cases[][2] = {
        {"-DA", "D"},     {"-DA=1+2", "D"},    {"--define-macro=A=x", "D"},
        {"-UA", "u"},     {"-DA(x)=x", "d"},   {"-DA=\"s\"", "d"},
        {"-DA=1//", "d"}, {"-DA=1/2", "D"},    {"--define-macro A", "d"},
        {"-D_A", "d"},    {"-Dint=long", "d"}, {"-Ia", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ck_assert_str_eq(outline(cases[i][0], ""), cases[i][1]);
}

static uint64_t mentions(const char *text) {
    struct name_set names = {{slice_of_text("X"), slice_of_text("BLOCK")}, 2};
    return find_mentions(slice_of_text(text), &names);
}

TEST(a_mention_is_never_missed) {
    static const char *const texts[] = {
        "#ifdef BLOCK",
        "#undef BLO\\\nCK",
        "#pragma push_macro(\"BLOCK\")",
        "\"/*\" BLOCK",
        "#error don't BLOCK",
        "R\"(\" /*)\" BLOCK",
        "1'0; '/' /* */ BLOCK",
        "#define BLOCK(X) X",
        "#define F (BLOCK) 1",
        "#define F(BLOCK)\nBLOCK",
        "/* *\\\n/ BLOCK",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        ck_assert_msg(mentions(texts[i]) == 2, "%s", texts[i]);
    static const char *const unclear[] = {"#define HAS(x) defined(B##x)", "// \\ \nY", "// ?\?/\nY",
                                          "// a\rY"};
    for (size_t i = 0; i < COUNT_OF(unclear); i++)
        ck_assert_msg(mentions(unclear[i]) & MENTIONS_ANY_NAME, "%s", unclear[i]);
}

TEST(comments_parameters_and_longer_names_are_no_mentions) {
    ck_assert_uint_eq(mentions("// X \\\n X\n/* BLOCK */ BLOCKS X1 0X\n#define F(a, X) \\\n a X\n"
                               "#if defined(Y)\n"),
                      0);
}