/* Many clients, one compile; and what follows when one of the parties dies or stops. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/support/harness.h"

#define CLIENTS 4

static pid_t start_client(int index) {
    return start_program(
        ARGV(KILN, "compile", "k.cu", "--arch", "sm_80", "--json", "-o", format("%d.ptx", index)),
        format("%d.json", index));
}

/* Returns how the client got its result. */
static const char *finish_client(pid_t client, int index, int value) {
    ck_assert_msg(finish_program(client) == 0, "%s", get_file(format("%d.json.err", index)));
    assert_contains(get_file(format("%d.ptx", index)), format(" stored = %d;", value));
    return json_text(parse_json(get_file(format("%d.json", index))), "cache");
}

static void put_program(int value) {
    put_file("k.cu", kernel_storing("#include \"v.h\"", "V"));
    put_file("v.h", format("#define V %d\n", value));
}

/* No daemon runs yet, so they race to start one too. */
TEST(sixty_four_processes_cause_one_compile) {
    put_program(11);
    pid_t clients[64];
    int misses = 0;
    for (int i = 0; i < 64; i++) clients[i] = start_client(i);
    for (int i = 0; i < 64; i++) {
        misses += text_equals(finish_client(clients[i], i, 11), "miss");
        ck_assert(text_equals(get_file(format("%d.ptx", i)), get_file("0.ptx")));
    }
    ck_assert_int_eq(misses, 1);
    ck_assert_int_eq(daemon_count("requests"), 64);
    ck_assert_int_eq(daemon_count("compiles"), 1);
}

/* Returns the frozen worker. Client 0 leads its compile, and the others have joined. */
static pid_t catch_in_flight(pid_t clients[CLIENTS]) {
    put_program(12);
    pid_t worker = freeze_worker();
    clients[0] = start_client(0);
    await_count("compiles", 2);
    for (int i = 1; i < CLIENTS; i++) clients[i] = start_client(i);
    await_count("in_flight", CLIENTS);
    return worker;
}

static void assert_store_works(void) {
    restart_daemon();
    ck_assert_str_eq(finish_client(start_client(9), 9, 12), "hit");
    ck_assert_str_eq(daemon_text("store"), "writable");
    ck_assert_int_eq(RUN(KILN, "verify").status, 0);
}

TEST(identical_requests_join_one_compile) {
    pid_t clients[CLIENTS];
    kill(catch_in_flight(clients), SIGCONT);
    for (int i = 0; i < CLIENTS; i++)
        ck_assert_str_eq(finish_client(clients[i], i, 12), i ? "joined" : "miss");
}

TEST(a_joiner_with_other_files_gets_its_own_code) {
    pid_t clients[CLIENTS], worker = catch_in_flight(clients);
    put_file("other/v.h", "");
    ck_assert_int_eq(chdir("other"), 0);
    put_program(21);
    pid_t stranger = start_client(0);
    await_count("in_flight", CLIENTS + 1);
    kill(worker, SIGCONT);
    ck_assert_str_eq(finish_client(stranger, 0, 21), "miss");
    ck_assert_int_eq(chdir(".."), 0);
    for (int i = 0; i < CLIENTS; i++) finish_client(clients[i], i, 12);
}

TEST(a_compile_survives_the_death_of_the_client_that_serves_its_files) {
    pid_t clients[CLIENTS], worker = catch_in_flight(clients);
    kill(clients[0], SIGKILL);
    await_count("in_flight", CLIENTS - 1);
    kill(worker, SIGCONT);
    for (int i = 1; i < CLIENTS; i++) finish_client(clients[i], i, 12);
    assert_store_works();
}

TEST(a_compile_survives_the_workers_death) {
    allow_crashes();
    pid_t clients[CLIENTS];
    kill(catch_in_flight(clients), SIGKILL);
    for (int i = 0; i < CLIENTS; i++) finish_client(clients[i], i, 12);
    ck_assert_int_eq(daemon_count("crashes"), 1);
    assert_store_works();
}

TEST(a_compile_survives_the_daemons_death) {
    pid_t clients[CLIENTS], worker = catch_in_flight(clients);
    kill((pid_t)daemon_count("pid"), SIGKILL);
    for (int i = 0; i < CLIENTS; i++) finish_client(clients[i], i, 12);
    await_exit(worker);
    ck_assert_int_eq(daemon_count("compiles"), 1);
    assert_store_works();
}

TEST(an_entry_is_committed_before_it_is_sent) {
    struct test_job job = {.text = kernel_storing("", "1")};
    pid_t daemon = (pid_t)daemon_count("pid");
    expect(&job, KILN_MISS);
    kill(daemon, SIGKILL);
    await_exit(daemon);
    expect(&job, KILN_HIT);
}

TEST(a_stopped_client_holds_up_nobody) {
    pid_t clients[CLIENTS], worker = catch_in_flight(clients);
    kill(clients[0], SIGSTOP);
    kill(worker, SIGCONT);
    for (int i = 1; i < CLIENTS; i++) finish_client(clients[i], i, 12);
    kill(clients[0], SIGCONT);
    ck_assert_str_eq(finish_client(clients[0], 0, 12), "hit");
}

TEST(a_stopped_client_gives_up_the_only_worker) {
    setenv("KILN_WORKERS", "1", 1);
    put_program(12);
    pid_t worker = freeze_worker(), client = start_client(0);
    await_count("compiles", 2);
    kill(client, SIGSTOP);
    kill(worker, SIGCONT);
    expect_value(&(struct test_job){.text = kernel_storing("", "5")}, KILN_MISS, 5);
    kill(client, SIGCONT);
    ck_assert_str_eq(finish_client(client, 0, 12), "miss");
}

TEST(a_compile_that_nobody_wants_gives_up_the_only_worker) {
    setenv("KILN_WORKERS", "1", 1);
    put_program(12);
    pid_t worker = freeze_worker(), client = start_client(0);
    await_count("compiles", 2);
    kill(client, SIGKILL);
    expect_value(&(struct test_job){.text = kernel_storing("", "5")}, KILN_MISS, 5);
    await_exit(worker);
}

TEST(a_compile_outlasts_the_idle_time) {
    setenv("KILN_IDLE_TIMEOUT", "2", 1);
    pid_t clients[CLIENTS], worker = catch_in_flight(clients), daemon = (pid_t)daemon_count("pid");
    sleep(3); /* long enough for the clients to ping, too */
    ck_assert_int_eq(daemon_count("pid"), daemon);
    kill(worker, SIGCONT);
    for (int i = 0; i < CLIENTS; i++) finish_client(clients[i], i, 12);
    await_exit(daemon);
    await_exit(worker);
    assert_store_works();
}

TEST(sigterm_lets_the_compile_finish) {
    pid_t clients[CLIENTS], worker = catch_in_flight(clients), daemon = (pid_t)daemon_count("pid");
    const char *socket_path = daemon_text("socket");
    kill(daemon, SIGTERM);
    while (access(socket_path, F_OK) == 0) usleep(2000);
    kill(daemon, SIGTERM);

    /* Meanwhile a successor serves, and takes turns with the store. */
    expect_value(&(struct test_job){.text = kernel_storing("", "5")}, KILN_MISS, 5);
    ck_assert_str_eq(daemon_text("store"), "writable");
    kill(worker, SIGCONT);
    for (int i = 0; i < CLIENTS; i++)
        ck_assert_str_eq(finish_client(clients[i], i, 12), i ? "joined" : "miss");
    await_exit(daemon);
    ck_assert_str_eq(finish_client(start_client(9), 9, 12), "hit");
    ck_assert_int_eq(daemon_count("compiles"), 1);
}

TEST(stop_waits_for_a_daemon_that_is_already_draining) {
    pid_t clients[CLIENTS], worker = catch_in_flight(clients);
    const char *socket_path = daemon_text("socket");
    pid_t first = start_program(ARGV(KILN, "stop"), "first");
    while (access(socket_path, F_OK) == 0) usleep(2000);
    pid_t second = start_program(ARGV(KILN, "stop"), "second");
    usleep(200000);
    ck_assert(process_is_running(first) && process_is_running(second));
    kill(worker, SIGCONT);
    for (int i = 0; i < CLIENTS; i++) finish_client(clients[i], i, 12);
    ck_assert(finish_program(first) == 0 && finish_program(second) == 0);
}

TEST(a_frozen_daemon_costs_only_time) {
    pid_t daemon = (pid_t)daemon_count("pid");
    kill(daemon, SIGSTOP);
    expect_value(&(struct test_job){.text = kernel_storing("", "5")}, KILN_MISS, 5);
    kill(daemon, SIGCONT);
}
