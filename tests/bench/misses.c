/* Misses, against NVRTC in this process. */
#include <dlfcn.h>
#include <stdlib.h>

#include "tests/bench/bench.h"

#define CUB_TURNS 11
#define BATCH_SIZE 16

/* Turn 0 loads NVRTC on both sides, and is not counted. */
static void measure_plain(const char *name, const char *work, int turns) {
    struct bench_side ours = {.name = "Kiln"}, theirs = {.name = "NVRTC"};
    struct bench_kernel kernel = kernel_named(name);
    const char *text = kernel.source.text;
    for (int turn = 0; turn <= turns; turn++) {
        struct buffer fresh = BUFFER_UP_TO(MIB);
        text_append(&fresh, "%s// %d\n", text, turn);
        kernel.source.text = buffer_string(&fresh);
        time_kiln(&kernel, KILN_MISS, turn ? &ours : NULL);
        time_nvrtc(&kernel, NULL, turn ? &theirs : NULL);
        buffer_free(&fresh);
    }
    print_work(work, at_most(median_ns(&ours) / median_ns(&theirs), theirs.name, 1.05));
    print_side(&ours);
    print_side(&theirs);
}

static void measure_cub(void) {
    struct bench_side again = {.name = "Kiln"}, unseen = {.name = "Kiln, new includes each time"};
    struct bench_side theirs = {.name = "NVRTC"};
    struct bench_kernel kernel = kernel_named("cub");
    const char *same_text = kernel.source.text;
    char expression[64], text[4096];
    time_kiln(&kernel, KILN_MISS, NULL);
    kernel.expression = expression;
    for (int turn = 1; turn <= CUB_TURNS; turn++) {
        text_format(expression, sizeof expression, "block_sum<float, %d>", 32 * turn);
        kernel.source.text = same_text;
        time_kiln(&kernel, KILN_MISS, &again);
        time_nvrtc(&kernel, NULL, &theirs);
        /* Other leading directives, which no worker has seen. */
        text_format(text, sizeof text, "#define TURN %d\n%s", turn, same_text);
        kernel.source.text = text;
        time_kiln(&kernel, KILN_MISS, &unseen);
    }
    double their_ns = median_ns(&theirs);
    print_work("miss, PCH off, CUB", at_most(median_ns(&again) / their_ns, theirs.name, 1.05));
    print_side(&again);
    print_work("", at_most(median_ns(&unseen) / their_ns, theirs.name, 1.05));
    print_side(&unseen);
    print_side(&theirs);
}

/* Turn 0 starts the workers, and is not counted. */
static void measure_batch(void) {
    struct bench_side together = {.name = "one batch"}, in_turn = {.name = "one at a time"};
    static char names[BATCH_SIZE][64];
    const char *expressions[BATCH_SIZE];
    kiln_request requests[BATCH_SIZE];
    kiln_result *results[BATCH_SIZE];
    struct bench_kernel kernel = kernel_named("plain");
    const char *plain = kernel.source.text;
    char text[1024];
    kernel.source.text = text;
    for (size_t i = 0; i < BATCH_SIZE; i++) {
        text_format(names[i], sizeof names[i], "axpy<double, %zu>", 8 + i);
        expressions[i] = names[i];
        requests[i] = (kiln_request){sizeof requests[i], .source = &kernel.source,
                                     .expressions = &expressions[i], .expression_count = 1};
    }
    for (int turn = 0; turn <= 9; turn++) {
        text_format(text, sizeof text, "%s// together %d\n", plain, turn);
        int64_t start_ns = clock_monotonic_ns();
        require(kiln_compile_batch(requests, BATCH_SIZE, results, NULL) == KILN_OK,
                "a batch failed");
        add_sample_since(turn ? &together : NULL, start_ns);
        for (size_t i = 0; i < BATCH_SIZE; i++) {
            require(kiln_result_outcome(results[i]) == KILN_MISS, "a batch was not cold");
            kiln_result_free(results[i]);
        }
        text_format(text, sizeof text, "%s// in turn %d\n", plain, turn);
        start_ns = clock_monotonic_ns();
        for (size_t i = 0; i < BATCH_SIZE; i++) {
            kernel.expression = expressions[i];
            time_kiln(&kernel, KILN_MISS, NULL);
        }
        add_sample_since(turn ? &in_turn : NULL, start_ns);
    }
    double cores = (double)min_u64(daemon_stat("max_workers"), BATCH_SIZE);
    print_work("16 cold kernels",
               faster(median_ns(&in_turn) / median_ns(&together), in_turn.name, 0.8 * cores));
    print_side(&together);
    print_side(&in_turn);
}

static const kiln_settings in_process = {sizeof in_process, .flags = KILN_ALWAYS_IN_PROCESS};

static void compare_in_process(const char *name, const char *work, int turns) {
    struct bench_side ours = {.name = "Kiln"}, theirs = {.name = "NVRTC"};
    struct bench_kernel kernel = kernel_named(name);
    kernel.source.settings = &in_process;
    for (int turn = 0; turn < turns; turn++) {
        kiln_result *result = time_result(&kernel, KILN_BYPASS, &ours);
        time_nvrtc(&kernel, result, &theirs);
        kiln_result_free(result);
    }
    print_work(work, at_most(median_ns(&ours) / median_ns(&theirs), theirs.name, 1.05));
    print_side(&ours);
    print_side(&theirs);
}

/* It works only with a driver, and has to be on when NVRTC first compiles. */
static void measure_nvrtcs_own_cache(void) {
    const char *work = "hit in NVRTC's own cache";
    if (toolkit->nvrtc.major * 100 + toolkit->nvrtc.minor < 1209 ||
        !dlopen("libcuda.so.1", RTLD_LAZY)) {
        print_fact(work, "not measured: it needs NVRTC 12.9 and a driver");
        return;
    }
    struct bench_side ours = {.name = "Kiln's drop-in"}, theirs = {.name = "NVRTC"};
    struct timed_child kiln = child_start(ARGV(KILN, "run", SELF, "--partner", "cupy"));
    struct timed_child nvrtc = child_start(ARGV(
        "env", "CUDA_CACHE_DISABLE=0", "CUDA_CACHE_PATH=nvrtc-cache", SELF, "--partner", "cupy"));
    for (int turn = 0; turn <= 20; turn++) {
        child_time(&kiln, "calls", 2, turn ? &ours : NULL);
        child_time(&nvrtc, "calls", 2, turn ? &theirs : NULL);
    }
    child_finish(&kiln);
    child_finish(&nvrtc);
    print_work(work, faster(median_ns(&theirs) / median_ns(&ours), "NVRTC's own cache", 0));
    print_side(&ours);
    print_side(&theirs);
}

void measure_misses(void) {
    setenv("KILN_PCH", "0", 1);
    measure_plain("plain", "miss, PCH off, no headers", 101);
    measure_plain("cupy", "miss, PCH off, CuPy's headers", 31);
    measure_cub();
    unsetenv("KILN_PCH");
    measure_batch();
    measure_nvrtcs_own_cache();
}

void measure_in_process(void) {
    struct bench_side ours = {.name = "Kiln"}, theirs = {.name = "NVRTC"};
    struct bench_kernel kernel = kernel_named("plain");
    kernel.source.settings = &in_process;
    time_kiln(&kernel, KILN_BYPASS, &ours);
    time_nvrtc(&kernel, NULL, &theirs);
    print_work("in process, the first compile",
               at_most(median_ns(&ours) / median_ns(&theirs), theirs.name, 1.05));
    print_side(&ours);
    print_side(&theirs);
    compare_in_process("plain", "in process, no headers", 101);
    compare_in_process("cub", "in process, CUB", CUB_TURNS);
}
