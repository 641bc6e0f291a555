#include "tests/system/compile/generator_tables.h"

#include "base/common.h"

/* Rows leave out the fields that they do not need. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

#define SELDOM .rarity = NOISY_RARITY

static const struct fragment fragments_rows[] = {
    /* Variables, with each linkage and memory space. */
    {"constexpr int c@ = @;", "c@", .misuse = "constexpr int c@ = 0;"},
    {"__device__ int d@ = @;", "d@++", "&d@", .misuse = "__device__ float d@;"},
    {"static __device__ int s@ = @;", "s@++", "&s@"},
    {"__constant__ int table@[3] = {1, 2, @};", "table@[x % 3]", "&table@"},
    {"static __constant__ int fixed@ = @;", "fixed@", "&fixed@"},
    {"__managed__ int managed@;", "managed@++"},
    {"extern __shared__ int shared@[];", "shared@[x]"},
    {"namespace { __device__ int hidden@; }", "hidden@++", "&hidden@"},
    {"namespace n@ { namespace { __device__ int deep@; } }", "n@::deep@++", "&n@::deep@"},
    {"template <class T> __device__ T each@ = T(@);", "each@<int>++", "&each@<int>"},
    {"__device__ const char *text@ = \"text @\";", "text@[x]"},
    {"static __device__ int target@; __device__ int *pointer@ = &target@;", "++*pointer@"},

    /* Functions, and the static variables inside them. */
    {"__device__ int plain@(int x) { return x * @; }", "plain@(x)",
     .misuse = "__device__ int plain@(int x) { return x; }"},
    {"__device__ __noinline__ int apart@(int x) { return x * @; }", "apart@(x)"},
    {"extern \"C\" __device__ __noinline__ int in_c@(int x) { return x + @; }", "in_c@(x)"},
    {"static __device__ int next@() { static int n; return n++; }", "next@()"},
    {"inline __device__ int count@() { static int n; return n++; }", "count@()",
     .misuse = "__device__ int bad@() { return count@(1); }"},
    {"inline __device__ int tile@(int x) { __shared__ int t[8]; return t[x]++; }", "tile@(x)"},
    {"namespace { __device__ __noinline__ int own@(int x) { return x ^ @; } }", "own@(x)"},
    {"static inline __device__ __noinline__ int local@(int x) { return x | @; }", "local@(x)"},
    {"inline __device__ int fallback@(int x = @ + __LINE__) { return x; }", "fallback@()"},
    {"inline __device__ int say@(int x) { return printf(\"@ %d\", x); }", "say@(x)"},
    {"inline __device__ int check@(int x) { assert(x != @); return x; }", "check@(x)"},
    {"inline __device__ int name@(int x) { return __func__[x] + __PRETTY_FUNCTION__[x]; }",
     "name@(x)"},
    /* Rare, because the math library is slow to compile. */
    {"inline __device__ int math@(int x) { return int(sinf(x) + pow(x, 1.5)); }", "math@(x)",
     .rarity = 6},
    {"inline __device__ int loop@(int x) {\n#pragma unroll 2\nfor (int i = 0; i < x; i++) "
     "x -= i * @; return x; }",
     "loop@(x)"},

    /* Kernels. */
    {"__global__ void kernel@(int *p) { *p = @; }", NULL, "kernel@"},
    {"namespace { template <int N> __global__ void unnamed@(int *p) { *p = N; } }", NULL,
     "unnamed@<@>"},
    {"template <class T> __global__ void fill@(T *p) { *p = @; }", NULL, "fill@<float>",
     .misuse = "template __global__ void fill@(void *);"},
    {"template <class T> static __global__ void private@(T *p) { *p = @; }", NULL, "private@<int>"},

    /* Lambdas and unnamed types, which the compiler numbers. */
    {"inline __device__ int lambda@(int x) { return [x](int y) { return x * y; }(@); }",
     "lambda@(x)"},
    {"static __device__ int closure@(int x) { return [](int y) { return y + @; }(x); }",
     "closure@(x)"},
    {"template <class F> __device__ __noinline__ int call@(F f) { return f(); }\n"
     "inline __device__ int pass@(int x) { return call@([=] { return x + @; }); }",
     "pass@(x) + call@([=] { return x; })"},
    {"template <class T> __device__ T generic@(T x) { return [&] { return x + @; }(); }",
     "generic@(x)", .misuse = "__device__ void bad@() { generic@(dim3()); }"},
    {"enum { first@ = @ };\ntemplate <class T> __device__ __noinline__ int of@(T t) { return t; }",
     "of@(first@)"},
    {"static __device__ struct { int field; } nameless@;", "nameless@.field++"},
    {"static __device__ union { int whole; char part; } either@;", "either@.whole++"},

    /* Templates and classes. */
    {"template <int N> __device__ int tally@() { static int n; return n += N; }", "tally@<@>()"},
    {"template <class T> struct box@ { T t; __device__ __noinline__ T get() { return t; } };\n"
     "template struct box@<short>;",
     "box@<int>{x}.get()", .misuse = "box@<void> empty@;"},
    {"struct base@ { __device__ virtual int f() { return @; } };\n"
     "__device__ __noinline__ int dispatch@(base@ &&b) { return b.f(); }",
     "dispatch@(base@())"},
    {"namespace { struct tag@ {}; }\n"
     "template <class T> __device__ __noinline__ int tagged@(T, int x) { return x; }",
     "tagged@(tag@(), x)"},
    {"struct layout@ { char c; long long l; };", "int(sizeof(layout@))",
     .misuse = "struct layout@ {};"},
    {"struct alignas(32) wide@ { char c; };", "int(alignof(wide@))"},

    /* What the body declares can change what a header means. */
    {"struct arg@ {};\ntemplate <class T> __device__ int hook@(T) { return 1; }\n"
     "template <class T> __device__ int via@(T t) { return hook@(t); }\n"
     "inline __device__ int early@() { return via@(arg@()); }",
     "early@()", .later = "__device__ int hook@(arg@) { return 2; }"},
    {"template <class T> struct trait@ { enum { value = 1 }; };", "trait@<char>::value",
     .later = "template <> struct trait@<char> { enum { value = 2 }; };"},
    {"struct partial@;\ninline __device__ int null@(partial@ *p) { return !p; }", "null@(nullptr)",
     .later = "struct partial@ { int i; };"},
    {"namespace open@ { inline __device__ int f(long) { return 1; } }", "open@::f(x)",
     .later = "namespace open@ { inline __device__ int f(int) { return 2; } }"},

    /* So can what the prelude declares. */
    {"__device__ char takes@(int(word@));\n__device__ long takes@(...);", "int(sizeof takes@(1))",
     .earlier = "typedef int word@;", .rarity = 2},
    {"namespace in@ { struct from { __device__ operator int() { return 1; } };\n"
     "inline __device__ int to@(from) { return 2; } }\n"
     "template <class T> __device__ int cast@(T t) { return to@(t); }",
     "cast@(in@::from())", .earlier = "using to@ = int;", .rarity = 2},
    {"inline __device__ int best@(long) { return 1; }\n"
     "inline __device__ int chosen@() { return best@(0); }",
     "chosen@()", .earlier = "inline __device__ int best@(int) { return 2; }", .rarity = 2},
    {"inline __device__ int best@(long) { return 1; }\n"
     "inline __device__ int chosen@() { return best@(0); }",
     "chosen@()",
     .earlier = "namespace used@ { inline __device__ int best@(int) { return 2; } }\n"
                "using namespace used@;",
     .rarity = 2},
    {"template <class T> struct case@ { enum { value = 1 }; };\n"
     "enum { taken@ = case@<int>::value };",
     "taken@",
     .earlier = "template <class T> struct case@;\n"
                "template <> struct case@<int> { enum { value = 2 }; };",
     .rarity = 2},
    {"__device__ __noinline__ int linked@(int x) { return x; }", "linked@(x)",
     .earlier = "extern \"C\" __device__ int linked@(int);", .rarity = 2},

    /* These compile until a body misuses them. */
    {"inline __device__ int twin@(long) { return 1; }\n"
     "inline __device__ int twin@(char) { return 2; }",
     "twin@(1L)", .misuse = "__device__ int bad@() { return twin@(1); }"},
    {"template <class T> struct inner@ { typename T::type t; };\n"
     "template <class T> struct outer@ { inner@<T> i; };",
     .misuse = "outer@<int> bad@;"},
    {"struct __attribute__((deprecated)) dated@ {};", .misuse = "__device__ dated@ *stale@;"},
    {"typedef unsigned short alias@;", "alias@(x)", .misuse = "typedef float alias@;"},
    {"class closed@ { int secret; };",
     .misuse = "__device__ int bad@(closed@ c) { return c.secret; }"},

    /* The preprocessor's state. */
    {"#ifdef __COUNTER__\n#define NEXT@ __COUNTER__\n#else\n#define NEXT@ 0\n#endif\n"
     "enum { counter@ = NEXT@ };",
     "counter@ + NEXT@", .rarity = 3},
    {"enum { level@ = __INCLUDE_LEVEL__ };", "level@ + __INCLUDE_LEVEL__", .rarity = 3},
    {"__device__ const char where@[] = __FILE__;", "where@[x]", .rarity = 2},
    {"#ifdef THROUGH\nenum { through@ = THROUGH };\n#else\nenum { through@ };\n#endif", "through@"},
    {"#define MACRO@ @", "MACRO@", .later = "#undef MACRO@\n#define MACRO@ 0"},
    {"#define HERE@ (__LINE__ + @)", "HERE@", .misuse = "#define HERE@ 0"},
    {"constexpr int line@ = __LINE__;", "line@"},
    {"constexpr int file@ = sizeof __FILE__;", "file@ + int(sizeof __FILE__)"},
    {"#define SAVED@ 1\n#pragma push_macro(\"SAVED@\")\n#undef SAVED@\n#define SAVED@ 2", "SAVED@",
     .later = "#pragma pop_macro(\"SAVED@\")"},
    {"#if __has_include(\"beside.h\")\n#define HAS@ 1\n#else\n#define HAS@ 0\n#endif", "HAS@"},
    {"#ifdef FLAG\nconstexpr int flag@ = FLAG;\n#else\nconstexpr int flag@ = 0;\n#endif", "flag@"},
    {"#line @00", "__LINE__", SELDOM},
    {"#line @00 \"generated.h\"", "__LINE__", SELDOM},
    {"constexpr int base_file@ = sizeof __BASE_FILE__;", "base_file@", SELDOM},
    {"#pragma pack(push, 2)\nstruct packed@ { char c; int i; };\n#pragma pack(pop)",
     .value = "int(sizeof(packed@))"},

    /* Diagnostics: at once, on use, on instantiation, or when the whole source has been read. */
    {"#warning warning @", SELDOM},
    {"#pragma message(\"message @\")", SELDOM},
    {"inline __device__ int idle@() { int unused; return @; }", "idle@()", SELDOM},
    {"inline __device__ int unset@() { int n; return n; }", "unset@()", SELDOM},
    {"inline __device__ int silent@(int x) { if (x) return 1; }", "silent@(x)", SELDOM},
    {"constexpr unsigned char cut@ = 100@;", SELDOM},
    {"static __device__ int never@;", SELDOM},
    {"static __device__ int uncalled@() { return @; }", SELDOM},
    {"namespace { struct helper@ { __device__ int f() { return @; } }; }", SELDOM},
    {"static __device__ int written@;", "(written@ = x)", SELDOM},
    {"static __device__ int undefined@();",
     .later = "static __device__ int undefined@() { return 0; }", SELDOM},
    {"inline __device__ int promised@();", "promised@()",
     .later = "inline __device__ int promised@() { return 0; }", SELDOM},
    {"[[deprecated]] inline __device__ int old@() { return @; }", "old@()", SELDOM},
    {"template <class T> __device__ int sign@() { T t = -1; return t < 0; }", "sign@<unsigned>()",
     SELDOM},
    {"template <class T> __device__ int odd@() { T t = -1; return t < 0; }\n"
     "inline __device__ int uses@() { return odd@<unsigned>(); }",
     "uses@()", SELDOM},
    {"#define TWICE@ 1", "TWICE@", .later = "#define TWICE@ 2", SELDOM},
    {"static const int unread@ = @;", SELDOM},
    {"const int unread@ = @;", SELDOM},
    {"namespace { __device__ int unread@; }", SELDOM},
    {"# @ \"marked@.h\"", "__LINE__", SELDOM},
    {"#pragma GCC system_header", SELDOM},
    {"#pragma nv_diag_once 177\ninline __device__ int once@() { int unused; return @; }", "once@()",
     .later = "__device__ void again@() { int unused; }", SELDOM},
    {"inline __device__ int first_idle@() { int unused; return @; }", "first_idle@()",
     .later = "__device__ void second_idle@() { int unused; }", SELDOM},
    {"#pragma unknown@", SELDOM},
    {"#pragma nv_diag_suppress 177", SELDOM},
    {"#pragma nv_diag_default 177", SELDOM},
    {"#pragma nv_diag_error 177", SELDOM},
    {"#pragma nv_diagnostic push\n#pragma nv_diag_suppress 177,549,940",
     .later = "#pragma nv_diagnostic pop", SELDOM},
    {"static_assert(@ < 0, \"assertion @\");", .rarity = 16},
    {"#include \"missing@.h\"", .rarity = 32},
};
FRAGMENT_TABLE(fragments);

/* A header's text goes in place of %s. */
TABLE(header_frames, "#pragma once\n%s", "#pragma once\n%s", "_Pragma(\"once\")\n%s",
      "#ifndef GUARD@\n#define GUARD@\n%s#endif\n",
      "#ifndef GUARD@\n#define GUARD@\n#pragma once\n%s#endif\n", "%s");

TABLE(header_endings, "#pragma pack(2)\n#pragma pack()\n", "", "", "", "", "// no newline",
      "\\\n\n", "#pragma nv_diag_suppress 177\n", "#pragma nv_diag_default 177\n");

/* Pragmas that apply to what follows, which may be beyond the precompiled header. */
TABLE(pending_pragmas, "#pragma unroll\n", "#pragma unroll 2\n/* comment */\n#define AFTER@\n",
      "#pragma nv_exec_check_disable\n", "_Pragma(\"hd_warning_disable\")\n", "#pragma unknown\n",
      "#pragma nv_diagnostic push\n");

/* What comes between the prelude and the code. */
TABLE(gaps, "", "", "", "", "\n", "\n", "\n\n\n", "\n\n\n", "\r\n", "  \t", "\f\n", "// comment\n",
      "// inc/*.h\n", "// spliced \\\n comment\n", "/* comment */ ", "/* two\n   lines */\n",
      "/** \xc3\xa9 **/\n", "#line 1\n", "#line @ \"user.cu\"\n", "# 1 \"user@.cu\"\n");

/* The first code of a body, to which a pending pragma applies. */
TABLE(body_starts, "struct start@;\n", "struct start@;\n", "EMPTY struct start@;\n", ";\n",
      "template <class T> __host__ __device__ T start@(T t) { return t; }\n",
      "__device__ int start@(int x) { for (int i = 0; i < x; i++) x -= i; return x; }\n",
      "__device__ int start@ = 'ab';\n");

/* Starts that NVRTC gets wrong with a precompiled header. */
TABLE(unfit_body_starts, "/* inc/*.h */\nstruct start@;\n", "EMPTY /* inc/*.h */ struct start@;\n",
      "_Pragma(\"nv_diag_suppress 177\")\nstruct start@;\n");

TABLE(body_errors, "int bad@ = undeclared;\n", "#error late @\n", "#include \"missing.h\"\n",
      "#include \"broken.h\"\n", "struct unfinished@ {\n", "#if 1\n", "#endif\n", "}\n");

/* The directory `src` has beside.h. */
TABLE(program_names, "a.cu", "b.cu", "", "a_longer_name.cu", "two.parts-x.cu", "a", "\xc3\xa9.cu",
      "0123456789abcdef0123456789abcdef01234567.cubin.cu", "src/a.cu", "src/c.cu", "./b.cu",
      "absent/a.cu", "absent/deeper/d.cu", "inc/e.cu");

TABLE(ptx_archs, "compute_75", "compute_80", "compute_80", "compute_80", "compute_86", "compute_89",
      "compute_90", "compute_90", "compute_90", "compute_100");
TABLE(cubin_archs, "sm_75", "sm_80", "sm_90", "sm_120");

TABLE(extra_options, "-lineinfo", "-lineinfo", "-rdc=true", "--std=c++03", "--std=c++11",
      "-std=c++14", "--std=c++17", "-std=c++20", "-default-device", "--use_fast_math", "--ftz=true",
      "--fmad=false", "-DFLAG=7", "--frandom-seed=5", "--pre-include=first.h", "--pre-include=h3.h",
      "--device-int128", "--restrict", "--minimal", "-ewp", "--no-source-include",
      "--optimization-info=inline");

TABLE(slow_options, "-G", "-dlto");

TABLE(log_options, "-w", "--diag-suppress=177", "--diag-suppress=1105,550", "--diag-error=177",
      "--diag-warn=550", "--brief-diagnostics=true", "--no-display-error-number",
      "--warning-as-error=all-warnings", "--diag-error=1215");

/* An episode may draw from one of these two for each program. */
TABLE(register_limits, "--maxrregcount=32", "--maxrregcount=64", "-maxrregcount=128");
TABLE(assembler_options, "-Xptxas=-O1", "-Xptxas=-O2", "--ptxas-options=-O3");

/* With --std=c++03, rows that contain one of these are left out. */
TABLE(newer_than_cpp03, "constexpr", "return [", "call@", "T each", "T t; __device__", "nullptr",
      "partial@", "alignas", "&&b", "[[", "using PAR", "static_assert", "enum { first", "(...)");
