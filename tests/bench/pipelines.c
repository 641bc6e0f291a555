/* Whole processes of Python programs that compile to LTO IR with NVRTC, and link with nvJitLink. */
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "tests/bench/bench.h"

#define SCRIPT(name) (TEST_SOURCE "/tests/clients/" name)
#define NO_KILN "a run without Kiln"

struct pipeline {
    const char *work, *script, *argument; /* the argument may be NULL */
    double second_run_target;
    int turns;
};

/* Each run has a new working directory, which is also where a client would keep its own cache.
 * Returns the script's digests of the linked code, which are valid until the next run. */
static const char *time_run(const struct pipeline *pipeline, bool with_kiln,
                            struct bench_side *side) {
    char dir[PATH_MAX];
    text_format(dir, sizeof dir, "%s/run-XXXXXX", getenv("PWD"));
    require(mkdtemp(dir), "cannot make a folder");
    struct list_builder words = LIST_BUILDER_UP_TO(MIB);
    list_add(&words, "/usr/bin/env");
    list_add(&words, format("--chdir=%s", dir));
    /* An ordinary installation has its bytecode, without which the imports take seconds longer. */
    list_add(&words, "--unset=PYTHONDONTWRITEBYTECODE");
    list_add(&words, format("PWD=%s", dir));
    list_add(&words, format("XDG_CACHE_HOME=%s", dir));
    list_add(&words, "LD_LIBRARY_PATH=" TEST_BUILD "/tests/no-gpu");
    if (with_kiln) {
        list_add(&words, KILN);
        list_add(&words, "run");
    }
    list_add(&words, CORE_PYTHON);
    list_add(&words, pipeline->script);
    if (pipeline->argument) list_add(&words, pipeline->argument);
    const char **argv = must(list_to_array(list_built(&words)));
    const char *digests = time_command(argv, side);
    free(argv);
    list_builder_free(&words);
    return digests;
}

static void measure_pipeline(const struct pipeline *pipeline) {
    struct bench_side first = {.name = "Kiln, from no daemon"}, second = {.name = "Kiln"};
    struct bench_side plain = {.name = "without Kiln"};
    /* This run also writes the bytecode, and reads the libraries into the page cache. */
    char *digests = must(strdup(time_run(pipeline, false, NULL)));
    for (int turn = 0; turn < pipeline->turns; turn++) {
        start_cold();
        require(text_equals(time_run(pipeline, true, &first), digests), "Kiln linked other code");
        uint64_t misses = daemon_stat("misses"), hits = daemon_stat("hits");
        require(misses && !daemon_stat("bypasses"), "the first run did not fill the cache");
        time_run(pipeline, false, &plain);
        require(text_equals(time_run(pipeline, true, &second), digests), "a hit had other code");
        require(daemon_stat("hits") == 2 * hits + misses && daemon_stat("misses") == misses,
                "the second run did not hit");
    }
    free(digests);

    double plain_ns = median_ns(&plain);
    print_work(format("%s, first run", pipeline->work),
               faster(plain_ns / median_ns(&first), NO_KILN, 1));
    print_side(&first);
    print_work("a second run, from another directory",
               faster(plain_ns / median_ns(&second), NO_KILN, pipeline->second_run_target));
    print_side(&second);
    print_side(&plain);
}

void measure_pipelines(void) {
    static const struct pipeline pipelines[] = {
        {"cuda.compute's five algorithms", SCRIPT("cuda_compute.py"), NULL, 8, 3},
        {"cuda.core's three links", SCRIPT("core_linker.py"), NULL, 6, 5},
        {"nvmath-python's FFT", SCRIPT("nvmath_device.py"), "fft", 3.5, 5},
    };
    for (size_t i = 0; i < COUNT_OF(pipelines); i++) measure_pipeline(&pipelines[i]);
}

void measure_gemm(void) {
    measure_pipeline(
        &(struct pipeline){"nvmath-python's GEMM", SCRIPT("nvmath_device.py"), "gemm", 10, 1});
}
