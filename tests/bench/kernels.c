/* What is compiled, and timing one compile of it. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "tests/bench/bench.h"
#include "tests/support/direct_nvrtc.h"

static const char plain_text[] =
    "template <typename T, int Unroll> __global__ void axpy(int n, T a, const T *x, T *y) {\n"
    "    int first = (blockIdx.x * blockDim.x + threadIdx.x) * Unroll;\n"
    "    for (int i = first; i < first + Unroll; i++)\n"
    "        if (i < n) y[i] = a * x[i] + y[i];\n"
    "}\n";

static char *read_whole_file(const char *path) {
    struct buffer text = BUFFER_UP_TO(MIB);
    struct error err;
    require(file_read(path, &text, &err), err.text);
    return (char *)buffer_string(&text);
}

/* The source and options are those that CuPy itself gives NVRTC. */
static void use_cupy_source(kiln_source *source) {
    static const char *options[32];
    if (access("cupy.cu", F_OK) < 0) time_command(ARGV(CUPY_PYTHON, PEERS, "dump"), NULL);
    source->text = read_whole_file("cupy.cu");
    source->arch = NULL;
    source->flags = KILN_NO_TOOLKIT_HEADERS | KILN_NO_STD_HEADERS;
    source->options = options;
    for (char *rest = read_whole_file("cupy.options");
         rest && source->option_count < COUNT_OF(options);)
        options[source->option_count++] = strsep(&rest, "\n");
}

struct bench_kernel kernel_named(const char *name) {
    struct bench_kernel kernel = {KILN_SOURCE_INIT, NULL};
    kernel.source.name = "bench.cu";
    kernel.source.arch = "sm_90";
    if (text_equals(name, "cupy")) {
        use_cupy_source(&kernel.source);
    } else if (text_equals(name, "cub")) {
        kernel.source.text = read_whole_file(TEST_SOURCE "/client/examples/kernels/block_sum.cu");
        kernel.expression = "block_sum<int, 32>";
    } else {
        kernel.source.text = plain_text;
        kernel.expression = "axpy<float, 4>";
    }
    return kernel;
}

static kiln_result *compile(const struct bench_kernel *kernel) {
    kiln_result *result;
    kiln_error err;
    kiln_status status = kiln_compile(&kernel->source, &kernel->expression,
                                      kernel->expression != NULL, &result, &err);
    require(status == KILN_OK, err.text);
    return result;
}

kiln_result *time_result(const struct bench_kernel *kernel, kiln_outcome outcome,
                         struct bench_side *side) {
    int64_t start_ns = clock_monotonic_ns();
    kiln_result *result = compile(kernel);
    add_sample_since(side, start_ns);
    require(kiln_result_outcome(result) == outcome,
            format("a request was not a %s: %s", kiln_outcome_name(outcome),
                   kiln_result_reason(result)));
    return result;
}

void time_kiln(const struct bench_kernel *kernel, kiln_outcome outcome, struct bench_side *side) {
    kiln_result_free(time_result(kernel, outcome, side));
}

void make_cached(const struct bench_kernel *kernel) {
    kiln_result_free(compile(kernel));
}

void time_nvrtc(const struct bench_kernel *kernel, const char *option, struct bench_side *side) {
    kiln_source source = kernel->source;
    struct list_builder list = LIST_BUILDER_UP_TO(MIB);
    for (size_t i = 0; i < source.option_count; i++) list_add(&list, source.options[i]);
    if (option) list_add(&list, option);
    if (!(source.flags & KILN_NO_TOOLKIT_HEADERS))
        list_add_all(&list, list_built(&toolkit->include_options));
    const char **options = must(list_to_array(list_built(&list)));
    source.options = options;
    source.option_count = list.count;
    int64_t start_ns = clock_monotonic_ns();
    struct direct_result result = direct_compile(toolkit->nvrtc.library, &source,
                                                 &kernel->expression, kernel->expression != NULL);
    add_sample_since(side, start_ns);
    require(result.status == 0, result.log);
    direct_free(&result);
    free(options);
    list_builder_free(&list);
}
