/* For tests of `kiln run`: unmodified programs, built on the spot from programs/. */
#pragma once

#include "tests/support/harness.h"

#define DROPIN TEST_BUILD "/lib/kiln/libkiln-dropin.so"

/* Builds programs/SOURCE.c as ./OUT. `flags` are split at spaces. */
void build_host(const char *out, const char *source, const char *flags);

/* The flags that link to one of the rig's NVRTCs, and find it again. */
const char *linked_to(int version);

/* ./user, which loads the library by dlopen. */
void build_nvrtc_caller(const char *library);
#define USER(name, ...) ARGV("./user", name, __VA_ARGS__, "-arch=sm_80")

/* Runs it under `kiln run`, where it must succeed. `err` is KILN_LOG's text. */
struct run run_under_kiln(const char *const argv[]);

/* The same, and it must print what it does without Kiln. Returns KILN_LOG's text. */
const char *run_with_and_without_kiln(const char *const argv[]);

/* The outcomes in a log, such as "miss hit direct". */
const char *outcomes(const char *log);
size_t count_of_text(const char *text, const char *part);

#define expect_outcomes(log, expected) assert_outcomes(log, expected, __FILE__, __LINE__)
const char *assert_outcomes(const char *log, const char *expected, const char *file, int line);
