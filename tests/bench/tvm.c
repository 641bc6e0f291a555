/* Four kernels of the kind that TVM gives NVRTC. Declarations and conditional macros stand between
 * the includes, and ptxas reports on each kernel. */
#include <unistd.h>

#include "tests/bench/bench.h"

#define NVRTC_13_5 (TEST_SOURCE "/build/nvrtc/13.5/nvidia/cu13/lib/libnvrtc.so.13")
#define WORK "four kernels like TVM's, all caches cold"

static const char *const options[] = {"--device-as-default-execution-space",
                                      "--device-int128",
                                      "-D__NV_SILENCE_DEPRECATION_BEGIN=",
                                      "-D__NV_SILENCE_DEPRECATION_END=",
                                      "-U__CUDA_NO_HALF_OPERATORS__",
                                      "-U__CUDA_NO_HALF_CONVERSIONS__",
                                      "--use_fast_math",
                                      "--ptxas-options=-v",
                                      "--ptxas-options=--register-usage-level=10",
                                      "--ptxas-options=--warn-on-local-memory-usage"};

static void append_default(struct buffer *text, const char *macro, const char *value) {
    text_append(text, "#ifndef %s\n#define %s %s\n#endif\n", macro, macro, value);
}

static void write_source(int tile, struct buffer *text) {
    buffer_append_string(text, "#include <cuda/std/cstdint>\n");
    for (int bits = 8; bits <= 64; bits *= 2)
        text_append(text, "using cuda::std::int%d_t;\nusing cuda::std::uint%d_t;\n", bits, bits);
    buffer_append_string(text, "\n// Spellings of GCC's\n");
    append_default(text, "__volatile__", "volatile");
    append_default(text, "__asm__", "asm");
    buffer_append_string(text, "#include <cuda/std/limits>\n");
    append_default(text, "INFINITY", "cuda::std::numeric_limits<float>::infinity()");
    text_append(text,
                "#include <cuda_fp16.h>\n"
                "extern \"C\" __global__ void scale(const half *in, half *out) {\n"
                "    const int tile = %d;\n"
                "    for (int k = 0; k < tile; k++)\n"
                "        out[tile * threadIdx.x + k] *= hlog(in[k + threadIdx.x]);\n"
                "}\n",
                tile);
}

static void add_total(struct bench_side *total, struct bench_side *parts) {
    int64_t sum = 0;
    for (size_t at = 0; at < parts->ns.size; at += sizeof sum)
        sum += *(int64_t *)(parts->ns.at + at);
    add_sample(total, sum);
    buffer_free(&parts->ns);
}

static void take_turn(struct bench_side *ours, struct bench_side *theirs) {
    struct bench_side our_parts = {0}, their_parts = {0};
    struct bench_kernel kernel = kernel_named("plain");
    kernel.expression = NULL;
    kernel.source.nvrtc = NVRTC_13_5;
    kernel.source.options = options;
    kernel.source.option_count = COUNT_OF(options);
    start_cold();
    for (int tile = 2; tile <= 16; tile *= 2) {
        struct buffer text = BUFFER_UP_TO(MIB);
        write_source(tile, &text);
        kernel.source.text = buffer_string(&text);
        kiln_result *result = time_result(&kernel, KILN_MISS, &our_parts);
        time_nvrtc(&kernel, result, &their_parts);
        kiln_result_free(result);
        buffer_free(&text);
    }
    add_total(ours, &our_parts);
    add_total(theirs, &their_parts);
}

void measure_tvm(void) {
    struct bench_side ours = {.name = "Kiln"}, theirs = {.name = "NVRTC 13.5"};
    if (access(NVRTC_13_5, F_OK) < 0) {
        print_fact(WORK, "not measured: `make bench` fetches NVRTC 13.5");
        return;
    }
    load_own_nvrtc(NVRTC_13_5);
    for (int turn = 0; turn < 3; turn++) take_turn(&ours, &theirs);
    print_work(WORK, faster(median_ns(&theirs) / median_ns(&ours), theirs.name, 1.8));
    print_side(&ours);
    print_side(&theirs);
}
