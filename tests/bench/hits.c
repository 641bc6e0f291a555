/* Hits, against a bare echo, a bare loop of stats, or the compile itself. */
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/process.h"
#include "tests/bench/bench.h"

#define TURNS 100
#define REPEATS_A_SAMPLE 100

static void repeat(kiln_program *program) {
    static const char *const arguments[] = {"float", "4"};
    kiln_result *result;
    require(kiln_program_kernel(program, "axpy", arguments, 2, &result, NULL) == KILN_OK,
            "a program gave no kernel");
    kiln_result_free(result);
}

/* In strict mode, the kernel kills a process for any call but read, write and exit. */
static bool makes_no_system_call(kiln_program *program) {
    pid_t child = fork();
    if (child == 0) {
        closefrom(0);
        bool is_strict = prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0;
        for (int i = 0; i < REPEATS_A_SAMPLE; i++) repeat(program);
        syscall(SYS_exit, !is_strict);
    }
    return process_finish(child, NO_DEADLINE) == 0;
}

static void time_repeats(kiln_program *program, struct bench_side *side) {
    int64_t start_ns = clock_monotonic_ns();
    for (int i = 0; i < REPEATS_A_SAMPLE; i++) repeat(program);
    add_sample(side, (clock_monotonic_ns() - start_ns) / REPEATS_A_SAMPLE);
}

static void measure_without_headers(void) {
    struct bench_side handle = {.name = "Kiln"}, library = {.name = "Kiln's library"},
                      dropin = {.name = "Kiln's drop-in"}, floor = {.name = "socket echo"};
    struct bench_kernel kernel = kernel_named("plain");
    kiln_program *program;
    require(kiln_program_create(&kernel.source, &program, NULL) == KILN_OK, "no program");
    repeat(program);
    struct echo echo = echo_start(&kernel);
    struct timed_child host = child_start(ARGV(KILN, "run", SELF, "--partner", "plain"));
    child_time(&host, "calls", 1, NULL);
    uint64_t hits = daemon_stat("hits");
    for (int turn = 0; turn < TURNS; turn++) {
        for (int i = 0; i < 100; i++) time_kiln(&kernel, KILN_HIT, &library);
        child_time(&host, "calls", 100, &dropin);
        echo_time(&echo, 100, &floor);
        for (int i = 0; i < 100; i++) time_repeats(program, &handle);
    }
    require(daemon_stat("hits") == hits + 200 * TURNS, "the drop-in did not hit");
    child_finish(&host);
    echo_finish(&echo);

    double floor_ns = median_ns(&floor);
    print_work("repeat on a program handle",
               format("%s; no system call: %s",
                      faster(floor_ns / median_ns(&handle), "a socket echo", 100),
                      verdict(makes_no_system_call(program))));
    print_side(&handle);
    print_work(
        format("hit, no headers, %s", text_of_size(echo.request_size + echo.answer_size).text),
        at_most(median_ns(&library) / floor_ns, "a socket echo", 2));
    print_side(&library);
    print_work("", at_most(median_ns(&dropin) / floor_ns, "a socket echo", 2));
    print_side(&dropin);
    print_side(&floor);
    kiln_program_free(program);
}

/* Returns how many there are. */
static size_t time_stats(const kiln_result *listing, struct bench_side *side) {
    struct stat status;
    size_t count = 0;
    int64_t start_ns = clock_monotonic_ns();
    for (const char *path; (path = kiln_result_file(listing, count)); count++)
        require(stat(path, &status) == 0, "a header is gone");
    add_sample_since(side, start_ns);
    return count;
}

static void measure_with_headers(const char *name, const char *whose, int hits_a_turn) {
    struct bench_side ours = {.name = "Kiln's library"}, stats = {.name = "a stat of each"},
                      echoes = {.name = "socket echo"};
    struct bench_kernel kernel = kernel_named(name), with_files = kernel;
    with_files.source.flags |= KILN_LIST_FILES;
    make_cached(&kernel);
    kiln_result *listing = time_result(&with_files, KILN_HIT, NULL);
    struct echo echo = echo_start(&kernel);
    for (int turn = 0; turn < TURNS; turn++) {
        for (int i = 0; i < hits_a_turn; i++) time_kiln(&kernel, KILN_HIT, &ours);
        for (int i = 0; i < hits_a_turn; i++) time_stats(listing, &stats);
        echo_time(&echo, hits_a_turn, &echoes);
    }
    echo_finish(&echo);
    double ratio = (median_ns(&ours) - 2 * median_ns(&echoes)) / median_ns(&stats);
    print_work(format("hit, %s %zu headers", whose, time_stats(listing, NULL)),
               format("two echoes and %s", at_most(ratio, stats.name, 1.5)));
    print_side(&ours);
    print_side(&stats);
    print_side(&echoes);
    kiln_result_free(listing);
}

static void measure_with_large_headers(void) {
    struct bench_side library = {.name = "Kiln's library"}, dropin = {.name = "Kiln's drop-in"},
                      compiles = {.name = "NVRTC"};
    struct bench_kernel kernel = kernel_named("large");
    const uint64_t turns = 21;
    load_own_nvrtc(NULL);
    kiln_result *result = time_result(&kernel, KILN_MISS, NULL);
    struct timed_child host = child_start(ARGV(KILN, "run", SELF, "--partner", "large"));
    child_time(&host, "calls", 1, NULL);
    uint64_t hits = daemon_stat("hits");
    for (uint64_t turn = 0; turn < turns; turn++) {
        time_kiln(&kernel, KILN_HIT, &library);
        child_time(&host, "calls", 1, &dropin);
        time_nvrtc(&kernel, result, &compiles);
    }
    require(daemon_stat("hits") == hits + 2 * turns, "the drop-in did not hit");
    child_finish(&host);
    kiln_result_free(result);

    double compile_ns = median_ns(&compiles);
    print_work(format("hit, 60 MB in %zu in-memory headers", kernel.source.header_count),
               faster(compile_ns / median_ns(&library), "NVRTC", 1));
    print_side(&library);
    print_work("", faster(compile_ns / median_ns(&dropin), "NVRTC", 1));
    print_side(&dropin);
    print_side(&compiles);
}

void measure_hits(void) {
    measure_without_headers();
    measure_with_headers("cupy", "CuPy's", 30);
    measure_with_headers("cub", "CUB's", 10);
    measure_with_large_headers();
}
