/* The command line, as people and scripts use it. */
#include <sys/stat.h>
#include <unistd.h>

#include "tests/system/cache_helpers.h"

#define COMPILE(...) RUN(KILN, "compile", __VA_ARGS__)

TEST(json_has_the_outward_names) {
    put_file("k.cu", "#include <cuda_fp16.h>\n#include <n.h>\n" AXPY);
    put_file("inc/n.h", "constexpr int n = BASE + 1;\n");
    const char *id = NULL;
    for (int round = 0; round < 2; round++) {
        struct run run =
            COMPILE("k.cu", "--arch", "sm_90", "--kernel", "axpy<float, n>", "--kernel",
                    "axpy<__half, 1>", "-I", "inc", "-DBASE=3", "--json", "-o", "k.cubin");
        ck_assert_int_eq(run.status, 0);
        ck_assert_str_eq(run.err, "");
        const cJSON *object = parse_json(run.out);
        ck_assert(cJSON_IsTrue(cJSON_GetObjectItem(object, "ok")));
        ck_assert_str_eq(json_text(object, "cache"), round ? "hit" : "miss");
        ck_assert_str_eq(json_text(object, "log"), "");
        ck_assert_str_eq(json_text(cJSON_GetObjectItem(object, "lowered"), "axpy<float, n>"),
                         "_Z4axpyIfLi4EEvT_PS0_");
        if (round) ck_assert_str_eq(json_text(object, "id"), id);
        id = json_text(object, "id");
        ck_assert(text_after(get_file("k.cubin"), "\177ELF"));
    }
    const cJSON *stats = parse_json(RUN(KILN, "stats", "--json").out);
    static const struct {
        const char *name;
        int value;
    } counts[] = {{"requests", 2}, {"hits", 1}, {"compiles", 1}, {"entries", 1}};
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        ck_assert_int_eq(cJSON_GetObjectItem(stats, counts[i].name)->valueint, counts[i].value);
    ck_assert_int_gt(cJSON_GetObjectItem(stats, "bytes")->valueint, 0);
}

TEST_EACH(each_format_is_written_as_nvrtc_gives_it, 4) {
    static const char *const formats[][2] = {
        {"cubin", NULL}, {"ptx", NULL}, {"ltoir", "-dlto"}, {"optixir", "--optix-ir"}};
    put_file("k.cu", kernel_storing("", "1"));
    ck_assert_int_eq(
        COMPILE("k.cu", "--arch", "sm_80", "--emit", formats[_i][0], "-o", "out").status, 0);
    struct test_job job = {
        .text = get_file("k.cu"), .options = {formats[_i][1]}, .toolkit_headers = true};
    const kiln_result *result = expect(&job, KILN_HIT);
    assert_equals_nvrtc(&job, result);
    size_t size;
    const void *code = kiln_result_code(result, (kiln_code)_i, &size);
    ck_assert_uint_eq(size_of_file("out"), size - (_i == KILN_PTX));
    ck_assert_int_eq(memcmp(get_file("out"), code, size), 0);
}

TEST(a_compile_error_goes_to_stderr_and_spares_the_old_output) {
    put_file("k.cu", "__global__ void k() { oops(); } // \033[2J \xff\n");
    put_file("k.cubin", "old");
    struct run run = COMPILE("k.cu", "--arch", "sm_80", "-o", "k.cubin", "--json");
    ck_assert_int_eq(run.status, 1);
    assert_contains(run.err, "k.cu(1): error: identifier \"oops\" is undefined");
    ck_assert(!strchr(run.err, '\033') && !strchr(run.out, '\033') && !strchr(run.out, '\xff'));
    const cJSON *object = parse_json(run.out);
    ck_assert(cJSON_IsFalse(cJSON_GetObjectItem(object, "ok")));
    assert_contains(json_text(object, "log"), "oops");
    ck_assert_str_eq(get_file("k.cubin"), "old");
}

static const struct {
    const char *arguments[6];
    int status;
    const char *message;
} bad_inputs[] = {
    {{"absent.cu"}, 3, "cannot read absent.cu: No such file or directory; check the path"},
    {{"folder"}, 3, "folder is a directory; name a source file"},
    {{"nul.cu"}, 3, "nul.cu has a NUL at byte 6; remove it"},
    {{"k.cu", "--arch", "sm_1"}, 2, "use one of sm_"},
    {{"k.cu", "--", "--no-such-option"}, 2, "unrecognized option --no-such-option"},
    {{"k.cu", "--arch", "compute_80", "--emit", "cubin"}, 2, "a cubin needs an sm_ architecture"},
    {{"k.cu", "--", "-I"}, 2, "the option -I needs a value"},
    {{"k.cu", "--emit", "sass"}, 2, "--emit takes cubin"},
    {{"k.cu", "-lineinfo"}, 2, "-lineinfo is not an option here; the compiler's own go after --"},
    {{"k.cu", "--kernel"}, 2, "--kernel needs a value"},
    {{"k.cu", "--program", "p"}, 2, "files or --program"},
    {{"k.cu", "-o", "./k.cu"}, 2, "would overwrite the source"},
    {{"k.cu", "-o", "absent/k.cubin"}, 3, "cannot write absent/k.cubin"},
    {{NULL}, 2, "name the file"},
};

TEST(bad_input_names_the_cause_and_the_fix) {
    put_file("k.cu", AXPY);
    put_bytes("nul.cu", (struct slice){(const uint8_t *)"int a;", 7});
    mkdir("folder", 0700);
    long pid = daemon_count("pid");
    for (size_t i = 0; i < COUNT_OF(bad_inputs); i++) {
        const char *const *given = bad_inputs[i].arguments;
        struct run run = COMPILE("--json", given[0], given[1], given[2], given[3], given[4]);
        assert_contains(run.err, bad_inputs[i].message);
        ck_assert_int_eq(run.status, bad_inputs[i].status);
        assert_contains(json_text(parse_json(run.out), "error"), bad_inputs[i].message);
    }
    ck_assert_int_eq(daemon_count("pid"), pid);
    ck_assert_str_eq(get_file("k.cu"), AXPY);
}

TEST_EACH(without_a_gpu_the_arch_is_nvrtcs_default, NVRTC_VERSIONS) {
    use_nvrtc(_i);
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    put_file("k.cu", kernel_storing("", "__CUDA_ARCH__"));
    long by_default =
        stored_value(compile(&(struct test_job){.text = get_file("k.cu"), .arch = ""}));
    struct run run = COMPILE("k.cu", "--emit", "ptx", "-o", "-");
    assert_contains(run.err, format("using sm_%ld, the default of NVRTC", by_default / 10));
    assert_contains(run.out, format(" stored = %ld;", by_default));
}

TEST(with_a_driver_the_arch_is_the_gpus) {
    setenv("LD_LIBRARY_PATH", TEST_BUILD "/tests/fakes", 1);
    put_file("k.cu", AXPY);
    struct run run = COMPILE("k.cu", "--kernel", "axpy<int, 0>");
    assert_contains(run.err, "using sm_86, the architecture of GPU 0");
    assert_contains(run.out, "of cubin for sm_86, miss");
    assert_contains(run.out, "axpy<int, 0> = _Z4axpyIiLi0EEvT_PS0_");
    run = COMPILE("k.cu", "--", "-arch=sm_90");
    ck_assert_str_eq(run.err, "");
    assert_contains(run.out, "for sm_90");
}

TEST(stop_starts_nothing_and_waits_for_the_end) {
    ck_assert_int_eq(RUN(KILN, "stop").status, 0);
    ck_assert_int_ne(access("cache", F_OK), 0);
    pid_t daemon = (pid_t)daemon_count("pid");
    ck_assert_int_eq(RUN(KILN, "stop").status, 0);
    ck_assert(!process_is_running(daemon));
}

TEST(help_version_and_wrong_usage) {
    assert_contains(RUN(KILN, "--help").out, "KILN_MAX_SIZE");
    assert_contains(RUN(KILN, "compile", "--help").out, "--emit");
    assert_contains(RUN(KILND, "--help").out, "--stdio");
    assert_contains(RUN(KILN, "--version").out, format("kiln %s\nNVRTC 1", kiln_version()));
    ck_assert_int_eq(RUN(KILN).status, 2);
    ck_assert_int_eq(RUN(KILN, "bake").status, 2);
    ck_assert_int_eq(RUN(KILN, "stats", "--all").status, 2);
    ck_assert_int_eq(RUN(KILND, "--stdio", "--detach").status, 2);
}
