/* The wheel's programs against the ordinary build's. Each has its own cache and daemon. */
#include "tests/bench/bench.h"

#define BASELINE "the ordinary build"
#define TARGET 1.1

static const struct {
    const char *name, *kiln;
} builds[] = {{"wheel", TEST_BUILD "/portable/tree/bin/kiln"}, {"ordinary", KILN}};

static void print_sides(const char *work, struct bench_side sides[2]) {
    print_work(work, at_most(median_ns(&sides[0]) / median_ns(&sides[1]), BASELINE, TARGET));
    for (size_t i = 0; i < COUNT_OF(builds); i++) {
        sides[i].name = builds[i].name;
        print_side(&sides[i]);
    }
}

static void measure_cold_kernels(void) {
    struct bench_side sides[2] = {0};
    for (size_t turn = 0; turn < 9 * COUNT_OF(builds); turn++) {
        size_t i = turn % COUNT_OF(builds);
        use_cache(builds[i].name);
        start_cold();
        time_workload(ARGV(builds[i].kiln, "run", CUPY_WORKLOAD("5")), &sides[i], NULL);
        require(daemon_stat("compiles") >= 5 && !daemon_stat("hits"), "the run was not cold");
    }
    print_sides("misses: CuPy's first 5 kernels", sides);
}

/* New processes take turns, since where the scheduler puts one changes its times for good. */
static void measure_hits_on(const char *kernel, const char *work) {
    struct bench_side sides[2] = {0};
    for (size_t turn = 0; turn < 20 * COUNT_OF(builds); turn++) {
        size_t i = turn % COUNT_OF(builds);
        use_cache(builds[i].name);
        struct timed_child child =
            child_start(ARGV(builds[i].kiln, "run", SELF, "--partner", kernel));
        child_time(&child, "calls", 5, NULL);
        uint64_t hits = daemon_stat("hits");
        child_time(&child, "calls", 100, &sides[i]);
        require(daemon_stat("hits") == hits + 100, "a request did not hit");
        child_finish(&child);
    }
    print_sides(work, sides);
}

void measure_wheel(void) {
    measure_cold_kernels();
    measure_hits_on("plain", "a hit without headers");
    measure_hits_on("cupy", "a hit on a CuPy kernel");
}
