/* KILN_BASE_DIRS: checkouts at different paths share entries, and each gets what NVRTC gives it. */
#include <sys/stat.h>
#include <unistd.h>

#include "base/fs.h"
#include "tests/support/host_programs.h"
#include "tests/system/cache_helpers.h"

#define WARNS "inline __device__ void noisy() { int unused; }\n"
#define TIED "tied to its base directory, because "

static const char *const checkouts[] = {"a", "deeper/é b, with a much longer name", "c"};

static const char *absolute(const char *path) {
    return format("%s/%s", test_dir(), path);
}

/* Creates a checkout with one header, and makes it the only base directory. */
static const char *check_out(const char *dir, const char *header) {
    put_file(format("%s/inc/h.h", dir), header);
    setenv("KILN_BASE_DIRS", absolute(dir), 1);
    return absolute(dir);
}

static struct test_job job_in(const char *root, const char *code) {
    return (struct test_job){.name = format("%s/src/k.cu", root),
                             .text = kernel_storing(format("#include <h.h>\n%s", code), "V"),
                             .options = {format("-I%s/inc", root)}};
}

#define expect_equal_to_nvrtc(job, outcome) assert_equals_nvrtc(job, expect(job, outcome))

/* Relocatable code gives internal names a prefix that is made from the program. */
TEST_EACH(another_checkout_hits_with_its_own_paths, 2 * NVRTC_VERSIONS) {
    use_nvrtc(_i / 2);
    for (int i = 0; i < 3; i++) {
        const char *root = check_out(checkouts[i], format("#define V %d\n" WARNS, i / 2));
        struct test_job job =
            job_in(root, "namespace { template <int N> __global__ void t(int *p) {\n"
                         "    int unused; *p = N; } }\n"
                         "static __device__ int own;");
        job.options[1] = _i % 2 ? "-rdc=true" : NULL;
        job.expressions[0] = "t<3>";
        job.expressions[1] = "&own";
        const kiln_result *result = expect(&job, i == 1 ? KILN_HIT : KILN_MISS);
        assert_equals_nvrtc(&job, result);
        assert_contains(kiln_result_log(result), format("%s/inc/h.h(2)", root));
        if (i == 2)
            assert_contains(kiln_result_reason(result), format("changed: %s/inc/h.h", root));
    }
}

/* A library's header is not searched for the word, and a message can be put together. */
TEST_EACH(only_paths_are_put_back_in_the_log, 2) {
    const char *root = check_out("a", "#define V 1\n#include <cub/note.h>\n");
    put_file("a/inc/cub/note.h",
             _i ? "#pragma message(\"/kiln-\" \"base-1\")\n" : "#warning /kiln-base-1/x.h\n");
    struct test_job job = job_in(root, "");
    const kiln_result *result = expect(&job, KILN_MISS);
    assert_contains(kiln_result_log(result), "/kiln-base-1");
    assert_contains(kiln_result_reason(result), TIED "its log has text");
    assert_equals_nvrtc(&job, result);
}

TEST(a_failure_is_shared_and_told_with_real_paths) {
    for (int i = 0; i < 2; i++) {
        struct test_job job = job_in(check_out(checkouts[i], "#include <absent.h>\n"), "");
        kiln_error err;
        const kiln_result *result = try_compile(&job, &err);
        ck_assert_int_eq(kiln_result_outcome(result), i ? KILN_HIT : KILN_MISS);
        assert_equals_nvrtc(&job, result);
        assert_contains(err.text, format("%s: %s/inc/h.h(1)", job.name, absolute(checkouts[i])));
    }
}

TEST(every_spelling_of_a_path_option_is_covered) {
    static const char *const spellings[][2] = {{"-I"},
                                               {"-I="},
                                               {" -I "},
                                               {"-I", ""},
                                               {"--include-path="},
                                               {"--include-path", ""},
                                               {"-include="},
                                               {"-include", ""},
                                               {"--pre-include="},
                                               {"--pre-include", ""}};
    for (size_t i = 0; i < 2 * COUNT_OF(spellings); i++) {
        const char *const *spelling = spellings[i / 2];
        bool is_dir = i / 2 < 6;
        const char *path = format("%s/inc%s", check_out(checkouts[i % 2], "#define V 4\n" WARNS),
                                  is_dir ? "" : "/h.h");
        struct test_job job = {.text = kernel_storing(is_dir ? "#include <h.h>" : "", "V"),
                               .options = {format("%s%s", spelling[0], spelling[1] ? "" : path),
                                           spelling[1] ? path : NULL}};
        expect_equal_to_nvrtc(&job, i % 2 ? KILN_HIT : KILN_MISS);
    }
}

TEST(bases_match_by_position_and_whole_names) {
    static const struct {
        const char *first, *second, *root;
        kiln_outcome outcome;
    } rounds[] = {
        {"a", "none", "a", KILN_MISS},
        {"b//", "a", "b", KILN_HIT},
        {"a", "b", "b", KILN_MISS},      /* now the second */
        {"none", "bc", "bc", KILN_HIT},  /* one that is absent keeps its place */
        {"a", "a/in", "a/in", KILN_HIT}, /* the innermost counts */
        {"a/in", "a", "a/in", KILN_HIT},
        {"b", "none", "bc", KILN_MISS}, /* under no base */
        {"a", "none", "ac", KILN_MISS},
        {"link", "none", "link", KILN_HIT},
        {"link", "none", "link.real", KILN_HIT},
        {"b/../a", "none", "a", KILN_HIT},
    };
    put_link("link", "link.real");
    mkdir("link.real", 0700);
    for (size_t i = 0; i < COUNT_OF(rounds); i++) {
        struct test_job job = job_in(check_out(rounds[i].root, "#define V 1\n" WARNS), "");
        setenv("KILN_BASE_DIRS",
               format("%s:%s", absolute(rounds[i].first), absolute(rounds[i].second)), 1);
        const kiln_result *result = compile(&job);
        ck_assert_msg(kiln_result_outcome(result) == rounds[i].outcome, "round %zu", i);
        assert_equals_nvrtc(&job, result);
    }
}

TEST_SPLIT(one_header_under_several_spellings_is_read_once, 1, NVRTC_VERSIONS) {
    use_nvrtc(_i);
    for (int i = 0; i < 3; i++) {
        const char *root = check_out(checkouts[i], "#pragma once\nenum { V = 3 };\n" WARNS);
        const char *link = absolute(format("link%d", i));
        put_link(link, root);
        /* The last time, it is another file. */
        if (i < 2) put_link("outside", root);
        put_file(format("%s/inc/linked.h", root), "#include \"h.h\"\n#warning linked\n");
        setenv("KILN_BASE_DIRS", link, 1);
        struct test_job job = job_in(root, "#include <inc/linked.h>\n#include <outside/inc/h.h>");
        job.options[1] = format("-I%s", link);
        job.options[2] = "-I.";
        const kiln_result *result = expect(&job, i == 1 ? KILN_HIT : KILN_MISS);
        assert_equals_nvrtc(&job, result);
        ck_assert_int_eq(kiln_result_nvrtc_status(result) != 0, i == 2);
    }
}

/* With placeholders, both headers would be /up.h to `#pragma once`. */
TEST_SPLIT(dots_leave_each_base_for_its_own_parent, 2, 2 * NVRTC_VERSIONS) {
    use_nvrtc(_i / 2);
    put_file("x/up.h", "#pragma once\nenum { X = 1 };\n");
    put_file("y/up.h", "#pragma once\nenum { Y = 10 };\n");
    const char *x = check_out("x/co", "#include \"../../up.h\"\n"), *y = check_out("y/co", "");
    setenv("KILN_BASE_DIRS", format("%s:%s", x, y), 1);
    put_file("y/co/y.h", "#include \"../up.h\"\n");
    struct test_job job =
        job_in(x, format("#include <%s.h>\n#define V X + Y", _i % 2 ? "up" : "y"));
    job.options[1] = format("-I%s%s", y, _i % 2 ? "/.." : "");
    const kiln_result *result = expect(&job, KILN_MISS);
    assert_equals_nvrtc(&job, result);
    assert_contains(kiln_result_reason(result), TIED "a path leaves");
    expect_value(&job, KILN_HIT, 11);
}

TEST_SPLIT(a_program_that_includes_itself_through_an_outer_base, 1, NVRTC_VERSIONS) {
    use_nvrtc(_i);
    const char *root = check_out("a", "");
    put_file("a/src/k.cu", "#warning on disk\n");
    setenv("KILN_BASE_DIRS", format("%s:%s/src", root, root), 1);
    for (const char *const *start = ARGV("", "#pragma once\n"); *start; start++) {
        struct test_job job = job_in(root, "");
        job.text = format("%s#ifndef AGAIN\n#define AGAIN\n#include <src/k.cu>\n%s#endif\n", *start,
                          kernel_storing("", "1"));
        job.options[0] = format("-I%s", root);
        expect_equal_to_nvrtc(&job, KILN_MISS);
    }
}

TEST(dots_inside_a_base_do_not_tie) {
    for (int i = 0; i < 2; i++) {
        const char *root = check_out(checkouts[i], "#include \"./../inc//../v.h\"\n");
        put_file(format("%s/v.h", root), "#define V 1\n" WARNS);
        struct test_job job = job_in(root, "");
        job.options[0] = format("-I%s/inc/../inc/", root);
        expect_equal_to_nvrtc(&job, i ? KILN_HIT : KILN_MISS);
    }
}

TEST(a_header_that_appears_in_an_absent_dir_is_seen) {
    for (int i = 0; i < 3; i++) {
        const char *root = check_out(checkouts[i], "#include <new/er/v.h>\n");
        put_file("outside/new/er/v.h", "#define V 1\n");
        if (i == 2) put_file(format("%s/inc/new/er/v.h", root), "#define V 2\n");
        struct test_job job = job_in(root, "");
        job.options[1] = "-Ioutside";
        const kiln_result *result = expect(&job, i == 1 ? KILN_HIT : KILN_MISS);
        ck_assert_int_eq(stored_value(result), 1 + i / 2);
        if (i == 2)
            assert_contains(format("%s.", kiln_result_reason(result)), format("%s/inc/new.", root));
    }
}

/* ROOT stands for the checkout. */
static const struct {
    const char *header, *code, *option, *why;
} ties[] = {
    {"", "", "-lineinfo", "the options"},
    {"", "", "-G", "the options"},
    {"", "", "-dlto", "the options"},
    {"", "", "-DWHERE=\"ROOT\"", "it names"},
    {"", "#include \"ROOT/inc/h.h\"", NULL, "it names"},
    {"", "__device__ int size = sizeof __FILE__;", NULL, "it mentions"},
    {"", "#warning /kiln-base-1/k.cu", NULL, "it mentions"},
    {"__device__ int size = sizeof __FILE__;", "", NULL, "a header mentions"},
    {"#if __has_include(\"ROOT/src/k.cu\")\n#warning it does\n#endif", "", NULL, "a header names"},
    {"__global__ void check(int *p) { assert(*p); }", "", NULL, "its code holds"},
    {"", "__global__ void check(int *p) { assert(*p); }", "-arch=compute_80", "its code holds"},
};

static const char *replace_root(const char *text, const char *root) {
    const char *mark = text ? strstr(text, "ROOT") : NULL;
    return mark ? format("%.*s%s%s", (int)(mark - text), text, root, mark + strlen("ROOT")) : text;
}

TEST_EACH(a_result_that_may_hold_the_path_is_tied_to_it, COUNT_OF(ties)) {
    for (int i = 0; i < 2; i++) {
        const char *root = absolute(checkouts[i]);
        check_out(checkouts[i],
                  format("#pragma once\n#define V 1\n%s\n", replace_root(ties[_i].header, root)));
        struct test_job job = job_in(root, replace_root(ties[_i].code, root));
        job.options[1] = replace_root(ties[_i].option, root);
        if (job.options[1] && text_after(job.options[1], "-arch")) job.arch = "";
        const kiln_result *result = expect(&job, KILN_MISS);
        assert_equals_nvrtc(&job, result);
        assert_contains(kiln_result_reason(result), format(TIED "%s", ties[_i].why));
        assert_same_results(result, expect(&job, KILN_HIT));
    }
}

/* Neither the daemon's memory of digests nor a precompiled header may hide the header's text. */
TEST(an_old_header_outside_the_bases_still_ties) {
    put_file("outside/h.h", "#define V sizeof __FILE__\n");
    mkdir("a", 0700);
    mkdir("bbb", 0700);
    wait_until_files_are_old();
    for (int i = 0; i < 6; i++) {
        const char *root = absolute(i % 2 ? "bbb" : "a");
        setenv("KILN_BASE_DIRS", root, 1);
        struct test_job job = job_in(root, i < 4 ? "" : "struct another_source;");
        job.options[0] = "-Ioutside";
        expect_value(&job, i / 2 == 1 ? KILN_HIT : KILN_MISS, (long)strlen(job.name) + 1);
    }
}

TEST(an_in_memory_header_under_a_base_ties_and_another_does_not) {
    for (int i = 0; i < 4; i++) {
        const char *root = check_out(checkouts[i % 2], "#define V 1\n");
        struct test_job job = job_in(root, "");
        job.headers[0] = (kiln_header){i < 2 ? "m.h" : format("%s/m.h", root), WARNS};
        job.options[1] = format("-include=%s", job.headers[0].name);
        expect_equal_to_nvrtc(&job, i == 1 ? KILN_HIT : KILN_MISS);
    }
}

static int offer(void *path, const char *name, const char **ret_text, size_t *ret_size) {
    *ret_text = "#define W 7\n";
    *ret_size = strlen(*ret_text);
    return text_equals(name, path);
}

TEST(a_callback_hears_real_paths) {
    for (int i = 0; i < 2; i++) {
        const char *root = check_out(checkouts[i], "#include <w.h>\n#define V W\n");
        struct test_job job = job_in(root, "");
        job.find_header = offer;
        job.context = (void *)format("%s/inc/w.h", root);
        expect_value(&job, i ? KILN_HIT : KILN_MISS, 7);
    }
}

TEST_EACH(programs_and_queues_share_and_are_tied_alike, 2) {
    for (int i = 0; i < 2; i++) {
        struct test_job job = job_in(
            check_out(checkouts[i], "#define V 1\n" WARNS),
            format("template <int N> __global__ void t(int *p) { %s(*p); }", _i ? "assert" : "++"));
        kiln_source source = source_of(&job);
        kiln_program *program;
        ck_assert_int_eq(kiln_register("p", &source, NULL), KILN_OK);
        ck_assert_int_eq(kiln_program_open("p", NULL, &program, NULL), KILN_OK);
        const char *const kernels[] = {"t<0>", "t<1>", "t<2>"};
        kiln_request requests[] = {
            {sizeof *requests, .source = &source, .expressions = kernels, .expression_count = 1},
            {sizeof *requests, .program = program, .expressions = kernels + 1,
             .expression_count = 1}};
        kiln_result *results[3];
        ck_assert_int_eq(kiln_compile_batch(requests, 2, results, NULL), KILN_OK);
        ck_assert_int_eq(kiln_program_kernel(program, kernels[2], NULL, 0, &results[2], NULL),
                         KILN_OK);
        for (int n = 0; n < 3; n++) {
            job.expressions[0] = kernels[n];
            ck_assert_int_eq(kiln_result_outcome(results[n]), i && !_i ? KILN_HIT : KILN_MISS);
            assert_equals_nvrtc(&job, results[n]);
            kiln_result_free(results[n]);
        }
        kiln_program_free(program);
    }
}

static const char *compile_file(const char *root) {
    put_file(format("%s/k.cu", root), kernel_storing("#include <z.h>\n#include <h.h>", "V"));
    put_file("m/z.h", "");
    return json_text(KILN_JSON(0, "compile", format("%s/k.cu", root), format("-I%s/inc", root),
                               "-I", absolute("m"), "--arch", "80", "-o", "k.ptx", "-MF", "k.d"),
                     "cache");
}

TEST(the_command_reads_the_setting_from_a_file_and_writes_real_dependencies) {
    setenv("KILN_CONFIG", absolute("kiln.conf"), 1);
    for (int i = 0; i < 2; i++) {
        const char *root = check_out(i ? "z z" : "a", "#define V 1\n");
        unsetenv("KILN_BASE_DIRS");
        put_file("kiln.conf", "");
        compile_file(root);
        const char *plain = get_file("k.d");
        put_file("kiln.conf", format("base_dirs = absent:%s\n", i ? "z z" : "a"));
        ck_assert_str_eq(compile_file(root), i ? "hit" : "miss");
        ck_assert_str_eq(get_file("k.d"), plain);
    }
}

/* A wheel's layout, with one small header in place of the toolkit's. */
static const char *install(const char *dir, int version, const char *builtins) {
    char path[PATH_MAX];
    const char *library = format("%s/lib/libnvrtc.so.12", absolute(dir));
    ck_assert(path_beside(nvrtc_library(version), builtins, path));
    copy_file(nvrtc_library(version), library);
    put_link(format("%s/lib/%s", dir, builtins), path);
    put_file(format("%s/include/cuda_fp16.h", dir), format("#define V %d\n" WARNS, version));
    return library;
}

TEST(environments_with_the_same_wheels_share_and_can_be_warmed_for) {
    struct test_job job = {.text = kernel_storing("#include <cuda_fp16.h>", "V"),
                           .toolkit_headers = true};
    for (int i = 0; i < 2; i++) {
        setenv("KILN_NVRTC", install(checkouts[i], NVRTC_12_0, "libnvrtc-builtins.so.12.0"), 1);
        setenv("KILN_BASE_DIRS", absolute(checkouts[i]), 1);
        expect_equal_to_nvrtc(&job, i ? KILN_HIT : KILN_MISS);
    }
    const char *newer = install("newer", NVRTC_12_9, "libnvrtc-builtins.so.12.9");
    RUN_KILN(0, "warm", "--nvrtc", newer);
    setenv("KILN_NVRTC", newer, 1);
    setenv("KILN_BASE_DIRS", absolute("newer"), 1);
    expect_value(&job, KILN_HIT, NVRTC_12_9);
}

TEST(the_libraries_of_the_toolkit_do_not_tie) {
    for (int i = 0; i < 2; i++) {
        struct test_job job = job_in(check_out(checkouts[i], "#define V 1\n"),
                                     "#include <cuda/std/cassert>\n#include <cuda/std/version>");
        job.toolkit_headers = true;
        expect_equal_to_nvrtc(&job, i ? KILN_HIT : KILN_MISS);
    }
}

TEST(entries_are_inspected_warmed_and_carried_to_another_cache) {
    const char *header =
        "#if __CUDA_ARCH__ >= 900\n#include \"new.h\"\n#else\n#define V 80\n#endif\n" WARNS;
    struct test_job job = job_in(check_out("a", header), "");
    put_file("a/inc/new.h", "#define V 90\n");
    const char *id = kiln_result_id(expect(&job, KILN_MISS));
    RUN_KILN(0, "warm", "--arch", "90");
    put_file("a/inc/h.h", "#define V 1\n");
    expect(&job, KILN_MISS);
    assert_contains(RUN_KILN(0, "why").out, "+#define V 1");
    assert_contains(RUN_KILN(0, "show", id).out, "/kiln-base-1/src/k.cu");

    unsetenv("KILN_BASE_DIRS");
    ck_assert_int_eq(RUN("rm", "-r", "a").status, 0);
    const cJSON *counts = json_member(KILN_JSON(0, "verify", "--recompile"), "recompiled");
    ck_assert_int_eq(json_number(counts, "identical"), 3);
    RUN_KILN(0, "warm", "--arch", "89", id);
    RUN_KILN(0, "export", "-o", "all.kiln");
    use_cache("elsewhere");
    RUN_KILN(0, "import", "all.kiln");
    job = job_in(check_out(checkouts[1], header), "");
    put_file(format("%s/inc/new.h", checkouts[1]), "#define V 90\n");
    for (const char *const *arch = ARGV("sm_80", "sm_89", "sm_90"); (job.arch = *arch); arch++)
        expect_equal_to_nvrtc(&job, KILN_HIT);
}

TEST(checkouts_meet_in_the_remote_cache) {
    setenv("KILN_REMOTE", absolute("tier"), 1);
    for (int i = 0; i < 3; i++) {
        use_cache(format("cache%d", i));
        struct test_job job =
            job_in(check_out(checkouts[i], format("#define V %d\n" WARNS, i / 2)), "");
        expect_equal_to_nvrtc(&job, i == 1 ? KILN_REMOTE : KILN_MISS);
        restart_daemon();
    }
}

/* With no ordinary external definition, NVRTC names internal things by a seed. */
TEST_EACH(a_seeded_internal_name_does_not_depend_on_the_dir, NVRTC_VERSIONS - NVRTC_12_9) {
    use_nvrtc(NVRTC_12_9 + _i);
    for (int i = 0; i < 2; i++) {
        struct test_job job = job_in(check_out(checkouts[i], ""), "");
        job.text = "static __device__ int own;\nstatic __global__ void k() { own++; }\n";
        job.expressions[0] = "k";
        job.options[1] = "-rdc=true";
        job.options[2] = "--frandom-seed=7";
        expect_equal_to_nvrtc(&job, i ? KILN_HIT : KILN_MISS);
    }
}

static const char *run_in(const char *root, const char *name, const char *code) {
    struct test_job job = job_in(root, code);
    return run_with_and_without_kiln(USER(name, job.text, job.options[0]));
}

TEST(an_unmodified_program_shares_and_is_told_of_a_tie) {
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    const char *asserts = "__global__ void check(int *p) { assert(*p); }";
    for (int i = 0; i < 2; i++) {
        const char *root = check_out(checkouts[i], "#define V 1\n" WARNS),
                   *name = format("%s/k.cu", root);
        expect_outcomes(run_in(root, name, "#warning here"), i ? "hit" : "miss");
        for (int again = 0; again < 2; again++) {
            const char *log = expect_outcomes(run_in(root, name, asserts), again ? "hit" : "miss");
            ck_assert_uint_eq(count_of_text(log, TIED "its code holds"), 1);
        }
    }
}

/* In round 1 the temporary directory is in the checkout. */
TEST_EACH(temporary_dirs_combine_with_base_dirs, 2) {
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    for (int i = 0; i < 3; i++) {
        const char *root = check_out(checkouts[i], WARNS);
        if (_i) setenv("TMPDIR", format("%s/tmp", root), 1);
        const char *dir = format("%s/tmp/new%d", _i ? root : test_dir(), i);
        put_file(format("%s/v.h", dir), format("#define V %d\n#warning beside\n", i / 2));
        const char *log = run_in(root, format("%s/k.cu", dir), "#include \"v.h\"");
        expect_outcomes(log, i == 1 ? "hit" : "miss");
        if (i == 2) assert_contains(log, format("changed: %s/v.h", dir));
    }
}
