/* Several daemons, containers or users on one cache directory. */
#include <signal.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "cache/store/store.h"
#include "tests/system/hosts/containers.h"

/* A hard limit is the simplest way into another execution context. */
#define PEER "prlimit", "--cpu=1000"

TEST_IN_CONTAINERS(two_containers_see_one_store_while_both_are_up) {
    put_kernels(2);
    ck_assert_str_eq(OUTCOME_OF(ARGV(COMPILE("k1.cu"))), "miss");
    pid_t first = (pid_t)daemon_count("pid");
    ck_assert_str_eq(OUTCOME_OF(IN_CONTAINER(COMPILE("k1.cu"))), "hit");
    ck_assert_str_eq(OUTCOME_OF(IN_CONTAINER(COMPILE("k2.cu"))), "miss");
    ck_assert_str_eq(OUTCOME_OF(ARGV(COMPILE("k2.cu"))), "hit");
    ck_assert_int_eq(daemon_count("pid"), first);
    ck_assert_int_eq(daemon_count("entries"), 2);
    ck_assert_int_ne(access("cache/shared", F_OK), 0);
    RUN_KILN(0, "verify");
}

TEST_IN_CONTAINERS(eight_containers_compile_twenty_kernels_twenty_times) {
    enum { CONTAINERS = 8, KERNELS = 20 };
    /* Half of them go in step, and the others start anywhere. */
    const char *script =
        "for i in $(seq 20); do \"$0\" compile k$(((i + $1) % 20 + 1)).cu --arch 80 || exit; done";
    pid_t containers[CONTAINERS];
    put_kernels(KERNELS);
    for (int i = 0; i < CONTAINERS; i++)
        containers[i] =
            start_program(IN_CONTAINER("sh", "-c", script, KILN, format("%d", i % 2 * 2 * i)),
                          format("out%d", i));
    size_t misses = 0;
    for (int i = 0; i < CONTAINERS; i++) {
        ck_assert_int_eq(finish_program(containers[i]), 0);
        ck_assert_str_eq(get_file(format("out%d.err", i)), "");
        misses += count_of_text(get_file(format("out%d", i)), ", miss");
    }
    ck_assert_uint_eq(misses, KERNELS);
    ck_assert_int_eq(daemon_count("entries"), KERNELS);
    RUN_KILN(0, "verify");
}

/* Leaves this process's daemon in the middle of compiling k1.cu. Returns the stopped worker. */
static pid_t hold_claim(pid_t *ret_client) {
    put_kernels(1);
    pid_t worker = freeze_worker();
    *ret_client = start_program(ARGV(COMPILE("k1.cu")), "holder");
    await_count("compiles", 2);
    return worker;
}

static long peers_count(const char *name) {
    return json_number(parse_json(RUN(PEER, KILN, "top", "--json").out), name);
}

/* Returns once the peer's job has given its worker back, to wait. */
static pid_t start_waiting_peer(void) {
    pid_t client = start_program(ARGV(PEER, COMPILE("k1.cu"), "--json"), "waiter");
    for (;; clock_sleep_ms(5)) {
        const cJSON *top = parse_json(RUN(PEER, KILN, "top", "--json").out);
        if (count_of(top, "workers") && !json_number(top, "busy_workers")) return client;
    }
}

TEST(a_daemon_waits_for_its_peers_compile) {
    pid_t holder, worker = hold_claim(&holder), waiter = start_waiting_peer();
    kill(worker, SIGCONT);
    ck_assert(finish_program(holder) == 0 && finish_program(waiter) == 0);
    ck_assert_str_eq(json_text(parse_json(get_file("waiter")), "cache"), "joined");
    ck_assert_int_eq(peers_count("compiles"), 0);
}

TEST_EACH(a_peer_that_dies_or_freezes_is_taken_over_and_the_reason_says_so, 2) {
    pid_t holder, worker = hold_claim(&holder), waiter = start_waiting_peer();
    pid_t daemon = (pid_t)daemon_count("pid");
    clock_sleep_ms(200); /* for the daemon to close the store after that question */
    kill(holder, SIGSTOP);
    kill(daemon, _i ? SIGSTOP : SIGKILL);
    ck_assert_int_eq(finish_program(waiter), 0);
    assert_contains(get_file("waiter"), "for other daemons of this store gave no entry that suits");
    if (_i) ck_assert(kill(daemon, SIGCONT) == 0 && kill(worker, SIGCONT) == 0);
    kill(holder, SIGCONT);
    ck_assert_int_eq(finish_program(holder), 0);
}

TEST(no_client_waits_for_a_compile_of_another_priority) {
    pid_t holder, worker = hold_claim(&holder);
    const cJSON *result = compiled_by(ARGV("nice", "-n", "1", COMPILE("k1.cu")));
    ck_assert_str_eq(json_text(result, "reason"), "no entry has this source, options and compiler");
    kill(worker, SIGCONT);
    ck_assert_int_eq(finish_program(holder), 0);
}

TEST(commands_work_while_daemons_take_turns) {
    put_kernels(2);
    compiled_by(ARGV(COMPILE("k1.cu")));
    compiled_by(ARGV(PEER, COMPILE("k2.cu")));
    ck_assert_int_eq(json_number(KILN_JSON(0, "export", "-o", "both.kiln"), "entries"), 2);
    RUN_KILN(0, "clear");
    ck_assert_int_eq(count_of(parse_json(RUN(PEER, KILN, "ls", "--json").out), "entries"), 0);
    struct run run = RUN(PEER, KILN, "import", "both.kiln");
    ck_assert_msg(run.status == 0 && !*run.err, "%s", run.err);
    ck_assert_int_eq(daemon_count("entries"), 2);
    ck_assert_int_eq(json_number(json_member(daemon_stats(), "total"), "misses"), 2);
    RUN_KILN(0, "doctor");
}

TEST(a_frozen_daemon_that_has_the_store_is_named_in_the_reason) {
    put_kernels(1);
    compiled_by(ARGV(COMPILE("k1.cu")));
    pid_t daemon = (pid_t)daemon_count("pid");
    kill(daemon, SIGSTOP);
    const cJSON *result = compiled_by(ARGV(PEER, COMPILE("k1.cu")));
    kill(daemon, SIGCONT);
    assert_contains(json_text(result, "reason"), "another daemon holds the store");
    while (!text_equals(json_text(parse_json(RUN(PEER, KILN, "stats", "--json").out), "store"),
                        "writable"))
        clock_sleep_ms(10);
}

TEST(a_daemon_that_has_yielded_lets_the_one_that_is_next_in_line_go_first) {
    struct store_options options = {"cache", "", .max_size = GIB};
    pid_t waiter = fork();
    if (waiter == 0) {
        while (access("cache/" STORE_FILE_NAME, F_OK) < 0) clock_sleep_ms(1);
        struct store *store = store_new(&options);
        store_yield(store);
        if (store_attach(store) == STORE_WRITABLE) mkdir("had-a-turn", 0700);
        _exit(EXIT_SUCCESS);
    }
    struct store *busy = store_new(&options);
    ck_assert_int_eq(store_attach(busy), STORE_WRITABLE);
    int lock = open("cache/" STORE_LOCK_NAME, O_RDONLY | O_CLOEXEC);
    for (struct flock line = {.l_type = F_UNLCK}; line.l_type == F_UNLCK;
         fcntl(lock, F_OFD_GETLK, &line))
        line = (struct flock){.l_type = F_WRLCK, .l_start = 2, .l_len = 1};
    store_yield(busy);
    ck_assert_int_eq(store_attach(busy), STORE_WRITABLE);
    ck_assert_int_eq(access("had-a-turn", F_OK), 0);
    finish_program(waiter);
    store_free(busy);
}

TEST_NEEDING(a_full_disk_can_be_cleared_while_daemons_take_turns, may_mount_small_disk(),
             "a mount namespace") {
    const char *const *fill = ARGV("sh", "-c", "cat /dev/zero >>cache/filler");
    ck_assert(mkdir("cache", 0700) == 0 && mount_small_disk(3 * MIB));
    setenv("KILN_PCH", "0", 1);
    add_axpy("axpy<float, 1>", NULL);
    RUN(PEER, KILN, "stats");
    for (int value = 1; value <= 2; value++) {
        run_program(fill);
        struct test_job job = bulky_job(value);
        expect(&job, KILN_MISS);
        RUN(PEER, KILN, "stats");
        ck_assert_int_eq(access("cache/kiln.db.spare", F_OK), 0);
    }
    run_program(fill);
    RUN_KILN(0, "clear");
    ck_assert_int_eq(daemon_count("entries"), 0);
    restart_daemon();
    ck_assert_int_eq(umount2("cache", MNT_DETACH), 0);
}

#define TEAM "61009"

static const char *const *as_member(uid_t user, const char *const argv[]) {
    const char *id = format("%u", user), *home = format("%s/%s", test_dir(), id);
    return joined(ARGV("setpriv", "--reuid", id, "--regid", id, "--groups", TEAM, "env", "-C", home,
                       format("XDG_RUNTIME_DIR=%s", home), format("%s/opt/bin/kiln", test_dir())),
                  argv);
}

static const char *outcome_for(uid_t user, const char *define) {
    const char *outcome =
        OUTCOME_OF(as_member(user, ARGV("compile", "k.cu", "--arch", "80", "-D", define)));
    ck_assert_int_eq(run_program(as_member(user, ARGV("stop"))).status, 0);
    return outcome;
}

static void make_team_dir(const char *mode) {
    set_up_users();
    ck_assert_int_eq(RUN("install", "-d", "-g", TEAM, "-m", mode, "cache").status, 0);
}

TEST_WITH_USERS(in_a_directory_that_a_group_can_write_each_user_keeps_their_own_entries) {
    make_team_dir("770");
    for (int round = 0; round < 2; round++)
        for (uid_t user = ALICE; user <= BOB; user++)
            ck_assert_str_eq(outcome_for(user, "A"), round ? "hit" : "miss");
    ck_assert_str_eq(RUN("stat", "-c", "%u %a", format("cache/user-%u", BOB)).out,
                     format("%u 700\n", BOB));
    ck_assert_int_ne(access("cache/shared", F_OK), 0);
}

TEST_WITH_USERS(a_user_who_is_shut_out_of_the_directory_keeps_their_entries_on_the_local_disk) {
    set_up_users();
    setenv("KILN_LOCAL_PATH", test_dir(), 1);
    for (int round = 0; round < 2; round++)
        for (uid_t user = ALICE; user <= BOB; user++)
            ck_assert_str_eq(outcome_for(user, "A"), round ? "hit" : "miss");
    ck_assert_int_eq(access(format("kiln-%u", BOB), F_OK), 0);
}

TEST_WITH_USERS(in_a_set_group_id_directory_the_users_share_their_entries) {
    make_team_dir("2770");
    ck_assert_str_eq(outcome_for(ALICE, "A"), "miss");
    ck_assert_str_eq(outcome_for(BOB, "A"), "remote");
    ck_assert_str_eq(outcome_for(BOB, "B"), "miss");
    ck_assert_str_eq(outcome_for(ALICE, "B"), "remote");
    ck_assert_str_eq(outcome_for(BOB, "A"), "hit");
    ck_assert_str_eq(RUN("find", "cache", "-perm", "/o+rwx").out, "");
}
