/* kiln_settings: one library's bundles and cache directory, beside another library's. */
#include <stdio.h>
#include <unistd.h>

#include "base/fs.h"
#include "tests/support/harness.h"

static kiln_error err;

static struct test_job storing(int value, const kiln_settings *settings) {
    return (struct test_job){.text = kernel_storing("", format("%d", value)), .settings = settings};
}

static void expect_outcome(int value, const kiln_settings *settings, kiln_outcome outcome) {
    struct test_job job = storing(value, settings);
    expect_value(&job, outcome, value);
}

/* Moves all of the cache into a bundle. */
static void export_and_clear(const char *path) {
    ck_assert_int_eq(RUN(KILN, "export", "-o", path).status, 0);
    restart_daemon();
    remove_tree(format("%s/cache", test_dir()));
}

static struct run run_on_cache(const char *dir, const char *command) {
    return RUN("env", format("KILN_CACHE_PATH=%s", dir), KILN, command);
}

TEST(a_bundle_serves_only_the_sources_that_name_it) {
    expect_outcome(1, NULL, KILN_MISS);
    export_and_clear("library.kiln");
    expect_outcome(2, NULL, KILN_MISS);
    export_and_clear("users.kiln");

    setenv("KILN_BUNDLES", "users.kiln", 1);
    const kiln_settings own = {sizeof own, .bundles = "absent.kiln:library.kiln"};
    expect_outcome(1, &own, KILN_HIT);
    expect_outcome(2, &own, KILN_HIT);
    expect_outcome(2, NULL, KILN_HIT);
    ck_assert_int_eq(daemon_count("compiles"), 0);
    expect_outcome(1, NULL, KILN_MISS);
    ck_assert_str_eq(getenv("KILN_BUNDLES"), "users.kiln");
    struct test_job other = storing(3, &own);
    assert_contains(kiln_result_reason(expect(&other, KILN_MISS)),
                    "absent.kiln is not mounted: cannot read it");
}

TEST(a_cache_directory_serves_only_the_sources_that_name_it) {
    const kiln_settings own = {sizeof own, .cache_path = "own cache"};
    for (kiln_outcome outcome = KILN_MISS;; outcome = KILN_HIT) {
        expect_outcome(1, &own, outcome);
        expect_outcome(1, NULL, outcome);
        if (outcome == KILN_HIT) break;
    }
    ck_assert_int_eq(daemon_count("compiles"), 1);
    ck_assert_int_eq(access("own cache/kiln.db", F_OK), 0);

    struct test_job jobs[] = {storing(2, &own), storing(2, NULL)};
    kiln_source sources[] = {source_of(&jobs[0]), source_of(&jobs[1])};
    kiln_request requests[] = {{sizeof *requests, .source = &sources[0]},
                               {sizeof *requests, .source = &sources[1]}};
    kiln_result *results[2];
    ck_assert_int_eq(kiln_compile_batch(requests, 2, results, NULL), KILN_OK);
    for (size_t i = 0; i < 2; i++) {
        ck_assert_int_eq(kiln_result_outcome(results[i]), KILN_MISS);
        kiln_result_free(results[i]);
    }

    kiln_program *program;
    const kiln_source additions = {sizeof additions, .settings = &own};
    ck_assert_int_eq(kiln_register("mine", &sources[0], &err), KILN_OK);
    ck_assert_int_eq(kiln_program_open("mine", NULL, &program, &err), KILN_ENOTFOUND);
    ck_assert_int_eq(kiln_program_open("mine", &additions, &program, &err), KILN_OK);
    kiln_program_free(program);
    ck_assert_int_eq(run_on_cache("own cache", "stop").status, 0);
}

TEST(a_program_keeps_the_paths_that_its_settings_had) {
    struct test_job job = {.text = "template <int N> __global__ void k() {}",
                           .expressions = {"k<1>"}};
    expect(&job, KILN_MISS);
    export_and_clear("k.kiln");
    char path[] = "k.kiln";
    kiln_settings own = {sizeof own, .bundles = path};
    job.settings = &own;
    kiln_source source = source_of(&job);
    kiln_program *program;
    kiln_result *kernel;
    ck_assert_int_eq(kiln_program_create(&source, &program, &err), KILN_OK);
    *path = '\0';
    ck_assert_int_eq(chdir("/"), 0);
    ck_assert_int_eq(kiln_program_kernel(program, "k", ARGV("1"), 1, &kernel, &err), KILN_OK);
    ck_assert_int_eq(kiln_result_outcome(kernel), KILN_HIT);
    kiln_result_free(kernel);
    kiln_program_free(program);
}

TEST(relative_paths_start_beside_the_origin) {
    expect_outcome(1, NULL, KILN_MISS);
    export_and_clear("k.kiln");
    const char *to_root = "";
    char dir[PATH_MAX];
    ck_assert_ptr_nonnull(realpath(TEST_BUILD "/tests", dir));
    for (const char *at = dir; (at = strchr(at, '/')); at++) to_root = format("%s../", to_root);
    const kiln_settings own = {sizeof own, .origin = &err,
                               .bundles = format("../tests/%s%s/k.kiln", to_root, test_dir())};
    expect_outcome(1, &own, KILN_HIT);
}

TEST(a_colon_in_the_directory_costs_only_the_bundle) {
    put_file("a:b/k.kiln", "");
    ck_assert_int_eq(chdir("a:b"), 0);
    struct test_job job = storing(1, &(kiln_settings){sizeof(kiln_settings), .bundles = "k.kiln"});
    assert_contains(kiln_result_reason(expect(&job, KILN_MISS)), "/a?b/k.kiln is not mounted");
}

TEST(a_bundle_hits_with_the_toolkit_in_another_directory) {
    const char *library = nvrtc_library(NVRTC_13_5), *moved = format("%s/moved", test_dir());
    const char *root = format("%.*s..", (int)path_dir_length(library), library);
    put_file("moved/include/cuda_fp16.h", "");
    put_file("moved/include/tuned.h", "#define V 8\n");
    for (const char *const *name = ARGV("libnvrtc.so.13", "libnvrtc-builtins.so.13.5"); *name;
         name++)
        copy_file(format("%s/lib/%s", root, *name), format("moved/lib/%s", *name));
    setenv("KILN_NVRTC", moved, 1);
    struct test_job job = {
        .text = kernel_storing("#include <assert.h>\n#include <tuned.h>\n#include \"own.h\"", "V"),
        .headers = {{"own.h", "__device__ const char *file = __FILE__;"}},
        .toolkit_headers = true,
        .flags = KILN_ANY_TOOLKIT_DIR};
    expect_value(&job, KILN_MISS, 8);
    export_and_clear("k.kiln");

    ck_assert_int_eq(rename("moved", "moved again"), 0);
    setenv("KILN_NVRTC", format("%s again", moved), 1);
    job.settings = &(kiln_settings){sizeof(kiln_settings), .bundles = "k.kiln"};
    expect_value(&job, KILN_HIT, 8);
    put_file("moved again/include/tuned.h", "#define V 9\n");
    expect_value(&job, KILN_MISS, 9);

    put_file("moved again/include/tuned.h",
             "#define V length\nconst int length = sizeof __FILE__;\n");
    expect_value(&job, KILN_MISS, (long)strlen(format("%s again/include/tuned.h", moved)) + 1);
}

TEST(wrong_settings_get_a_sentence) {
    int on_stack;
    const struct {
        kiln_settings settings;
        const char *part;
    } cases[] = {
        {{0}, "start from KILN_SETTINGS_INIT"},
        {{sizeof(kiln_settings), .flags = 1 << 9}, "upgrade libkiln"},
        {{sizeof(kiln_settings), .flags = KILN_ALWAYS_IN_PROCESS | KILN_NEVER_IN_PROCESS},
         "only one"},
        {{sizeof(kiln_settings), .bundles = "k.kiln", .origin = &on_stack}, "static variable"},
        {{sizeof(kiln_settings), .cache_path = repeat('x', PATH_MAX)}, "too long"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct test_job job = storing(1, &cases[i].settings);
        ck_assert_ptr_null(try_compile(&job, &err));
        ck_assert_int_eq(err.code, KILN_EINVAL);
        assert_contains(err.text, cases[i].part);
    }
}

/* Programs that were built before `settings` was added pass the smaller structs. */
TEST(structs_without_the_field_still_work) {
    struct test_job job = {.text = "__global__ void k() {}", .options = {"-rdc=true"}};
    kiln_source source = source_of(&job);
    source.size = offsetof(kiln_source, settings);
    source.settings = &always_in_process;
    kiln_result *compiled, *linked;
    ck_assert_int_eq(kiln_compile(&source, NULL, 0, &compiled, &err), KILN_OK);
    ck_assert_int_eq(kiln_result_outcome(compiled), KILN_MISS);

    kiln_input input = {0};
    input.code = kiln_result_code(compiled, KILN_CUBIN, &input.size);
    kiln_linkage linkage = {offsetof(kiln_linkage, settings), .inputs = &input, .input_count = 1,
                            .arch = "sm_80", .settings = &always_in_process};
    ck_assert_int_eq(kiln_link(&linkage, &linked, &err), KILN_OK);
    ck_assert_int_eq(kiln_result_outcome(linked), KILN_MISS);
    kiln_result_free(compiled);
    kiln_result_free(linked);
}
