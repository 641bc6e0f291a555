/* Compiling and linking in the caller's process, against what a daemon gives. */
#include <dlfcn.h>
#include <fenv.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/host_programs.h"
#include "tests/support/link_files.h"

static kiln_error err;

static void break_daemons(void) {
    setenv("KILN_MAX_SIZE", "lots", 1);
}

static struct test_job storing(long value) {
    return (struct test_job){.text = kernel_storing("", format("%ld", value)),
                             .settings = &always_in_process};
}

static const kiln_result *assert_same_as_daemon(struct test_job job) {
    setenv("KILN_PCH", "0", 1);
    job.flags |= KILN_LIST_FILES;
    job.settings = &never_in_process;
    const kiln_result *theirs = compile(&job);
    job.settings = &always_in_process;
    const kiln_result *ours = expect(&job, KILN_BYPASS);
    assert_same_outputs(ours, theirs);
    for (size_t i = 0; kiln_result_file(ours, i) || kiln_result_file(theirs, i); i++)
        ck_assert_pstr_eq(kiln_result_file(ours, i), kiln_result_file(theirs, i));
    return ours;
}

/* Overwrites its last answer, as a callback may. */
static int offer(void *context, const char *name, const char **ret_text, size_t *ret_size) {
    static char text[128];
    (void)context;
    const char *found = "";
    if (text_equals(name, "ops/outer.h")) found = "#include \"inner.h\"\n#define OUTER INNER\n";
    if (text_equals(name, "ops/inner.h")) found = "#pragma once\nconst int INNER = 100;\n";
    if (text_equals(name, "inc/hidden.h")) found = "#define HIDDEN 1000\n";
    text_format(text, sizeof text, "%s", found);
    *ret_text = text;
    *ret_size = strlen(text);
    return *text;
}

static struct test_job job_with_every_kind_of_header(void) {
    put_file("inc/disk.h", "\xef\xbb\xbf#define ON_DISK 1\r\n");
    put_file("inc/hidden.h", "#error the callback comes first\n");
    const char *preamble =
        "#include <stdbool.h>\n#include <disk.h>\n#include \"memory.h\"\n#include <hidden.h>\n"
        "#include <ops/outer.h>\n#include <ops/inner.h>\n"
        "template <int N> __global__ void fill(int *p) { int idle; *p = N; }";
    return (struct test_job){.text = kernel_storing(preamble, "ON_DISK + MEMORY + OUTER + HIDDEN"),
                             .options = {"-Iinc"},
                             .expressions = {"fill<7>"},
                             .headers = {{"memory.h", "#define MEMORY 10\n"}},
                             .find_header = offer,
                             .flags = KILN_CLEAN_TEXT};
}

TEST_SPLIT(code_logs_names_and_files_are_the_daemons, 1, NVRTC_VERSIONS) {
    use_nvrtc(_i);
    struct test_job job = job_with_every_kind_of_header();
    const kiln_result *result = assert_same_as_daemon(job);
    ck_assert_int_eq(stored_value(result), 1111);
    assert_contains(kiln_result_log(result), "idle");
    ck_assert_str_eq(kiln_result_reason(result),
                     "NVRTC ran in this process: KILN_ALWAYS_IN_PROCESS is set");
    ck_assert_str_eq(kiln_result_id(result), "");

    for (const char *const *option = ARGV("-lineinfo", "-dlto", "--bogus"); *option; option++) {
        job.options[1] = *option;
        assert_same_as_daemon(job);
    }
    mkdir("folder.h", 0700);
    for (const char *const *text = ARGV("#include <absent.h>", "#include \"folder.h\""); *text;
         text++)
        ck_assert_int_ne(
            kiln_result_nvrtc_status(assert_same_as_daemon((struct test_job){.text = *text})), 0);
}

TEST(only_a_source_that_needs_the_standard_headers_gets_them) {
    const char *text = kernel_storing(
        "#if __has_include(<stdbool.h>)\n#define VALUE 1\n#else\n#define VALUE 2\n#endif", "VALUE");
    struct test_job job = {.text = text};
    ck_assert_int_eq(stored_value(assert_same_as_daemon(job)), 2);
    job.text = format("%s#include <stdbool.h>\n", text);
    ck_assert_int_eq(stored_value(assert_same_as_daemon(job)), 1);
    job.flags = KILN_NO_STD_HEADERS;
    assert_contains(kiln_result_log(assert_same_as_daemon(job)), "stdbool.h");
}

TEST(the_toolkits_headers_have_their_real_paths) {
    struct test_job job = {.text = "#include <cuda/std/cstdint>\n#include <limits>\n"
                                   "cuda::std::numeric_limits<int, int> wrong;",
                           .toolkit_headers = true,
                           .flags = KILN_ANY_TOOLKIT_DIR};
    ck_assert_ptr_nonnull(kiln_result_file(assert_same_as_daemon(job), 0));
}

/* In one NVRTC, --restrict would go on applying. */
TEST_SPLIT(no_option_reaches_a_later_compile_or_the_programs_own_nvrtc, 1, NVRTC_VERSIONS) {
    use_nvrtc(_i);
    setenv("KILN_PCH", "0", 1);
    struct test_job plain = {.text = "__global__ void k(int *a, int *b) { *a = *b; a[1] = *b; }",
                             .settings = &always_in_process};
    struct test_job sticky = plain;
    sticky.options[0] = "--restrict";
    const char *restricted = kiln_result_code(assert_same_as_daemon(sticky), KILN_PTX, NULL);
    const kiln_result *result = assert_same_as_daemon(plain);
    ck_assert_str_ne(kiln_result_code(result, KILN_PTX, NULL), restricted);
    ck_assert_ptr_null(dlopen(basename(nvrtc_library(_i)), RTLD_NOW | RTLD_NOLOAD));

    compile(&sticky);
    assert_equals_nvrtc(&plain, result);
    compare_with_nvrtc(&sticky, result);
    assert_same_outputs(compile(&plain), result);
    ck_assert_uint_eq(
        count_of_text(RUN("ls", "-l", format("/proc/%d/fd", getpid())).out, "memfd:libnvrtc"), 1);
}

TEST(two_releases_work_in_one_process) {
    for (int round = 0; round < 4; round++) {
        use_nvrtc(round % 2 ? NVRTC_12_9 : NVRTC_13_5);
        struct test_job job = {.text = kernel_storing("", "__CUDACC_VER_MINOR__"),
                               .settings = &always_in_process};
        expect_value(&job, KILN_BYPASS, round % 2 ? 9 : 5);
    }
}

static kiln_input part(const char *text, kiln_code kind) {
    struct test_job job = {.text = text, .options = {kind == KILN_LTOIR ? "-dlto" : "-rdc=true"}};
    kiln_input input = {.name = "part"};
    input.code = kiln_result_code(compile(&job), kind, &input.size);
    return input;
}

static void assert_links_as_daemon(const kiln_input *inputs, size_t count, kiln_status status) {
    kiln_linkage linkage = {sizeof linkage, .inputs = inputs, .input_count = count, .arch = "80"};
    kiln_result *ours, *theirs;
    ck_assert_int_eq(kiln_link(&linkage, &theirs, NULL), status);
    linkage.settings = &always_in_process;
    ck_assert_int_eq(kiln_link(&linkage, &ours, NULL), status);
    assert_contains(kiln_result_reason(ours), "nvJitLink ran in this process");
    assert_same_outputs(ours, theirs);
    kiln_result_free(ours);
    kiln_result_free(theirs);
}

TEST_SPLIT(links_and_their_errors_are_the_daemons_and_print_nothing, 1, NVRTC_VERSIONS) {
    use_nvrtc(_i);
    const char *op = "__device__ int op(int x) { return x + 1; }";
    kiln_input cubins[] = {part(LINK_KERNEL, KILN_CUBIN), part(op, KILN_CUBIN), part(op, KILN_PTX)};
    kiln_input irs[] = {part(LINK_KERNEL, KILN_LTOIR), part(op, KILN_LTOIR), part(op, KILN_LTOIR)};
    int real_stderr = dup(STDERR_FILENO);
    ck_assert_ptr_nonnull(freopen("stderr", "w", stderr));
    for (size_t count = 3; count; count--) {
        assert_links_as_daemon(cubins, count, count == 2 ? KILN_OK : KILN_ELINK);
        assert_links_as_daemon(irs, count, count == 2 ? KILN_OK : KILN_ELINK);
    }
    fflush(stderr);
    dup2(real_stderr, STDERR_FILENO);
    ck_assert_str_eq(get_file("stderr"), "");
}

TEST(a_daemon_is_used_again_as_soon_as_one_starts) {
    struct test_job job = {.text = kernel_storing("", "3")};
    break_daemons();
    expect_value(&job, KILN_BYPASS, 3);
    char *stats;
    ck_assert_int_eq(kiln_stats(&stats, &err), KILN_EDAEMON);
    unsetenv("KILN_MAX_SIZE");
    expect_value(&job, KILN_MISS, 3);
}

TEST(a_program_that_asks_for_no_daemon_starts_none) {
    kiln_program *program, *copy;
    kiln_result *kernel, *again;
    struct test_job job = {.text = "template <int N> __global__ void k() {}",
                           .settings = &always_in_process};
    kiln_source source = source_of(&job);
    ck_assert_int_eq(kiln_program_create(&source, &program, &err), KILN_OK);
    ck_assert_int_eq(kiln_program_copy(program, "sm_90", &copy, &err), KILN_OK);
    ck_assert_int_eq(kiln_program_kernel(copy, "k", ARGV("4"), 1, &kernel, &err), KILN_OK);
    ck_assert_int_eq(kiln_program_kernel(copy, "k", ARGV("4"), 1, &again, &err), KILN_OK);
    ck_assert_ptr_eq(kernel, again);
    ck_assert_int_eq(kiln_result_outcome(kernel), KILN_BYPASS);

    job.headers[0] = (kiln_header){"large.h", format("/*%s*/", repeat('x', 2 * MIB))};
    expect(&job, KILN_BYPASS);
    ck_assert_int_ne(access("cache", F_OK), 0);
    kiln_result_free(kernel);
    kiln_result_free(again);
    kiln_program_free(copy);
    kiln_program_free(program);
}

TEST_EACH(a_queue_runs_its_jobs_where_they_were_submitted, 2) {
    break_daemons();
    kiln_queue *queue;
    kiln_job *jobs[3];
    ck_assert_int_eq(kiln_queue_create(_i ? KILN_NO_THREAD : 0, &queue, &err), KILN_OK);
    struct test_job job = {.text = kernel_storing("#include \"v.h\"", "V")};
    kiln_source source = source_of(&job);
    kiln_request request = {sizeof request, .source = &source};
    ck_assert_int_eq(kiln_prefetch(queue, &request, NULL, &err), KILN_OK);
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        put_file(format("%s/%zu/v.h", test_dir(), i), format("#define V %zu\n", i + 1));
        ck_assert_int_eq(chdir(format("%s/%zu", test_dir(), i)), 0);
        ck_assert_int_eq((i ? kiln_submit : kiln_prefetch)(queue, &request, &jobs[i], &err),
                         KILN_OK);
    }
    ck_assert_int_eq(chdir(test_dir()), 0);

    for (size_t left = COUNT_OF(jobs); left;) {
        ck_assert_int_eq(poll(&(struct pollfd){kiln_queue_fd(queue), POLLIN, 0}, 1, 30000), 1);
        kiln_job *done;
        kiln_result *result;
        if (kiln_wait_any(queue, 0, &done, NULL) != KILN_OK) continue;
        long index = 0;
        while (jobs[index] != done) index++;
        ck_assert_int_eq(kiln_wait(done, 0, &result, &err), KILN_OK);
        ck_assert_int_eq(stored_value(result), index + 1);
        assert_contains(kiln_result_reason(result), "KILN_MAX_SIZE");
        kiln_result_free(result);
        left--;
    }
    kiln_queue_free(queue);
}

TEST(a_batch_mixes_jobs_for_this_process_and_for_the_daemon) {
    struct test_job jobs[] = {
        storing(1), storing(2), {.text = "wrong", .settings = &always_in_process}};
    jobs[1].settings = NULL;
    kiln_source sources[COUNT_OF(jobs)];
    kiln_request requests[COUNT_OF(jobs)];
    kiln_result *results[COUNT_OF(jobs)];
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        sources[i] = source_of(&jobs[i]);
        requests[i] = (kiln_request){sizeof *requests, .source = &sources[i]};
    }
    ck_assert_int_eq(kiln_compile_batch(requests, COUNT_OF(jobs), results, NULL), KILN_ECOMPILE);
    ck_assert_int_eq(stored_value(results[0]), 1);
    ck_assert_int_eq(kiln_result_outcome(results[0]), KILN_BYPASS);
    ck_assert_int_eq(kiln_result_outcome(results[1]), KILN_MISS);
    assert_contains(kiln_result_log(results[2]), "error");
    for (size_t i = 0; i < COUNT_OF(jobs); i++) kiln_result_free(results[i]);
}

static int offer_compiled(void *context, const char *name, const char **ret_text,
                          size_t *ret_size) {
    (void)context;
    if (!text_equals(name, "v.h")) return 0;
    struct test_job inner = storing(6);
    *ret_text = format("#define V %ld\n", stored_value(compile(&inner)));
    *ret_size = strlen(*ret_text);
    return 1;
}

TEST(a_header_callback_can_compile) {
    struct test_job job = {.text = kernel_storing("#include <v.h>", "V + 1"),
                           .find_header = offer_compiled,
                           .settings = &always_in_process};
    expect_value(&job, KILN_BYPASS, 7);
}

static void *compile_on_thread(void *job) {
    return (void *)compile(job);
}

static int offer_from_thread(void *context, const char *name, const char **ret_text,
                             size_t *ret_size) {
    if (!text_equals(name, "v.h")) return 0;
    pthread_t thread;
    void *result;
    pthread_create(&thread, NULL, compile_on_thread, context);
    pthread_join(thread, &result);
    *ret_text = format("#define V %ld\n", stored_value(result));
    *ret_size = strlen(*ret_text);
    return 1;
}

TEST(a_header_callback_can_wait_for_a_thread_that_compiles) {
    struct test_job inner = storing(6), job = {.text = kernel_storing("#include <v.h>", "V + 1"),
                                               .find_header = offer_from_thread,
                                               .context = &inner,
                                               .settings = &always_in_process};
    expect_value(&job, KILN_BYPASS, 7);
}

TEST(the_callers_rounding_mode_does_not_reach_the_code) {
    struct test_job job = {.text = "__global__ void k(float *p) { *p = sinf(0.3f) + 1e-40f; }"};
    compile(&job); /* starts the daemon in the usual mode */
    fesetround(FE_UPWARD);
    assert_same_as_daemon(job);
    ck_assert_int_eq(fegetround(), FE_UPWARD);
}

static atomic_bool stops_reloading;

static void *reload_repeatedly(void *sources) {
    for (size_t turn = 0; !stops_reloading; turn++) {
        kiln_result *result;
        kiln_compile((kiln_source *)sources + turn % 2, NULL, 0, &result, NULL);
        kiln_result_free(result);
    }
    return NULL;
}

/* A wrong option ends each compile at once, so the other thread is mostly in the loader. */
TEST_WITHOUT_SANITIZERS(a_child_that_is_forked_during_a_reload_can_compile) {
    struct test_job jobs[] = {storing(1), storing(1), storing(3)};
    jobs[0].options[0] = "--wrong";
    jobs[1].options[0] = "--also-wrong";
    kiln_source sources[] = {source_of(&jobs[0]), source_of(&jobs[1])};
    pthread_t thread;
    compile(&jobs[0]);
    ck_assert_int_eq(pthread_create(&thread, NULL, reload_repeatedly, sources), 0);
    /* A loader that was caught halfway aborts on any dlopen, which is quicker than a compile. */
    for (int left = 200; left--;) {
        usleep(500);
        pid_t child = check_fork();
        if (child == 0 && left) _exit(dlopen("libc.so.6", RTLD_NOW) ? 3 : 0);
        if (child == 0) _exit((int)stored_value(compile(&jobs[2])));
        ck_assert_int_eq(finish_program(child), 3);
    }
    stops_reloading = true;
    pthread_join(thread, NULL);
}

static pthread_barrier_t compiled;

/* The thread outlives the loaded NVRTC that it has used, which may have left it a destructor. */
static void *compile_and_linger(void *source) {
    kiln_result *result;
    kiln_compile(source, NULL, 0, &result, NULL);
    pthread_barrier_wait(&compiled);
    pthread_barrier_wait(&compiled);
    return result;
}

TEST_SPLIT(threads_compile_at_once_and_a_forked_child_compiles_too, 1, NVRTC_VERSIONS) {
    use_nvrtc(_i);
    struct test_job jobs[] = {storing(1), storing(2), storing(3)};
    kiln_source sources[COUNT_OF(jobs)];
    pthread_t threads[COUNT_OF(jobs)];
    pthread_barrier_init(&compiled, NULL, COUNT_OF(jobs) + 1);
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        sources[i] = source_of(&jobs[i]);
        ck_assert_int_eq(pthread_create(&threads[i], NULL, compile_and_linger, &sources[i]), 0);
    }
    pthread_barrier_wait(&compiled);
    struct test_job other = storing(4);
    for (const char *const *option = ARGV("--split-compile=2", "--restrict"); *option; option++) {
        other.options[0] = *option;
        expect_value(&other, KILN_BYPASS, 4);
    }
    pthread_barrier_wait(&compiled);
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        void *result;
        pthread_join(threads[i], &result);
        ck_assert_int_eq(stored_value(result), (long)i + 1);
        kiln_result_free(result);
    }
    pid_t child = check_fork();
    if (child == 0) _exit((int)stored_value(compile(&other)));
    ck_assert_int_eq(finish_program(child), 4);
}

TEST(a_program_may_close_every_descriptor_between_compiles) {
    struct test_job job = storing(5);
    int first = dup(STDIN_FILENO);
    close(first);
    expect_value(&job, KILN_BYPASS, 5);
    for (int fd = first; fd < first + 8; fd++) dup2(STDIN_FILENO, fd);
    job.options[0] = "--restrict";
    expect_value(&job, KILN_BYPASS, 5);
    for (int fd = first; fd < first + 8; fd++) ck_assert_int_eq(close(fd), 0);
}

static atomic_bool is_compiling;

static int note_compile(void *context, const char *name, const char **ret_text, size_t *ret_size) {
    (void)context, (void)name, (void)ret_text, (void)ret_size;
    is_compiling = true;
    return 0;
}

static kiln_job *last_job;

/* It is registered before NVRTC is loaded, and so runs after NVRTC's destructors would. */
static void finish_job_and_exit(void) {
    kiln_result *result;
    _exit(kiln_wait(last_job, -1, &result, NULL) ? 0 : (int)stored_value(result));
}

TEST(a_queue_goes_on_compiling_while_the_program_exits) {
    struct test_job job = storing(9);
    job.find_header = note_compile;
    kiln_source source = source_of(&job);
    pid_t child = check_fork();
    if (child == 0) {
        kiln_queue *queue;
        atexit(finish_job_and_exit);
        kiln_queue_create(0, &queue, NULL);
        for (int i = 0; i < 2; i++)
            kiln_submit(queue, &(kiln_request){sizeof(kiln_request), .source = &source}, &last_job,
                        NULL);
        while (!is_compiling) usleep(1000);
        exit(EXIT_FAILURE);
    }
    ck_assert_int_eq(finish_program(child), 9);
}

TEST(a_limit_on_file_sizes_gives_an_error_and_no_signal) {
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){MIB, before.rlim_max});
    struct test_job job = storing(1);
    ck_assert_ptr_null(try_compile(&job, &err));
    assert_contains(err.text, "ulimit -f");
    setrlimit(RLIMIT_FSIZE, &before);
    expect_value(&job, KILN_BYPASS, 1);
}

TEST(nvrtc_writes_a_report_itself) {
    struct test_job job = storing(1);
    job.options[0] = "--fdevice-time-trace=trace";
    expect_value(&job, KILN_BYPASS, 1);
    assert_contains(get_file("trace.json"), "traceEvents");
}

TEST_WITHOUT_SANITIZERS(libkiln_alone_compiles_even_under_kiln_run) {
    copy_file(TEST_BUILD "/lib/libkiln.so.1", "lib/libkiln.so.1");
    build_library_user(format("%s/lib", test_dir()));
    const char *expected = "bypass: NVRTC ran in this process: cannot start a daemon: cannot run "
                           "kilnd: No such file or directory\n";
    const char *const *argv = ARGV("env", "PATH=/nowhere", "./user", "-DANY");
    ck_assert_str_eq(run_program(argv).out, expected);
    struct run run = run_under_kiln(argv);
    ck_assert_str_eq(run.out, expected);
    ck_assert_str_eq(outcomes(run.err), "");

    use_nvrtc(NVRTC_13_5);
    run = RUN("env", "PATH=/nowhere", "./user",
              format("--use-bundled-headers=%s/bundled", test_dir()));
    assert_contains(run.out, "bypass: NVRTC ran in this process");
    ck_assert_int_eq(access("bundled/cuda_fp16.h", F_OK), 0);
}
