/* KILN_SERVER=exec:..., with a daemon that sees none of the client's files, as over ssh. */
#include <unistd.h>

#include "tests/support/service.h"
#include "tests/system/remote/nodes.h"

static bool can_hide_files(void) {
    const char *const *argv = ARGV("unshare", "-rm", "mount", "-t", "tmpfs", "none", "/mnt");
    struct process_output output;
    bool ran = process_run(argv, 60000, CAPTURE_ALL, &output, &(struct error){0});
    if (ran) process_output_free(&output);
    return ran && output.status == 0;
}

#define TEST_WITH_UNSHARE(name) TEST_NEEDING(name, can_hide_files(), "user and mount namespaces")

/* To the daemon, ./here holds just a v.h with another value, and ./there is its home. */
static void use_exec_transport(void) {
    put_file("ssh", format("set -e\nmount -t tmpfs none %1$s/here\n"
                           "echo '#define V 666' >%1$s/here/v.h\ncd %1$s/there\n"
                           "export KILN_CACHE_PATH=$PWD/cache KILN_REMOTE=$FAR_REMOTE\n"
                           "exec \"$@\"\n",
                           test_dir()));
    put_file("there/empty", "");
    setenv("KILN_SERVER", format("exec:unshare -rm sh %s/ssh %s --stdio", test_dir(), KILND), 1);
}

TEST_WITH_UNSHARE(a_daemon_on_another_host_compiles_with_this_machines_headers) {
    put_file("here/deep/outer.h", "#include <v.h>\n");
    put_file("here/v.h", "#define V 1\n");
    use_exec_transport();
    struct test_job job = {.text = kernel_storing("#include <deep/outer.h>", "V"),
                           .options = {format("-I%s/here", test_dir())}};
    assert_equals_nvrtc(&job, expect(&job, KILN_MISS));
    kiln_disconnect();
    expect_value(&job, KILN_HIT, 1);
    put_file("here/v.h", "#define V 2\n");
    expect_value(&job, KILN_MISS, 2);
    assert_contains(daemon_text("cache_path"), "/there/cache");
    kiln_disconnect();
    ck_assert_int_ne(access("cache", F_OK), 0);
    unsetenv("KILN_SERVER");
}

TEST_WITH_UNSHARE(a_daemon_on_another_host_may_have_the_same_compiler_at_another_path) {
    const char *nvrtc = nvrtc_library(NVRTC_12_0);
    const char *script = "mkdir -p here/lib && cp \"$(dirname \"$0\")\"/libnvrtc*.so.12* here/lib";
    ck_assert_int_eq(RUN("sh", "-c", script, nvrtc).status, 0);
    setenv("KILN_NVRTC", format("%s/here/lib/libnvrtc.so.12", test_dir()), 1);
    use_exec_transport();
    put_file("k.cu", kernel_storing("", "1"));

    /* Without one, the compile is done here. */
    RUN_KILN(0, "compile", "k.cu", "--arch", "80", "-o", "near.cubin");
    ck_assert_int_eq(count_of(KILN_JSON(0, "ls"), "entries"), 0);

    setenv("KILN_COMPILERS", nvrtc, 1);
    ck_assert_str_eq(
        json_text(KILN_JSON(0, "compile", "k.cu", "--arch", "80", "-o", "far.cubin"), "cache"),
        "miss");
    ck_assert_int_eq(count_of(KILN_JSON(0, "ls"), "entries"), 1);
    ck_assert_int_eq(RUN("cmp", "near.cubin", "far.cubin").status, 0);
    unsetenv("KILN_SERVER");
}

static const char *compile_storing(int value, const char *variable, const char **ret_warning) {
    put_file("k.cu", kernel_storing("", format("%d", value)));
    struct run run = RUN("env", variable, KILN, "compile", "k.cu", "--arch", "80", "--json");
    *ret_warning = run.err;
    return json_text(parse_json(run.out), "cache");
}

TEST_WITH_UNSHARE(a_daemon_on_another_host_keeps_its_remote_cache_and_obeys_what_a_client_forbids) {
    const char *warning;
    RUN_KILN(0, "keygen", "ci.key");
    copy_file("ci.key.pub", "here/ci.key.pub");
    setenv("FAR_REMOTE", dir_url(), 1);
    use_exec_transport();
    const char *const variables[] = {"A=1", format("KILN_REMOTE=%s", dir_url()), "KILN_REMOTE=off",
                                     "KILN_REMOTE_READ_ONLY=1"};
    for (int i = 0; i < (int)COUNT_OF(variables); i++) {
        ck_assert_str_eq(compile_storing(i, variables[i], &warning), "miss");
        ck_assert_str_eq(warning, "");
    }
    ck_assert_uint_eq(count_objects("shared"), 2);
    RUN_KILN(0, "clear");
    ck_assert_str_eq(compile_storing(0, "A=1", &warning), "remote");
    ck_assert_str_eq(compile_storing(1, "KILN_TRUSTED_KEYS=here/ci.key.pub", &warning), "miss");
    ck_assert_int_ne(access("cache", F_OK), 0);

    /* A directory of this machine is for this machine's daemon. */
    compile_storing(5, format("KILN_REMOTE=%s/here", test_dir()), &warning);
    assert_contains(warning, "it cannot use your KILN_REMOTE");
    unsetenv("KILN_SERVER");
    restart_daemon();
    ck_assert(count_objects("here") == 1 && count_objects("shared") == 2);
}

TEST(a_login_script_that_prints_is_pointed_out) {
    put_file("k.cu", kernel_storing("", "1"));
    setenv("KILN_SERVER", format("exec:sh -c 'echo Welcome to big; exec %s --stdio'", KILND), 1);
    struct run run = RUN_KILN(0, "compile", "k.cu", "--arch", "80");
    unsetenv("KILN_SERVER");
    assert_contains(run.err, "a login script must print nothing");
}
