/* After a change, the daemon compiles the kernels that a program asked for next in its last run.
 * An earlier run is a child of the test, which has the same command. */
#include <signal.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "tests/support/service.h"
#include "tests/system/cache_helpers.h"

#define KERNELS 5

/* What all of the program's kernels have in common. */
static struct test_job common;
static int value;

static void set_value(int new_value) {
    value = new_value;
    put_file("v.h", format("#define V %d\n", value));
}

static struct test_job kernel(int number) {
    struct test_job job = common;
    job.text = kernel_storing("#include \"v.h\"", format("V + %d", number));
    return job;
}

static kiln_outcome ask_for(int number) {
    struct test_job job = kernel(number);
    const kiln_result *result = compile(&job);
    ck_assert_int_eq(stored_value(result), value + number);
    return kiln_result_outcome(result);
}

static void ask_for_all(void) {
    for (int number = 0; number < KERNELS; number++) ask_for(number);
}

static void run_in_child(void (*program)(void)) {
    daemon_stats();
    pid_t child = fork();
    if (child == 0) {
        program();
        _exit(EXIT_SUCCESS);
    }
    ck_assert_int_eq(finish_program(child), EXIT_SUCCESS);
    daemon_stats(); /* by whose reply the daemon has seen the child's connection end */
}

static void run_once(const char *workers) {
    setenv("KILN_WORKERS", workers, 1);
    set_value(100);
    run_in_child(ask_for_all);
}

/* Waits until the daemon has done all that it will do without the program. */
static void await_rest(long compiles) {
    await_count("compiles", compiles);
    await_count("in_flight", 0);
    ck_assert_int_eq(daemon_count("compiles"), compiles);
}

static void expect_guesses(long used, long wasted) {
    ck_assert_int_eq(daemon_count("ahead_used"), used);
    ck_assert_int_eq(daemon_count("ahead_wasted"), wasted);
}

static void edit_header(void) {
    set_value(200);
}

static void change_arch(void) {
    common.arch = "sm_90";
}

static void change_nvrtc(void) {
    use_nvrtc(NVRTC_12_9);
}

static void add_option(void) {
    common.options[0] = "-DUNUSED";
}

static void edit_header_and_restart(void) {
    edit_header();
    restart_daemon();
}

static void (*const changes[])(void) = {edit_header, change_arch, change_nvrtc, add_option,
                                        edit_header_and_restart};

/* Whether the program joins a guess or finds its entry depends on which of them is first. */
TEST_EACH(after_a_common_change_only_the_first_kernel_misses, COUNT_OF(changes)) {
    run_once("4");
    changes[_i]();
    long before = daemon_count("compiles");
    ck_assert_int_eq(ask_for(0), KILN_MISS);
    await_count("compiles", before + KERNELS);
    for (int number = 1; number < KERNELS; number++) {
        struct test_job job = kernel(number);
        const kiln_result *result = compile(&job);
        ck_assert_int_eq(stored_value(result), value + number);
        if (number == 1) assert_equals_nvrtc(&job, result);
    }
    ck_assert_int_eq(daemon_count("compiles"), before + KERNELS);
    expect_guesses(KERNELS - 1, 0);
    assert_contains(RUN_KILN(0, "stats").out, "\nahead_used                  4            4\n");
}

TEST(an_edit_to_an_in_memory_header_is_a_common_change) {
    common.headers[0] = (kiln_header){"v.h", "#define V 100"};
    run_once("4");
    common.headers[0].text = "#define V 200";
    value = 200;
    ck_assert_int_eq(ask_for(0), KILN_MISS);
    await_rest(2L * KERNELS);
    for (int number = 1; number < KERNELS; number++) ck_assert_int_eq(ask_for(number), KILN_HIT);
    expect_guesses(KERNELS - 1, 0);
}

TEST(one_setting_turns_it_off) {
    run_once("4");
    edit_header();
    setenv("KILN_COMPILE_AHEAD", "off", 1);
    for (int number = 0; number < KERNELS; number++) {
        ck_assert_int_eq(ask_for(number), KILN_MISS);
        await_rest(KERNELS + number + 1);
    }
    expect_guesses(0, 0);
}

/* Two workers allow two guesses that nobody has used. */
static void ask_for_the_first_and_rest(void) {
    long before = daemon_count("compiles");
    ck_assert_int_eq(ask_for(0), KILN_MISS);
    await_rest(before + 3);
}

TEST(wrong_guesses_are_few_and_are_counted_when_the_program_ends) {
    run_once("2");
    edit_header();
    run_in_child(ask_for_the_first_and_rest);
    expect_guesses(0, 2);
    ck_assert_int_eq(daemon_count("requests"), KERNELS + 1);
}

TEST(a_program_that_goes_another_way_gets_no_more_guesses) {
    run_once("2");
    edit_header();
    ask_for_the_first_and_rest();
    for (int number = 50; number < 54; number++) ck_assert_int_eq(ask_for(number), KILN_MISS);
    await_rest(KERNELS + 3 + 4);
}

TEST(a_guess_is_checked_against_the_files_as_they_are_when_it_is_asked_for) {
    run_once("2");
    edit_header();
    ask_for_the_first_and_rest();
    set_value(300);
    for (int number = 1; number < KERNELS; number++) ask_for(number);
    ck_assert_int_ge(daemon_count("ahead_wasted"), 1);
}

static void fail_on_the_first(void) {
    struct test_job job = kernel(0);
    assert_contains(kiln_result_log(compile(&job)), "a typo");
}

TEST(a_run_that_ends_early_does_not_hide_the_whole_order) {
    run_once("4");
    put_file("v.h", "#error a typo\n");
    run_in_child(fail_on_the_first);
    await_count("in_flight", 0);
    edit_header();
    long before = daemon_count("compiles");
    ask_for(0);
    await_count("compiles", before + KERNELS);
    ask_for_all();
    ck_assert_int_eq(daemon_count("ahead_used"), KERNELS - 1);
}

static void ask_with_own_headers(void) {
    for (int number = 0; number < KERNELS; number++) {
        struct test_job job = {.text = kernel_storing(format("#include \"%d.h\"", number), "V")};
        ck_assert_int_eq(stored_value(compile(&job)), value + number);
    }
}

static void write_own_headers(void) {
    for (int number = 0; number < KERNELS; number++)
        put_file(format("%d.h", number), format("#define V %d\n", value + number));
}

/* The caller's worker is stopped, so the caller waits until the guesses are done.
 */
TEST(a_waiting_program_serves_the_files_that_only_its_guesses_need) {
    setenv("KILN_WORKERS", "5", 1);
    write_own_headers();
    run_in_child(ask_with_own_headers);
    value = 1000;
    write_own_headers();
    pid_t worker = daemon_worker();
    ck_assert_int_eq(kill(worker, SIGSTOP), 0);
    pid_t program = fork();
    if (program == 0) {
        ask_with_own_headers();
        _exit(EXIT_SUCCESS);
    }
    await_count("entries", 2 * KERNELS - 1);
    ck_assert_int_eq(kill(worker, SIGCONT), 0);
    ck_assert_int_eq(finish_program(program), EXIT_SUCCESS);
    expect_guesses(KERNELS - 1, 0);
}

/* Unless V is 0, the second kernel includes loop.h for ever. */
static void ask_with_a_generated_header(void) {
    long before = daemon_count("compiles");
    set_value(100);
    ask_for(0);
    if (common.arch) await_count("compiles", before + 2);
    set_value(0);
    struct test_job job = common;
    job.text = kernel_storing("#include \"v.h\"\n#include \"loop.h\"", "V");
    expect_value(&job, KILN_MISS, 0);
}

/* The key is new, so the program has no old entry whose check would show the header's change. */
TEST(a_program_does_not_wait_for_a_guess_that_has_a_headers_old_content) {
    setenv("KILN_WORKERS", "2", 1);
    setenv("KILN_PCH", "0", 1);
    put_file("loop.h", "#if V && __INCLUDE_LEVEL__ < 60\n#include \"loop.h\"\n"
                       "#include \"loop.h\"\n#endif\n");
    run_in_child(ask_with_a_generated_header);
    change_arch();
    ask_with_a_generated_header();
    expect_guesses(0, 1);
}

/* The program waits for nothing, so its next guess holds the only worker and gets no files. */
static pid_t start_program_with_a_stalled_guess(void) {
    setenv("KILN_WORKERS", "1", 1);
    write_own_headers();
    run_in_child(ask_with_own_headers);
    common.arch = "sm_90";
    pid_t program = fork();
    if (program == 0) {
        common.text = kernel_storing("#include \"0.h\"", "V");
        expect(&common, KILN_MISS);
        pause();
    }
    await_count("compiles", KERNELS + 2);
    return program;
}

TEST(guesses_end_with_their_program) {
    pid_t program = start_program_with_a_stalled_guess();
    ck_assert(kill(program, SIGKILL) == 0 && waitpid(program, NULL, 0) == program);
    await_count("ahead_wasted", 1);
    await_rest(KERNELS + 2);
    JSON_EACH (worker, json_member(daemon_stats(), "workers"))
        ck_assert(!json_flag(worker, "busy"));
}

/* The second round asks for the very kernel that is being guessed. */
TEST_EACH(another_program_does_not_wait_for_a_stalled_guess, 2) {
    pid_t program = start_program_with_a_stalled_guess();
    setenv("KILN_COMPILE_AHEAD", "off", 1);
    common.text = kernel_storing("#include \"1.h\"", _i ? "V" : "V + 0");
    expect_value(&common, KILN_MISS, 1);
    ck_assert(kill(program, SIGKILL) == 0 && waitpid(program, NULL, 0) == program);
}

TEST(the_service_compiles_ahead_and_leaves_room_for_the_users_own_requests) {
    start_service("workers = 4\nuser_queue = 4\n");
    set_value(100);
    run_in_child(ask_for_all);
    edit_header();
    ask_for(0);
    while (daemon_count("compiles") < KERNELS + 2) clock_sleep_ms(10);
    ask_for_all();
    ck_assert(json_flag(daemon_stats(), "service") && !daemon_count("errors"));
    ck_assert_int_ge(daemon_count("ahead_used"), 1);
    stop_service();
}

TEST(damaged_side_files_cost_only_time) {
    run_once("2");
    restart_daemon();
    put_file("cache/orders", repeat('x', size_of_file("cache/orders")));
    put_file("cache/statuses", repeat('x', 1000));
    edit_header();
    for (int number = 0; number < KERNELS; number++) ck_assert_int_eq(ask_for(number), KILN_MISS);
}

TEST(a_hit_from_the_store_brings_the_programs_next_entries_into_memory) {
    run_once("2");
    restart_daemon();
    ck_assert_int_eq(ask_for(0), KILN_HIT);
    await_count("memory_entries", KERNELS);
    edit_header();
    ck_assert_int_eq(ask_for(1), KILN_MISS);
}
