/* Precompiled headers are reused, never stale, and leave no mark on the log. */
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/system/compile/pch_helpers.h"

TEST_EACH(a_header_is_reused_until_its_files_change, NVRTC_VERSIONS) {
    use_nvrtc(_i);
    kiln_pch made = _i == NVRTC_12_0 ? KILN_PCH_NONE : KILN_PCH_MADE;
    kiln_pch used = _i == NVRTC_12_0 ? KILN_PCH_NONE : KILN_PCH_USED;
    put_file("v.h", "#define V 1\n");
    expect_pch(PLAIN, INCLUDE_V, "V", made);
    expect_pch(PLAIN, INCLUDE_V "\n\n/* more lines */\n", "V + __LINE__", used);
    put_file("v.h", "#define V 2\n");
    expect_pch(PLAIN, INCLUDE_V, "V", made);
    expect_pch(PLAIN, INCLUDE_V, "V", used);
}

TEST(an_entry_depends_on_the_files_inside_its_header) {
    put_file("v.h", "#define V 1\n");
    wait_until_files_are_old();
    expect_pch(PLAIN, INCLUDE_V, "V", KILN_PCH_MADE);
    struct test_job job = {.text = kernel_storing(INCLUDE_V, "V + 10")};
    ck_assert_int_eq(kiln_result_pch(expect(&job, KILN_MISS)), KILN_PCH_USED);
    put_file("v.h", "#define V 2\n");
    expect_value(&job, KILN_MISS, 12);
}

TEST(in_memory_headers_and_options_choose_the_header) {
    struct test_job job = {.headers = {{"v.h", "constexpr int V = N + 1;"}}, .options = {"-DN=10"}};
    expect_pch(job, INCLUDE_V, "V", KILN_PCH_MADE);
    expect_pch(job, INCLUDE_V, "V", KILN_PCH_USED);
    job.headers[0].text = "constexpr int V = N + 2;";
    expect_pch(job, INCLUDE_V, "V", KILN_PCH_MADE);
    job.options[0] = "-DN=20";
    expect_pch(job, INCLUDE_V, "V", KILN_PCH_MADE);
}

TEST(look_ups_are_resolved_again_from_the_new_dir) {
    put_file("inc/v.h", "#define V 1\n");
    put_file("d3/v.h", "#define V 3\n");
    put_file("d4/v.h", "#define V 4\n");
    struct test_job job = {.name = "d1/k.cu", .options = {"-Iinc"}};
    expect_pch(job, INCLUDE_V, "V", KILN_PCH_MADE);

    job.name = "d2/other.cu";
    job.text = kernel_storing(INCLUDE_V, "V");
    ck_assert_int_eq(kiln_result_pch(expect(&job, KILN_MISS)), KILN_PCH_USED);
    put_file("d2/v.h", "#define V 2\n");
    expect_value(&job, KILN_MISS, 2);
    expect_pch(job, INCLUDE_V, "V", KILN_PCH_USED);

    job.name = "d3/k.cu";
    expect_pch(job, INCLUDE_V, "V", KILN_PCH_MADE);
    expect_pch(job, INCLUDE_V, "V", KILN_PCH_USED);
    job.name = "d4/k.cu";
    expect_pch(job, INCLUDE_V, "V", KILN_PCH_MADE);
}

TEST(warnings_from_a_header_are_never_lost) {
    put_file("v.h", "#define V 1\n__device__ inline void f() { int idle; }\n");
    for (int i = 0; i < 3; i++) {
        const char *own_warning = i == 2 ? "\n__device__ void g() { int own; }" : "";
        const kiln_result *result = compile_anew(PLAIN, format(INCLUDE_V "%s", own_warning), "V");
        assert_contains(kiln_result_log(result), "\"idle\"");
        ck_assert_int_eq(kiln_result_pch(result), i ? KILN_PCH_USED : KILN_PCH_MADE);
    }
}

TEST(a_comment_before_the_code_keeps_its_diagnostic) {
    static const char *const noisy[] = {"/* see inc/*.h */", "/**/ /*/* */", "/* /\\\n* */",
                                        "/* \xff */", "EMPTY /* inc/*.h */"};
    put_file("v.h", "#define V 1\n#define EMPTY\n");
    expect_pch(PLAIN, INCLUDE_V, "V", KILN_PCH_MADE);
    expect_pch(PLAIN, INCLUDE_V "\n/* a/b */ /***/ // inc/*.h", "V", KILN_PCH_USED);
    for (size_t i = 0; i < COUNT_OF(noisy); i++)
        assert_contains(
            kiln_result_log(compile_anew(PLAIN, format(INCLUDE_V "\n%s", noisy[i]), "V")),
            "comment");
}

TEST_SPLIT(a_pragma_that_starts_one_body_silences_no_other, 1, NVRTC_VERSIONS - NVRTC_12_9) {
    use_nvrtc(NVRTC_12_9 + _i);
    put_file("v.h", "#define V 1\n");
    compile_anew(PLAIN, INCLUDE_V "\n_Pragma(\"nv_diag_suppress 177\")", "V");
    const char *noisy = INCLUDE_V "\n__device__ int g() { int idle; return 0; }";
    assert_contains(kiln_result_log(compile_anew(PLAIN, noisy, "V")), "\"idle\"");
}

TEST(warnings_from_the_body_do_not_stop_reuse) {
    put_file("v.h", "#define V 1\ntemplate <class T> __device__ T f() { T x = -1; return x; }\n");
    const char *noisy = INCLUDE_V "\n__device__ int g() { int idle; return 0; }";
    expect_pch(PLAIN, noisy, "V", KILN_PCH_MADE);
    expect_pch(PLAIN, noisy, "V", KILN_PCH_USED);
    expect_pch(PLAIN, INCLUDE_V "\n__device__ int g() { return f<unsigned>(); }", "V",
               KILN_PCH_USED);
    ck_assert_int_eq(kiln_result_nvrtc_status(compile_anew(PLAIN, INCLUDE_V, "undeclared")), 6);
    expect_pch(PLAIN, INCLUDE_V, "V", KILN_PCH_USED);
}

TEST(shifted_lines_and_base_file_give_right_code) {
    put_file("v.h", "#define V 1\n");
    put_file("base.h", "constexpr int base = sizeof __BASE_FILE__;\n");
    expect_pch(PLAIN, INCLUDE_V, "__LINE__", KILN_PCH_MADE);
    expect_pch(PLAIN, "\n\n" INCLUDE_V, "__LINE__", KILN_PCH_USED);
    expect_pch((struct test_job){.name = "a.cu"}, "#include \"base.h\"", "base", KILN_PCH_NONE);
    expect_pch((struct test_job){.name = "longer.cu"}, "#include \"base.h\"", "base",
               KILN_PCH_NONE);
    expect_pch((struct test_job){.name = "longer.cu"}, INCLUDE_V, "sizeof __BASE_FILE__",
               KILN_PCH_NONE);
}

TEST_SPLIT(a_pragma_at_the_end_of_a_header_holds, 1, NVRTC_VERSIONS) {
    static const char *const endings[] = {
        "#pragma pack(push, 1)\nstruct tight { char c; int i; };\n#pragma pack(pop)\n",
        "#define DO(x) _Pragma(#x)\nDO(pack(push, 1))\nstruct tight { char c; };\nDO(pack(pop))\n",
        "#pragma /**/ pack(1)\n",
        "#pragma nv_abi preserve_n_data(16)\n",
    };
    use_nvrtc(_i);
    for (size_t i = 0; i < 2 * COUNT_OF(endings); i++) {
        put_file(format("%zu.h", i / 2), endings[i / 2]);
        compile_anew((struct test_job){.options = {"-rdc=true"}},
                     format("#include \"%zu.h\"\n__device__ int f() { return 1; }\nstruct S { char "
                            "c; int i; };",
                            i / 2),
                     "sizeof(S)");
    }
}

TEST(a_header_that_names_the_program_is_not_shared) {
    put_file("again.h", "#pragma once\n#define INNER\n#include \"k.cu\"\n#undef INNER\n");
    for (int value = 1; value <= 2; value++) {
        struct test_job job = {
            .text = format(
                "#include \"again.h\"\nstruct Q;\n#ifdef INNER\n#define V %d\n#else\n%s#endif\n",
                value, kernel_storing("", "V"))};
        expect_value(&job, KILN_MISS, value);
    }

    put_file("asks.h", "constexpr int V = __has_include(\"a.cu\");\n");
    static const char *const names[] = {"b.cu", "a.cu", "b.cu", "asks.h"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        compile_anew((struct test_job){.name = names[i]}, "#include \"asks.h\"", "V");

    put_file("made.h", "#line 100 \"k.cu\"\n__device__ inline void f() { int idle; }\n");
    for (int i = 0; i < 2; i++)
        assert_contains(kiln_result_log(compile_anew(PLAIN, "#include \"made.h\"", "1")), "idle");
}

TEST_SPLIT(templates_see_overloads_that_the_source_adds, 1, NVRTC_VERSIONS) {
    use_nvrtc(_i);
    put_file("v.h", "struct S {};\ntemplate <class T> __device__ int hook(T) { return 1; }\n"
                    "template <class T> __device__ int call(T t) { return hook(t); }\n"
                    "__device__ inline int use() { return call(S()); }\n");
    for (int i = 0; i < 2; i++)
        compile_anew(PLAIN,
                     INCLUDE_V "\n__device__ int hook(S) { return 2; }\n"
                               "__global__ void user(int *p) { *p = use(); }",
                     "0");
}

TEST_SPLIT(a_name_with_repeated_slashes_hides_no_look_up, 1, NVRTC_VERSIONS) {
    use_nvrtc(_i);
    put_file("inc/v.h", "#define V 1\n");
    put_file("d2/v.h", "#define V 2\n");
    static const char *const names[] = {"d1//k.cu", "d1/./k.cu", "./d1/../d1/k.cu", ".//k.cu"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *start = format("#define N%zu\n" INCLUDE_V, i);
        compile_anew((struct test_job){.name = names[i], .options = {"-Iinc"}}, start, "V");
        compile_anew((struct test_job){.name = "d2/k.cu", .options = {"-Iinc"}}, start, "V");
    }
}

TEST_SPLIT(the_log_never_names_the_program_that_made_the_header, 1, NVRTC_VERSIONS) {
    use_nvrtc(_i);
    put_file("v.h", "");
    const char *redefining = "#define M 1\n" INCLUDE_V "\nstruct S;\n#define M 2";
    compile_anew((struct test_job){.name = "a.cu"}, redefining, "M");
    compile_anew((struct test_job){.name = "a.cu"}, redefining, "M");
    assert_contains(
        kiln_result_log(compile_anew((struct test_job){.name = "b.cu"}, redefining, "M")),
        "redefinition");
}

TEST(code_inside_a_leading_conditional_is_not_shared) {
    put_file("v.h", "#define V 1\n");
    for (int i = 0; i < 3; i++)
        compile_anew(PLAIN, format(INCLUDE_V "\n#if 0\nint skipped;\n#endif\n#define W %d", i),
                     "V + W");
    ck_assert_int_eq(daemon_count("pch_used"), 2);
}

TEST(off_means_never_an_entry_made_with_one) {
    put_file("v.h", "#define V 1\n");
    struct test_job job = {.text = kernel_storing(INCLUDE_V, "V")};
    expect(&job, KILN_MISS);
    setenv("KILN_PCH", "no", 1);
    const kiln_result *exact = expect(&job, KILN_MISS);
    assert_contains(kiln_result_reason(exact), "made with precompiled headers");
    ck_assert_int_eq(kiln_result_pch(exact), KILN_PCH_NONE);
    restart_daemon();
    ck_assert_int_eq(kiln_result_pch(expect(&job, KILN_HIT)), KILN_PCH_NONE);
}

TEST(the_library_takes_a_callers_own_pch_options) {
    struct test_job job = {.options = {"--pch", "--pch-dir", "."}};
    for (int value = 1; value <= 2; value++) {
        put_file("v.h", format("#define V %d\n", value));
        job.text = kernel_storing(INCLUDE_V, "V");
        expect_value(&job, KILN_MISS, value);
    }
}

TEST(precompiled_headers_are_capped_in_bytes) {
    setenv("KILN_PCH_SIZE", "12M", 1); /* the smallest takes 7 MB */
    put_file("v.h", "#define V 1\n");
    expect_pch(PLAIN, "#define A\n" INCLUDE_V, "V", KILN_PCH_MADE);
    expect_pch(PLAIN, "#define B\n" INCLUDE_V, "V", KILN_PCH_MADE);
    expect_pch(PLAIN, "#define B\n" INCLUDE_V, "V", KILN_PCH_USED);
    expect_pch(PLAIN, "#define A\n" INCLUDE_V, "V", KILN_PCH_MADE);
}

/* A limit on file size stands for a full disk. */
TEST(a_header_that_cannot_be_written_costs_only_time) {
    put_file("v.h", "#define V 1\n");
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){MIB, MIB}), 0);
    expect_pch(PLAIN, INCLUDE_V, "V", KILN_PCH_NONE);
}

TEST(the_worker_that_holds_the_header_is_preferred) {
    put_file("v.h", "#define V 1\n");
    put_file("busy.cu", "");
    pid_t other = freeze_worker();
    pid_t client = start_program(ARGV(KILN, "compile", "busy.cu", "--arch", "sm_80"), "out");
    await_count("compiles", 2);
    expect_pch(PLAIN, INCLUDE_V, "V", KILN_PCH_MADE);
    pid_t holder = daemon_worker();
    kill(other, SIGCONT);
    ck_assert_int_eq(finish_program(client), 0);

    /* While the holder is busy the other is used, which makes it the first choice otherwise. */
    kill(holder, SIGSTOP);
    client = start_program(ARGV(KILN, "compile", "busy.cu", "--arch", "sm_90"), "out");
    await_count("compiles", 4);
    expect(&(struct test_job){.text = ""}, KILN_MISS);
    kill(holder, SIGCONT);
    ck_assert_int_eq(finish_program(client), 0);
    ck_assert_int_eq(daemon_worker(), other);
    expect_pch(PLAIN, INCLUDE_V, "V", KILN_PCH_USED);
}

TEST_SPLIT(cub_kernels_share_their_headers, 1, 2) {
    use_nvrtc(_i ? NVRTC_13_5 : NVRTC_DEFAULT);
    struct test_job job = {
        .text = kernel_storing(get_file(TEST_SOURCE "/client/examples/kernels/block_sum.cu"), "1"),
        .expressions = {"block_sum<int, 128>"},
        .toolkit_headers = true};
    expect(&job, KILN_MISS);
    job.expressions[0] = "block_sum<float, 64>";
    const kiln_result *further = expect(&job, KILN_MISS);
    ck_assert_int_eq(kiln_result_pch(further), KILN_PCH_USED);
    assert_equals_nvrtc(&job, further);
    restart_daemon();
    assert_same_results(expect(&job, KILN_HIT), further);
}

TEST_SPLIT(pragma_once_holds_through_links, 1, NVRTC_VERSIONS - NVRTC_12_9) {
    static const struct {
        const char *path;
        bool keeps_pch;
    } second_names[] = {{"symbolic.h", false},
                        {"hard.h", false},
                        {"other/v.h", false},
                        {"linked/v.h", true},
                        {"other/../v.h", true}};
    use_nvrtc(NVRTC_12_9 + _i);
    put_file("v.h", "#pragma once\n#undef V\n#define V 128\n");
    put_link("symbolic.h", "v.h");
    put_link("other/v.h", "../v.h");
    put_link("linked", ".");
    ck_assert_int_eq(link("v.h", "hard.h"), 0);
    for (size_t i = 0; i < COUNT_OF(second_names); i++) {
        const char *leading = format("#define N%zu\n" INCLUDE_V, i);
        expect_pch(PLAIN, leading, "V", KILN_PCH_MADE);
        const kiln_result *result =
            compile_anew(PLAIN,
                         format("%s\nstruct S;\n#undef V\n#define V 256\n#include \"%s\"", leading,
                                second_names[i].path),
                         "V");
        ck_assert_int_eq(stored_value(result), 256);
        ck_assert_int_eq(kiln_result_pch(result) == KILN_PCH_USED, second_names[i].keeps_pch);
    }
}

TEST_SPLIT(symbols_never_name_the_program_that_made_the_header, 1, NVRTC_VERSIONS - NVRTC_12_9) {
    use_nvrtc(NVRTC_12_9 + _i);
    put_file("v.h", "__device__ int version = 1;\n"
                    "static __device__ int next() { static int n; return n++; }\n");
    const char *code = INCLUDE_V "\nnamespace { __device__ int w; }\n"
                                 "__global__ void user(int *x) { *x = next() + w++; }";
    struct test_job job = {.name = "a.cu", .expressions = {"&w"}};
    expect_pch(job, code, "1", KILN_PCH_MADE);
    job.name = "b.cu";
    assert_contains(kiln_result_lowered(compile_anew(job, code, "1"), 0), "_b_cu_");
    expect_pch(job, code, "1", KILN_PCH_MADE);
    expect_pch(job, code, "1", KILN_PCH_USED);
    job.name = "a.cu";
    expect_pch(job, code, "1", KILN_PCH_USED);
}

/* The pragma suits the first body, and draws a warning before the second. */
TEST_EACH(a_warning_about_the_last_pragma_is_not_lost, 3) {
    static const char *const leading[] = {INCLUDE_V, "#include \"m.h\"",
                                          "#include \"empty.h\"\n#pragma unroll"};
    use_nvrtc(NVRTC_13_5);
    put_file("v.h", "struct H;\n#pragma unroll\n/* end */\n#define V \\\n 1\n");
    put_file("empty.h", "");
    struct test_job job = {0};
    if (_i == 1) job.headers[0] = (kiln_header){"m.h", "#pragma unroll 2"};
    compile_anew(
        job, format("%s\ntemplate <class T> __device__ T f(T t) { return t; }", leading[_i]), "1");
    assert_contains(kiln_result_log(compile_anew(job, format("%s\nstruct S;", leading[_i]), "1")),
                    "must immediately precede");
}

TEST_SPLIT(debug_information_names_a_lambda_as_nvrtc_does, 1, NVRTC_VERSIONS - NVRTC_12_9) {
    use_nvrtc(NVRTC_12_9 + _i);
    put_file("v.h", "template <class F> __device__ int call(F f) { return f(); }\n");
    for (int i = 0; i < 2; i++)
        compile_anew((struct test_job){.options = {"-G"}},
                     INCLUDE_V "\n__global__ void user(int *x) { *x = call([] { return 1; }); }",
                     "1");
}
