#include <stdio.h>

#include "base/fs.h"
#include "tests/support/test.h"

/* Only there to end a hang. No test passes or fails by its speed. */
#define TIMEOUT_S 180

static struct {
    const char *file;
    const TTest *const *test;
    int rounds;
} tests[512];
static size_t test_count;

/* Short, because sockets go under it. */
static char root[] = "/tmp/kiln-test-XXXXXX";

void test_register(const char *file, const TTest *const *test, int rounds) {
    if (test_count == COUNT_OF(tests)) abort();
    tests[test_count].file = file;
    tests[test_count].test = test;
    tests[test_count++].rounds = rounds;
}

static void set_up(void) {
    scratch_enter(root);
    test_setup();
}

int main(void) {
    static char names[COUNT_OF(tests)][64];
    if (!mkdtemp(root)) return EXIT_FAILURE;
    SRunner *runner = srunner_create(NULL);
    Suite *suite = NULL;
    for (size_t i = 0; i < test_count; i++) {
        const char *file = tests[i].file + path_folder_length(tests[i].file);
        if (i == 0 || !text_equals(tests[i].file, tests[i - 1].file)) {
            text_format(names[i], sizeof names[i], "%.*s", (int)strcspn(file, "."), file);
            srunner_add_suite(runner, suite = suite_create(names[i]));
        }
        TCase *test_case = tcase_create((*tests[i].test)->name);
        tcase_set_timeout(test_case, TIMEOUT_S);
        tcase_add_checked_fixture(test_case, set_up, test_teardown);
        tcase_add_loop_test(test_case, *tests[i].test, 0, tests[i].rounds);
        suite_add_tcase(suite, test_case);
    }
    srunner_run_all(runner, CK_ENV);
    int ran = srunner_ntests_run(runner), failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    remove_tree(root);
    printf("%d passed, %d failed\n", ran - failed, failed);
    return failed || !ran ? EXIT_FAILURE : EXIT_SUCCESS;
}
