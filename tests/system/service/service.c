/* Which daemon a client takes, and what becomes of one that is reloaded, upgraded or cut off. */
#include "tests/support/service.h"

#include <signal.h>

#include "base/clock.h"
#include "tests/support/host_programs.h"
#include "tests/system/cache_helpers.h"

static const struct test_job one = {.text = "__global__ void one() {}\n"};

static long own_count(const char *name) {
    const char *service = format("%s", getenv("KILN_SERVICE"));
    setenv("KILN_SERVICE", "off", 1);
    long count = daemon_count(name);
    setenv("KILN_SERVICE", service, 1);
    return count;
}

TEST(a_compiler_that_is_not_listed_goes_to_the_users_own_daemon) {
    use_nvrtc(NVRTC_12_9);
    pid_t service = start_service("");
    for (int round = 0; round < 2; round++) {
        for (int version = NVRTC_12_0; version <= NVRTC_12_9; version++) {
            use_nvrtc(version);
            assert_equals_nvrtc(&one, expect(&one, round ? KILN_HIT : KILN_MISS));
        }
    }
    ck_assert_int_eq(daemon_count("pid"), service);
    ck_assert(daemon_count("requests") == 2 && own_count("requests") == 2);
    assert_contains(RUN_KILN(0, "ls").err, "your own daemon runs too");
    use_nvrtc(NVRTC_12_0);
    assert_contains(RUN_KILN(0, "why").err, "the service lacks");
    assert_contains(RUN_KILN(0, "doctor").out, "the service lacks");

    /* A directory stands for the compilers in it. */
    reload_service(format("compilers = absent:%s/build/nvrtc/12.0", TEST_SOURCE));
    assert_contains(get_file(SERVICE_LOG), "a compiler is left out: cannot use");
    ck_assert_int_eq(count_of(daemon_stats(), "compilers"), 2);
    use_nvrtc(NVRTC_12_9);
    expect(&one, KILN_MISS); /* on a connection from before, which is refused */
    ck_assert_int_eq(own_count("entries"), 2);
    stop_service();
}

TEST(the_service_never_loads_a_clients_path) {
    start_service("");
    struct stream stream = connect_and_greet();
    send_request(&stream, 1,
                 (struct compile_request){.compiler.library = FAKE_NVRTC, .source = "crash"});
    ck_assert(slice_contains(receive_result(&stream, NULL).outputs, "error"));
    ck_assert_str_eq(json_text(item_of(daemon_stats(), "workers", 0), "nvrtc"),
                     getenv("KILN_NVRTC"));
    setenv("KILN_NVRTC", FAKE_NVRTC, 1);
    send_source(&stream, 2, "");
    expect_error(&stream, ERROR_NO_COMPILER, "does not offer");
    stream_close(&stream);
    stop_service();
}

TEST(a_named_cache_or_a_switch_keeps_a_client_from_the_service) {
    pid_t service = start_service("");
    ck_assert_int_ne(own_count("pid"), service);
    RUN_KILN(0, "stop");
    ck_assert_int_eq(daemon_count("pid"), service);
    setenv("KILN_BUNDLES", "mine.kiln", 1);
    ck_assert_int_ne(daemon_count("pid"), service);
    RUN_KILN(0, "stop");
    unsetenv("KILN_BUNDLES");
    setenv("KILN_USER_QUEUE", "the service's concern", 1);
    setenv("KILN_CACHE_PATH", "cache", 1);
    ck_assert_int_ne(daemon_count("pid"), service);
    stop_service();
}

TEST(unmodified_programs_and_queues_reach_the_service_and_outlive_it) {
    pid_t service = start_service("");
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    put_file("a.cu", one.text);
    put_file("b.cu", one.text);
    expect_outcomes(run_with_and_without_kiln(USER("a.cu", one.text)), "miss");
    RUN_KILN(0, "compile", "a.cu", "b.cu", "--arch", "sm_90");
    ck_assert_int_eq(daemon_count("entries"), 3);

    pid_t worker = daemon_worker();
    kill(worker, SIGSTOP);
    pid_t client = start_program(ARGV(KILN, "compile", "a.cu", "b.cu", "--arch", "sm_86"), "out");
    while (daemon_count("compiles") < 5) clock_sleep_ms(10);
    kill(service, SIGKILL);
    ck_assert_int_eq(finish_program(client), 0);
    finish_program(service);
    expect_outcomes(run_with_and_without_kiln(USER("a.cu", one.text)), "miss");
    start_service("");
    RUN_KILN(0, "verify");
    stop_service();
}

TEST(a_reload_applies_a_lower_cap_and_survives_a_bad_file) {
    start_service("");
    for (int i = 0; i < 5; i++) expect((struct test_job[]){bulky_job(i)}, KILN_MISS);
    reload_service("max_size = lots");
    reload_service("max_sise = 1G\nworkers = 9");
    ck_assert_int_eq(daemon_count("max_workers"), 2);
    ck_assert_int_eq(daemon_count("entries"), 5);
    ck_assert_str_eq(json_text(json_member(daemon_stats(), "settings"), "max_size"), "5 GiB");
    reload_service("max_size = 400K");
    ck_assert(daemon_count("entries") < 5 && daemon_count("bytes") <= 400 * (long)KIB);
    RUN_KILN(0, "verify");
    stop_service();
}

TEST(a_users_daemon_reloads_too) {
    put_file("kiln.conf", "memory_size = 1M\n");
    setenv("KILN_CONFIG", "kiln.conf", 1);
    pid_t daemon = (pid_t)json_number(KILN_JSON(0, "stats"), "pid");
    put_file("kiln.conf", "memory_size = 2M\n");
    kill(daemon, SIGHUP);
    while (*json_text(json_member(daemon_stats(), "settings"), "memory_size") != '2')
        clock_sleep_ms(10);
    ck_assert_int_eq(daemon_count("pid"), daemon);
}

TEST(an_idle_user_costs_the_service_no_open_file) {
    pid_t service = start_service("idle_timeout = 0.2");
    const char *const *list = ARGV("ls", "-l", format("/proc/%d/fd", service));
    expect(&one, KILN_MISS);
    while (strstr(run_program(list).out, "kiln.db")) clock_sleep_ms(50);
    expect(&one, KILN_HIT);
    ck_assert_int_eq(daemon_count("pid"), service);
    stop_service();
}

TEST_EACH(the_service_makes_a_deleted_socket_again, 2) {
    pid_t service = start_service("");
    expect(&one, KILN_MISS);
    kiln_disconnect();
    ck_assert_int_eq(RUN("rm", "-r", _i ? "run/kiln" : SERVICE_PATH).status, 0);
    await_text(SERVICE_LOG, "again, since it was gone");
    expect(&one, KILN_HIT);
    ck_assert_int_eq(daemon_count("pid"), service);
    RUN_KILN(0, "verify");
    stop_service();
}

TEST_EACH(a_users_daemon_whose_socket_is_deleted_finishes_and_hands_over, 2) {
    put_file("k.cu", one.text);
    pid_t worker = freeze_worker(), old = (pid_t)daemon_count("pid");
    pid_t client = start_program(ARGV(KILN, "compile", "k.cu", "--arch", "sm_80"), "out");
    await_count("compiles", 2);
    ck_assert_int_eq(RUN("rm", "-r", _i ? "kiln" : daemon_text("socket")).status, 0);
    kiln_disconnect();
    expect_value(&(struct test_job){.text = kernel_storing("", "7")}, KILN_MISS, 7);
    kill(worker, SIGCONT);
    ck_assert_int_eq(finish_program(client), 0);
    await_exit(old);
    assert_contains(RUN_KILN(0, "compile", "k.cu", "--arch", "sm_80").out, "hit");
    RUN_KILN(0, "verify");
}

static void install_as(const char *worker) {
    RUN("rm", "-rf", "opt");
    copy_file(KILN, "opt/bin/kiln");
    copy_file(KILND, "opt/bin/kilnd");
    copy_file(worker, "opt/lib/kiln/kiln-worker");
}

TEST(a_daemon_stays_through_half_an_upgrade_and_leaves_when_it_is_uninstalled) {
    install_as(TEST_BUILD "/lib/kiln/kiln-worker");
    ck_assert_int_eq(RUN("opt/bin/kilnd", "--detach").status, 0);
    pid_t old = (pid_t)daemon_count("pid");

    RUN("rm", "-r", "opt");
    assert_contains(RUN_KILN(0, "stats", "--json").out, format("\"pid\":%d", old));
    copy_file(KILND, "opt/bin/kilnd");
    put_file("opt/lib/kiln/kiln-worker", "half written");
    RUN("chmod", "-x", "opt/lib/kiln/kiln-worker");
    assert_contains(RUN_KILN(0, "stats", "--json").out, format("\"pid\":%d", old));

    RUN("rm", "-r", "opt");
    await_exit(old);
}
END_TEST

TEST(an_upgraded_daemon_serves_on_while_busy_and_then_makes_way) {
    const char *const *compile_new = ARGV("opt/bin/kiln", "compile", "k.cu", "--arch", "sm_90");
    put_file("k.cu", one.text);
    install_as(TEST_BUILD "/lib/kiln/kiln-worker");
    ck_assert_int_eq(RUN("opt/bin/kilnd", "--detach").status, 0);
    pid_t worker = freeze_worker(), old = (pid_t)daemon_count("pid");
    pid_t client = start_program(ARGV(KILN, "compile", "k.cu", "--arch", "sm_80"), "out");
    await_count("compiles", 2);

    /* The old daemon could not speak to this release's worker. */
    install_as("/bin/false");
    ck_assert_int_eq(run_program(compile_new).status, 0);
    ck_assert(daemon_count("pid") == old && daemon_count("compiles") == 3);
    kill(worker, SIGCONT);
    ck_assert_int_eq(finish_program(client), 0);

    struct run run = run_program(compile_new);
    assert_contains(run.out, "hit");
    ck_assert_str_eq(run.err, "");
    await_exit(old);
    ck_assert_int_eq(daemon_count("entries"), 3);
}
