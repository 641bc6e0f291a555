/* Nodes that want the same kernels at the same time, and what happens when one of them or the
 * server fails. */
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "tests/system/remote/nodes.h"

#define NODES 8
#define CLIENTS_A_NODE 8

static int kernels = 20;

static pid_t clients[NODES][CLIENTS_A_NODE];

/* Half of the clients go in step, as the ranks of a job do, and the others start anywhere. */
static _Noreturn void run_client(int node, int number) {
    use_node(node);
    int start = number % 2 ? (node * CLIENTS_A_NODE + number) % kernels : 0;
    for (int i = 0; i < kernels; i++) {
        int value = 1 + (start + i) % kernels;
        struct test_job job = {.text = kernel_storing("#include \"v.h\"", format("V + %d", value))};
        ck_assert_int_eq(stored_value(compile(&job)), 100 + value);
    }
    _exit(EXIT_SUCCESS);
}

static void start_node(int node) {
    kiln_disconnect();
    for (int i = 0; i < CLIENTS_A_NODE; i++)
        if ((clients[node][i] = fork()) == 0) run_client(node, i);
}

static void start_nodes_from(int first) {
    put_file("v.h", "#define V 100\n");
    for (int node = first; node < NODES; node++) start_node(node);
}

static long count_over_nodes(int first, const char *name) {
    long total = 0;
    for (int node = first; node < NODES; node++) {
        use_node(node);
        total += daemon_count(name);
    }
    return total;
}

/* Each client must have had right results. */
static void await_clients_from(int first) {
    for (int node = first; node < NODES; node++)
        for (int i = 0; i < CLIENTS_A_NODE; i++)
            ck_assert_int_eq(finish_program(clients[node][i]), EXIT_SUCCESS);
}

/* Every store must be sound. Stops the daemons, and returns their compiles. */
static long check_nodes_from(int first) {
    ck_assert_int_eq(count_over_nodes(first, "requests"),
                     (NODES - first) * CLIENTS_A_NODE * kernels);
    long compiles = count_over_nodes(first, "compiles");
    for (int node = first; node < NODES; node++) {
        use_node(node);
        restart_daemon();
        /* A kernel compiled twice may make two entries, since using a PCH adds a dependency. */
        long entries = count_of(KILN_JSON(0, "ls"), "entries");
        ck_assert_int_ge(entries, kernels);
        ck_assert_int_le(entries, compiles);
        RUN_KILN(0, "verify");
        restart_daemon();
    }
    return compiles;
}

static long finish_nodes_from(int first) {
    await_clients_from(first);
    return check_nodes_from(first);
}

enum { ON_REDIS, IN_DIR, LEASING_KINDS };

static void share_with_leases(int kind) {
    use_remote(kind == ON_REDIS ? start_redis(PASSWORD).url : dir_url());
    setenv("KILN_REMOTE_LEASE", "120", 1);
}

TEST_EACH(eight_nodes_of_eight_clients_compile_each_kernel_once, LEASING_KINDS) {
    share_with_leases(_i);
    start_nodes_from(0);
    ck_assert_int_eq(finish_nodes_from(0), kernels);
}

struct stuck_node {
    pid_t daemon, worker;
};

/* Node 0 takes the first kernel's lease, and renews it while its compile gets nowhere. */
static struct stuck_node hold_first_lease(void) {
    put_file("v.h", "#define V 100\n");
    setenv("KILN_REMOTE_LEASE", "2", 1);
    use_node(0);
    struct stuck_node stuck = {.worker = freeze_worker()};
    stuck.daemon = (pid_t)daemon_count("pid");
    kiln_disconnect();
    if ((clients[0][0] = fork()) == 0) run_client(0, 0);
    await_count("compiles", 2);
    setenv("KILN_REMOTE_LEASE", "120", 1);
    return stuck;
}

static void await_waiters(void) {
    for (int node = 1; node < NODES; node++)
        for (use_node(node); !daemon_count("remote_waits");) clock_sleep_ms(50);
}

TEST_EACH(the_others_take_over_from_a_lease_holder_that_is_killed, LEASING_KINDS) {
    share_with_leases(_i);
    struct stuck_node stuck = hold_first_lease();
    start_nodes_from(1);
    await_waiters();
    kill(clients[0][0], SIGKILL);
    finish_program(clients[0][0]);
    kill(stuck.daemon, SIGKILL);
    kill(stuck.worker, SIGKILL);
    ck_assert_int_eq(finish_nodes_from(1), kernels);
}

TEST_EACH(a_lease_lasts_as_long_as_its_compile, LEASING_KINDS) {
    share_with_leases(_i);
    struct stuck_node stuck = hold_first_lease();
    use_node(1);
    pid_t waiter = fork();
    if (waiter == 0) run_client(1, 0);
    await_count("remote_waits", 1);
    sleep(5);
    ck_assert_int_eq(daemon_count("compiles"), 0);
    kill(stuck.worker, SIGCONT);
    ck_assert(finish_program(waiter) == 0 && finish_program(clients[0][0]) == 0);
    long compiles = daemon_count("compiles");
    restart_daemon();
    use_node(0);
    ck_assert_int_eq(compiles + daemon_count("compiles"), 1 + kernels);
}

TEST(a_lease_holder_that_never_ends_is_waited_for_no_longer_than_a_compile_may_take) {
    share_with_leases(ON_REDIS);
    struct stuck_node stuck = hold_first_lease();
    setenv("KILN_TIMEOUT", "5", 1);
    use_node(1);
    expect_value(&(struct test_job){.text = kernel_storing("#include \"v.h\"", "V + 1")}, KILN_MISS,
                 101);
    ck_assert_int_eq(daemon_count("remote_waits"), 1);
    assert_contains(RUN_KILN(0, "why").out, " s for other nodes gave no entry that suits)");
    restart_daemon();
    kill(stuck.worker, SIGCONT);
    ck_assert_int_eq(finish_program(clients[0][0]), 0);
    use_node(0);
}

/* For the tests in which every node ends up compiling every kernel. */
static void use_few_kernels_unless_long_run(void) {
    if (!is_long_run()) kernels = 6;
}

/* The server fails while seven nodes wait for a lease, and others compile and upload. */
TEST_LONG(results_are_right_when_the_server_is_killed_or_stalls, 2) {
    use_few_kernels_unless_long_run();
    struct test_server redis = start_redis(NULL);
    setenv("KILN_REMOTE_TIMEOUT", "2", 1);
    use_remote(redis.url);
    struct stuck_node stuck = hold_first_lease();
    start_nodes_from(1);
    while (!count_over_nodes(1, "remote_waits")) clock_sleep_ms(50);
    kill(redis.pid, _i ? SIGSTOP : SIGKILL);
    for (int node = 1; node < NODES; node++) {
        use_node(node);
        await_remote_state("down");
    }
    ck_assert_int_le(finish_nodes_from(1), (NODES - 1) * kernels);
    kill(stuck.worker, SIGCONT);
    ck_assert_int_eq(finish_program(clients[0][0]), 0);
    use_node(0);
}

TEST_LONG(results_are_right_when_the_server_talks_nonsense, 2) {
    use_few_kernels_unless_long_run();
    setenv("KILN_REMOTE_TIMEOUT", "1", 1);
    use_remote(start_garbage(_i ? "http" : "redis", 8).url);
    start_nodes_from(0);
    ck_assert_int_eq(finish_nodes_from(0), NODES * kernels);
}

static void make_dir_flaky(const char *errors) {
    setenv("KILN_REMOTE_LEASE", "2", 1);
    preload("flaky-fs.so");
    setenv("FLAKY_FOLDER", dir_url(), 1);
    setenv("FLAKY_ERRORS", errors, 1);
    setenv("FLAKY_PERCENT", "10", 1);
    setenv("FLAKY_LATE", "1", 1);
    setenv("FLAKY_LOG", format("%s/faults", test_dir()), 1);
}

/* Errors that pass are tried again, and the nodes go on sharing. */
TEST(every_node_gets_its_result_from_a_dir_that_fails_now_and_then) {
    use_remote(dir_url());
    make_dir_flaky("ESTALE EBUSY ENOENT");
    start_nodes_from(0);
    ck_assert_int_le(finish_nodes_from(0), NODES / 2 * kernels);
    ck_assert_uint_gt(size_of_file("faults"), 0);
}

/* EIO makes a node leave the remote cache alone for a while, in which it may compile everything
 * itself. Whatever leases and partial files it leaves behind, the healthy nodes must still compile
 * each kernel at most once between them. */
TEST(nodes_with_io_errors_do_not_stop_the_others_from_sharing) {
    enum { FIRST_HEALTHY = NODES / 2 };
    put_file("v.h", "#define V 100\n");
    use_remote(dir_url());
    make_dir_flaky("ESTALE EBUSY ENOENT EIO");
    for (int node = 0; node < FIRST_HEALTHY; node++) start_node(node);
    unsetenv("FLAKY_FOLDER");
    setenv("KILN_REMOTE_LEASE", "120", 1);
    for (int node = FIRST_HEALTHY; node < NODES; node++) start_node(node);

    await_clients_from(0);
    ck_assert_int_le(count_over_nodes(FIRST_HEALTHY, "compiles"), kernels);
    assert_contains(get_file("faults"), "EIO");
    check_nodes_from(0);
}
