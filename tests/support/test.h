/* The test macros, and helpers that need no daemon. Tests use the Check library and register
 * themselves: each file is a suite, named after the file. Every test runs in its own process, in an
 * empty directory. See docs/internals/testing.md. */
#pragma once

#include <check.h>
#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "base/text.h"
#include "tests/support/remove_tree.h"

/* `make test` runs the rounds below `count`, and `make test-long` those from `long_first` to below
 * `long_end`. */
void test_register(const char *file, const TTest *const *test, int count, int long_first,
                   int long_end, const char *need);

#define TEST_REGISTER(name, count, long_first, long_end, need)                                    \
    static const TTest *name;                                                                     \
    __attribute__((constructor)) static void register_##name(void) {                              \
        test_register(__FILE__, &(name), (int)(count), (int)(long_first), (int)(long_end), need); \
    }                                                                                             \
    START_TEST(name)

/* The body runs once for each `_i` from 0 to rounds - 1. */
#define TEST_EACH(name, rounds) TEST_REGISTER(name, rounds, 0, 0, "")
#define TEST(name) TEST_EACH(name, 1)

/* Where `condition` is false, the test is reported as skipped, with the text `need`. */
#define TEST_EACH_NEEDING(name, rounds, condition, need) \
    TEST_REGISTER(name, (condition) ? (rounds) : 0, 0, 0, need)
#define TEST_NEEDING(name, condition, need) TEST_EACH_NEEDING(name, 1, condition, need)

/* `make test` runs the first rounds, and `make test-long` the rest. This is for a test whose
 * further rounds run more of NVRTC and no more of Kiln, such as the same check on another release.
 */
#define TEST_SPLIT(name, first_rounds, all_rounds) \
    TEST_REGISTER(name, first_rounds, first_rounds, all_rounds, "")

/* As TEST_EACH, and `make test-long` runs it again, with is_long_run() true. */
#define TEST_LONG(name, rounds) TEST_REGISTER(name, rounds, 0, rounds, "")
bool is_long_run(void);

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define IS_SANITIZED 1
#else
#define IS_SANITIZED 0
#endif
#define TEST_WITHOUT_SANITIZERS(name) \
    TEST_NEEDING(name, !IS_SANITIZED, "a build without sanitizers")

/* Variables such as KILN_TEST_SEED, which make another or a longer run of a random test. */
unsigned long number_from_environment(const char *name, unsigned long otherwise);

/* Each argument is evaluated once, so that a failure shows the text that was searched. */
#define assert_contains(text, part)                                                    \
    do {                                                                               \
        const char *searched_text = (text), *wanted_part = (part);                     \
        ck_assert_msg(strstr(searched_text, wanted_part), "\"%s\" is not in: %.1500s", \
                      wanted_part, searched_text);                                     \
    } while (0)

/* Each test program defines these two, which run in the test's process before and after it. */
void test_setup(void);
void test_teardown(void);

/* The test's own directory, which is also where it starts. */
const char *test_dir(void);
void test_dir_enter(const char *root);

/* These four create missing parent directories, and fail the test on any error. */
void put_file(const char *path, const char *text);
void put_bytes(const char *path, struct slice bytes);
void put_link(const char *path, const char *target);
void copy_file(const char *from, const char *to);

/* These four return a string that stays valid until the test ends. `keep` copies bytes into one. */
const char *get_file(const char *path);
PRINTF_LIKE(1) const char *format(const char *pattern, ...);
const char *repeat(char letter, size_t count);
const char *keep(struct slice bytes);

uint64_t size_of_file(const char *path);

/* A seeded random number, which is the same on every machine. */
uint32_t random_below(uint64_t *state, uint32_t bound);

/* Drops root's power to ignore file permissions, in this process and its children. */
void obey_file_modes(void);
