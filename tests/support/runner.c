/* The main function of every test program. See docs/internals/testing.md.
 *
 * The unit of work is one round of one test, which Check runs in a process of its own. Several run
 * at once, so that neither a long suite nor a test that waits for a timer leaves a core idle. */
#include <assert.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "tests/support/test.h"

/* Only there to end a hang. No test passes or fails by its speed. */
#define TIMEOUT_S 180

#define JOBS_PER_CORE 3
#define MAX_DEFAULT_JOBS 12

static struct test_suite {
    char name[64];
    const char *file;
    int selected, passed, failed;
} suites[256];

static struct test_round {
    struct test_suite *suite;
    const TTest *const *test;
    const char *need; /* of a test that is skipped */
    int number;       /* the test's `_i`, or SKIPPED */
    pid_t pid;        /* while it runs */
} rounds[4096];

enum { SKIPPED = -1 };

static size_t suite_count, round_count;

/* Short, because sockets go under it. */
static char root[] = "/tmp/kiln-test-XXXXXX";

static struct test_suite *suite_of_file(const char *file) {
    for (size_t i = 0; i < suite_count; i++)
        if (text_equals(suites[i].file, file)) return &suites[i];
    assert(suite_count < COUNT_OF(suites));
    struct test_suite *suite = &suites[suite_count++];
    const char *name = strrchr(file, '/') + 1;
    text_format(suite->name, sizeof suite->name, "%.*s", (int)strcspn(name, "."), name);
    suite->file = file;
    return suite;
}

static void add_round(const char *file, const TTest *const *test, int number) {
    assert(round_count < COUNT_OF(rounds));
    rounds[round_count++] =
        (struct test_round){.suite = suite_of_file(file), .test = test, .number = number};
}

bool is_long_run(void) {
    return getenv("KILN_TEST_LONG") != NULL;
}

void test_register(const char *file, const TTest *const *test, int count, int long_first,
                   int long_end, const char *need) {
    if (is_long_run()) {
        for (int number = long_first; number < long_end; number++) add_round(file, test, number);
        return;
    }
    if (count == 0 && long_end == 0) {
        add_round(file, test, SKIPPED);
        rounds[round_count - 1].need = need;
    }
    for (int number = 0; number < count; number++) add_round(file, test, number);
}

/* `word` is the name of a suite, or of a directory of suites with a slash after it. */
static bool suite_matches(const struct test_suite *suite, const char *word) {
    if (text_ends_with(word, "/")) return strstr(suite->file, word) != NULL;
    return text_equals(suite->name, word);
}

/* A misspelt or renamed suite must not silently drop out of a Makefile's list. */
static bool words_are_known(char **words) {
    for (; *words; words++) {
        bool is_known = false;
        for (size_t i = 0; i < suite_count; i++) is_known |= suite_matches(&suites[i], *words);
        if (!is_known) {
            fprintf(stderr, "this program has no suite %s\n", *words);
            return false;
        }
    }
    return true;
}

static bool is_selected(const struct test_round *round, char **words) {
    const char *suite = getenv("CK_RUN_SUITE"), *test = getenv("CK_RUN_CASE");
    if (suite && !text_equals(suite, round->suite->name)) return false;
    if (test && !text_equals(test, (*round->test)->name)) return false;
    if (!*words) return true;
    for (; *words; words++)
        if (suite_matches(round->suite, *words)) return true;
    return false;
}

/* Leaves in `rounds` only those that are to run. Returns how many selected tests are skipped. */
static int select_rounds(char **words) {
    size_t kept = 0;
    int skipped = 0;
    for (size_t i = 0; i < round_count; i++) {
        if (!is_selected(&rounds[i], words)) continue;
        if (rounds[i].number == SKIPPED) {
            printf("skipped %s %s, which needs %s\n", rounds[i].suite->name,
                   (*rounds[i].test)->name, rounds[i].need);
            skipped++;
        } else {
            rounds[i].suite->selected++;
            rounds[kept++] = rounds[i];
        }
    }
    round_count = kept;
    fflush(stdout);
    return skipped;
}

static void set_up(void) {
    test_dir_enter(root);
    test_setup();
}

static _Noreturn void run_round(const struct test_round *round) {
    Suite *suite = suite_create(round->suite->name);
    TCase *test_case = tcase_create((*round->test)->name);
    /* A run of chosen length may take any time. */
    tcase_set_timeout(test_case, getenv("KILN_TEST_EPISODES") ? 0 : TIMEOUT_S);
    tcase_add_checked_fixture(test_case, set_up, test_teardown);
    tcase_add_loop_test(test_case, *round->test, round->number, round->number + 1);
    suite_add_tcase(suite, test_case);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_SILENT);
    assert(srunner_ntests_run(runner) == 1);
    if (srunner_ntests_failed(runner) == 0) _exit(EXIT_SUCCESS);

    TestResult **failures = srunner_failures(runner);
    printf("FAILED %s %s, round %d\n    %s:%d: %s\n", round->suite->name, (*round->test)->name,
           round->number, tr_lfile(*failures), tr_lno(*failures), tr_msg(*failures));
    free(failures);
    fflush(stdout);
    _exit(EXIT_FAILURE);
}

static double seconds_of(struct timeval time) {
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

/* Adopts the daemons that the test starts, so that their CPU time is counted too. */
static _Noreturn void time_round(const struct test_round *round) {
    int64_t start_ms = clock_monotonic_ms();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t child = fork();
    if (child == 0) run_round(round);
    int status = EXIT_FAILURE;
    while (child > 0 && wait(&status) != child) {
    }
    while (waitpid(-1, NULL, WNOHANG) > 0) {
    }

    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    printf("time %7.2f wall %7.2f cpu  %s %s %d\n", (double)(clock_monotonic_ms() - start_ms) / 1e3,
           seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime), round->suite->name,
           (*round->test)->name, round->number);
    fflush(stdout);
    _exit(status == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}

static void start_round(struct test_round *round) {
    round->pid = fork();
    assert(round->pid >= 0);
    if (round->pid > 0) return;
    if (getenv("KILN_TEST_TIMES")) time_round(round);
    run_round(round);
}

static struct test_round *wait_for_round(int *ret_status) {
    for (;;) {
        pid_t pid = wait(ret_status);
        assert(pid > 0);
        for (size_t i = 0; i < round_count; i++)
            if (rounds[i].pid == pid) return &rounds[i];
    }
}

/* Waits until any round ends, and prints its suite's line if the suite is then complete. */
static void finish_a_round(void) {
    int status;
    struct test_round *round = wait_for_round(&status);
    round->pid = 0;

    struct test_suite *suite = round->suite;
    if (status == 0)
        suite->passed++;
    else
        suite->failed++;
    if (suite->passed + suite->failed < suite->selected) return;
    printf("%-22s %4d passed", suite->name, suite->passed);
    printf(suite->failed ? ", %d FAILED\n" : "\n", suite->failed);
    fflush(stdout);
}

static size_t job_limit(void) {
    const char *setting = getenv("KILN_TEST_JOBS");
    long jobs = setting ? strtol(setting, NULL, 10) : 0;
    if (jobs > 0) return (size_t)jobs;
    return min_u64(JOBS_PER_CORE * (size_t)sysconf(_SC_NPROCESSORS_ONLN), MAX_DEFAULT_JOBS);
}

int main(int argc, char **argv) {
    (void)argc;
    if (!words_are_known(argv + 1) || !mkdtemp(root)) return EXIT_FAILURE;
    int skipped = select_rounds(argv + 1);
    size_t limit = job_limit();
    for (size_t started = 0, finished = 0; finished < round_count; finished++) {
        while (started < round_count && started - finished < limit) start_round(&rounds[started++]);
        finish_a_round();
    }
    remove_tree(root);

    int passed = 0, failed = 0;
    for (size_t i = 0; i < suite_count; i++) {
        passed += suites[i].passed;
        failed += suites[i].failed;
    }
    printf("%d passed, %d failed", passed, failed);
    printf(skipped ? ", %d skipped\n" : "\n", skipped);
    return failed || !passed ? EXIT_FAILURE : EXIT_SUCCESS;
}
