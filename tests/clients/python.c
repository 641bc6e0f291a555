/* Real Python clients, each in an environment of its own with NVIDIA's wheels. */
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/host_programs.h"

#define SCRIPT(name) (TEST_SOURCE "/tests/clients/" name)
#define WORKLOAD SCRIPT("cupy_workload.py")
#define NVIDIA_CLIENTS "('cuda.core', 'cuda.compute')"
#define CUDA_PYTHON SCRIPT("cuda_python.py")

static const char *enter(const char *client) {
    static const char *const toolkit_variables[] = {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX",
                                                    "PYTHONPATH", "LD_LIBRARY_PATH"};
    for (size_t i = 0; i < COUNT_OF(toolkit_variables); i++) unsetenv(toolkit_variables[i]);
    setenv("PATH", "/usr/bin:/bin", 1);
    const char *root = format(TEST_SOURCE "/build/clients/%s", client);
    /* CuPy 13 does not look among the wheels by itself. */
    glob_t dir;
    if (text_equals(client, "cupy13")) {
        ck_assert_int_eq(glob(format("%s/lib/*/site-packages/nvidia", root), 0, NULL, &dir), 0);
        setenv("LD_LIBRARY_PATH", format("%s/cuda_nvrtc/lib", dir.gl_pathv[0]), 1);
        setenv("CUDA_PATH", format("%s/cuda_runtime", dir.gl_pathv[0]), 1);
        globfree(&dir);
    }
    return format("%s/bin/python", root);
}

/* The workload's count, and its digest of every name and cubin. */
static const char *total_of(const char *output) {
    const char *line = strstr(output, "\ntotal ");
    ck_assert_msg(line, "no total in: %.1000s", output);
    return format("%.*s", (int)(strrchr(line, ' ') - line), line);
}

/* The name of a program can reach its code, and CuPy's names depend on whether its disk cache is
 * on. So a run without Kiln must be told the same as one with it. */
static const struct {
    const char *client, *kernels, *in_memory;
} cupys[] = {{"cupy14", "66", "1"}, {"cupy13", "65", "0"}};

TEST_EACH(cupy_gets_the_same_cubins_and_compiles_them_once, COUNT_OF(cupys)) {
    const char *python = enter(cupys[_i].client), *count = cupys[_i].kernels;
    const char *const *workload = ARGV(python, WORKLOAD, "--count", count);
    setenv("CUPY_CACHE_IN_MEMORY", cupys[_i].in_memory, 1);
    const char *expected = total_of(run_program(workload).out);
    setenv("KILN_PCH", "0", 1);
    setenv("KILN_LOG", "eight.log", 1);
    pid_t runs[8];
    for (size_t i = 0; i < COUNT_OF(runs); i++)
        runs[i] = start_program(ARGV(KILN, "run", python, WORKLOAD, "--count", count),
                                format("out%zu", i));
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        ck_assert_int_eq(finish_program(runs[i]), 0);
        ck_assert_str_eq(total_of(get_file(format("out%zu", i))), expected);
    }
    long compiles = daemon_count("compiles");
    ck_assert_uint_eq(count_of_text(get_file("eight.log"), ": direct in "), 0);

    restart_daemon();
    struct run again = run_under_kiln(workload);
    ck_assert_str_eq(total_of(again.out), expected);
    ck_assert_int_eq(daemon_count("compiles"), 0);
    /* CuPy also compiles an empty source for each set of options. */
    long requests = (long)count_of_text(again.err, "\n");
    ck_assert_int_gt(requests, strtol(count, NULL, 10));
    ck_assert_int_eq((long)count_of_text(again.err, ": hit in "), requests);
    ck_assert_int_eq(compiles, requests);
}
END_TEST

TEST(cupy_shares_parsed_headers_between_its_dirs) {
    const char *const *workload = ARGV(enter("cupy14"), WORKLOAD, "--count", "5");
    setenv("KILN_KEEP_CLIENT_CACHES", "1", 1);
    const char *first = total_of(run_under_kiln(workload).out);
    ck_assert_int_gt(daemon_count("pch_used"), 0);
    long compiles = daemon_count("compiles");
    ck_assert_str_eq(total_of(run_under_kiln(workload).out), first);
    ck_assert_int_eq(daemon_count("compiles"), compiles);
}
END_TEST

/* The second has directories of its own, but links for files, since a copy would take a gigabyte.
 */
TEST(cupy_shares_between_environments_under_base_dirs) {
    const char *python = enter("cupy14");
    const char *packages = TEST_SOURCE "/build/clients/cupy14/.";
    ck_assert_int_eq(RUN("cp", "-Rs", packages, "other").status, 0);
    setenv("KILN_PCH", "0", 1);
    setenv("CUPY_CACHE_IN_MEMORY", "1", 1);
    setenv("KILN_BASE_DIRS", TEST_SOURCE "/build/clients/cupy14", 1);
    run_under_kiln(ARGV(python, WORKLOAD, "--count", "8"));
    assert_contains(RUN(KILN, "show", "cupy_add*").out, "-I/kiln-base-1/lib/");
    long compiles = daemon_count("compiles");
    setenv("KILN_BASE_DIRS", format("%s/other", test_dir()), 1);
    const char *const *workload = ARGV("other/bin/python", WORKLOAD, "--count", "8");
    ck_assert_str_eq(total_of(run_under_kiln(workload).out), total_of(run_program(workload).out));
    ck_assert_int_eq(daemon_count("compiles"), compiles);
}
END_TEST

/* With its disk cache on, CuPy names each program by a hash that covers the target. */
TEST(cupy_compiles_nothing_on_a_gpu_that_a_bundle_was_warmed_for) {
    const char *python = enter("cupy14");
    setenv("KILN_KEEP_CLIENT_CACHES", "1", 1);
    setenv("KILN_PCH", "0", 1);
    run_under_kiln(ARGV(python, WORKLOAD, "--count", "5", "--major", "8"));
    ck_assert_int_eq(RUN(KILN, "warm", "--arch", "sm_90").status, 0);
    assert_contains(RUN(KILN, "ls", "--arch", "90").out, " cupy_add__float32_float32_float32\n");
    ck_assert_int_eq(RUN(KILN, "export", "-o", "cupy.kiln", "--no-source").status, 0);
    restart_daemon();
    remove_tree("cache");
    setenv("KILN_BUNDLES", "cupy.kiln", 1);
    const char *const *workload = ARGV(python, WORKLOAD, "--count", "5");
    ck_assert_str_eq(total_of(run_under_kiln(workload).out), total_of(run_program(workload).out));
    ck_assert_int_gt(daemon_count("hits"), 5);
    ck_assert_int_eq(daemon_count("compiles"), 0);
}
END_TEST

/* The first 8 kernels have one of each kind, CUB's and ndimage's too. */
TEST(cupys_kernels_of_every_kind_can_be_warmed_for_another_gpu) {
    const char *python = enter("cupy14");
    run_under_kiln(ARGV(python, WORKLOAD, "--count", "8", "--major", "8"));
    assert_contains(RUN(KILN, "warm", "--arch", "sm_90").out, "10 compiled, 0 already there, 0 s");
    restart_daemon();
    run_under_kiln(ARGV(python, WORKLOAD, "--count", "8"));
    ck_assert(daemon_count("hits") == 10 && daemon_count("compiles") == 0);
}
END_TEST

TEST(cupy_sees_an_edit_to_the_users_header_unless_its_own_cache_is_kept) {
    const char *const *script = ARGV(enter("cupy14"), "-B", SCRIPT("cupy_own_header.py"));
    for (int keeps = 0; keeps < 2; keeps++) {
        setenv("KILN_KEEP_CLIENT_CACHES", keeps ? "1" : "0", 1);
        put_file("scale.h", "#define SCALE 3\n");
        const char *before = run_under_kiln(script).out;
        put_file("scale.h", "#define SCALE 5\n");
        ck_assert_int_eq(text_equals(run_under_kiln(script).out, before), keeps);
    }
}
END_TEST

/* The CuPy that it edits is made of links, apart from the header. */
TEST(cupys_later_kernels_are_compiled_ahead_after_an_edit) {
    const char *const *workload = ARGV(enter("cupy14"), WORKLOAD, "--count", "5");
    const char *copy = "mkdir edited && cp -Rs \"$0\"/lib/*/site-packages/cupy edited";
    const char *header = "edited/cupy/_core/include/cupy/complex.cuh";
    ck_assert_int_eq(RUN("sh", "-c", copy, (TEST_SOURCE "/build/clients/cupy14")).status, 0);
    setenv("PYTHONPATH", format("%s/edited", test_dir()), 1);
    setenv("PYTHONDONTWRITEBYTECODE", "1", 1);
    setenv("KILN_WORKERS", "2", 1);
    setenv("KILN_PCH", "0", 1);
    const char *before = total_of(run_under_kiln(workload).out), *text = get_file(header);
    ck_assert_int_eq(unlink(header), 0);
    put_file(header, format("%s\n__device__ int added_variable = 1;\n", text));
    struct run edited = RUN(KILN, "run", "--summary", workload[0], WORKLOAD, "--count", "5");
    const char *after = total_of(edited.out);
    assert_contains(edited.err, format(" hits (%ld compiled ahead), ", daemon_count("ahead_used")));
    ck_assert_str_ne(after, before);
    ck_assert_str_eq(after, total_of(run_program(workload).out));
    ck_assert(daemon_count("ahead_used") > 0 && daemon_count("ahead_wasted") == 0);
}
END_TEST

static const struct {
    const char *name, *cold, *warm;
} packages[] = {
    {"bindings", "miss", "hit"}, {"core", "miss miss", "hit hit"}, {"numba", "miss", "hit"}};

TEST_EACH(cuda_python_gets_the_cache, COUNT_OF(packages)) {
    const char *const *script = ARGV(enter("cuda-python"), CUDA_PYTHON, packages[_i].name);
    setenv("KILN_PCH", "0", 1);
    expect_outcomes(run_with_and_without_kiln(script), packages[_i].cold);
    expect_outcomes(run_with_and_without_kiln(script), packages[_i].warm);
}
END_TEST

/* The shortest run of each client that compiles with NVRTC and then links with nvJitLink. */
static const struct {
    const char *script, *arguments[2];
    size_t compiles, links;
} pipelines[] = {
    {SCRIPT("nvmath_device.py"), {"fft"}, 2, 1},
    /* Numba turns the Python operator into LTO IR with a link of its own. */
    {SCRIPT("cuda_compute.py"), {"transform"}, 1, 2},
    {SCRIPT("core_linker.py"), {"map", "ltoir"}, 4, 3},
    {SCRIPT("core_linker.py"), {"map", "ptx"}, 4, 3},
};

static void enter_new_dir(const char *name) {
    const char *dir = format("%s/%s", test_dir(), name);
    ck_assert(mkdir(dir, 0700) == 0 && chdir(dir) == 0);
    setenv("PWD", dir, 1);
}

static void expect_all(const char *log, const char *outcome, size_t count) {
    const char *expected = outcome;
    while (--count) expected = format("%s %s", expected, outcome);
    expect_outcomes(log, expected);
}

TEST_EACH(a_pipeline_links_the_same_code_and_hits_from_another_dir, COUNT_OF(pipelines)) {
    const char *const *arguments = pipelines[_i].arguments;
    const char *const *script =
        ARGV(enter("cuda-python"), pipelines[_i].script, arguments[0], arguments[1]);
    size_t requests = pipelines[_i].compiles + pipelines[_i].links;
    setenv("LD_LIBRARY_PATH", TEST_BUILD "/tests/no-gpu", 1);
    struct run plain = run_program(script);
    ck_assert_msg(plain.status == 0 && *plain.out, "%.1500s", plain.err);

    enter_new_dir("first");
    struct run first = run_under_kiln(script);
    ck_assert_str_eq(first.out, plain.out);
    expect_all(first.err, "miss", requests);

    restart_daemon();
    enter_new_dir("second");
    struct run second = run_under_kiln(script);
    ck_assert_str_eq(second.out, plain.out);
    expect_all(second.err, "hit", requests);
    ck_assert_int_eq(daemon_count("misses"), 0);
}
END_TEST

/* When a program calls kiln_cuda.enable(), and what it runs afterwards. */
static const struct {
    const char *environment, *before, *script, *arguments[2], *clients;
    bool is_late;
} enablings[] = {
    {"cupy14", "", WORKLOAD, {"--count", "2"}, "('cupy',)", false},
    {"cupy13", "", WORKLOAD, {"--count", "2"}, "('cupy',)", false},
    {"cuda-python", "", SCRIPT("core_linker.py"), {"map", "ltoir"}, NVIDIA_CLIENTS, false},
    {"cuda-python",
     "from cuda.bindings import nvjitlink, nvrtc; nvrtc.nvrtcVersion(); nvjitlink.version()",
     SCRIPT("core_linker.py"),
     {"map", "ltoir"},
     NVIDIA_CLIENTS,
     false},
    {"cuda-python", "", SCRIPT("cuda_compute.py"), {"transform"}, NVIDIA_CLIENTS, false},
    {"cuda-python",
     "import cuda.compute",
     SCRIPT("cuda_compute.py"),
     {"transform"},
     NVIDIA_CLIENTS,
     false},
    {"cuda-python",
     "from cuda.core import Program, ProgramOptions; "
     "Program('__global__ void k() {}', 'c++', ProgramOptions(arch='sm_90')).compile('cubin')",
     CUDA_PYTHON,
     {"core"},
     NVIDIA_CLIENTS,
     true},
};

TEST_EACH(enable_reaches_all_that_kiln_run_does, COUNT_OF(enablings)) {
    const char *python = enter(enablings[_i].environment), *script = enablings[_i].script;
    const char *const *arguments = enablings[_i].arguments;
    if (text_equals(enablings[_i].environment, "cuda-python"))
        setenv("LD_LIBRARY_PATH", TEST_BUILD "/tests/no-gpu", 1);
    setenv("PYTHONPATH", TEST_BUILD "/python", 1);
    setenv("KILN_PCH", "0", 1);
    struct run first = run_under_kiln(ARGV(python, script, arguments[0], arguments[1]));

    const char *program =
        format("%s\nimport kiln_cuda, runpy, sys\n"
               "print(kiln_cuda.enable(), file=sys.stderr)\n"
               "del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')",
               enablings[_i].before);
    setenv("KILN_LOG", "enabled.log", 1);
    struct run second = RUN(python, "-B", "-c", program, script, arguments[0], arguments[1]);
    ck_assert_msg(second.status == 0, "%.1500s", second.err);
    assert_contains(second.err,
                    format("Enabled(is_on=True, clients=%s, was_late=%s)", enablings[_i].clients,
                           enablings[_i].is_late ? "True" : "False"));
    ck_assert_int_eq(strstr(second.err, "came after this process's first compile") != NULL,
                     enablings[_i].is_late);
    expect_all(get_file("enabled.log"), "hit", count_of_text(first.err, "\n"));
    if (text_equals(script, WORKLOAD))
        ck_assert_str_eq(total_of(second.out), total_of(first.out));
    else
        ck_assert_str_eq(second.out, first.out);
}
END_TEST

/* By then CuPy has put NVRTC's functions in its variables. The fake device must come before CuPy's
 * import, so the workload calls back. */
TEST(enable_reaches_a_cupy_that_has_loaded_nvrtc) {
    const char *python = enter("cupy14");
    setenv("KILN_PCH", "0", 1);
    struct run first = run_under_kiln(ARGV(python, WORKLOAD, "--count", "2"));
    setenv("PYTHONPATH", TEST_BUILD "/python:" TEST_SOURCE "/tests/clients", 1);
    setenv("KILN_LOG", "enabled.log", 1);
    const char *program = "import cupy_workload, kiln_cuda\n"
                          "cupy_workload.run(2, 9, lambda compiler: "
                          "(compiler._get_nvrtc_version(), kiln_cuda.enable()))";
    struct run second = RUN(python, "-B", "-W", "error", "-c", program);
    ck_assert_msg(second.status == 0, "%.1500s", second.err);
    ck_assert_str_eq(total_of(second.out), total_of(first.out));
    expect_all(get_file("enabled.log"), "hit", count_of_text(first.err, "\n"));
}
END_TEST

TEST(enable_can_leave_cupys_disk_cache_on) {
    setenv("PYTHONPATH", TEST_BUILD "/python", 1);
    const char *program = "import kiln_cuda, os\n"
                          "assert kiln_cuda.enable(keep_client_caches=True)\n"
                          "print(os.environ.get('CUPY_CACHE_IN_MEMORY'))";
    ck_assert_str_eq(RUN("python3", "-B", "-c", program).out, "None\n");
}
END_TEST

/* With line information, cuda.core gives each program a random name, which reaches the links. */
TEST(links_of_randomly_named_code_leave_no_pile_of_entries) {
    const char *const *script =
        ARGV(enter("cuda-python"), SCRIPT("core_linker.py"), "map", "ltoir", "lineinfo");
    setenv("LD_LIBRARY_PATH", TEST_BUILD "/tests/no-gpu", 1);
    expect_all(run_under_kiln(script).err, "miss", 7);
    for (int run = 0; run < 2; run++)
        expect_outcomes(run_under_kiln(script).err, "miss miss direct miss direct miss direct");
    ck_assert_int_eq(daemon_count("entries"), 7);
}
END_TEST
