/* What every system test uses. Each test gets a cache, a socket and a real daemon of its own. */
#pragma once

#include <kiln.h>
#include <sys/types.h>

#include "base/process.h"
#include "proto/json.h"
#include "tests/support/test.h"

#define KILN (TEST_BUILD "/bin/kiln")
#define KILND (TEST_BUILD "/bin/kilnd")
#define FAKE_NVRTC TEST_BUILD "/tests/fakes/libnvrtc.so.13"

/* The machine's own NVRTC, then the releases that `make test` fetches as wheels. */
enum nvrtc_version { NVRTC_DEFAULT, NVRTC_12_0, NVRTC_12_9, NVRTC_13_5, NVRTC_VERSIONS };
const char *nvrtc_library(int version);
void use_nvrtc(int version);

/* What to compile. The lists end at the first NULL. The name defaults to k.cu, and the arch to
 * sm_80. An arch of "" leaves the choice to Kiln. */
struct test_job {
    const char *name, *text, *arch;
    const char *options[8], *expressions[4];
    kiln_header headers[3];
    kiln_header_fn *find_header;
    void *context;
    bool toolkit_headers;
    uint32_t flags;
    const kiln_settings *settings;
};

extern const kiln_settings always_in_process, never_in_process;

/* A kernel that stores `value`, after `preamble`; stored_value reads it back from the PTX. */
const char *kernel_storing(const char *preamble, const char *value);
long stored_value(const kiln_result *result);

/* The job must outlive the source. */
kiln_source source_of(const struct test_job *job);

/* Results stay valid until the test ends. try_compile returns NULL if Kiln gives no result, where
 * compile and expect fail the test. */
const kiln_result *try_compile(const struct test_job *job, kiln_error *ret_err);
const kiln_result *compile(const struct test_job *job);

/* expect(job, outcome) compiles the job, and asserts that it was a hit, a miss and so on. */
#define expect(...) expect_at(__VA_ARGS__, __FILE__, __LINE__)
const kiln_result *expect_at(const struct test_job *job, kiln_outcome outcome, const char *file,
                             int line);

#define expect_value(job, outcome, value) \
    ck_assert_int_eq(stored_value(expect(job, outcome)), value)

/* Compiles the job with NVRTC itself, now. Code that involved a precompiled header may order its
 * globals differently, and unless KILN_PCH is off, LTO IR need only link to the same code; all else
 * must be equal byte for byte. */
struct nvrtc_comparison {
    const char *difference; /* in words, or NULL */
    bool is_only_equivalent;
};
struct nvrtc_comparison compare_with_nvrtc(const struct test_job *job, const kiln_result *result);
void assert_equals_nvrtc(const struct test_job *job, const kiln_result *result);
void assert_same_outputs(const kiln_result *a, const kiln_result *b);
/* The same outputs, from the same entry. */
void assert_same_results(const kiln_result *a, const kiln_result *b);

/* Whether a direct call of NVRTC, in a child process, ends in a segmentation fault. */
bool crashes_nvrtc(const struct test_job *job);

/* These read the daemon's statistics, and start the daemon if none is running. */
const cJSON *daemon_stats(void);
long daemon_count(const char *name);
const char *daemon_text(const char *name);
pid_t daemon_worker(void);
void await_count(const char *name, long value);

/* Stops the daemon. The next request starts a new one, with the settings of that moment. */
void restart_daemon(void);

/* Without this call, a worker's crash fails the test, even if the retry succeeded. */
void allow_crashes(void);

/* Starts the only worker and stops it with SIGSTOP, so that the next compile is caught in flight.
 */
pid_t freeze_worker(void);

/* Waits until new files are old enough for the daemon to trust their status. */
void wait_until_files_are_old(void);

void await_exit(pid_t pid);

struct run {
    int status;
    const char *out, *err;
};

#define ARGV(...) ((const char *const[]){__VA_ARGS__, NULL})
#define RUN(...) run_program(ARGV(__VA_ARGS__))
struct run run_program(const char *const argv[]);

/* The program's stdout goes to `out_path`, and its stderr to `out_path` with ".err" added. */
pid_t start_program(const char *const argv[], const char *out_path);
int finish_program(pid_t pid);

/* Fails unless `text` is one JSON value and nothing else. The value stays valid until the test
 * ends. */
const cJSON *parse_json(const char *text);
const char *json_text(const cJSON *object, const char *name);
long json_number(const cJSON *object, const char *name);
