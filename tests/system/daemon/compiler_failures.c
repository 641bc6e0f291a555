/* A compiler that crashes, hangs or strays costs one request, and no more. */
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/support/host_programs.h"
#include "tests/support/service.h"

static kiln_error fail_with_fake(const char *misbehaviour) {
    kiln_error err;
    allow_crashes();
    setenv("KILN_NVRTC", FAKE_NVRTC, 1);
    ck_assert_ptr_null(try_compile(&(struct test_job){.text = misbehaviour}, &err));
    return err;
}

static void assert_daemon_carries_on(long pid) {
    ck_assert_int_eq(daemon_count("entries"), 0);
    expect(&(struct test_job){.text = "behaves"}, KILN_MISS);
    ck_assert_int_eq(daemon_count("pid"), pid);
}

TEST_EACH(a_crash_of_nvrtc_costs_one_request, 2) {
    long pid = daemon_count("pid");
    kiln_error err = fail_with_fake(_i ? "exit" : "crash");
    ck_assert_int_eq(err.code, KILN_ECRASH);
    assert_contains(err.text, _i ? "exit status 7" : "signal 9");
    assert_daemon_carries_on(pid);
}

static void forbid_core_dumps(void) {
    ck_assert_int_eq(setrlimit(RLIMIT_CORE, &(struct rlimit){0}), 0);
}

/* A fault is likely to come again, so it gets fewer tries than a kill. */
TEST(a_segmentation_fault_gets_one_more_try_and_is_named) {
    forbid_core_dumps();
    long pid = daemon_count("pid");
    kiln_error err = fail_with_fake("segv");
    ck_assert_int_eq(err.code, KILN_ECRASH);
    assert_contains(err.text, "signal 11, Segmentation fault");
    ck_assert_int_eq(daemon_count("crashes"), 2);
    assert_daemon_carries_on(pid);
}

TEST(a_single_segmentation_fault_costs_no_result) {
    forbid_core_dumps();
    allow_crashes();
    put_file("k.cu", kernel_storing("#include \"v.h\"", "V"));
    put_file("v.h", "#define V 11\n");
    pid_t worker = freeze_worker();
    pid_t client =
        start_program(ARGV(KILN, "compile", "k.cu", "--arch", "80", "-o", "k.ptx"), "out");
    await_count("compiles", 2);
    kill(worker, SIGSEGV);
    kill(worker, SIGCONT);
    ck_assert_int_eq(finish_program(client), 0);
    assert_contains(get_file("k.ptx"), " stored = 11;");
    ck_assert_int_eq(daemon_count("crashes"), 1);
}

TEST(a_hang_of_nvrtc_ends_at_the_time_limit) {
    setenv("KILN_TIMEOUT", "2.5", 1);
    long pid = daemon_count("pid");
    kiln_error err = fail_with_fake("hang");
    ck_assert_int_eq(err.code, KILN_ETIMEOUT);
    assert_contains(err.text, "within 2.5 s; to allow longer, raise KILN_TIMEOUT");
    assert_daemon_carries_on(pid);
}

TEST(others_are_served_beside_a_hang) {
    put_file("hang.cu", "hang");
    setenv("KILN_NVRTC", FAKE_NVRTC, 1);
    pid_t stuck = start_program(ARGV(KILN, "compile", "hang.cu", "--arch", "sm_80"), "out");
    await_count("compiles", 1);
    use_nvrtc(NVRTC_DEFAULT);
    expect_value(&(struct test_job){.text = kernel_storing("", "19")}, KILN_MISS, 19);
    ck_assert(process_is_running(stuck));
    process_finish(stuck, 0);
}

TEST(a_compile_over_the_memory_limit_fails) {
    setenv("KILN_WORKER_MEMORY", "200M", 1);
    long pid = daemon_count("pid");
    kiln_error err = fail_with_fake("hoard");
    ck_assert_int_eq(err.code, KILN_ENOMEM);
    assert_contains(err.text, "KILN_WORKER_MEMORY");
    assert_daemon_carries_on(pid);
}

TEST_EACH(a_compile_over_the_memory_limit_gets_a_try_without_a_pch, 2) {
    setenv("KILN_PCH", _i ? "1" : "0", 1);
    start_service(format("log_level = debug\nworker_memory = 200M\ncompilers = %s", FAKE_NVRTC));
    ck_assert_int_eq(fail_with_fake("hoard").code, KILN_ENOMEM);
    stop_service();
    ck_assert_uint_eq(count_of_text(get_file(SERVICE_LOG), "-> compiling"), _i ? 2 : 1);
}

TEST(an_internal_error_is_returned_but_not_cached) {
    setenv("KILN_NVRTC", FAKE_NVRTC, 1);
    const kiln_result *result = expect(&(struct test_job){.text = "internal"}, KILN_BYPASS);
    ck_assert_int_eq(kiln_result_nvrtc_status(result), 11);
    assert_contains(kiln_result_reason(result), "NVRTC_ERROR_INTERNAL_ERROR");
}

TEST(a_file_route_that_is_not_served_fails) {
    put_file("present.h", "");
    setenv("KILN_NVRTC", FAKE_NVRTC, 1);
    struct test_job by_libc = {.text = format("access %s/present.h", test_dir())};
    const kiln_result *result = expect(&by_libc, KILN_BYPASS);
    ck_assert_str_eq(kiln_result_log(result), "refused");
    assert_contains(kiln_result_reason(result), "does not serve: access");
    struct test_job by_kernel = {.text = format("syscall %s/present.h", test_dir())};
    ck_assert_str_eq(kiln_result_log(compile(&by_kernel)), "refused");
}

TEST(a_header_over_the_limit_is_refused) {
    put_file("huge.h", "");
    ck_assert_int_eq(truncate("huge.h", (off_t)(64 * MIB + 1)), 0);
    kiln_error err;
    ck_assert_ptr_null(try_compile(&(struct test_job){.text = "#include \"huge.h\"\n"}, &err));
    ck_assert_int_eq(err.code, KILN_ELIMIT);
    assert_contains(err.text, "huge.h is over the limit of 64.0 MiB");
    expect(&(struct test_job){.text = ""}, KILN_MISS);
}
