/* Misses in the shapes that programs give one kernel after another, against NVRTC in this process.
 */
#include <stdlib.h>
#include <string.h>

#include "base/fs.h"
#include "tests/bench/bench.h"

/* The target of every miss that has no higher one. */
#define NO_SLOWER 0.9

#define HEAVY "#include <cuda_fp16.h>\n#include <cub/block/block_reduce.cuh>\n"
#define BODY(threads, result)                                                                  \
    "(const __half *in, float *peaks) {\n"                                                     \
    "    typedef cub::BlockReduce<float, " threads "> Block;\n"                                \
    "    __shared__ typename Block::TempStorage storage;\n"                                    \
    "    float mine = in[blockIdx.x * " threads " + threadIdx.x];\n"                           \
    "    float peak = Block(storage).Reduce(mine, [](float a, float b) { return fmaxf(a, b); " \
    "});\n"                                                                                    \
    "    if (!threadIdx.x) peaks[blockIdx.x] = " result ";\n"                                  \
    "}\n"
#define KERNEL(threads) "extern \"C\" __global__ void block_peak" BODY(threads, "peak")
#define MISSPELT "extern \"C\" __global__ void block_peak" BODY("@", "peek")

static const kiln_header files[] = {
    {"library.cuh", HEAVY "__device__ int calls;\n"
                          "template <int N> __global__ void block_peak" BODY("N", "peak")},
    {"warns.cuh", HEAVY "inline __device__ void careless() { float never_read; }\n"}};

/* In a shape's texts, @ stands for the variant's number of threads and $ for its type. */
static const char *const types[] = {"int", "double", "short", "float", "long"};

struct shape {
    const char *name, *text;
    double target; /* from the second variant on, or the third if it is quick */
    const char *option, *expression;
    kiln_header header;
    bool header_is_standard; /* Kiln has its own, so only NVRTC gets it */
    bool fails;
    bool has_own_pch;
    bool follows_a_kernel; /* with the same headers, so every variant is a later one */
    bool restarts_daemon;
    bool is_quick; /* it has many variants, and its first compile is measured apart */
};

static const struct shape shapes[] = {
    {"option-sweep", HEAVY KERNEL("THREADS"), 5, .option = "-DTHREADS=@"},
    {"define-before", "#define THREADS @\n" HEAVY KERNEL("THREADS"), .target = 5},
    {"define-after", HEAVY "#define THREADS @\n" KERNEL("THREADS"), .target = 5},
    {"include-only", "#include \"library.cuh\"\n", 5, .expression = "block_peak<@>"},
    {"header-warns", "#include \"warns.cuh\"\n" KERNEL("@"), .target = 5},
    {"operator-header", HEAVY "#include <tuning.h>\n" KERNEL("THREADS"), 5,
     .header = {"tuning.h", "#define THREADS @\n"}},
    {"typedef-first", "typedef $ element_t;\n" HEAVY KERNEL("@"), .target = 5},
    {"code-between", "#include <cuda/std/cstdint>\nusing cuda::std::int16_t;\n" HEAVY KERNEL("@"),
     .target = 5},
    {"line-markers", HEAVY "# 12 \"model.py\"\n" KERNEL("@"), .target = 5},
    {"new-daemon", HEAVY KERNEL("@"), 5, .follows_a_kernel = true, .restarts_daemon = true},
    {"new-options", HEAVY KERNEL("@"), NO_SLOWER, .option = "-Iother@", .follows_a_kernel = true},
    {"no-headers", "extern \"C\" __global__ void shift(int *p) { p[threadIdx.x] += @; }\n", 1.25,
     .is_quick = true},
    {"typo", HEAVY MISSPELT, NO_SLOWER, .fails = true},
    {"later-typo", HEAVY MISSPELT, NO_SLOWER, .fails = true, .follows_a_kernel = true},
    {"late-std-header", HEAVY "#include <cstdint>\nusing count_t = std::uint32_t;\n" KERNEL("@"),
     NO_SLOWER,
     .header = {"cstdint",
                "#include <cuda/std/cstdint>\nnamespace std { using cuda::std::uint32_t; }\n"},
     .header_is_standard = true},
    {"own-pch", HEAVY KERNEL("@"), 1, .option = "--pch", .has_own_pch = true},
};

enum stage { FIRST, SECOND, LATER, STAGE_COUNT };

struct shape_sides {
    struct bench_side ours[STAGE_COUNT], theirs[STAGE_COUNT];
};

static const char *fill_in(const char *pattern, int variant, struct buffer *out) {
    if (!pattern) return NULL;
    *out = BUFFER_UP_TO(MIB);
    for (; *pattern; pattern++) {
        if (*pattern == '@')
            text_append(out, "%d", 32 * (variant + 1));
        else if (*pattern == '$')
            buffer_append_string(out, types[(size_t)variant % COUNT_OF(types)]);
        else
            buffer_append(out, pattern, 1);
    }
    return buffer_string(out);
}

/* `theirs` is NULL to leave NVRTC out. */
static void time_variant(const struct shape *shape, int variant, struct bench_side *ours,
                         struct bench_side *theirs) {
    struct buffer texts[4] = {0};
    struct bench_kernel kernel = kernel_named("plain");
    const char *options[] = {"-I.", fill_in(shape->option, variant, &texts[0]),
                             "--pch-messages=false"};
    kiln_header header = {shape->header.name, fill_in(shape->header.text, variant, &texts[1])};
    kernel.source.text = fill_in(shape->text, variant, &texts[2]);
    kernel.expression = fill_in(shape->expression, variant, &texts[3]);
    kernel.fails = shape->fails;
    kernel.source.options = options;
    kernel.source.option_count = 1U + (shape->option != NULL) + shape->has_own_pch;
    kernel.source.headers = &header;
    kernel.source.header_count = header.name && !shape->header_is_standard;
    if (shape->restarts_daemon) stop_daemon();
    kiln_result *result = time_result(&kernel, KILN_MISS, ours);
    kernel.source.header_count = header.name != NULL;
    if (theirs) time_nvrtc(&kernel, result, theirs);
    kiln_result_free(result);
    for (size_t i = 0; i < COUNT_OF(texts); i++) buffer_free(&texts[i]);
}

/* Without --pch, NVRTC takes as long for every variant, so it compiles only three of them. */
static void time_variants(const struct shape *shape, struct shape_sides *sides) {
    int count = shape->is_quick ? 32 : shape->restarts_daemon ? 13 : 5;
    for (int variant = shape->follows_a_kernel ? LATER : FIRST; variant < count; variant++) {
        enum stage stage = variant < LATER ? (enum stage)variant : LATER;
        struct bench_side *theirs = &sides->theirs[shape->has_own_pch ? stage : LATER];
        bool is_compared =
            variant % 2 == 0 || shape->is_quick || shape->has_own_pch || shape->follows_a_kernel;
        time_variant(shape, variant, &sides->ours[stage], is_compared ? theirs : NULL);
    }
}

static void print_stage(const struct shape *shape, enum stage stage, struct shape_sides *sides) {
    static const char *const names[] = {"first variant", "second variant", "later variants"};
    struct bench_side *ours = &sides->ours[stage],
                      *theirs = &sides->theirs[shape->has_own_pch ? stage : LATER];
    bool is_early = stage == FIRST || (stage == SECOND && shape->is_quick);
    double target = is_early && !shape->has_own_pch ? NO_SLOWER : shape->target;
    ours->name = "Kiln";
    theirs->name = shape->has_own_pch ? "NVRTC with --pch" : "NVRTC";
    print_work(format("%s, %s", shape->name, names[stage]),
               faster(median_ns(theirs) / median_ns(ours), theirs->name, target));
    print_side(ours);
    if (stage == LATER || shape->has_own_pch) print_side(theirs);
}

/* Starting up is most of such a compile, so here NVRTC starts anew too, in another process. */
static void measure_quick_first(const struct shape *shape) {
    struct bench_side ours = {.name = "Kiln"}, theirs = {.name = "NVRTC's first compile"};
    struct bench_kernel kernel = kernel_named("plain");
    for (int turn = 0; turn < 7; turn++) {
        start_cold();
        time_kiln(&kernel, KILN_MISS, &ours);
        child_time_once(ARGV(SELF, "--partner", "plain"), "calls", &theirs);
    }
    print_work(format("%s, first variant", shape->name),
               faster(median_ns(&theirs) / median_ns(&ours), theirs.name, NO_SLOWER));
    print_side(&ours);
    print_side(&theirs);
}

/* Adds the first variant and its baseline to `firsts`, since one sample says little. */
static void measure_shape(const struct shape *shape, struct shape_sides *firsts) {
    if (shape->has_own_pch && toolkit->nvrtc.major * 100 + toolkit->nvrtc.minor < 1208) {
        print_fact(shape->name, "not measured: it needs NVRTC 12.8");
        return;
    }
    struct shape_sides sides = {0};
    if (shape->is_quick) measure_quick_first(shape);
    start_cold();
    if (shape->follows_a_kernel)
        time_variant(&(struct shape){.text = HEAVY KERNEL("@")}, FIRST, NULL, NULL);
    time_variants(shape, &sides);
    bool pools_first = sides.ours[FIRST].ns.size && !shape->is_quick && !shape->has_own_pch;
    if (pools_first) {
        add_sample(&firsts->ours[FIRST], (int64_t)median_ns(&sides.ours[FIRST]));
        add_sample(&firsts->theirs[LATER], (int64_t)median_ns(&sides.theirs[LATER]));
    }
    if (!shape->has_own_pch) buffer_free(&sides.ours[FIRST].ns);
    for (enum stage stage = FIRST; stage < STAGE_COUNT; stage++)
        if (sides.ours[stage].ns.size) print_stage(shape, stage, &sides);
}

static const struct shape *shape_named(const char *name, size_t length) {
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        if (strlen(shapes[i].name) == length && text_after(name, shapes[i].name)) return &shapes[i];
    bench_fail(format("no shape is named %.*s; docs/internals/benchmarks.md lists them",
                      (int)length, name));
}

void measure_shapes(void) {
    struct error err;
    for (size_t i = 0; i < COUNT_OF(files); i++)
        require(file_replace(files[i].name, slice_of_text(files[i].text), &err), err.text);
    load_own_nvrtc(NULL);
    const char *names = getenv("SHAPES");
    struct shape_sides firsts = {0};
    if (!names) names = "";
    for (size_t i = 0; i < COUNT_OF(shapes) && !*names; i++) measure_shape(&shapes[i], &firsts);
    while (*(names += strspn(names, " "))) {
        size_t length = strcspn(names, " ");
        measure_shape(shape_named(names, length), &firsts);
        names += length;
    }
    if (!firsts.ours[FIRST].ns.size) return;
    print_stage(&(struct shape){.name = "all shapes"}, FIRST, &firsts);
    print_side(&firsts.theirs[LATER]);
}
