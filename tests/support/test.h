/* Check, with tests that register themselves: each file is a suite, named after it. Every test
 * runs in its own process, in an empty directory.
 *
 * CK_RUN_SUITE=pch picks a suite, and CK_RUN_CASE=NAME one test. */
#pragma once

#include <check.h>
#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "base/text.h"
#include "tests/support/remove_tree.h"

void test_register(const char *file, const TTest *const *test, int count);

/* Runs with `_i` from 0 to rounds - 1. */
#define TEST_EACH(name, rounds)                                    \
    static const TTest *name;                                      \
    __attribute__((constructor)) static void enlist_##name(void) { \
        test_register(__FILE__, &(name), (int)(rounds));           \
    }                                                              \
    START_TEST(name)

#define TEST(name) TEST_EACH(name, 1)

/* Where it cannot run, it is reported as skipped. */
#define TEST_IF(name, condition) TEST_EACH(name, (condition) ? 1 : 0)

#define assert_contains(text, part) \
    ck_assert_msg(strstr(text, part), "\"%s\" is not in: %.1500s", part, text)

/* Each test program defines these. They run in the test's process. */
void test_setup(void);
void test_teardown(void);

/* The test's own directory, which is also where it starts. */
const char *test_dir(void);
void test_dir_enter(const char *root);

/* These make missing directories, and fail the test on any error. */
void put_file(const char *path, const char *text);
void put_bytes(const char *path, struct slice bytes);
void put_link(const char *path, const char *target);
void copy_file(const char *from, const char *to);

/* The strings that these return last as long as the test. */
const char *get_file(const char *path);
PRINTF_LIKE(1) const char *format(const char *pattern, ...);
const char *repeat(char letter, size_t count);
const char *keep(struct slice bytes);

uint64_t size_of_file(const char *path);

/* Seeded, and the same everywhere. */
uint32_t random_below(uint64_t *state, uint32_t bound);

/* Makes file modes bind this process and its children, even under root. */
void obey_file_modes(void);
