/* The variables that NVRTC and nvJitLink read. NVRTC reads some when it is loaded, so its own
 * answers come from a new process. */
#include "proto/environment.h"

#include <unistd.h>

#include "proto/limits.h"
#include "tests/support/host_programs.h"
#include "tests/system/cache_helpers.h"

#define BACK_END "NV_NVVM_VERSION"
#define SOURCE kernel_storing("", "1")

static const char *linker_path(void) {
    const char *path = strstr(RUN(KILN, "--version").out, "\nnvJitLink: ");
    ck_assert(path);
    path = strchr(path, '/');
    return format("%.*s", (int)strcspn(path, "\n"), path);
}

/* The variables that a compiler reads, and that change no result. */
static const char *const harmless[] = {
    /* Locks and threads. */
    "LIBNVVM_DISABLE_CONCURRENT_API",
    "MAKEFLAGS",
    "NVRTC_DISABLE_CONCURRENT_NVVM",
    "NVRTC_INTERNAL_CONCURRENT_NVVM",
    "NVRTC_INTERNAL_GLOBAL_LOCK",
    /* NVRTC's own cache and precompiled headers, which Kiln replaces. */
    "CUDA_CACHE_DISABLE",
    "NVRTC_DISABLE_PCH",
    "NVRTC_PCH_HEAP_SIZE",
    "TMPDIR",
    /* LLVM reads these only to keep a linker from dropping code. */
    "bar",
    "LLVM_IGNORED_ENV_VAR",
    /* The CPU instructions that hashing may use. */
    "OPENSSL_ia32cap",
    /* A request has a field for it. */
    "PWD",
};

static bool is_passed_on_or_harmless(const char *name) {
    for (size_t i = 0; i < COUNT_OF(harmless); i++)
        if (text_equals(name, harmless[i])) return true;
    struct list_builder variables = LIST_BUILDER_UP_TO(KIB);
    list_add(&variables, format("%s=", name));
    bool is_passed_on = environment_is_valid(list_built(&variables), &(struct error){0});
    list_builder_free(&variables);
    return is_passed_on;
}

/* A failure here means that a release reads a new variable: add it to proto/environment.c. */
TEST_SPLIT(every_variable_that_a_release_reads_is_known, 0, NVRTC_VERSIONS) {
    use_nvrtc(_i);
    put_file("h.h", "");
    build_host("watcher.so", "getenv_watcher", "-shared -fPIC -fno-sanitize=all");
    build_host("every-stage", "every_stage", "-fno-sanitize=all");
    struct run run =
        RUN("env", "LD_PRELOAD=./watcher.so", "./every-stage", nvrtc_library(_i), linker_path());
    ck_assert_int_eq(run.status, 0);
    char *links;
    ck_assert_int_ge(strtol(run.out, &links, 10), 5);
    ck_assert_int_ge(strtol(links, NULL, 10), 3);
    assert_contains(run.err, "reads NVVM_IR_VER_CHK\n");
    for (const char *line = run.err; (line = strstr(line, "reads "));) {
        line += strlen("reads ");
        const char *name = format("%.*s", (int)strcspn(line, "\n"), line);
        ck_assert_msg(is_passed_on_or_harmless(name), "%s reads %s", nvrtc_library(_i), name);
    }
}

TEST_SPLIT(each_back_end_has_its_own_entry, 1, NVRTC_VERSIONS - NVRTC_12_9 + 1) {
    build_nvrtc_caller(nvrtc_library(_i ? NVRTC_12_0 + _i : NVRTC_DEFAULT));
    const char *const *user = USER("k.cu", SOURCE);
    const char *by_default = run_program(user).out;
    for (int round = 0; round < 2; round++) {
        const char *outcome = round ? "hit" : "miss";
        /* The first round starts the daemon with the variable set. */
        setenv(BACK_END, "nvvm-latest", 1);
        ck_assert(!text_equals(run_program(user).out, by_default));
        expect_outcomes(run_with_and_without_kiln(user), outcome);
        unsetenv(BACK_END);
        expect_outcomes(run_with_and_without_kiln(user), outcome);
    }
    setenv(BACK_END, "", 1);
    assert_contains(run_program(user).out, "status 5");
    run_with_and_without_kiln(user);
}

TEST(a_link_gets_them_too) {
    put_file("k.cu", SOURCE);
    RUN_KILN(0, "compile", "k.cu", "--arch", "90", "-o", "k.ltoir");
    RUN_KILN(0, "link", "k.ltoir", "--arch", "100", "-o", "default.cubin");
    setenv(BACK_END, "nvvm70", 1);
    assert_contains(RUN_KILN(0, "link", "k.ltoir", "--arch", "100", "-o", "old.cubin").out,
                    "a variable that the compiler reads differs: " BACK_END "=nvvm70");
    ck_assert_int_ne(RUN("cmp", "default.cubin", "old.cubin").status, 0);
}

TEST(an_entry_keeps_its_variables) {
    setenv(BACK_END, "nvvm-latest", 1);
    const char *id = kiln_result_id(expect(&(struct test_job){.text = SOURCE}, KILN_MISS));
    unsetenv(BACK_END);
    restart_daemon();
    assert_contains(RUN_KILN(0, "show", id).out, BACK_END "=nvvm-latest\n");
    RUN_KILN(0, "verify", "--recompile");
}

TEST(variables_that_change_nothing_cost_no_hit) {
    expect(&(struct test_job){.text = SOURCE}, KILN_MISS);
    setenv("MAKEFLAGS", "-j2", 1);
    setenv(BACK_END "_OTHER", "1", 1);
    expect(&(struct test_job){.text = SOURCE}, KILN_HIT);
}

TEST(a_file_that_a_variable_asks_for_is_written_each_time) {
    build_nvrtc_caller(nvrtc_library(NVRTC_13_5));
    setenv("FINALIZER_CUBIE", "dump", 1);
    for (int round = 0; round < 2; round++) {
        expect_outcomes(run_under_kiln(ARGV("./user", "k.cu", SOURCE, "-arch=sm_120")).err,
                        "direct");
        ck_assert_int_eq(unlink("dump"), 0);
    }
}

TEST(a_program_that_sets_one_after_loading_nvrtc_compiles_for_itself) {
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    setenv("USER_PUTENV", BACK_END "=nvvm-latest", 1);
    assert_contains(expect_outcomes(run_with_and_without_kiln(USER("k.cu", SOURCE)), "direct"),
                    "the program changed a variable");
}

TEST(a_value_has_a_limit) {
    size_t longest = LIMIT_VARIABLE - strlen("EDG_BASE=");
    setenv("EDG_BASE", repeat('x', longest), 1);
    expect(&(struct test_job){.text = SOURCE}, KILN_MISS);
    setenv("EDG_BASE", repeat('x', longest + 1), 1);
    kiln_error err;
    ck_assert_ptr_null(try_compile(&(struct test_job){.text = SOURCE}, &err));
    assert_contains(err.text, "EDG_BASE is over the limit");
}
