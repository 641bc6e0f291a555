/* A daemon that takes turns with a peer, against one that has its store to itself. */
#include "tests/bench/bench.h"

#define KERNELS 20
#define TURNS 5

/* For the daemon to close the store, which follows the answer. */
#define REST_MS 20

struct store_sides {
    struct bench_side miss, store_hit, memory_hit;
};

static void time_kernels(int turn, kiln_outcome outcome, struct bench_side *side) {
    for (int i = 0; i < KERNELS; i++) {
        struct bench_kernel kernel = kernel_named("plain");
        const char *option = format("-DUNUSED=%d", 1000 + turn * KERNELS + i);
        kernel.source.options = &option;
        kernel.source.option_count = 1;
        clock_sleep_ms(REST_MS);
        time_kiln(&kernel, outcome, side);
    }
}

/* A hard limit makes another execution context, and so another daemon. */
static void start_daemons(bool has_peer) {
    stop_daemon();
    daemon_stat("pid");
    if (has_peer) time_command(ARGV("prlimit", "--cpu=100000", KILN, "stats"), NULL);
}

static void time_turn(int turn, bool has_peer, struct store_sides *sides) {
    use_cache(has_peer ? "turns-shared" : "turns-alone");
    start_daemons(has_peer);
    time_kernels(turn, KILN_MISS, &sides->miss);
    start_daemons(has_peer);
    time_kernels(turn, KILN_HIT, &sides->store_hit);
    time_kernels(turn, KILN_HIT, &sides->memory_hit);
    stop_daemon();
}

static void print_pair(const char *work, struct bench_side *shared, struct bench_side *alone) {
    shared->name = "with a peer";
    alone->name = "a lone daemon";
    print_work(work, at_most(median_ns(shared) / median_ns(alone), alone->name, 0));
    print_side(shared);
    print_side(alone);
}

void measure_turns(void) {
    struct store_sides shared = {0}, alone = {0};
    for (int turn = 0; turn < TURNS; turn++) {
        time_turn(turn, true, &shared);
        time_turn(turn, false, &alone);
    }
    print_pair("a miss without headers", &shared.miss, &alone.miss);
    print_pair("a hit from the store", &shared.store_hit, &alone.store_hit);
    print_pair("a hit from memory", &shared.memory_hit, &alone.memory_hit);
}
