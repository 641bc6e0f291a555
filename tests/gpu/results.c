/* Kernels' results against the CPU's. `make test-gpu` runs these on a real device. `make test` runs
 * them on the test driver, where they show that Kiln and the tests move the right bytes. */
#include <dlfcn.h>
#include <errno.h>
#include <float.h>
#include <sys/stat.h>

#include "client/examples/semiring.h"
#include "client/gpu/driver.h"
#include "tests/gpu/helpers.h"

#define EXAMPLE(name) TEST_SOURCE "/client/examples/kernels/" name

/* Small whole numbers, so that a float's sums are exact in any order. */
static float *some_floats(size_t count, uint64_t seed) {
    float *values = (float *)repeat('x', count * sizeof *values);
    for (size_t i = 0; i < count; i++) values[i] = (float)random_below(&seed, 100);
    return values;
}

TEST(saxpy) {
    enum { COUNT = 100003 };
    const float *x = some_floats(COUNT, 1), *y = some_floats(COUNT, 2);
    kiln_buffer xs = buffer_of(sizeof *x, COUNT, x), ys = buffer_of(sizeof *y, COUNT, y);
    kiln_kernel *kernel =
        kernel_in_text("template <class T> __global__ void axpy(int n, T a, const T *x, T *y) {\n"
                       "    int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
                       "    if (i < n) y[i] += a * x[i];\n"
                       "}\n",
                       "axpy<float>");
    int count = COUNT;
    float a = 3;
    for (int i = 0; i < 2; i++)
        OK(kiln_launch(kernel, row_of(COUNT, NULL),
                       ARGUMENTS(KILN_VALUE(count), KILN_VALUE(a), KILN_BUFFER(xs, KILN_READ),
                                 KILN_BUFFER(ys, KILN_READ_WRITE)),
                       &err));
    const float *got = on_host(ys, KILN_READ);
    for (size_t i = 0; i < COUNT; i++)
        if (got[i] != y[i] + 2 * a * x[i]) ck_abort_msg("y[%zu] is %g", i, got[i]);
}
END_TEST

TEST(a_reduction_by_cub) {
    enum { THREADS = 128, BLOCKS = 40 };
    static int values[BLOCKS][THREADS];
    uint64_t seed = 3;
    for (size_t i = 0; i < (size_t)BLOCKS * THREADS; i++)
        values[i / THREADS][i % THREADS] = (int)random_below(&seed, 2000) - 1000;
    kiln_buffer in = buffer_of(sizeof *values, BLOCKS, values),
                running = buffer_of(sizeof *values, BLOCKS, NULL), totals = words(BLOCKS);
    kiln_shape shape = {sizeof shape, .grid = {BLOCKS}, .block = {THREADS}};
    OK(kiln_launch(kernel_in_file(EXAMPLE("block_sum.cu"), "block_sum<int, 128>"), &shape,
                   ARGUMENTS(KILN_BUFFER(in, KILN_READ), KILN_BUFFER(running, KILN_WRITE),
                             KILN_BUFFER(totals, KILN_WRITE)),
                   &err));
    const int *sums = on_host(running, KILN_READ), *total = on_host(totals, KILN_READ);
    for (size_t block = 0; block < BLOCKS; block++) {
        int sum = 0;
        for (size_t i = 0; i < THREADS; i++) ck_assert_int_eq(*sums++, sum += values[block][i]);
        ck_assert_int_eq(total[block], sum);
    }
}
END_TEST

static kiln_source semiring_source(void) {
    static const kiln_header no_operators = {"operators.h", ""};
    return (kiln_source){sizeof(kiln_source), .name = "semiring.cu", .text = semiring_text,
                         .headers = &no_operators, .header_count = 1};
}

/* With `multiply` as the example's user_multiply. */
static kiln_kernel *linked_kernel(const char *name, const char *multiply) {
    int capability;
    OK(kiln_device_capability(KILN_CURRENT_DEVICE, &capability, &err));
    const char *arch = format("sm_%d", capability), *lto = "-dlto";
    kiln_source sources[] = {semiring_source(), {sizeof(kiln_source), .text = multiply}};
    kiln_result *parts[2], *whole;
    kiln_input inputs[2] = {{.name = "kernel"}, {.name = "operator"}};
    for (size_t i = 0; i < 2; i++) {
        sources[i].arch = arch;
        sources[i].options = &lto;
        sources[i].option_count = 1;
        OK(kiln_compile(&sources[i], &name, i == 0, &parts[i], &err));
        inputs[i].code = kiln_result_code(parts[i], KILN_LTOIR, &inputs[i].size);
    }
    kiln_linkage linkage = {sizeof linkage, .inputs = inputs, .input_count = 2, .arch = arch};
    OK(kiln_link(&linkage, &whole, &err));
    size_t size;
    const void *cubin = kiln_result_code(whole, KILN_CUBIN, &size);
    kiln_kernel *kernel;
    OK(kiln_kernel_from_code(cubin, size, kiln_result_lowered(parts[0], 0), &kernel, &err));
    for (size_t i = 0; i < 2; i++) kiln_result_free(parts[i]);
    kiln_result_free(whole);
    return kernel;
}

enum { PRODUCT, SHORTEST, LINKED, SEMIRINGS };

static float step(int semiring, float sum, float a, float b) {
    if (semiring == PRODUCT) return sum + a * b;
    if (semiring == SHORTEST) return sum < a + b ? sum : a + b;
    return sum + (a > b ? a : b);
}

TEST_EACH(the_semiring_example, SEMIRINGS) {
    enum { ROWS = 1000, LONGEST_ROW = 8 };
    static int64_t starts[ROWS + 1], columns[ROWS * LONGEST_ROW];
    uint64_t seed = 4;
    for (size_t i = 0; i < ROWS; i++) starts[i + 1] = starts[i] + random_below(&seed, LONGEST_ROW);
    size_t count = (size_t)starts[ROWS];
    for (size_t i = 0; i < count; i++) columns[i] = random_below(&seed, ROWS);
    const float *values = some_floats(count, 5), *x = some_floats(ROWS, 6);

    kiln_source source = semiring_source();
    kiln_kernel *kernel =
        _i == PRODUCT    ? kernel_of(&source, "mxv<float, plus, times>")
        : _i == SHORTEST ? kernel_of(&source, "mxv<float, minimum, plus>")
                         : linked_kernel("mxv<float, plus, linked>",
                                         "extern \"C\" __device__ float user_multiply(float a, "
                                         "float b) { return fmaxf(a, b); }");
    kiln_buffer in[] = {buffer_of(8, ROWS + 1, starts), buffer_of(8, count, columns),
                        buffer_of(4, count, values), buffer_of(4, ROWS, x)},
                y = buffer_of(4, ROWS, NULL);
    int64_t rows = ROWS;
    OK(kiln_launch(kernel, row_of(ROWS, NULL),
                   ARGUMENTS(KILN_VALUE(rows), KILN_BUFFER(in[0], KILN_READ),
                             KILN_BUFFER(in[1], KILN_READ), KILN_BUFFER(in[2], KILN_READ),
                             KILN_BUFFER(in[3], KILN_READ), KILN_BUFFER(y, KILN_WRITE)),
                   &err));
    const float *got = on_host(y, KILN_READ);
    for (size_t row = 0; row < ROWS; row++) {
        float sum = _i == SHORTEST ? FLT_MAX : 0;
        for (int64_t i = starts[row]; i < starts[row + 1]; i++)
            sum = step(_i, sum, values[i], x[columns[i]]);
        ck_assert_float_eq(got[row], sum);
    }
    if (_i == LINKED) kiln_kernel_free(kernel);
}
END_TEST

TEST(buffers_follow_their_work_through_streams_growth_and_devices) {
    struct error cause;
    cu_stream first, second;
    OK(kiln_device_select(0, &err));
    ck_assert(driver_open(&cause) && CU(&cause, cuStreamCreate, &first, STREAM_NON_BLOCKING) &&
              CU(&cause, cuStreamCreate, &second, STREAM_NON_BLOCKING));
    kiln_buffer sums = words(4), addends = buffer_of(4, 4, (unsigned[]){1, 2, 3, 4});
    kiln_buffer middle = view_of(sums, 1, 2);
    for (int i = 0; i < 100; i++) launch_add(addends, sums, i % 2 ? first : second);
    launch_fill(addends, 5, second);
    OK(kiln_buffer_grow(sums, 6, &err));
    int devices;
    OK(kiln_device_count(&devices, &err));
    OK(kiln_device_select(devices - 1, &err));
    launch_add(addends, middle, NULL);
    ck_assert_str_eq(words_in(sums), "100 205 305 400 0 0");
}
END_TEST

TEST(a_kernel_copies_a_file_through_host_calls) {
    enum { LANES = 200, SIZE = 700001 };
    char *original = (char *)repeat('x', SIZE);
    uint64_t seed = 7;
    for (size_t i = 0; i < SIZE; i++) original[i] = (char)(1 + random_below(&seed, 255));
    put_file("in/original", original);
    mkdir("out", 0700);

    kiln_offer offer = {sizeof offer,        .readable = ARGV("in"),
                        .readable_count = 1, .writable = ARGV("out"),
                        .writable_count = 1, .mailbox_count = 5};
    kiln_host *host;
    OK(kiln_host_create(&offer, &host, &err));
    kiln_buffer files = words(2), copied = buffer_of(sizeof(long long), LANES, NULL);
    kiln_shape shape = {sizeof shape, .grid = {1}, .block = {1}};
    OK(kiln_launch(kernel_in_file(CALLERS, "open_pair"), &shape,
                   ARGUMENTS(KILN_HOST(host), KILN_BUFFER(files, KILN_WRITE)), &err));
    unsigned lanes = LANES;
    shape = (kiln_shape){sizeof shape, .grid = {4}, .block = {LANES / 4}};
    OK(kiln_launch(kernel_in_file(CALLERS, "copy_file_in_stripes"), &shape,
                   ARGUMENTS(KILN_HOST(host), KILN_BUFFER(files, KILN_READ), KILN_VALUE(lanes),
                             KILN_BUFFER(copied, KILN_WRITE)),
                   &err));
    kiln_host_free(host); /* it serves the kernels to their end */

    const long long *counts = on_host(copied, KILN_READ);
    long long total = 0;
    for (size_t i = 0; i < LANES; i++) total += counts[i];
    ck_assert_int_eq(total, SIZE);
    ck_assert(text_equals(get_file("out/copy"), original));
}
END_TEST

static int64_t square(void *calls, void *data, size_t size) {
    long long **number = data;
    ++*(int *)calls;
    **number *= **number;
    return size == sizeof *number ? 0 : -1;
}

TEST(kernels_call_a_function_with_memory_that_both_see) {
    enum { LANES = 512 };
    int calls = 0;
    kiln_offer offer = {sizeof offer, .functions = &(kiln_function){"square", square, &calls},
                        .function_count = 1};
    kiln_host *host;
    OK(kiln_host_create(&offer, &host, &err));
    kiln_buffer squares = buffer_of(sizeof(long long), LANES, NULL);
    kiln_shape shape = {sizeof shape, .block = {64}, .threads = LANES};
    OK(kiln_launch(kernel_in_file(CALLERS, "ask_for_squares"), &shape,
                   ARGUMENTS(KILN_HOST(host), KILN_BUFFER(squares, KILN_WRITE)), &err));
    const long long *got = on_host(squares, KILN_READ);
    for (long long i = 0; i < LANES; i++) ck_assert_int_eq(got[i], i * i);
    kiln_host_free(host);
    ck_assert_int_eq(calls, LANES);
}
END_TEST

TEST(host_calls_are_off_unless_the_launch_asks) {
    put_file("in/original", "text");
    kiln_buffer files = words(2);
    kiln_shape shape = {sizeof shape, .grid = {1}, .block = {1}};
    OK(kiln_launch(kernel_in_file(CALLERS, "open_pair"), &shape,
                   ARGUMENTS(KILN_HOST(NULL), KILN_BUFFER(files, KILN_WRITE)), &err));
    ck_assert_int_eq(*(int *)on_host(files, KILN_READ), -ENOSYS);
}
END_TEST

TEST(the_saxpy_example_prints_its_result) {
    if (dlsym(RTLD_DEFAULT, "test_driver_counts"))
        setenv("LD_LIBRARY_PATH", TEST_BUILD "/tests/driver", 1);
    struct run run = RUN(TEST_BUILD "/examples/saxpy");
    ck_assert_str_eq(run.err, "");
    ck_assert_str_eq(run.out, "y[999] = 11988\n");
}
END_TEST
