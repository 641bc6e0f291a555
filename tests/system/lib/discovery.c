/* Finding a daemon, and finding NVRTC. */
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fs.h"
#include "tests/support/harness.h"

static const struct test_job empty = {.text = ""};

TEST(a_daemon_on_pipes_keeps_the_store_and_leaves_with_its_client) {
    put_link("odd name/kilnd", KILND);
    setenv("KILN_SERVER", "exec:'odd name/kilnd' --stdio", 1);
    put_file("v.h", "#define V 3\n");
    struct test_job job = {.text = kernel_storing("#include \"v.h\"", "V")};
    expect_value(&job, KILN_MISS, 3);
    pid_t first = (pid_t)daemon_count("pid");
    ck_assert_ptr_nonnull(strstr(get_file(format("/proc/%d/cmdline", first)), "odd name"));
    kiln_disconnect();
    ck_assert(!process_is_running(first));
    expect_value(&job, KILN_HIT, 3);

    kill((pid_t)daemon_count("pid"), SIGKILL);
    expect_value(&job, KILN_HIT, 3);
}

TEST(a_daemon_on_pipes_passes_its_client_to_the_one_that_runs) {
    expect(&empty, KILN_MISS);
    long pid = daemon_count("pid");
    setenv("KILN_SERVER", format("exec:'%s' --stdio", KILND), 1);
    expect(&empty, KILN_HIT);
    ck_assert_int_eq(daemon_count("pid"), pid);
}

TEST(a_named_socket_is_used_and_a_dead_one_is_passed_over) {
    put_file("k.cu", "");
    setenv("KILN_SERVER", "s", 1);
    struct run run = RUN(KILN, "compile", "k.cu", "--arch", "sm_80");
    ck_assert_int_eq(run.status, 0);
    assert_contains(run.err, "KILN_SERVER is not in use: cannot connect to s");
    restart_daemon();

    ck_assert_str_eq(RUN(KILND, "--socket", "s", "--detach").out, format("%s/s\n", test_dir()));
    ck_assert_str_eq(daemon_text("socket"), format("%s/s", test_dir()));
    restart_daemon();
    ck_assert_int_ne(access("s", F_OK), 0);

    put_file("s", "precious");
    ck_assert_int_eq(RUN(KILND, "--socket", "s").status, 3);
    ck_assert_str_eq(get_file("s"), "precious");
}

TEST(one_dir_has_one_daemon_however_it_is_reached) {
    long pid = daemon_count("pid");
    put_link("alias", "cache");
    mkdir("elsewhere", 0700);
    setenv("KILN_CACHE_PATH", "alias/", 1);
    setenv("XDG_RUNTIME_DIR", format("%s/elsewhere", test_dir()), 1);
    ck_assert_int_eq(daemon_count("pid"), pid);
    ck_assert_str_eq(RUN(KILND, "--detach").out, format("%s\n", daemon_text("socket")));
    assert_contains(RUN(KILND).err, "a daemon already runs");

    ck_assert_int_eq(RUN("cp", "-r", "cache", "copy").status, 0);
    setenv("KILN_CACHE_PATH", "copy", 1);
    ck_assert_int_ne(daemon_count("pid"), pid);
    restart_daemon();
    setenv("KILN_CACHE_PATH", "cache", 1);
}

TEST(a_socket_that_cannot_be_made_gives_a_private_daemon) {
    const char *socket_path = daemon_text("socket");
    restart_daemon();
    put_file(format("%s/in the way", socket_path), "");
    expect(&empty, KILN_MISS);
    ck_assert_str_eq(daemon_text("socket"), "");
    kiln_disconnect();
    expect(&empty, KILN_HIT);
}

TEST(a_daemon_whose_worker_is_gone_is_passed_over) {
    copy_file(KILND, "old/bin/kilnd");
    ck_assert_int_eq(RUN("old/bin/kilnd", "--detach").status, 0);
    expect_value(&(struct test_job){.text = kernel_storing("", "3")}, KILN_MISS, 3);
}

TEST(a_wrong_setting_is_named) {
    setenv("KILN_MAX_SIZE", "lots", 1);
    kiln_error err;
    const char *sentence = "KILN_MAX_SIZE is \"lots\"; set it to a size";
    ck_assert_ptr_null(
        try_compile(&(struct test_job){.text = "", .settings = &never_in_process}, &err));
    assert_contains(err.text, sentence);
    assert_contains(kiln_result_reason(expect(&empty, KILN_BYPASS)), sentence);
}

/* A moved copy, so that the build's own fetched wheels are not found. */
static const char *version_text(void) {
    copy_file(KILN, "moved/bin/kiln");
    return RUN("moved/bin/kiln", "--version").out;
}

TEST(nvrtc_is_searched_for_in_order) {
    static const struct {
        const char *variable, *suffix, *layout;
        int version;
    } places[] = {
        {"LD_LIBRARY_PATH", "", ".", NVRTC_12_0},
        {"PATH", "/bin", "lib/python3.11/site-packages/nvidia/cuda_nvrtc/lib", NVRTC_12_9},
        {"CONDA_PREFIX", "", "targets/x86_64-linux/lib", NVRTC_12_0},
        {"VIRTUAL_ENV", "", "lib/python3.12/site-packages/nvidia/cu13/lib", NVRTC_13_5},
        {"CUDA_PATH", "", "lib", NVRTC_12_9},
        {"CUDA_HOME", "", "lib64", NVRTC_12_0},
        {"KILN_NVRTC", "", ".", NVRTC_13_5},
    };
    for (size_t i = 0; i < COUNT_OF(places); i++) unsetenv(places[i].variable);
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const char *root = format("%s/root [%zu],*", test_dir(), i);
        const char *library = nvrtc_library(places[i].version);
        put_link(format("%s/%s/%s", root, places[i].layout, library + path_dir_length(library)),
                 library);
        put_file(format("%s/bin/python3", root), "");
        setenv(places[i].variable, format("%s%s", root, places[i].suffix), 1);
        assert_contains(version_text(), library);
    }
}

TEST_EACH(an_unusable_nvrtc_is_explained, 5) {
    static const char *const cases[][2] = {
        {"absent.so", "cannot use absent.so: No such file"},
        {"text.so", "text.so is not a 64-bit shared library"},
        {"folder", "the directory folder has no libnvrtc.so"},
        {TEST_BUILD "/lib/libkiln.so", "is not NVRTC 12.0 or later"},
        {"folder/lone.so", "libnvrtc-builtins.so.13.0: No such file"},
    };
    put_file("text.so", "text");
    put_file("k.cu", "");
    copy_file(FAKE_NVRTC, "folder/lone.so");
    setenv("KILN_NVRTC", cases[_i][0], 1);
    struct run run = RUN(KILN, "compile", "k.cu", "--arch", "sm_80");
    ck_assert_int_eq(run.status, 3);
    assert_contains(run.err, cases[_i][1]);
    assert_contains(run.err, "set KILN_NVRTC");
}

TEST(a_server_that_greets_and_then_fails_is_reported) {
    put_file("k.cu", "");
    setenv("KILN_SERVER", "exec:cat", 1);
    struct run run = RUN(KILN, "compile", "k.cu", "--arch", "sm_80");
    unsetenv("KILN_SERVER");
    ck_assert_int_eq(run.status, 0);
    assert_contains(run.err, "using a private daemon, because KILN_SERVER failed");
}
