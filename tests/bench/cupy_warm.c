/* CuPy's 66 kernels as hits in Kiln, against hits in CuPy's own disk cache. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fs.h"
#include "tests/bench/bench.h"

#define SLOW_FS (TEST_BUILD "/tests/fakes/slow-fs")
#define WORKLOAD CUPY_WORKLOAD("66")
#define UNDER_KILN ARGV(KILN, "run", WORKLOAD)
#define WITH_OWN_CACHE(dir) ARGV(WORKLOAD, "--cupy-cache", dir)
#define OWN_CACHE "CuPy's disk cache"

static void time_hits(struct bench_side *side) {
    time_workload(UNDER_KILN, side, NULL);
    require(daemon_stat("hits") && !daemon_stat("compiles"), "a later run did not hit");
}

static void measure_local_disk(void) {
    struct bench_side ours = {.name = "Kiln"}, restarted = {.name = "Kiln, from no daemon"},
                      theirs = {.name = OWN_CACHE};
    time_workload(UNDER_KILN, NULL, NULL);
    time_workload(WITH_OWN_CACHE("local-cache"), NULL, NULL);
    for (int turn = 0; turn < 21; turn++) {
        stop_daemon();
        time_hits(&restarted);
        time_hits(&ours);
        time_workload(WITH_OWN_CACHE("local-cache"), &theirs, NULL);
    }
    print_work("CuPy's 66 kernels, warm",
               faster(median_ns(&theirs) / median_ns(&ours), OWN_CACHE, 1.3));
    print_side(&ours);
    print_work("", at_most(median_ns(&restarted) / median_ns(&theirs), OWN_CACHE, 1.3));
    print_side(&restarted);
    print_side(&theirs);
}

static void mount_slowly(const char *source, const char *target, const char *delay_us) {
    require(dir_make(target, &(struct error){0}), "cannot make a folder");
    time_command(ARGV(SLOW_FS, source, target, delay_us, "calls"), NULL);
}

static uint64_t calls_so_far(void) {
    uint64_t calls;
    int fd = open("calls", O_RDONLY | O_CLOEXEC);
    require(read(fd, &calls, sizeof calls) == sizeof calls, "the mount counts no calls");
    close(fd);
    return calls;
}

/* The environment's packages and CuPy's cache are on the mount, and Kiln's store is local, as it is
 * under a network home. The caches are filled through a mount with no delay. */
static void measure_slow_mount(void) {
    struct bench_side ours = {.name = "Kiln"}, theirs = {.name = OWN_CACHE};
    uint64_t our_calls = 0, their_calls = 0, turns = 7;
    setenv("PYTHONPATH", format("%s/server/site-packages", getenv("PWD")), 1);
    mount_slowly(cupy_packages(), "server/site-packages", "0");
    time_workload(UNDER_KILN, NULL, NULL);
    time_workload(WITH_OWN_CACHE("served-cache"), NULL, NULL);
    time_command(ARGV("umount", "server/site-packages"), NULL);
    mount_slowly(cupy_packages(), "server/site-packages", "500");
    mount_slowly("served-cache", "server/cache", "500");
    stop_daemon();
    time_hits(NULL);
    for (uint64_t turn = 0; turn < turns; turn++) {
        uint64_t before = calls_so_far();
        time_hits(&ours);
        uint64_t between = calls_so_far();
        time_workload(WITH_OWN_CACHE("server/cache"), &theirs, NULL);
        our_calls += between - before;
        their_calls += calls_so_far() - between;
    }
    time_command(ARGV("umount", "server/site-packages", "server/cache"), NULL);
    unsetenv("PYTHONPATH");
    print_work("the same, 0.5 ms from a file server",
               at_most(median_ns(&ours) / median_ns(&theirs), OWN_CACHE, 2));
    print_side(&ours);
    print_side(&theirs);
    double ratio = (double)our_calls / (double)their_calls;
    print_fact("the process's calls to that server",
               format("%" PRIu64 ", %.2fx the %" PRIu64 " with " OWN_CACHE "; at most 2x: %s",
                      our_calls / turns, ratio, their_calls / turns, verdict(ratio <= 2)));
}

void measure_cupy_warm(void) {
    measure_local_disk();
    if (geteuid() == 0 && access("/dev/fuse", R_OK | W_OK) == 0)
        measure_slow_mount();
    else
        print_fact("the same, from a file server", "not measured: root and FUSE are needed");
}
