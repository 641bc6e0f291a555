/* The first hit of a process, with a daemon and without. */
#include <stdlib.h>

#include "client/lib/toolkit/install.h"
#include "tests/bench/bench.h"

#define HOST(kernel) ARGV(SELF, "--partner", kernel)

static void measure_new_process(void) {
    struct bench_side library = {.name = "C, with Kiln's library"},
                      dropin = {.name = "C, with the drop-in"},
                      through = {.name = "CuPy, from Kiln"},
                      theirs = {.name = "CuPy, from its disk cache"};
    const char *const *python = ARGV(CUPY_PYTHON, PEERS, "first");
    const char *const *under_kiln = ARGV(KILN, "run", CUPY_PYTHON, PEERS, "first");
    child_time_once(python, "fill", NULL);
    child_time_once(under_kiln, "kiln", NULL);
    uint64_t hits = daemon_stat("hits");
    for (int turn = 0; turn < 15; turn++) {
        child_time_once(HOST("cupy"), "library", &library);
        child_time_once(ARGV(KILN, "run", SELF, "--partner", "cupy"), "calls", &dropin);
        child_time_once(under_kiln, "kiln", &through);
        child_time_once(python, "own", &theirs);
    }
    /* CuPy also compiles an empty source. */
    require(daemon_stat("hits") == hits + 15 * 4, "a first kernel did not hit");
    double their_ns = median_ns(&theirs);
    print_work("first CuPy kernel of a process",
               faster(their_ns / median_ns(&library), "CuPy from its disk cache", 20));
    print_side(&library);
    print_work("", faster(their_ns / median_ns(&dropin), "CuPy from its disk cache", 20));
    print_side(&dropin);
    print_work("", faster(their_ns / median_ns(&through), "CuPy from its disk cache", 0));
    print_side(&through);
    print_side(&theirs);
}

static void measure_no_daemon(void) {
    struct bench_side plain = {.name = "Kiln, no headers"}, cupy = {.name = "Kiln, CuPy's headers"},
                      theirs = {.name = "NVRTC, an empty source"};
    for (int turn = 0; turn < 31; turn++) {
        stop_daemon();
        child_time_once(HOST("plain"), "library", &plain);
        stop_daemon();
        child_time_once(HOST("cupy"), "library", &cupy);
        child_time_once(HOST("plain"), "empty", &theirs);
    }
    print_work("first hit, no daemon running",
               faster(median_ns(&theirs) / median_ns(&plain), "NVRTC's first compile", 1));
    print_side(&plain);
    print_work("", faster(median_ns(&theirs) / median_ns(&cupy), "NVRTC's first compile", 1));
    print_side(&cupy);
    print_side(&theirs);
}

static void measure_preloading(void) {
    struct bench_side with = {.name = "with the drop-in"}, without = {.name = "without"};
    char path[PATH_MAX];
    require(install_find("lib/kiln/" DROPIN_NAME, path), "the drop-in is missing");
    for (int turn = 0; turn < 500; turn++) {
        setenv("LD_PRELOAD", path, 1);
        time_command(ARGV("/bin/true"), &with);
        unsetenv("LD_PRELOAD");
        time_command(ARGV("/bin/true"), &without);
    }
    print_work("running /bin/true", "");
    print_side(&with);
    print_side(&without);
}

void measure_starts(void) {
    struct bench_kernel plain = kernel_named("plain"), cupy = kernel_named("cupy");
    make_cached(&plain);
    make_cached(&cupy);
    measure_new_process();
    measure_no_daemon();
    measure_preloading();
}
