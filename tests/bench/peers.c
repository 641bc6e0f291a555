/* Hits, against other caches' hits. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/process.h"
#include "tests/bench/bench.h"

/* Both sides are timed in one Python process, which runs under `kiln run`. */
static void measure_python(const char *work, const char *python, const char *mode, const char *peer,
                           int count, double target) {
    struct bench_side ours = {.name = "Kiln's drop-in"}, theirs = {.name = peer};
    struct timed_child child =
        child_start(ARGV(KILN, "run", "--keep-client-caches", python, PEERS, mode));
    child_time(&child, "kiln", count, NULL);
    uint64_t hits = daemon_stat("hits");
    for (int turn = 0; turn < 30; turn++) {
        child_time(&child, "kiln", count, &ours);
        child_time(&child, "own", count, &theirs);
    }
    require(daemon_stat("hits") == hits + 30 * (uint64_t)count, "a side did not hit its own cache");
    child_finish(&child);
    print_work(work, faster(median_ns(&theirs) / median_ns(&ours), peer, target));
    print_side(&ours);
    print_side(&theirs);
}

static bool runs(const char *const argv[]) {
    struct process_output output;
    bool ran = process_run(argv, 60000, CAPTURE_ALL, &output, &(struct error){0}) && !output.status;
    process_output_free(&output);
    return ran;
}

static void measure_ccache(void) {
    struct bench_side ours = {.name = "kiln compile"}, theirs = {.name = "ccache nvcc -c -cubin"};
    const char *source = TEST_SOURCE "/client/examples/kernels/block_sum.cu";
    char nvcc[PATH_MAX];
    if (!path_beside(toolkit->nvrtc.library, "../bin/nvcc", nvcc) || access(nvcc, X_OK) < 0)
        text_format(nvcc, sizeof nvcc, "nvcc");
    const char *const *ccache =
        ARGV("ccache", nvcc, "-c", "-cubin", "-arch=sm_90", source, "-o", "a.cubin");
    const char *const *kiln = ARGV(KILN, "compile", source, "--arch", "sm_90", "-o", "b.cubin");
    setenv("CCACHE_DIR", format("%s/ccache", getenv("PWD")), 1);
    if (!runs(ccache)) {
        print_fact("hit from a shell, CUB", "not measured: ccache and nvcc are needed");
        return;
    }
    time_command(kiln, NULL);
    for (int turn = 0; turn < 101; turn++) {
        require(strstr(time_command(kiln, &ours), ", hit\n"), "`kiln compile` did not hit");
        time_command(ccache, &theirs);
    }
    require(strstr(time_command(ARGV("ccache", "--print-stats"), NULL), "direct_cache_hit\t101\n"),
            "ccache did not hit");
    print_work("hit from a shell, CUB",
               faster(median_ns(&theirs) / median_ns(&ours), "a ccache hit", 0));
    print_side(&ours);
    print_side(&theirs);
}

void measure_peers(void) {
    measure_python("hit on 11 of CuPy's kernels", CUPY_PYTHON, "cupy", "CuPy's disk cache", 33, 1);
    measure_python("hit in cuda.core, no headers", CORE_PYTHON, "core", "cuda.core's file cache",
                   50, 0);
    measure_ccache();
}
