/* Clients, workers and daemons are killed at random, under load. Whoever survives must get right
 * results. The seed fixes the choices, though not how the processes interleave.
 *
 * KILN_TEST_KILLS and KILN_TEST_SEED make a longer or another run, and the first prints figures. */
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "client/lib/conn/connect.h"
#include "tests/support/descendants.h"
#include "tests/support/traffic.h"
#include "tests/system/cache_helpers.h"

#define CLIENTS 4
#define CALM_REQUESTS 40
#define TRIES_AFTER_KILLS 5

enum victim { CLIENT, WORKER, DAEMON, VICTIM_KINDS };

/* Shared with the clients. */
static struct kill_state {
    struct traffic_counts counts;
    atomic_uint begun[VICTIM_KINDS], done[VICTIM_KINDS]; /* kills */
    atomic_uint crash_errors, private_daemons, private_too_soon;
    atomic_bool is_over, has_error;
    struct error error;
} * shared;

static pid_t clients[CLIENTS];
static uint64_t seed;

static unsigned kills_wanted(void) {
    return (unsigned)number_from_environment("KILN_TEST_KILLS", 50);
}

__attribute__((constructor)) static void allow_time_for_a_longer_run(void) {
    if (kills_wanted() > 100) setenv("CK_TIMEOUT_MULTIPLIER", format("%u", kills_wanted() / 50), 0);
}

/* The user's daemon is never a client's child. */
static bool has_private_daemon(void) {
    return waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) == 0;
}

/* The one error that a kill may cause is that of a compiler that is killed at each try of a
 * request. */
static bool take_step(struct traffic *traffic) {
    unsigned killed_before = shared->done[WORKER], daemons_before = shared->done[DAEMON];
    bool ok = traffic_step(traffic);
    if (has_private_daemon()) {
        shared->private_daemons++;
        shared->private_too_soon += shared->begun[DAEMON] - daemons_before < MAX_DAEMON_TRIES;
        kiln_disconnect();
    }
    if (ok) return true;
    unsigned killed = shared->begun[WORKER] - killed_before;
    error_prefix(&traffic->err, "after %u workers were killed", killed);
    shared->crash_errors += traffic->status == KILN_ECRASH;
    return traffic->status == KILN_ECRASH && killed >= TRIES_AFTER_KILLS;
}

static _Noreturn void run_client(uint64_t own_seed) {
    struct traffic traffic = {own_seed,
                              {[TRAFFIC_POPULAR] = 6,
                               [TRAFFIC_NEW] = 2,
                               [TRAFFIC_CONCURRENT] = 4,
                               [TRAFFIC_EDITED] = 4,
                               [TRAFFIC_BROKEN] = 2,
                               [TRAFFIC_QUEUE] = 1,
                               [TRAFFIC_CANCEL] = 1},
                              .counts = &shared->counts};
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    bool ok = true;
    while (ok && !shared->is_over) ok = take_step(&traffic);
    if (!ok && !atomic_exchange(&shared->is_over, true)) {
        shared->error = traffic.err;
        shared->has_error = true;
    }
    _exit(!ok);
}

static void start_client(size_t index) {
    const char *dir = format("client%zu", index);
    uint64_t own_seed = random_below(&seed, UINT32_MAX);
    mkdir(dir, 0700);
    clients[index] = fork();
    ck_assert_int_ge(clients[index], 0);
    if (clients[index]) return;
    if (chdir(dir) < 0) _exit(EXIT_FAILURE);
    run_client(own_seed);
}

/* A private daemon is a client's last resort, so it is spared. So is one that is too young to show
 * its arguments. */
static bool is_users_daemon(pid_t pid) {
    struct buffer arguments = BUFFER_UP_TO(64 * KIB);
    bool is_detached = file_read(format("/proc/%d/cmdline", pid), &arguments, &(struct error){0}) &&
                       slice_contains(buffer_slice(&arguments), "--detach");
    buffer_free(&arguments);
    return is_detached;
}

static void pause_and_watch(unsigned ms) {
    clock_sleep_ms(ms);
    int status;
    for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;)
        for (size_t i = 0; i < CLIENTS; i++)
            ck_assert_msg(ended != clients[i] || shared->is_over, "a client died: %#x", status);
    if (shared->has_error) ck_abort_msg("%s", shared->error.text);
}

static void await_requests(unsigned count) {
    for (unsigned goal = shared->counts.requests + count; shared->counts.requests < goal;)
        pause_and_watch(2);
}

static bool try_to_kill(enum victim kind, uint32_t choice) {
    if (kind == CLIENT) {
        bool killed = descendant_kill(clients[choice % CLIENTS]);
        if (killed) start_client(choice % CLIENTS);
        return killed;
    }
    struct pid_list found = descendants_named(kind == WORKER ? "kiln-worker" : "kilnd");
    pid_t pid = found.count ? found.pids[choice % found.count] : 0;
    return pid && (kind == WORKER || is_users_daemon(pid)) && descendant_kill(pid);
}

/* Kills are paced by requests, so that a slow machine gets as much done between them. Some come
 * with none between, to catch a recovery under way. */
static void kill_one(void) {
    enum victim kind = random_below(&seed, VICTIM_KINDS);
    uint32_t choice = random_below(&seed, 1000);
    if (random_below(&seed, 4)) await_requests(1 + random_below(&seed, 16));
    shared->counts.concurrent_number++;
    pause_and_watch(random_below(&seed, 30));
    shared->begun[kind]++;
    while (!try_to_kill(kind, choice++)) pause_and_watch(2);
    shared->done[kind]++;
}

/* The limit is under the daemon's idle time, so that a stray one cannot just leave by itself. */
static void assert_nobody_is_left(void) {
    for (int64_t deadline_ms = clock_monotonic_ms() + 40000; descendants_named(NULL).count;) {
        ck_assert_msg(clock_monotonic_ms() < deadline_ms, "a daemon or worker is left");
        clock_sleep_ms(5);
    }
}

static void assert_no_lock_is_held(const char *pattern) {
    glob_t found;
    ck_assert_int_eq(glob(pattern, 0, NULL, &found), 0);
    for (char **path = found.gl_pathv; *path; path++) {
        struct flock lock = {.l_type = F_WRLCK};
        int fd = open(*path, O_RDWR | O_CLOEXEC);
        ck_assert_int_eq(fcntl(fd, F_OFD_GETLK, &lock), 0);
        ck_assert_msg(lock.l_type == F_UNLCK, "%s is still locked", *path);
        fd_close(&fd);
    }
    globfree(&found);
}

static void print_figures(long entries) {
    printf("killed %u clients, %u workers and %u daemons\n", shared->done[CLIENT],
           shared->done[WORKER], shared->done[DAEMON]);
    traffic_print(&shared->counts);
    printf("%u got KILN_ECRASH, %u went to a private daemon (%u after fewer than %d kills)\n",
           shared->crash_errors, shared->private_daemons, shared->private_too_soon,
           MAX_DAEMON_TRIES);
    printf("the store has %ld sound entries\n", entries);
    fflush(stdout);
}

TEST(results_are_right_despite_random_kills_under_load) {
    allow_crashes();
    descendants_adopt_orphans();
    seed = number_from_environment("KILN_TEST_SEED", 1);
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert(shared != MAP_FAILED);
    for (size_t i = 0; i < CLIENTS; i++) start_client(i);

    for (unsigned kills = 0; kills < kills_wanted(); kills++) kill_one();
    await_requests(CALM_REQUESTS);
    shared->is_over = true;
    for (size_t i = 0; i < CLIENTS; i++)
        ck_assert_msg(finish_program(clients[i]) == 0, "client %zu: %s", i, shared->error.text);

    restart_daemon();
    assert_nobody_is_left();
    assert_no_lock_is_held("cache/*.lock");
    assert_no_lock_is_held("kiln/*.lock");
    RUN_KILN(0, "verify");
    /* Without this, the daemon could have survived the kills by setting the store aside. */
    ck_assert_uint_eq(size_of_file(STORE ".damaged"), 0);
    ck_assert_str_eq(daemon_text("store"), "writable");
    ck_assert_int_gt(daemon_count("entries"), 0);
    for (kiln_outcome outcome = KILN_HIT; outcome <= KILN_JOINED; outcome++)
        ck_assert_uint_gt(shared->counts.outcomes[outcome], 0);
    if (getenv("KILN_TEST_KILLS")) print_figures(daemon_count("entries"));
}
