#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fs.h"
#include "tests/support/test.h"

/* Only there to end a hang. No test passes or fails by its speed. */
#define TIMEOUT_S 180

#define MAX_LANES 8

static struct {
    const char *file;
    const TTest *const *test;
    int rounds;
} tests[1024];
static size_t test_count, skipped_count;

/* Short, because sockets go under it. */
static char root[] = "/tmp/kiln-test-XXXXXX";

void test_register(const char *file, const TTest *const *test, int rounds) {
    skipped_count += !rounds;
    if (!rounds) return;
    if (test_count == COUNT_OF(tests)) abort();
    tests[test_count].file = file;
    tests[test_count].test = test;
    tests[test_count++].rounds = rounds;
}

static void set_up(void) {
    scratch_enter(root);
    test_setup();
}

/* Shared by the processes that run suites side by side. */
struct tally {
    atomic_size_t next_suite;
    atomic_int ran, failed;
};

static void run_suite(size_t first, size_t end, struct tally *tally) {
    char name[64];
    const char *file = tests[first].file + path_dir_length(tests[first].file);
    text_format(name, sizeof name, "%.*s", (int)strcspn(file, "."), file);
    Suite *suite = suite_create(name);
    for (size_t i = first; i < end; i++) {
        TCase *test_case = tcase_create((*tests[i].test)->name);
        tcase_set_timeout(test_case, TIMEOUT_S);
        tcase_add_checked_fixture(test_case, set_up, test_teardown);
        tcase_add_loop_test(test_case, *tests[i].test, 0, tests[i].rounds);
        suite_add_tcase(suite, test_case);
    }
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_SILENT);
    tally->ran += srunner_ntests_run(runner);
    tally->failed += srunner_ntests_failed(runner);
    if (srunner_ntests_run(runner)) {
        printf("%-14s ", name);
        srunner_print(runner, CK_ENV);
        fflush(stdout);
    }
    srunner_free(runner);
}

static void run_lane(struct tally *tally) {
    size_t claimed = tally->next_suite++;
    for (size_t first = 0, end, suite = 0; first < test_count; first = end, suite++) {
        for (end = first; end < test_count && text_equals(tests[end].file, tests[first].file);)
            end++;
        if (suite != claimed) continue;
        run_suite(first, end, tally);
        claimed = tally->next_suite++;
    }
}

int main(void) {
    struct tally *tally =
        mmap(NULL, sizeof *tally, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (tally == MAP_FAILED || !mkdtemp(root)) return EXIT_FAILURE;
    for (size_t lanes = min_u64((size_t)sysconf(_SC_NPROCESSORS_ONLN), MAX_LANES); lanes; lanes--) {
        if (fork() != 0) continue;
        run_lane(tally);
        return EXIT_SUCCESS;
    }
    bool lane_broke = false;
    for (int status; wait(&status) > 0;) lane_broke |= status != 0;
    remove_tree(root);
    printf("%d passed, %d failed", tally->ran - tally->failed, tally->failed);
    printf(skipped_count ? ", %zu skipped\n" : "\n", skipped_count);
    return tally->failed || !tally->ran || lane_broke ? EXIT_FAILURE : EXIT_SUCCESS;
}
