/* What is compiled, and timing one compile of it. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "client/cli/equivalence/equivalence.h"
#include "client/lib/result.h"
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

#define LARGE_HEADER_COUNT 1186
#define LARGE_TOTAL_SIZE 60000000
#define LARGE_INCLUDED_EVERY 100

/* The numbers are pseudo-random, so that no two headers are alike. */
static const char *large_header_text(size_t header) {
    struct buffer text = BUFFER_UP_TO(MIB);
    uint32_t value = (uint32_t)header;
    for (int entry = 0; text.size < LARGE_TOTAL_SIZE / LARGE_HEADER_COUNT; entry++) {
        value = value * 1664525 + 1013904223;
        text_append(&text, "#define TABLE_%zu_ENTRY_%d make_entry(%d, %uU)\n", header, entry, entry,
                    value);
    }
    return buffer_string(&text);
}

static void use_large_headers(kiln_source *source) {
    static kiln_header headers[LARGE_HEADER_COUNT];
    struct buffer text = BUFFER_UP_TO(MIB);
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        headers[i].name = must(strdup(format("tables/%zu.h", i)));
        headers[i].text = large_header_text(i);
        if (i % LARGE_INCLUDED_EVERY == 0) text_append(&text, "#include <%s>\n", headers[i].name);
    }
    buffer_append_string(&text, source->text);
    source->text = buffer_string(&text);
    source->headers = headers;
    source->header_count = COUNT_OF(headers);
    source->flags = KILN_NO_TOOLKIT_HEADERS | KILN_NO_STD_HEADERS;
}

struct bench_kernel kernel_named(const char *name) {
    struct bench_kernel kernel = {.source = KILN_SOURCE_INIT};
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
        if (text_equals(name, "large")) use_large_headers(&kernel.source);
    }
    return kernel;
}

static kiln_result *compile(const struct bench_kernel *kernel) {
    kiln_result *result;
    kiln_error err;
    kiln_status status = kiln_compile(&kernel->source, &kernel->expression,
                                      kernel->expression != NULL, &result, &err);
    require(status == (kernel->fails ? KILN_ECOMPILE : KILN_OK),
            status ? err.text : "a wrong source compiled");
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

/* In the sense of `kiln verify --recompile`: a precompiled header may reorder the code's globals.
 */
static void require_same(const kiln_result *ours, const struct direct_result *direct) {
    struct list_builder lowered = LIST_BUILDER_UP_TO(MIB);
    if (direct->lowered[0]) list_add(&lowered, direct->lowered[0]);
    struct outputs theirs = {
        .status = (uint32_t)direct->status, .log = direct->log, .lowered = list_built(&lowered)};
    for (int kind = 0; kind < CODE_KIND_COUNT; kind++)
        theirs.code[kind] =
            (struct slice){(uint8_t *)direct->code[kind].at, direct->code[kind].size};
    const char *part;
    require(equivalence_of(&ours->outputs, &theirs, &part) <= EQUIVALENCE_EQUIVALENT,
            format("Kiln and NVRTC differ in the %s", part));
    list_builder_free(&lowered);
}

void time_nvrtc(const struct bench_kernel *kernel, const kiln_result *ours,
                struct bench_side *side) {
    kiln_source source = kernel->source;
    struct error err;
    const struct toolkit *chosen = toolkit_find(source.nvrtc, &err);
    require(chosen, err.text);
    struct list_builder list = LIST_BUILDER_UP_TO(MIB);
    for (size_t i = 0; i < source.option_count; i++) list_add(&list, source.options[i]);
    if (!(source.flags & KILN_NO_TOOLKIT_HEADERS))
        list_add_all(&list, list_built(&chosen->include_options));
    const char **options = must(list_to_array(list_built(&list)));
    source.options = options;
    source.option_count = list.count;
    int64_t start_ns = clock_monotonic_ns();
    struct direct_result result = direct_compile(chosen->nvrtc.library, &source,
                                                 &kernel->expression, kernel->expression != NULL);
    add_sample_since(side, start_ns);
    require(result.status == (kernel->fails ? NVRTC_BAD_SOURCE : NVRTC_OK), result.log);
    if (ours) require_same(ours, &result);
    direct_free(&result);
    free(options);
    list_builder_free(&list);
}

void load_own_nvrtc(const char *library) {
    struct bench_kernel kernel = kernel_named("plain");
    kernel.source.nvrtc = library;
    time_nvrtc(&kernel, NULL, NULL);
}
