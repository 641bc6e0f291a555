/* For tests that fill a cache, look into it with `kiln`, and damage it. */
#pragma once

#include "tests/support/harness.h"

#define STORE "cache/kiln.db"
#define PART(role) " WHERE id = (SELECT blob FROM parts WHERE role = " #role ")"

#define FIXTURES TEST_SOURCE "/tests/fixtures"
#define FORMAT_1 FIXTURES "/format-1"

/* Gives the test the NVRTC and the sources that made the fixtures. */
void enter_fixtures(void);

/* Runs SQL on the store. No daemon may be running. */
void run_sql(const char *sql);
uint64_t size_of_cache(void);

/* A job that takes about 100 KB in the store, in a comment that does not compress. */
struct test_job bulky_job(int value);

#define AXPY "template <class T, int N> __global__ void axpy(T a, T *y) { y[N] *= a; }\n"

/* Compiles that kernel of AXPY as blas.cu, which must miss. Returns the entry's id. */
const char *add_axpy(const char *kernel, const char *arch);

/* These run `kiln`, which must exit with that status. KILN_JSON adds --json and parses the output.
 */
#define RUN_KILN(status, ...) run_kiln_at(status, ARGV(KILN, __VA_ARGS__), __FILE__, __LINE__)
#define KILN_JSON(status, ...) parse_json(RUN_KILN(status, __VA_ARGS__, "--json").out)
struct run run_kiln_at(int status, const char *const argv[], const char *file, int line);

const cJSON *item_of(const cJSON *object, const char *array, int index);
int count_of(const cJSON *object, const char *array);

/* One field of each item, joined by " | ". */
const char *column_of(const cJSON *object, const char *array, const char *field);
#define LABELS(...) column_of(KILN_JSON(0, __VA_ARGS__), "entries", "label")

/* Stops the daemon, and switches to the cache in that directory. */
void use_cache(const char *dir);

/* Mounts a tmpfs on ./cache, which must exist, for this process and its children. */
bool may_mount_small_disk(void);
bool mount_small_disk(uint64_t size);

/* A program that runs on a pseudo-terminal of its own. */
struct terminal {
    pid_t pid;
    int fd;
    struct buffer seen;
};

struct terminal terminal_start(const char *const argv[]);
void terminal_await(struct terminal *terminal, const char *text);
struct run terminal_finish(struct terminal *terminal);
struct run run_on_terminal(const char *const argv[]);
