/* For tests of `kiln run`: programs that know nothing of Kiln, which each test builds from
 * programs/. */
#pragma once

#include "tests/support/harness.h"

#define DROPIN TEST_BUILD "/lib/kiln/libkiln-dropin.so"

/* Builds programs/SOURCE.c as ./OUT. `flags` are split at spaces. */
void build_host(const char *out, const char *source, const char *flags);

/* The flags that link a program to that NVRTC, with a run path to it. */
const char *linked_to(int version);

/* Builds programs/nvrtc_caller.c as a plug-in that is linked to that NVRTC. */
void build_plugin(const char *out, const char *flags, int version);

/* Builds programs/nvrtc_caller.c as ./user, which loads `library` with dlopen. */
void build_nvrtc_caller(const char *library);
#define USER(name, ...) ARGV("./user", name, __VA_ARGS__, "-arch=sm_80")

/* Builds programs/library_user.c as ./user, linked to the libkiln in that directory. */
void build_library_user(const char *dir);

/* Runs the command under `kiln run`, where it must succeed. The result's `err` is KILN_LOG's text.
 */
struct run run_under_kiln(const char *const argv[]);

/* Runs the command alone and under `kiln run`, and asserts that its output is the same. Returns
 * KILN_LOG's text. */
const char *run_with_and_without_kiln(const char *const argv[]);

/* The outcomes in a log, such as "miss hit direct". */
const char *outcomes(const char *log);
size_t count_of_text(const char *text, const char *part);

#define expect_outcomes(log, expected) assert_outcomes(log, expected, __FILE__, __LINE__)
const char *assert_outcomes(const char *log, const char *expected, const char *file, int line);
