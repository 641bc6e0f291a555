#include "base/common.h"
#include "tests/system/compile/generator_tables.h"

/* Rows leave out the fields that they do not need. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

/* In a definition, ` is one of the kind's values. */
TABLE(numbers, "1", "2", "3", "@", "@", "@", "@", "0x@", "(@ + 1)");
TABLE(types, "int", "float", "double", "short", "unsigned", "char", "long long", "unsigned char",
      "unsigned long", "signed short int", "bool");

TABLE(object_definitions, "-DPAR$=`", "-DPAR$=`", "-DPAR$=`", "--define-macro=PAR$=`", "-DPAR$",
      "#define PAR$ `", "#define PAR$ `", "#define PAR$ `", "#define PAR$ ` // comment",
      " #  define\tPAR$  `\r", "#define PAR$ \\\n `", "#define PAR$ /* two\n lines */ `",
      "/* comment */ #define PAR$ `", "#undef PAR$\n#define PAR$ `");

TABLE(odd_object_definitions, "-D PAR$=`", "-DPAR$=", "-UPAR$", "-DPAR$=`//comment",
      "-DPAR$=__LINE__+`", "-DPAR$=sizeof(\"a b\")+`", "#define PAR$", "#undef PAR$",
      "%:define PAR$ `", "#def\\\nine PA\\\nR$ `", "#define PAR$ \\\r\n `",
      "#define PAR$ (__LINE__ + `)", "#define PAR$ (LAST + `)",
      "#define PAR$ (sizeof __FILE__ + `)", "#define PAR$ sizeof \"/* `\"",
      "#define PAR$ ` /* inc/*.h */", "#ifndef PAR$\n#define PAR$ `\n#endif",
      "#define PAR$ 0\n#define PAR$ `", "#define PAR$ 0\n#undef PAR$\n#define PAR$ `",
      "#define PAR$ `\n#undef PAR$", "#ifdef LAST\n#define PAR$ `\n#else\n#define PAR$ 0\n#endif",
      "#if 0\n#define PAR$ `\n#endif", "// spliced \\\n#define PAR$ `",
      "#define PAR$ `\n#if PAR$ > 2\n#undef FLAG\n#define FLAG 9\n#endif",
      "#define PAR$ `\n#undef FLAG\n#define FLAG PAR$", "#define INNER$ `\n#define PAR$ INNER$",
      "#define PAR$ `\nenum { copy$ = PAR$ };",
      "#define PAR$ `\n#pragma push_macro(\"PAR$\")\n#undef PAR$\n#pragma pop_macro(\"PAR$\")");

TABLE(function_definitions, "#define PAR$(x) ((x) * `)", "#define PAR$( a ) \\\n (a + `)",
      "#define PAR$(x) (x##0 + `)", "-DPAR$(x)=((x)+`)");

TABLE(odd_function_definitions, "#define PAR$(...) (__VA_ARGS__ + `)",
      "#define PAR$(x) (sizeof #x + `)", "#define PAR$(LAST) (LAST + `)", "#define PAR$ ` + ");

TABLE(type_definitions, "typedef ` PAR$;", "typedef ` PAR$;", "typedef ` PAR$;", "using PAR$ = `;",
      "using PAR$=`; // comment", "typedef /* comment */ `\n  PAR$ ;\r",
      "typedef ` PAR$; typedef int fixed$;", "#define PAR$ `", "-DPAR$=`");

TABLE(odd_type_definitions, "` typedef PAR$;", "typedef ` PAR$, *pointer_to$;",
      "typedef const ` PAR$;", "type\\\ndef ` PA\\\nR$;", "typedef ` PAR$; typedef ` PAR$;",
      "typedef ` inner$; typedef inner$ PAR$;", "typedef ` PAR$; struct holder$ { PAR$ p; };",
      "typedef ` PAR$; /* two\n lines */ struct after$;", "struct before$; typedef ` PAR$;",
      "typedef ` PAR$;;", "#define WORD$ `\ntypedef WORD$ PAR$;\n#undef WORD$",
      "#define short long\ntypedef short PAR$;\n#undef short",
      "typedef short PAR$;\n#define short long", "typedef ` PAR$;\n#define PAR$ char",
      "#define PAR$ renamed$\ntypedef ` PAR$;",
      "typedef\n#ifdef LAST\n`\n#else\nint\n#endif\nPAR$;",
      "#ifdef __CUDACC_RTC__\ntypedef ` PAR$;\n#endif", "namespace { typedef ` PAR$; }",
      "typedef ` PAR$ __attribute__((aligned(16)));");

/* Names that NVRTC's built-in header reads or declares. */
TABLE(built_in_definitions, "-DNDEBUG", "-DNDEBUG=`", "#define NDEBUG", "#define NDEBUG `");
TABLE(odd_built_in_definitions, "-UNDEBUG", "#undef assert\n#define assert(x) (void)`",
      "#define warpSize `", "-DwarpSize=`", "-D__CUDA_ARCH__=`", "#define __forceinline__ inline",
      "-D__forceinline__=inline", "-Dmin=max", "#define min max", "typedef unsigned long size_t;",
      "typedef int ushort;");

#define PASTE "#define PASTE@(a, b) a##b\n"
#define QUOTE "#define QUOTE@(a) #a\n#define TEXT@(a) QUOTE@(a)\n"
#define SEEN_IF(test) test "\nenum { seen@ = 1 };\n#else\nenum { seen@ = 2 };\n#endif", "seen@"

/* What a header can do with the name of a parameter of any kind. */
#define NAME_READERS                                                                               \
    {SEEN_IF("#ifdef PAR$")}, {SEEN_IF("#ifndef PAR$")}, {SEEN_IF("#if defined PAR$")},            \
        {SEEN_IF("#if 0\n#elif !defined ( /**/ PAR$ )")}, {SEEN_IF("#ifdef PA\\\nR$")},            \
        {SEEN_IF("#define HAS@(a, b) defined(a##b)\n#if HAS@(PA, R$)")},                           \
        {SEEN_IF("#define HAS@(a) defined PA\\\n##a\n#if HAS@(R$)")},                              \
        {SEEN_IF("#define HAS@ defined(PAR$)\n#if HAS@")},                                         \
        {QUOTE "enum { length@ = sizeof TEXT@(PAR$) };", "length@"},                               \
        {QUOTE "enum { length@ = sizeof TEXT@(PAR$(1)) };", "length@"},                            \
        {QUOTE PASTE "enum { length@ = sizeof TEXT@(PASTE@(PA, R$)) };", "length@"},               \
        {QUOTE "enum { length@ = sizeof QUOTE@(PAR$) };", "length@"}, {"#undef PAR$"},             \
        {"#un\\\ndef PA\\\nR$"},                                                                   \
        {"#pragma push_macro(\"PAR$\")\n#undef PAR$", .later = "#pragma pop_macro(\"PAR$\")"},     \
        {"#pragma push_macro(\"PAR$\")", .later = "#undef PAR$\n#pragma pop_macro(\"PAR$\")"},     \
        {QUOTE PASTE "#define DO@(a) _Pragma(TEXT@(a))\nDO@(push_macro(TEXT@(PASTE@(PA, R$))))",   \
         .later = "#pragma pop_macro(\"PAR$\")"},                                                  \
        {"#define SAME@(PAR$) (PAR$ + @)", "SAME@(x)"},                                            \
        {"#define DROP@(a) @\nenum { dropped@ = DROP@(PAR$) };", "dropped@"},                      \
        {"/* PAR$ */ // PAR$"}, {"#if 0\n#ifdef PAR$\nPAR$\n#endif\n#endif"},                      \
        {"enum { length@ = sizeof \"PAR$\", PAR$_@, xPAR$_@ };", "length@"}, {                     \
        "template <int PAR$> struct of@ { enum { value = PAR$ }; };", "of@<@>::value", .rarity = 2 \
    }

static const struct fragment object_readers_rows[] = {
    NAME_READERS,
    {"enum { read@ = PAR$ + 0 };", "read@"},
    {"enum { read@ = PA\\\nR$ + 0 };", "read@"},
    {PASTE "enum { read@ = PASTE@(PA, R$) + 0 };", "read@"},
    {"template <class T> __device__ int read@(T t) { return t + PAR$; }", "read@(x)"},
    {SEEN_IF("#if PAR$ + 0 > 2")},
    {SEEN_IF("#if 0 && PAR$")},
    {SEEN_IF(PASTE "#if PASTE@(PA, R$) + 0 > 2")},
    {"#define LATER@ (PAR$ + 0)", "LATER@"},
    {"#undef THROUGH\n#define THROUGH (PAR$ + 0)", "THROUGH"},
    {"#ifndef PAR$\n#define PAR$ @\n#endif"},
    {"#define PAR$ 1"},
    {"#undef PAR$\n#define PAR$ @"},
    {"inline __device__ int loop@(int x) {\n#pragma unroll PAR$\n"
     "for (int i = 0; i < x; i++) x -= i; return x; }",
     "loop@(x)"},
};
FRAGMENT_TABLE(object_readers);

static const struct fragment function_readers_rows[] = {
    NAME_READERS,
    {"enum { read@ = PAR$(1) };", "read@"},
    {PASTE "enum { read@ = PASTE@(PA, R$)(1) };", "read@"},
    {"struct field@ { int PAR$; };", "int(sizeof(field@))"},
    {"#undef THROUGH\n#define THROUGH PAR$(1)", "THROUGH"},
    {"#ifndef PAR$\n#define PAR$(x) @\n#endif"},
    {"#define PAR$(y) y"},
};
FRAGMENT_TABLE(function_readers);

static const struct fragment type_readers_rows[] = {
    NAME_READERS,
    {"enum { read@ = sizeof(PAR$) };", "read@"},
    {PASTE "enum { read@ = sizeof(PASTE@(PA, R$)) };", "read@"},
    {"#undef THROUGH\n#define THROUGH sizeof(PAR$)", "int(THROUGH)"},
    {"namespace in@ { struct arg { __device__ operator int() { return 1; } };\n"
     "template <class T> __device__ int PAR$(T) { return 2; } }\n"
     "template <class T> __device__ int cast@(T t) { return PAR$(t); }",
     "cast@(in@::arg())"},
    {"__device__ char takes@(int(PAR$));\n__device__ long takes@(...);", "int(sizeof takes@(1))"},
    {PASTE "__device__ char takes@(int(PASTE@(PA, R$)));\n__device__ long takes@(...);",
     "int(sizeof takes@(1))"},
    {"template <class PAR$> struct of@ { PAR$ p; };", "int(sizeof(of@<char>))"},
    {"namespace in@ { typedef char PAR$; }", "int(sizeof(in@::PAR$))"},
    {"namespace in@ { typedef char PAR$; }\nusing namespace in@;", .rarity = 2},
    {"typedef int PAR$;", .rarity = 2},
    {"#define PAR$ char"},
    {"#define short long"},
    {"#define float double", .later = "#undef float"},
};
FRAGMENT_TABLE(type_readers);

static const struct fragment built_in_readers_rows[] = {
    {SEEN_IF("#ifdef NDEBUG")},
    {"#undef NDEBUG"},
    {"inline __device__ int check@(int x) { assert(x != @); return x; }", "check@(x)"},
};
FRAGMENT_TABLE(built_in_readers);

TABLE(macro_misuses, "#define PAR$ 0", "#define PAR$(a, b) 0", "int PAR$(1);",
      "enum { bad@ = PAR$(1, 2) };", "__device__ char cut@ = 1000 + PAR$;");
TABLE(type_misuses, "typedef void *PAR$;", "struct PAR$ {};", "__device__ int PAR$;",
      "__device__ PAR$ cut@ = 1e30;", "__device__ PAR$ *bad@ = 1.5;", "PAR$::type bad@;");
TABLE(built_in_misuses, "#define NDEBUG 0", "#define assert(y) y", "struct dim3 {};",
      "__device__ float bad@() { return min(1, \"\"); }");

#define GOT(constant) "#ifdef PAR$\nenum { got$ = " constant " };\n#else\nenum { got$ };\n#endif"

const struct parameter_kind object_macro = {
    &object_definitions, &odd_object_definitions,   &numbers,  &object_readers,
    &macro_misuses,      {GOT("PAR$ + 0"), "got$"}, "PAR$ + 0"};

const struct parameter_kind function_macro = {
    &function_definitions, &odd_function_definitions, &numbers, &function_readers,
    &macro_misuses,        {GOT("PAR$(2)"), "got$"},  "PAR$(2)"};

const struct parameter_kind type_alias = {
    &type_definitions,
    &odd_type_definitions,
    &types,
    &type_readers,
    &type_misuses,
    {"__device__ __noinline__ int half$(PAR$ p) { return int(p / 2); }", "half$(x)"},
    "sizeof(PAR$)"};

const struct parameter_kind built_in_macro = {
    &built_in_definitions,
    &odd_built_in_definitions,
    &numbers,
    &built_in_readers,
    &built_in_misuses,
    {"__device__ __forceinline__ int sure$(int x) { assert(x); return warpSize + min(x, 2); }",
     "sure$(x)"},
    "sizeof(size_t)"};

/* A header has the declaration, and another header or the body has `later`. */
static const struct fragment open_scopes_rows[] = {
    {"namespace scope {\n", .later = "}\nusing namespace scope;\n"},
    {"namespace {\n", .later = "}\n"},
    {"extern \"C\" {\n", .later = "}\n"},
    {"struct scope {\n", .later = "};\n"},
    {"inline __device__ void scope() {\n", .later = "}\n"},
    {"#pragma pack(push, 1)\n", .later = "struct tight { char c; int i; };\n#pragma pack(pop)\n"},
};
FRAGMENT_TABLE(open_scopes);

TABLE(leading_lines, "", "// comment @", "/* comment\n   @ */", "#define LEADING@ @",
      "#undef FLAG\n#define FLAG @", "#undef FLAG", "#if 0\n#error skipped\n#endif",
      "#ifdef __CUDACC_RTC__\n#define RTC@\n#endif", "#pragma nv_diag_suppress 177",
      "#pragma nv_diag_suppress 550", "#pragma once", "#define SPLICED@ \\\n 1",
      "typedef unsigned int fixed@;", "#if 0\n#include \"missing.h\"\nisn't code\n#endif",
      "#line @0", "# @ \"marker@.cu\"");

TABLE(odd_leading_lines, "#line 1", "#line @ \"src/line.cu\"", "# 1 \"system.h\" 1 3",
      "# 1 \"inner.h\" 1\n# 7 \"outer.cu\" 2", "#line __LINE__", "#pragma GCC system_header",
      "#pragma nv_diag_once 177", "#pragma nv_diag_warning 550", "#pragma nv_diag_suppress 1105",
      "#warning early @", "#pragma message(\"early @\")", "#pragma nv_hdrstop", "#", ";",
      "_Pragma(\"nv_diag_suppress 177\")", "EMPTY", "/* inc/*.h */",
      "#if __LINE__ > 5\n#undef FLAG\n#define FLAG @\n#endif",
      "#if __INCLUDE_LEVEL__\n#undef FLAG\n#define FLAG @\n#endif", "#if __COUNTER__\n#endif",
      "#ifdef PAR0\n#undef FLAG\n#define FLAG @\n#endif",
      "#ifdef PAR0\n#include \"first.h\"\n#endif",
      "#if __has_include(\"beside.h\")\n#include \"beside.h\"\n#endif",
      "namespace around@ {\n#include \"first.h\"\n}", "extern \"C\" {\n#include \"first.h\"\n}",
      "#define EMPTY 0 +\n#undef EMPTY\n#define EMPTY", "using namespace std;",
      "constexpr char raw@[] = R\"(\n#include \"missing.h\"\n#define PAR0 1\n)\";");

/* ` is the header's name, with its quotes or brackets. */
TABLE(include_frames, "#include ` // comment\n", "  #  include`\r\n", "/* comment */ #include `\n",
      "#include ` /* two\n lines */\n", "#inc\\\nlude \\\n`\n", "%:include `\n",
      "#define NAME@ `\n#include NAME@\n", "#ifdef __CUDACC_RTC__\n#include `\n#endif\n",
      "#if 0\n#include <missing.h>\n#else\n#include `\n#endif\n", "#include `\n#include `\n");

/* What moves the lines of one program's prelude. */
TABLE(fillers, "\n", "\n\n\n", "\r\n", " \t\n", "// variant @\n", "/* variant\n @ */\n",
      "/* comment */ ", "// spliced \\\n#error comment\n", "\\\n\n",
      "/*\n#include \"missing.h\"\n*/\n", "#define UNUSED@ @\n", "#undef UNUSED@\n",
      "typedef int unused@;\n");

TABLE(prelude_errors, "#include \"missing.h\"", "#include <missing.h>", "#include \"broken.h\"",
      "#include \"broken.h\"", "#error early @", "#if 1", "#endif", "#unknown", "#define",
      "#include", "#define 1 2", "#define defined 1", "#undef __LINE__", "#define UNUSED@ \"",
      "#line x", "#define PAR0(x, x) 1", "#define PAR0(x) #y", "typedef long char PAR0;",
      "typedef int size_t;", "typedef int dim3;", "typedef int min;", "typedef unknown bad@;",
      "typedef int unfinished@", "int bad@ = ;", "}", "/* unfinished");
