/* The time that CuPy spends getting its kernels, with its own cache empty. */
#include <stdlib.h>
#include <string.h>

#include "tests/bench/bench.h"

#define WORKLOAD CUPY_WORKLOAD("66")
#define FIRST 12

/* Each line ends with a kernel's milliseconds, and the last with their sum. */
void time_workload(const char *const argv[], struct bench_side *all, struct bench_side *first) {
    char *output = (char *)time_command(argv, NULL);
    double ms = 0, first_ms = 0;
    for (int count = 0; *output; count++) {
        ms = strtod(strrchr(strsep(&output, "\n"), ' '), NULL);
        if (count < FIRST) first_ms += ms;
    }
    add_sample(all, (int64_t)(ms * 1e6));
    add_sample(first, (int64_t)(first_ms * 1e6));
}

/* Neither Kiln, nor CuPy's cache, nor NVRTC's. */
#define NO_CACHE "compiling with no cache"

void measure_cupy(void) {
    struct bench_side ours = {.name = "Kiln"}, theirs = {.name = "without Kiln"};
    struct bench_side our_first = ours, their_first = theirs;
    struct bench_side later = {.name = "Kiln"}, restarted = {.name = "Kiln, from no daemon"};
    struct bench_side pchs_kept = restarted;
    for (int turn = 0; turn < 5; turn++) {
        start_cold();
        time_workload(ARGV(KILN, "run", WORKLOAD), &ours, &our_first);
        time_workload(ARGV(WORKLOAD), &theirs, &their_first);
        uint64_t compiles = daemon_stat("compiles");
        require(compiles >= 66 && !daemon_stat("hits"), "the first run was not cold");
        time_workload(ARGV(KILN, "run", WORKLOAD), &later, NULL);
        require(daemon_stat("hits") == compiles, "a later run did not hit");
        stop_daemon();
        time_workload(ARGV(KILN, "run", WORKLOAD), &restarted, NULL);
        require(daemon_stat("hits") == compiles, "a later run did not hit");
        time_command(ARGV(KILN, "rm", "*"), NULL);
        stop_daemon();
        time_workload(ARGV(KILN, "run", WORKLOAD), &pchs_kept, NULL);
        require(daemon_stat("compiles") == compiles && !daemon_stat("hits"), "results were left");
    }
    double their_ns = median_ns(&theirs);
    print_work("CuPy's 66 kernels, all caches cold",
               faster(their_ns / median_ns(&ours), NO_CACHE, 2));
    print_side(&ours);
    print_side(&theirs);
    print_work("the first 12 of them",
               faster(median_ns(&their_first) / median_ns(&our_first), NO_CACHE, 1));
    print_side(&our_first);
    print_side(&their_first);
    print_work("all 66, results removed and PCHs kept",
               faster(their_ns / median_ns(&pchs_kept), NO_CACHE, 3.3));
    print_side(&pchs_kept);
    print_work("all 66, in a later run", faster(their_ns / median_ns(&later), NO_CACHE, 100));
    print_side(&later);
    print_work("", faster(their_ns / median_ns(&restarted), NO_CACHE, 0));
    print_side(&restarted);
}
