/* libkiln as a guest in other people's programs. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/harness.h"

#define FILL "template <class T, int N> __global__ void fill(T *out) { *out = N + V; }\n"

static kiln_program *program_of(const struct test_job *job) {
    kiln_source source = source_of(job);
    kiln_program *program;
    ck_assert_int_eq(kiln_program_create(&source, &program, NULL), KILN_OK);
    return program;
}

/* Safe in any thread or child, since it asserts nothing. */
static bool gives_fill(kiln_program *program, int n) {
    char number[16], symbol[64];
    text_format(number, sizeof number, "%d", n);
    text_format(symbol, sizeof symbol, "_Z4fillIiLi%dEEvPT_", n);
    kiln_result *result;
    bool right =
        kiln_program_kernel(program, "fill", ARGV("int", number), 2, &result, NULL) == KILN_OK &&
        text_equals(kiln_result_lowered(result, 0), symbol) &&
        strstr(kiln_result_code(result, KILN_PTX, NULL), symbol);
    kiln_result_free(result);
    return right;
}

TEST(a_handle_is_a_snapshot_of_its_source_and_its_kernels) {
    put_file("v.h", "#define V 1\n");
    char text[] = "#include \"v.h\"\n" FILL "extern \"C\" __global__ void plain() {}";
    kiln_program *program = program_of(&(struct test_job){.text = text});
    memset(text, 'x', sizeof text - 1);
    kiln_result *first, *again;
    ck_assert_int_eq(kiln_program_kernel(program, "plain", NULL, 0, &first, NULL), KILN_OK);
    ck_assert_str_eq(kiln_result_lowered(first, 0), "plain");
    ck_assert_uint_eq((uintptr_t)kiln_result_code(first, KILN_CUBIN, NULL) % 16, 0);

    put_file("v.h", "#error broken\n");
    ck_assert_int_eq(kiln_program_kernel(program, "plain", NULL, 0, &again, NULL), KILN_OK);
    ck_assert_ptr_eq(again, first);
    kiln_result_free(again);
    kiln_result_free(first);

    kiln_error err;
    ck_assert_int_eq(kiln_program_kernel(program, "fill", ARGV("int", "1"), 2, &again, &err),
                     KILN_ECOMPILE);
    assert_contains(err.text, "v.h(1)");
    assert_contains(kiln_result_log(again), "broken");
    kiln_result_free(again);
    put_file("v.h", "#define V 1\n");
    ck_assert(gives_fill(program, 1));
    kiln_program_free(program);
}

/* From here on, any system call but exit kills the process. */
static void forbid_system_calls(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(rules), rules}) <
            0)
        _exit(2);
}

TEST(a_repeat_makes_no_system_call) {
    kiln_program *program = program_of(&(struct test_job){.text = FILL, .options = {"-DV=0"}});
    ck_assert(gives_fill(program, 1));
    for (int n = 1; n <= 2; n++) {
        pid_t child = fork();
        if (child == 0) {
            forbid_system_calls();
            syscall(SYS_exit_group, !gives_fill(program, n));
        }
        /* A new kernel does make calls, which shows that the trap works. */
        ck_assert_int_eq(finish_program(child), n == 1 ? 0 : 128 + SIGSYS);
    }
    kiln_program_free(program);
}

static void *ask_for_four(void *program) {
    bool right = true;
    for (int i = 0; i < 400; i++) right &= gives_fill(program, i % 4);
    return right ? program : NULL;
}

TEST(threads_share_a_handle) {
    kiln_program *program = program_of(&(struct test_job){.text = FILL, .options = {"-DV=0"}});
    pthread_t threads[8];
    for (int i = 0; i < 8; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, ask_for_four, program), 0);
    for (int i = 0; i < 8; i++) {
        void *verdict;
        pthread_join(threads[i], &verdict);
        ck_assert_ptr_nonnull(verdict);
    }
    ck_assert_int_eq(daemon_count("compiles"), 4);
    kiln_program_free(program);
}

TEST(both_sides_of_a_fork_compile) {
    put_file("v.h", "#define V 1\n");
    kiln_program *program = program_of(&(struct test_job){.text = "#include \"v.h\"\n" FILL});
    ck_assert(gives_fill(program, 0));
    pid_t child = fork();
    bool right = true;
    for (int n = 0; n < 5; n++) right &= gives_fill(program, child ? n : 10 * n);
    if (child == 0) _exit(!right);
    ck_assert(right);
    ck_assert_int_eq(finish_program(child), 0);
    ck_assert_int_eq(daemon_count("compiles"), 9);
    kiln_program_free(program);
}

TEST(a_fork_while_another_thread_is_in_mid_request) {
    kiln_program *program = program_of(&(struct test_job){.text = FILL, .options = {"-DV=0"}});
    pid_t worker = freeze_worker();
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, ask_for_four, program), 0);
    await_count("compiles", 2);
    pid_t child = fork();
    if (child == 0) _exit(!gives_fill(program, 7));
    ck_assert_int_eq(finish_program(child), 0);
    kill(worker, SIGCONT);
    void *verdict;
    pthread_join(thread, &verdict);
    ck_assert_ptr_nonnull(verdict);
    kiln_program_free(program);
}

static int offer_headers(void *context, const char *name, const char **ret_text, size_t *ret_size) {
    if (text_equals(name, "lib/outer.h"))
        *ret_text = "#pragma once\n#include \"../v.h\"\n#include \"disk.h\"\nstruct once {};\n";
    else if (text_equals(name, "v.h"))
        *ret_text = *(const char **)context;
    else
        return 0;
    *ret_size = *ret_text ? strlen(*ret_text) : 0;
    return *ret_text != NULL;
}

TEST_EACH(a_callback_comes_before_the_disk_and_is_asked_every_time, NVRTC_VERSIONS) {
    use_nvrtc(_i);
    put_file("inc/v.h", "#define V 1\n");
    put_file("inc/disk.h", "#define D 10\n");
    const char *offered = "#define V 2\n";
    struct test_job job = {
        .text = kernel_storing("#include <lib/outer.h>\n#include \"lib/outer.h\"", "V + D"),
        .options = {"-Iinc", "-Iinc/."},
        .find_header = offer_headers,
        .context = &offered};
    expect_value(&job, KILN_MISS, 12);
    expect_value(&job, KILN_HIT, 12);
    offered = "#define V 3\n";
    expect_value(&job, KILN_MISS, 13);
    job.text = kernel_storing("#include <v.h>", "V");
    expect_value(&job, KILN_MISS, 3);
    offered = NULL;
    expect_value(&job, KILN_MISS, 1);
    offered = "#define V 3\n";
    expect_value(&job, KILN_HIT, 3);
}

TEST(starting_the_daemon_leaves_no_child_descriptor_or_signal) {
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    sigset_t blocked, after;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGTERM);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    expect(&(struct test_job){.text = ""}, KILN_MISS);

    ck_assert(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
    close(ends[1]);
    ck_assert_int_eq(read(ends[0], &(char){0}, 1), 0);
    sigprocmask(SIG_SETMASK, NULL, &after);
    ck_assert(sigismember(&after, SIGTERM) && !sigismember(&after, SIGPIPE));
    ck_assert(signal(SIGPIPE, SIG_DFL) == SIG_DFL && signal(SIGCHLD, SIG_DFL) == SIG_DFL);

    /* Nor does the daemon inherit the blocked signal. */
    pid_t daemon = (pid_t)daemon_count("pid");
    kill(daemon, SIGTERM);
    await_exit(daemon);
}

TEST(a_program_that_ignores_sigchld_and_closes_descriptors) {
    signal(SIGCHLD, SIG_IGN);
    close(STDIN_FILENO);
    int lowest = open("/dev/null", O_RDONLY), next = dup(lowest);
    close(lowest);
    close(next);
    struct test_job job = {.text = kernel_storing("", "1")};
    expect(&job, KILN_MISS);
    ck_assert_int_eq(fcntl(STDIN_FILENO, F_GETFD), -1);

    /* The library's descriptor has the first free number above stderr. */
    ck_assert_int_ge(fcntl(next, F_GETFD), 0);
    ck_assert_int_eq(dup2(open("mine", O_WRONLY | O_CREAT, 0600), next), next);
    expect_value(&job, KILN_HIT, 1);
    ck_assert_int_eq(write(next, "x", 1), 1);
    ck_assert_str_eq(get_file("mine"), "x");
}

TEST(a_program_that_reuses_the_number_of_one_pipe) {
    setenv("KILN_SERVER", format("exec:'%s' --stdio", KILND), 1);
    enum { MOST = 64 };
    bool was_open[MOST];
    for (int fd = 0; fd < MOST; fd++) was_open[fd] = fcntl(fd, F_GETFL) >= 0;
    struct test_job job = {.text = kernel_storing("", "1")};
    expect(&job, KILN_MISS);
    int taken = 0;
    while (taken < MOST && (was_open[taken] || (fcntl(taken, F_GETFL) & O_ACCMODE) != O_WRONLY))
        taken++;
    ck_assert_int_lt(taken, MOST);
    ck_assert_int_eq(dup2(open("mine", O_WRONLY | O_CREAT, 0600), taken), taken);
    expect_value(&job, KILN_HIT, 1);
    ck_assert_int_eq(write(taken, "x", 1), 1);
    ck_assert_str_eq(get_file("mine"), "x");
}

TEST(wrong_calls_get_a_code_and_a_sentence) {
    kiln_source good = KILN_SOURCE_INIT, bad[6];
    good.text = "";
    for (size_t i = 0; i < COUNT_OF(bad); i++) bad[i] = good;
    bad[0].size = 0;
    bad[1].text = NULL;
    bad[2].option_count = 1;
    bad[3].header_count = 1;
    bad[4].flags = 1U << 20;
    bad[5].text = "int a;\0int b;";
    bad[5].text_size = 13;
    static const char *const sentences[] = {"KILN_SOURCE_INIT", "no text", "option 0 is NULL",
                                            "header 0",         "upgrade", "NUL at byte 6"};
    kiln_result *result;
    kiln_program *program;
    kiln_error err;
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        ck_assert_int_eq(kiln_compile(&bad[i], NULL, 0, &result, &err), KILN_EINVAL);
        assert_contains(err.text, sentences[i]);
        ck_assert_int_eq(kiln_program_create(&bad[i], &program, NULL), KILN_EINVAL);
        ck_assert(!result && !program);
    }
    ck_assert_int_eq(kiln_compile(NULL, NULL, 0, &result, NULL), KILN_EINVAL);
    ck_assert_int_eq(kiln_compile(&good, NULL, 1, &result, NULL), KILN_EINVAL);
    ck_assert_int_eq(kiln_compile(&good, NULL, 0, NULL, NULL), KILN_EINVAL);
    ck_assert_int_eq(kiln_program_kernel(NULL, "k", NULL, 0, &result, NULL), KILN_EINVAL);
    ck_assert_ptr_null(kiln_result_code(NULL, KILN_CUBIN, NULL));
}

TEST(a_newer_callers_source_works_unless_it_uses_what_is_new) {
    struct {
        kiln_source source;
        uint64_t newer;
    } wide = {KILN_SOURCE_INIT, 0};
    wide.source.size = sizeof wide;
    wide.source.text = "";
    kiln_program *program;
    ck_assert_int_eq(kiln_program_create(&wide.source, &program, NULL), KILN_OK);
    kiln_program_free(program);
    wide.newer = 1;
    ck_assert_int_eq(kiln_program_create(&wide.source, &program, NULL), KILN_EINVAL);
}

TEST(the_library_needs_libc_alone_and_exports_only_kiln_names) {
    ck_assert_str_eq(RUN(TEST_BUILD "/tests/static-client").out, "_Z1kIiEvPT_\n");
    const char *library = TEST_BUILD "/lib/libkiln.so";
    const char *needs = RUN("readelf", "--dynamic", library).out;
    assert_contains(needs, "[libc.so.6]");
    while ((needs = strstr(needs, "Shared library: ["))) {
        needs += strlen("Shared library: [");
        ck_assert_msg(text_after(needs, "libc.so") || text_after(needs, "ld-linux") ||
                          text_after(needs, "libasan") || text_after(needs, "libubsan") ||
                          text_after(needs, "libtsan"),
                      "%.40s", needs);
    }
    const char *names =
        RUN("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).out;
    assert_contains(names, "kiln_compile\n");
    for (; *names; names = strchr(names, '\n') + 1)
        ck_assert_msg(text_after(names, "kiln_"), "%.40s", names);
}
