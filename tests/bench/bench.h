/* Kiln against its peers and its floors. The sides of a comparison take turns in one run, and only
 * the ratios mean anything on another machine. docs/internals/benchmarks.md has the method. */
#pragma once

#include <inttypes.h>
#include <kiln.h>
#include <stdio.h>
#include <sys/types.h>

#include "base/clock.h"
#include "base/process.h"
#include "base/text.h"
#include "client/lib/toolkit/toolkit.h"
#include "proto/json.h"

#define KILN (TEST_BUILD "/bin/kiln")
#define SELF (TEST_BUILD "/tests/bench")
#define CUPY_PYTHON (TEST_SOURCE "/build/clients/cupy14/bin/python")
#define CORE_PYTHON (TEST_SOURCE "/build/clients/cuda-python/bin/python")
#define PEERS (TEST_SOURCE "/tests/bench/peers.py")
#define ARGV(...) ((const char *const[]){__VA_ARGS__, NULL})

extern const struct toolkit *toolkit;

/* A wrong outcome would time the wrong thing, so it ends the run. */
#define require(condition, otherwise) ((condition) ? (void)0 : bench_fail(otherwise))
_Noreturn void bench_fail(const char *why);

/* Only the latest eight results stay valid. */
PRINTF_LIKE(1) const char *format(const char *pattern, ...);

/* Switches to the cache in that directory of the benchmark's own. Its daemon is stopped at the end.
 */
void use_cache(const char *name);
void stop_daemon(void);
void start_cold(void); /* leaves no results, no precompiled headers and no daemon */
uint64_t daemon_stat(const char *name);
uint64_t daemon_resident_bytes(void);

/* report.c */

struct bench_side {
    const char *name;
    struct buffer ns;
};

void add_sample(struct bench_side *side, int64_t ns); /* NULL is for a sample that does not count */
void add_sample_since(struct bench_side *side, int64_t start_ns);
double median_ns(struct bench_side *side);
double percentile_ns(struct bench_side *side, double percent);

void print_table_head(void);

/* Starts a group of rows. The result stands in the first. */
void print_work(const char *work, const char *result);
void print_side(struct bench_side *side); /* and frees its samples */
void print_fact(const char *work, const char *result);

/* Results, which count a missed target. A target of 0 is none. at_most takes our time over the
 * baseline's, and faster takes the baseline's over ours. */
const char *at_most(double ratio, const char *baseline, double target);
const char *faster(double ratio, const char *baseline, double target);
const char *verdict(bool met);
size_t targets_missed(void);

/* kernels.c */

struct bench_kernel {
    kiln_source source;
    const char *expression; /* may be NULL */
    bool fails;             /* with a compile error */
};

/* "plain" has no headers, "cupy" is CuPy's float addition, and "cub" a block reduction. "large"
 * comes with as many in-memory headers as nvmath-python passes, and includes few of them. */
struct bench_kernel kernel_named(const char *name);

/* The caller frees the result. */
kiln_result *time_result(const struct bench_kernel *kernel, kiln_outcome outcome,
                         struct bench_side *side);
void time_kiln(const struct bench_kernel *kernel, kiln_outcome outcome, struct bench_side *side);
void make_cached(const struct bench_kernel *kernel);

/* In this process, with the include directories that Kiln would add. `ours` is Kiln's result, which
 * must be the same, or NULL. */
void time_nvrtc(const struct bench_kernel *kernel, const kiln_result *ours,
                struct bench_side *side);

/* Keeps NVRTC's start-up out of this process's samples. `library` is NULL for the default one. */
void load_own_nvrtc(const char *library);

/* child_processes.c: other processes */

/* A child that reads "WHAT COUNT", and answers with that many durations in nanoseconds. */
struct timed_child {
    pid_t pid;
    FILE *to, *from;
};

struct timed_child child_start(const char *const argv[]);
void child_time(struct timed_child *child, const char *what, int count, struct bench_side *side);
void child_finish(struct timed_child *child);
void child_time_once(const char *const argv[], const char *what, struct bench_side *side);

/* Runs this program as such a child, for that kernel. */
void run_as_child(const char *kernel_name);

/* Runs the command to its end, and returns its output, which is valid until the next call. */
const char *time_command(const char *const argv[], struct bench_side *side);

/* The floor: a process that reads as many bytes as a request has, and writes as many as its answer.
 */
struct echo {
    int fd;
    pid_t pid;
    size_t request_size, answer_size;
};

struct echo echo_start(const struct bench_kernel *kernel);
void echo_time(const struct echo *echo, int count, struct bench_side *side);
void echo_finish(struct echo *echo);

/* cupy.c: runs CuPy's workload, and samples the time of all its kernels and of the first 12. */
#define CUPY_WORKLOAD(count) \
    CUPY_PYTHON, (TEST_SOURCE "/tests/clients/cupy_workload.py"), "--count", count
void time_workload(const char *const argv[], struct bench_side *all, struct bench_side *first);
const char *cupy_packages(void); /* the site-packages of CUPY_PYTHON */

/* The sections. */
void measure_hits(void);
void measure_peers(void);
void measure_starts(void);
void measure_load(void);
void measure_misses(void);
void measure_in_process(void);
void measure_shapes(void);
void measure_tvm(void);
void measure_cupy(void);
void measure_cupy_edit(void);
void measure_cupy_warm(void);
void measure_ahead(void);
void measure_pipelines(void);
void measure_gemm(void);
void measure_scale(void);
void measure_turns(void);
void measure_remote(void);
void measure_wheel(void);
