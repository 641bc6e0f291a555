/* `kiln run` and `kiln env`, as commands. Tests with two rounds run without --summary and with. */
#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "tests/support/host_programs.h"

#define KILN_RUN(...) ARGV(KILN, "run", _i ? "--summary" : "--", __VA_ARGS__)

static void await_text(const char *path, const char *part) {
    while (!strstr(get_file(path), part)) clock_sleep_ms(2);
}

static int wait_status(pid_t pid, int flags) {
    int status;
    ck_assert_int_eq(waitpid(pid, &status, flags), pid);
    return status;
}

TEST_EACH(the_exit_status_and_arguments_are_the_commands, 2) {
    struct run run =
        run_program(KILN_RUN("sh", "-c", "echo \"$@\"; exit 42", "sh", "--help", "a  b"));
    ck_assert_int_eq(run.status, 42);
    ck_assert_str_eq(run.out, "--help a  b\n");

    put_file("folder/file", "");
    ck_assert_int_eq(run_program(KILN_RUN("./folder")).status, 126);
    run = run_program(KILN_RUN("./absent"));
    ck_assert_int_eq(run.status, 127);
    assert_contains(run.err, "cannot run ./absent");
    ck_assert_ptr_null(strstr(run.err, "static"));
}
END_TEST

TEST_EACH(a_command_that_dies_by_a_signal_is_seen_to, 2) {
    int status = wait_status(start_program(KILN_RUN("sh", "-c", "kill -USR2 $$"), "out"), 0);
    ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGUSR2);
}
END_TEST

TEST_EACH(signals_are_passed_on, 2) {
    build_host("listener", "signal_printer", "");
    pid_t pid = start_program(KILN_RUN("./listener"), "out");
    await_text("out", "ready");
    const int numbers[] = {SIGINT, SIGHUP, SIGUSR1, SIGWINCH, SIGRTMIN, SIGTERM};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        kill(pid, numbers[i]);
        await_text("out", format("signal %d.", numbers[i]));
    }
    ck_assert_int_eq(finish_program(pid), 5);
}
END_TEST

/* Real-time signals queue, so a second one would show. */
TEST_EACH(a_signal_to_the_group_arrives_once, 2) {
    build_host("listener", "signal_printer", "");
    pid_t pid =
        start_program(ARGV("setsid", KILN, "run", _i ? "--summary" : "--", "./listener"), "out");
    await_text("out", "ready");
    kill(-pid, SIGRTMIN);
    kill(pid, SIGRTMIN + 1);
    await_text("out", format("signal %d.", SIGRTMIN + 1));
    kill(pid, SIGTERM);
    ck_assert_int_eq(finish_program(pid), 5);
    ck_assert_uint_eq(count_of_text(get_file("out"), format("signal %d.", SIGRTMIN)), 1);
}
END_TEST

TEST(a_command_in_a_group_of_its_own_gets_the_groups_signals) {
    build_host("listener", "signal_printer", "");
    pid_t pid =
        start_program(ARGV("setsid", KILN, "run", "--summary", "setsid", "./listener"), "out");
    await_text("out", "ready");
    kill(-pid, SIGTERM);
    ck_assert_int_eq(finish_program(pid), 5);
}
END_TEST

TEST_EACH(a_command_that_is_stopped_by_itself_is_seen_to_stop_and_go_on, 2) {
    pid_t pid = start_program(KILN_RUN("sh", "-c", "echo $$; kill -STOP $$; exit 6"), "out");
    ck_assert(WIFSTOPPED(wait_status(pid, WUNTRACED)));
    kill((pid_t)strtol(get_file("out"), NULL, 10), SIGCONT);
    ck_assert_int_eq(finish_program(pid), 6);
}
END_TEST

TEST_EACH(a_kill_leaves_no_command_behind, 2) {
    build_host("listener", "signal_printer", "");
    setenv("TMPDIR", test_dir(), 1);
    pid_t pid = start_program(KILN_RUN("./listener"), "out");
    await_text("out", "ready");
    kill(pid, SIGKILL);
    ck_assert_int_eq(finish_program(pid), 128 + SIGKILL);
    await_exit((pid_t)strtol(get_file("out"), NULL, 10));
}
END_TEST

TEST_EACH(ignored_and_blocked_signals_are_inherited, 2) {
    const char *show = "grep -E '^Sig(Blk|Ign)' /proc/self/status";
    const char *setup = "env --ignore-signal=HUP,CHLD --block-signal=USR1";
    const char *kiln = format("'%s' run %s", KILN, _i ? "--summary" : "");
    struct run run = RUN("sh", "-c", format("%s %s %s", setup, kiln, show));
    ck_assert_int_eq(run.status, 0);
    ck_assert_str_eq(run.out, RUN("sh", "-c", format("%s %s", setup, show)).out);
}
END_TEST

static void press(int terminal, const char *keys) {
    ck_assert(fd_write_all(terminal, slice_of_text(keys)));
}

/* As a shell would: the job is the terminal's foreground group, and its stops are waited for. */
static _Noreturn void act_as_shell(const char *const argv[]) {
    signal(SIGTTOU, SIG_IGN);
    pid_t job = fork();
    if (job == 0) {
        setpgid(0, 0);
        tcsetpgrp(STDIN_FILENO, getpid());
        dup2(open("out", O_WRONLY | O_APPEND), STDOUT_FILENO);
        execv(argv[0], (char *const *)argv);
    }
    int status;
    while (waitpid(job, &status, WUNTRACED) == job && WIFSTOPPED(status)) {
        file_append("out", 0, slice_of_text("stopped\n"));
        kill(-job, SIGCONT);
    }
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
}

TEST_EACH(the_terminal_is_the_commands, 2) {
    build_host("listener", "signal_printer", "");
    put_file("out", "");
    int terminal;
    pid_t shell = forkpty(&terminal, NULL, NULL, NULL);
    if (shell == 0) act_as_shell(KILN_RUN("./listener", "read"));
    press(terminal, "typed\n");
    await_text("out", "read typed");
    await_text("out", "ready");
    press(terminal, "\x03");
    await_text("out", format("signal %d.", SIGINT));
    press(terminal, "\x1a");
    await_text("out", "stopped");
    kill(tcgetpgrp(terminal), SIGTERM);
    ck_assert_int_eq(finish_program(shell), 5);
    ck_assert_uint_eq(count_of_text(get_file("out"), format("signal %d.", SIGINT)), 1);
}
END_TEST

TEST(the_summary_counts_every_process) {
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    setenv("TMPDIR", format("%s/temporary", test_dir()), 1);
    dir_make("temporary", &(struct error){0});
    const char *script =
        "./user k.cu \"$0\"; ./user k.cu \"$0\"; KILN_DISABLE=1 ./user k.cu \"$0\";"
        "\"$1\" run --summary ./user k.cu \"$0\" 2>inner";
    struct run run =
        RUN(KILN, "run", "--summary", "sh", "-c", script, kernel_storing("", "1"), KILN);
    assert_contains(run.err, "kiln: 2 hits, 2 compiles (1 without the cache");
    ck_assert(text_ends_with(run.err, " s saved\n"));
    assert_contains(run.err, " k.k\n");
    assert_contains(run.err, " k.cu\n"); /* a direct compile has no label */
    ck_assert_uint_eq(count_of_text(run.err, "\n"), 3);
    ck_assert_ptr_nonnull(text_after(get_file("inner"), "kiln: 1 hit, 0 compiles, "));
    ck_assert_int_eq(rmdir("temporary"), 0);
}
END_TEST

TEST(the_summary_says_when_nvrtc_was_never_reached) {
    struct run run = RUN(KILN, "run", "--summary", "--", "true");
    ck_assert_str_eq(run.err, "kiln: NVRTC was never reached\n");
    assert_contains(RUN(KILN, "run", "--summary", "sh", "-c", "exit 127").err, "never reached");
    ck_assert_str_eq(RUN(KILN, "run", "--", "true").err, "");
}
END_TEST

TEST(the_log_goes_to_stderr_and_escapes_names) {
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    const char *const *command = ARGV(KILN, "run", "./user", "a\x1b[2J\nb.cu", "not code");
    ck_assert_str_eq(run_program(command).err, "");
    setenv("KILN_LOG", "off", 1);
    ck_assert_str_eq(run_program(command).err, "");
    setenv("KILN_LOG", "1", 1);
    const char *log = run_program(command).err;
    assert_contains(log, "]: a\\x1b[2J b: hit in ");
    ck_assert(text_ends_with(log, " ms, failed\n"));
}
END_TEST

TEST(wrong_usage_is_refused) {
    ck_assert_int_eq(RUN(KILN, "run").status, 2);
    ck_assert_int_eq(RUN(KILN, "run", "--summary", "--").status, 2);
    ck_assert_int_eq(RUN(KILN, "run", "--sumary", "true").status, 2);
    ck_assert_int_eq(RUN(KILN, "env", "--format", "csv").status, 2);
    assert_contains(RUN(KILN, "run", "--help").out, "Usage: kiln run");
    assert_contains(RUN(KILN, "run", "env", "--help").out, "Usage: env");
}
END_TEST

TEST(env_prints_what_run_sets_and_keeps_what_was_there) {
    setenv("ASAN_OPTIONS", "suppressions=\"\":log_path='$odd\\name'", 1);
    const char *show = "echo \"$LD_PRELOAD\"; printenv ASAN_OPTIONS";
    const char *by_run = RUN(KILN, "run", "sh", "-c", show).out;
    const char *twice = format("eval \"$('%s' env)\"; eval \"$('%s' env)\"; %s", KILN, KILN, show);
    ck_assert_str_eq(RUN("sh", "-c", twice).out, by_run);
    ck_assert_str_eq(by_run,
                     format(DROPIN "\n%s:verify_asan_link_order=0\n", getenv("ASAN_OPTIONS")));
    assert_contains(RUN(KILN, "env", "--format=docker").out,
                    "ENV ASAN_OPTIONS=\"suppressions=\\\"\\\":log_path='\\$odd\\\\name':verify");
    assert_contains(RUN(KILN, "env", "--format", "plain").out, "LD_PRELOAD=" DROPIN "\n");

    setenv("ASAN_OPTIONS", "verify_asan_link_order=0", 1);
    setenv("LD_PRELOAD", DROPIN " libm.so.6", 1);
    const cJSON *variables = parse_json(RUN(KILN, "env", "--json").out);
    unsetenv("LD_PRELOAD");
    ck_assert_str_eq(json_text(variables, "LD_PRELOAD"), "libm.so.6:" DROPIN);
}
END_TEST

static const struct {
    const char *variable, *value, *flag, *in_memory;
} client_cache_cases[] = {
    {"CUPY_ACCELERATORS", "cub", "--", "1"},
    {"CUPY_ACCELERATORS", "cub", "--keep-client-caches", ""},
    {"KILN_KEEP_CLIENT_CACHES", "1", "--", ""},
    {"KILN_DISABLE", "1", "--", ""},
    {"CUPY_CACHE_DIR", "mine", "--", ""},
    {"CUPY_CACHE_SAVE_CUDA_SOURCE", "1", "--", ""},
    {"CUPY_CACHE_IN_MEMORY", "0", "--", "0"},
};

TEST(cupys_disk_cache_is_turned_off_unless_the_user_wants_it) {
    for (size_t i = 0; i < COUNT_OF(client_cache_cases); i++) {
        const char *flag = client_cache_cases[i].flag, *expected = client_cache_cases[i].in_memory;
        setenv(client_cache_cases[i].variable, client_cache_cases[i].value, 1);
        ck_assert_str_eq(RUN(KILN, "run", flag, "sh", "-c", "echo -n $CUPY_CACHE_IN_MEMORY").out,
                         expected);
        bool is_printed = strstr(RUN(KILN, "env", flag).out, "export CUPY_CACHE_IN_MEMORY='1'\n");
        ck_assert_int_eq(is_printed, text_equals(expected, "1"));
        unsetenv(client_cache_cases[i].variable);
    }
    assert_contains(RUN(KILN, "run", KILN, "run", "--keep-client-caches", "true").err,
                    "CuPy's own cache stays off");
}

static const char *copy_kiln_to(const char *root) {
    static const char *const files[] = {"bin/kiln", "bin/kilnd", "lib/kiln/kiln-worker",
                                        "lib/kiln/libkiln-dropin.so"};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        copy_file(format(TEST_BUILD "/%s", files[i]), format("%s/%s", root, files[i]));
    return format("%s/bin/kiln", root);
}

TEST(kiln_may_be_in_a_dir_with_spaces) {
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    const char *kiln = copy_kiln_to("my tööls");
    struct run run = RUN(kiln, "run", "--summary", "./user", "k.cu", kernel_storing("", "1"));
    ck_assert_str_eq(strchr(run.err, '#'),
                     "################ k.k\nkiln: 0 hits, 1 compile, 0.00 s saved\n");
    char program[PATH_MAX];
    ck_assert_ptr_nonnull(realpath(format("/proc/%ld/exe", daemon_count("pid")), program));
    assert_contains(program, "my tööls/bin/kilnd");
}
END_TEST

TEST_EACH(a_dropin_that_cannot_be_loaded_does_not_stop_the_command, 2) {
    const char *kiln = copy_kiln_to(_i ? "a:b" : "broken");
    unlink("broken/lib/kiln/libkiln-dropin.so");
    struct run run = RUN(kiln, "run", "--summary", "echo", "ran");
    ck_assert_str_eq(run.out, "ran\n");
    assert_contains(run.err, "running without the cache");
    ck_assert_int_eq(RUN(kiln, "env").status, 3);
}
END_TEST
