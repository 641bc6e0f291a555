/* A run after a header edit, with compiling ahead and without. */
#include <stdlib.h>
#include <unistd.h>

#include "base/fs.h"
#include "tests/bench/bench.h"

#define KERNELS 12
#define TURNS 7

/* Nearly all of its compile is the optimiser's and the assembler's, so a PCH saves nothing. */
#define KERNEL                                                               \
    "#include \"common.h\"\n"                                                \
    "__global__ void k(float *x) {\n"                                        \
    "    float sum = %d;\n"                                                  \
    "#pragma unroll\n"                                                       \
    "    for (int i = 0; i < 48; i++) sum = sinf(sum * x[i] + SCALE * i);\n" \
    "    *x = sum;\n"                                                        \
    "}\n"

static void edit_header(void) {
    static int edits;
    struct error err;
    const char *text = format("#define SCALE %d\n", ++edits);
    require(file_replace("common.h", slice_of_text(text), &err), err.text);
}

/* The first kernel is always the same, and the numbers of the others start from `second`. */
static _Noreturn void compile_kernels(int second) {
    for (int i = 0; i < KERNELS; i++) {
        kiln_source source = KILN_SOURCE_INIT;
        source.arch = "sm_90";
        source.text = format(KERNEL, i ? second + i : 0);
        kiln_result *result;
        if (kiln_compile(&source, NULL, 0, &result, NULL) != KILN_OK) _exit(EXIT_FAILURE);
    }
    _exit(EXIT_SUCCESS);
}

static void time_run(bool compiles_ahead, int second, struct bench_side *side) {
    edit_header();
    setenv("KILN_COMPILE_AHEAD", compiles_ahead ? "1" : "0", 1);
    int64_t start_ns = clock_monotonic_ns();
    pid_t child = fork();
    if (child == 0) compile_kernels(second);
    require(child > 0 && process_finish(child, NO_DEADLINE) == 0, "a run failed");
    add_sample_since(side, start_ns);
}

static void measure_right_guesses(void) {
    struct bench_side on = {.name = "compiling ahead"}, off = {.name = "KILN_COMPILE_AHEAD=0"};
    time_run(true, 0, NULL);
    for (int turn = 0; turn < TURNS; turn++) {
        time_run(true, 0, &on);
        time_run(false, 0, &off);
    }
    require(daemon_stat("ahead_used") && !daemon_stat("ahead_wasted"), "a guess was wrong");
    print_work("12 CPU-bound kernels after an edit",
               faster(median_ns(&off) / median_ns(&on), off.name, 1.6));
    print_side(&on);
    print_side(&off);
}

static void measure_wrong_guesses(void) {
    struct bench_side on = {.name = "compiling ahead"}, off = {.name = "KILN_COMPILE_AHEAD=0"};
    uint64_t used = daemon_stat("ahead_used");
    for (int turn = 1; turn <= TURNS; turn++) {
        time_run(true, 200 * turn, &on);
        time_run(false, 200 * turn + 100, &off);
    }
    uint64_t wasted = daemon_stat("ahead_wasted");
    require(daemon_stat("ahead_used") == used && wasted >= TURNS,
            "a guess was right, or none made");
    print_work("the same, with every guess wrong",
               at_most(median_ns(&on) / median_ns(&off), off.name, 1.05));
    print_side(&on);
    print_side(&off);
    print_fact("compiles wasted in such a run", format("%.1f", (double)wasted / TURNS));
}

void measure_ahead(void) {
    measure_right_guesses();
    measure_wrong_guesses();
}
