/* The time that CuPy spends getting its kernels, with its own cache empty. */
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "base/fs.h"
#include "tests/bench/bench.h"

#define WORKLOAD CUPY_WORKLOAD("66")
#define HEADER "cupy/_core/include/cupy/complex.cuh"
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

const char *cupy_packages(void) {
    static glob_t found;
    if (!found.gl_pathc)
        require(glob(TEST_SOURCE "/build/clients/cupy14/lib/*/site-packages", 0, NULL, &found) == 0,
                "CuPy is not installed");
    return found.gl_pathv[0];
}

/* Python gets a CuPy of links, with a copy of the one header that all 66 kernels include. */
static void make_header_editable(void) {
    time_command(ARGV("mkdir", "edited"), NULL);
    time_command(ARGV("cp", "-Rs", format("%s/cupy", cupy_packages()), "edited"), NULL);
    time_command(ARGV("cp", "--remove-destination", format("%s/" HEADER, cupy_packages()),
                      ("edited/" HEADER)),
                 NULL);
    setenv("PYTHONPATH", format("%s/edited", getenv("PWD")), 1);
}

static void time_after_edit(const char *compiles_ahead, struct bench_side *side) {
    file_append("edited/" HEADER, 0, slice_of_text("\n"));
    setenv("KILN_COMPILE_AHEAD", compiles_ahead, 1);
    uint64_t compiles = daemon_stat("compiles");
    time_workload(ARGV(KILN, "run", WORKLOAD), side, NULL);
    require(daemon_stat("compiles") == compiles + 66, "the edit did not cost 66 compiles");
}

void measure_cupy_edit(void) {
    struct bench_side on = {.name = "Kiln"}, off = {.name = "KILN_COMPILE_AHEAD=0"},
                      theirs = {.name = "without Kiln"};
    make_header_editable();
    time_workload(ARGV(KILN, "run", WORKLOAD), NULL, NULL);
    for (int turn = 0; turn < 5; turn++) {
        time_after_edit("1", &on);
        time_after_edit("0", &off);
        time_workload(ARGV(WORKLOAD), &theirs, NULL);
    }
    unsetenv("PYTHONPATH");
    print_work("CuPy's 66 kernels after a header edit",
               faster(median_ns(&theirs) / median_ns(&on), NO_CACHE, 3.5));
    print_side(&on);
    print_work("", faster(median_ns(&theirs) / median_ns(&off), NO_CACHE, 0));
    print_side(&off);
    print_side(&theirs);
}

void measure_cupy(void) {
    struct bench_side ours = {.name = "Kiln"}, theirs = {.name = "without Kiln"};
    struct bench_side our_first = ours, their_first = theirs;
    struct bench_side later = {.name = "Kiln"}, pchs_kept = {.name = "Kiln, from no daemon"};
    for (int turn = 0; turn < 5; turn++) {
        start_cold();
        time_workload(ARGV(KILN, "run", WORKLOAD), &ours, &our_first);
        time_workload(ARGV(WORKLOAD), &theirs, &their_first);
        uint64_t compiles = daemon_stat("compiles");
        require(compiles >= 66 && !daemon_stat("hits"), "the first run was not cold");
        time_workload(ARGV(KILN, "run", WORKLOAD), &later, NULL);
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
}
