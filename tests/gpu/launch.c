/* Compiling for a device, loading, checking arguments, and the shape of a launch. */
#include <pthread.h>
#include <unistd.h>

#include "tests/gpu/driver/control.h"
#include "tests/gpu/helpers.h"

#define IDLE "extern \"C\" __global__ void idle() {}"
#define LAST test_driver_counts().last_launch

static void launch_bare(kiln_kernel *kernel) {
    OK(kiln_launch(kernel, row_of(1, NULL), NULL, 0, &err));
}

static const char *last_target(void) {
    struct last_launch last = LAST;
    return format("%s", last.target);
}

TEST(a_kernel_is_compiled_and_loaded_once_for_each_device) {
    kiln_kernel *kernel = kernel_in_text(IDLE, "idle");
    for (int i = 0; i < 6; i++) {
        OK(kiln_device_select(i % 2, &err));
        launch_bare(kernel);
        ck_assert_int_eq(LAST.device, i % 2);
        ck_assert_str_eq(last_target(), i % 2 ? "sm_90" : "sm_86");
    }
    ck_assert_uint_eq(test_driver_counts().loads, 2);
    ck_assert_int_eq(daemon_count("requests"), 2);
}
END_TEST

static void *launch_often(void *kernel) {
    for (int i = 0; i < 200; i++) launch_bare(kernel);
    return NULL;
}

TEST(threads_that_launch_a_new_kernel_load_it_once) {
    kiln_kernel *kernel = kernel_in_text(IDLE, "idle");
    pthread_t threads[6];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, launch_often, kernel), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) pthread_join(threads[i], NULL);
    ck_assert_uint_eq(test_driver_counts().loads, 1);
    ck_assert_uint_eq(test_driver_counts().launches, 1200);
}
END_TEST

static const struct {
    int nvrtc;
    const char *gpu, *arch, *target;
} targets[] = {
    {NVRTC_DEFAULT, "90", "sm_75", "sm_90"},           {NVRTC_DEFAULT, "90", "sm_90a", "sm_90"},
    {NVRTC_DEFAULT, "90", "compute_90", "compute_90"}, {NVRTC_12_9, "120", NULL, "sm_120"},
    {NVRTC_12_0, "120", NULL, "compute_90"},           {NVRTC_12_9, "150", NULL, "compute_121"},
};

TEST_EACH(code_is_a_cubin_where_nvrtc_knows_the_device_and_else_ptx, COUNT_OF(targets)) {
    setenv("TEST_DRIVER_GPUS", targets[_i].gpu, 1);
    use_nvrtc(targets[_i].nvrtc);
    launch_bare(kernel_of(
        &(kiln_source){sizeof(kiln_source), .text = IDLE, .arch = targets[_i].arch}, "idle"));
    ck_assert_str_eq(last_target(), targets[_i].target);
}
END_TEST

/* tcgen05 and the block-scaled mma are only for the families 10 and 12. */
#define FAMILY_10 "tcgen05.fence::before_thread_sync;"
#define FAMILY_12                                                                         \
    "{ .reg .b32 a; .reg .f32 d; mma.sync.aligned.m16n8k32.row.col.kind::f8f6f4.f32.e2m1" \
    ".e2m1.f32 {d, d, d, d}, {a, a, a, a}, {a, a}, {d, d, d, d}; }"

static const struct {
    int nvrtc;
    const char *gpu, *arch, *instruction, *target; /* NULL if it must not compile */
} families[] = {
    {NVRTC_12_9, "103", "sm_100f", FAMILY_10, "sm_100"},
    {NVRTC_13_5, "103", "sm_100f", FAMILY_10, "sm_100"},
    {NVRTC_12_9, "121", "sm_120f", FAMILY_12, "sm_120"},
    {NVRTC_13_5, "121", "sm_120f", FAMILY_12, "sm_120"},
    {NVRTC_12_9, "103", "compute_100f", FAMILY_10, "compute_100"},
    {NVRTC_12_9, "107", "sm_100f", FAMILY_10, "sm_100"},
    {NVRTC_13_5, "100", "sm_103f", FAMILY_10, "sm_100"},
    {NVRTC_13_5, "110", "sm_101f", FAMILY_10, "sm_110"},
    {NVRTC_12_9, "101", "sm_100f", "", "sm_101"},
    {NVRTC_13_5, "120", "sm_100f", "", "sm_120"},
    {NVRTC_13_5, "103", "sm_100", FAMILY_10, NULL},
    {NVRTC_13_5, "121", "sm_120", FAMILY_12, NULL},
};

TEST_EACH(a_program_for_a_family_keeps_its_features_on_every_member, COUNT_OF(families)) {
    setenv("TEST_DRIVER_GPUS", families[_i].gpu, 1);
    use_nvrtc(families[_i].nvrtc);
    const char *text = format("extern \"C\" __global__ void idle() { asm volatile(\"%s\"); }",
                              families[_i].instruction);
    kiln_kernel *kernel = kernel_of(
        &(kiln_source){sizeof(kiln_source), .text = text, .arch = families[_i].arch}, "idle");
    if (!families[_i].target) {
        FAILS(kiln_kernel_prepare(kernel, NULL, &err), KILN_ECOMPILE, "not supported on .target");
        return;
    }
    launch_bare(kernel);
    ck_assert_str_eq(last_target(), families[_i].target);
}
END_TEST

TEST(a_program_for_this_very_device_keeps_its_special_features) {
    setenv("TEST_DRIVER_GPUS", "90", 1);
    const char *text = "#ifndef __CUDA_ARCH_FEAT_SM90_ALL\n#error plain\n#endif\n" IDLE;
    launch_bare(
        kernel_of(&(kiln_source){sizeof(kiln_source), .text = text, .arch = "sm_90a"}, "idle"));
    FAILS(kiln_kernel_prepare(kernel_in_text(text, "idle"), NULL, &err), KILN_ECOMPILE, "idle");
}
END_TEST

TEST(an_architecture_among_the_options_gives_way_to_the_device) {
    kiln_source source = {sizeof source, .text = IDLE, .options = ARGV("-arch=sm_75"),
                          .option_count = 1};
    launch_bare(kernel_of(&source, "idle"));
    ck_assert_str_eq(last_target(), "sm_86");
}
END_TEST

TEST(ptx_that_is_too_new_for_the_driver_is_explained) {
    setenv("TEST_DRIVER_GPUS", "150", 1);
    use_nvrtc(NVRTC_13_5);
    FAILS(kiln_kernel_prepare(kernel_in_text(IDLE, "idle"), NULL, &err), KILN_EGPU,
          "the driver is for CUDA 13.0, so the compiler may be too new");
}
END_TEST

TEST(the_command_line_warms_the_cache_for_a_launch) {
    put_file("k.cu", IDLE);
    ck_assert_int_eq(RUN(KILN, "compile", "k.cu", "--arch", "sm_86", "--kernel", "idle").status, 0);
    kiln_kernel *kernel =
        kernel_of(&(kiln_source){sizeof(kiln_source), .name = "k.cu", .text = IDLE}, "idle");
    kiln_result *result;
    OK(kiln_kernel_prepare(kernel, &result, &err));
    ck_assert_int_eq(kiln_result_outcome(result), KILN_HIT);
    kiln_result_free(result);
    OK(kiln_kernel_prepare(kernel, &result, &err));
    ck_assert_ptr_null(result);
}
END_TEST

TEST(a_failed_compile_has_its_log_and_is_not_kept) {
    put_file("value.h", "#define VALUE missing\n");
    kiln_source source = {sizeof source, .name = "k.cu",
                          .text = "#include \"value.h\"\n__global__ void k() { (void)VALUE; }"};
    kiln_kernel *kernel = kernel_of(&source, "k");
    kiln_result *result;
    FAILS(kiln_kernel_prepare(kernel, &result, &err), KILN_ECOMPILE, "cannot prepare k");
    assert_contains(kiln_result_log(result), "\"missing\" is undefined");
    kiln_result_free(result);
    FAILS(kiln_launch(kernel, row_of(1, NULL), NULL, 0, &err), KILN_ECOMPILE,
          "\"missing\" is undefined");
    put_file("value.h", "#define VALUE 1\n");
    launch_bare(kernel);
}
END_TEST

TEST(options_that_give_nothing_to_load_are_explained) {
    kiln_source source = {sizeof source, .text = IDLE, .options = ARGV("--no-such-option"),
                          .option_count = 1};
    FAILS(kiln_kernel_prepare(kernel_of(&source, "idle"), NULL, &err), KILN_EOPTION,
          "no-such-option");
    source.options = ARGV("-dlto");
    FAILS(kiln_kernel_prepare(kernel_of(&source, "idle"), NULL, &err), KILN_EINVAL, "link it");
}
END_TEST

/* Each kind of parameter, from each compiler, as a cubin and as PTX. */
TEST_EACH(arguments_must_match_the_parameters, 2 * NVRTC_VERSIONS) {
    setenv("TEST_DRIVER_ANY_PTX", "1", 1);
    use_nvrtc(_i / 2);
    kiln_source source = {sizeof source, .arch = _i % 2 ? "compute_86" : "sm_86"};
    source.text = "struct odd { char bytes[3]; }; struct wide { double numbers[300]; };\n"
                  "__global__ void other(int) {}\n"
                  "__global__ void k(bool, short, float, odd, double, wide, int *p) { *p = 1; }";
    kiln_kernel *kernel = kernel_of(&source, "k");
    static const char zeros[2400];
    static const uint32_t sizes[] = {1, 2, 4, 3, 8, 2400, 8};
    kiln_argument arguments[COUNT_OF(sizes) + 1];
    for (size_t i = 0; i < COUNT_OF(arguments); i++)
        arguments[i] = (kiln_argument){KILN_ARGUMENT_VALUE, sizes[i % COUNT_OF(sizes)], zeros};
    FAILS(kiln_launch(kernel, row_of(1, NULL), arguments, 6, &err), KILN_EINVAL,
          "cannot launch k: it takes 7 arguments, not 6");
    FAILS(kiln_launch(kernel, row_of(1, NULL), arguments, 8, &err), KILN_EINVAL, "not 8");
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        arguments[i].size = 16;
        FAILS(kiln_launch(kernel, row_of(1, NULL), arguments, 7, &err), KILN_EINVAL,
              format("arguments[%zu] has 16 bytes, but its parameter has %u", i, sizes[i]));
        arguments[i].size = sizes[i];
    }
    ck_assert_uint_eq(test_driver_counts().launches, 0);
    OK(kiln_launch(kernel, row_of(1, NULL), arguments, 7, &err));
    ck_assert_str_eq(last_target(), source.arch);
}
END_TEST

TEST_EACH(parameters_may_pass_4_kib, NVRTC_VERSIONS) {
    use_nvrtc(_i == NVRTC_12_0 ? NVRTC_DEFAULT : _i); /* they came with 12.1 */
    kiln_kernel *kernel = kernel_in_text(
        "struct big { int a[5000]; }; __global__ void k(int i, big b, int *p) { *p = b.a[i]; }",
        "k");
    static const int big[5000];
    int index = 0;
    kiln_buffer out = words(1);
    OK(kiln_launch(kernel, row_of(1, NULL),
                   ARGUMENTS(KILN_VALUE(index), KILN_VALUE(big), KILN_BUFFER(out, KILN_WRITE)),
                   &err));
}
END_TEST

TEST_EACH(a_kernel_has_at_most_256_parameters, 2) {
    int count = 256 + _i;
    const char *parameters = "int";
    for (int i = 1; i < count; i++) parameters = format("%s, int", parameters);
    kiln_argument arguments[257];
    for (int i = 0; i < count; i++) arguments[i] = (kiln_argument)KILN_VALUE(count);
    FAILS(kiln_launch(
              kernel_in_text(format("extern \"C\" __global__ void k(%s) {}", parameters), "k"),
              row_of(1, NULL), arguments, (size_t)count, &err),
          _i ? KILN_ELIMIT : KILN_OK, "put them in a struct");
}
END_TEST

TEST(a_refused_launch_copies_nothing_and_changes_no_buffer) {
    kiln_kernel *add = kernel_in_file(ARITHMETIC, "add");
    kiln_buffer from = buffer_of(4, 2, (unsigned[]){1, 2}),
                to = buffer_of(4, 2, (unsigned[]){3, 4});
    unsigned count = 2;
    FAILS(kiln_launch(add, row_of(2, NULL),
                      ARGUMENTS(KILN_BUFFER(from, KILN_READ), KILN_VALUE(count),
                                KILN_BUFFER(to, KILN_WRITE)),
                      &err),
          KILN_EINVAL, "arguments[0] has 8 bytes");
    FAILS(kiln_launch(
              add, row_of(2, NULL),
              ARGUMENTS(KILN_VALUE(count), KILN_BUFFER(from, KILN_READ), KILN_BUFFER(to, 0)), &err),
          KILN_EINVAL, "arguments[2] is not from");
    ck_assert_uint_eq(test_driver_counts().up.count, 0);

    kiln_shape shape = {sizeof shape, .grid = {1}, .block = {2048}};
    FAILS(kiln_launch(add, &shape,
                      ARGUMENTS(KILN_VALUE(count), KILN_BUFFER(from, KILN_READ),
                                KILN_BUFFER(to, KILN_WRITE)),
                      &err),
          KILN_EGPU,
          "with 1x1x1 blocks of 2048x1x1 threads: cuLaunchKernel gave CUDA_ERROR_INVALID_VALUE");
    ck_assert_str_eq(words_in(to), "3 4");
}
END_TEST

static const char *launched(kiln_kernel *kernel, kiln_shape shape) {
    shape.size = sizeof shape;
    size_t before = test_driver_counts().launches;
    if (kiln_launch(kernel, &shape, NULL, 0, &err) != KILN_OK) return err.text;
    struct last_launch last = LAST;
    if (test_driver_counts().launches == before) return "nothing";
    return format("%ux%ux%u of %ux%ux%u", last.grid[0], last.grid[1], last.grid[2], last.block[0],
                  last.block[1], last.block[2]);
}

static const struct {
    kiln_shape shape;
    const char *outcome;
} shapes[] = {
    {{.grid = {2, 3, 4}, .block = {5, 6, 7}}, "2x3x4 of 5x6x7"},
    {{.grid = {2}, .block = {5}}, "2x1x1 of 5x1x1"},
    {{.grid = {2}}, "2x1x1 of 768x1x1"},
    {{.threads = 768}, "1x1x1 of 768x1x1"},
    {{.threads = 769}, "2x1x1 of 768x1x1"},
    {{.threads = 769, .shared_bytes = 8}, "1x1x1 of 1024x1x1"},
    {{.threads = 65, .block = {4, 4, 2}}, "3x1x1 of 4x4x2"},
    {{.threads = 1, .shared_bytes = TEST_DRIVER_MOST_SHARED}, "1x1x1 of 1024x1x1"},
    {{.threads = 0}, "nothing"},
    {{.threads = 1, .shared_bytes = TEST_DRIVER_MOST_SHARED + 1}, "does not give a block 101377"},
    {{.threads = 1, .shared_bytes = (size_t)1 << 32}, "does not give a block"},
    {{.threads = UINT64_MAX}, "need too many blocks"},
    {{.threads = 1, .grid = {1}}, "both a grid and threads"},
    {{.grid = {0, 2}}, "grid has no first size"},
    {{.threads = 1, .flags = 1}, "flag"},
};

TEST(a_shape_is_completed_or_refused) {
    kiln_kernel *kernel = kernel_in_text(IDLE, "idle");
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        const char *outcome = launched(kernel, shapes[i].shape);
        assert_contains(outcome, shapes[i].outcome);
    }
}
END_TEST

TEST(a_repeat_is_one_call_of_the_driver) {
    OK(kiln_device_select(0, &err));
    kiln_buffer from = buffer_of(4, 1, (unsigned[]){3}), to = words(1);
    launch_add(from, to, NULL);
    size_t before = test_driver_counts().calls;
    for (int i = 0; i < 10; i++) launch_add(from, to, NULL);
    ck_assert_uint_eq(test_driver_counts().calls - before, 10);
    ck_assert_str_eq(words_in(to), "33");
}
END_TEST

TEST(the_threads_context_is_left_as_it_was) {
    CUcontext context, primary;
    kiln_buffer buffer = words(1);
    launch_fill(buffer, 1, NULL);
    ck_assert(!cuCtxGetCurrent(&context) && !context);

    /* As cudaSetDevice(1) does. */
    CUdevice device;
    ck_assert(!cuDeviceGet(&device, 1) && !cuDevicePrimaryCtxRetain(&primary, device) &&
              !cuCtxSetCurrent(primary));
    launch_add(buffer, buffer, NULL);
    ck_assert_int_eq(LAST.device, 1);
    OK(kiln_buffer_move(buffer, 0, &err));
    ck_assert_str_eq(words_in(buffer), "2");
    ck_assert(!cuCtxGetCurrent(&context) && context == primary);
}
END_TEST

TEST(devices_are_listed) {
    int number;
    OK(kiln_device_count(&number, &err));
    ck_assert_int_eq(number, 2);
    OK(kiln_device_capability(1, &number, &err));
    ck_assert_int_eq(number, 90);
    FAILS(kiln_device_select(2, &err), KILN_EINVAL, "there is no device 2; the last is 1");
}
END_TEST

TEST(a_kernel_that_fails_is_reported_by_what_waits_for_it) {
    kiln_buffer buffer = words(1);
    launch_fill(buffer, 1, NULL);
    launch_bare(kernel_in_text("extern \"C\" __global__ void trap() { __trap(); }", "trap"));
    FAILS(kiln_stream_wait(NULL, &err), KILN_EGPU, "CUDA_ERROR_LAUNCH_FAILED");
    void *address;
    FAILS(kiln_buffer_host(buffer, KILN_READ, &address, &err), KILN_EGPU, "LAUNCH_FAILED");
    OK(kiln_buffer_release(buffer, &err));
}
END_TEST

TEST(a_kernel_that_failed_is_not_taken_for_the_callers_mistake) {
    kiln_kernel *trap = kernel_in_text("extern \"C\" __global__ void trap() { __trap(); }", "trap");
    kiln_array array = KILN_ARRAY_OF(unsigned, 1);
    OK(kiln_buffer_device(words(1), KILN_READ, NULL, &array.device, &err));
    launch_bare(trap);
    FAILS(kiln_stream_wait(NULL, &err), KILN_EGPU, "LAUNCH_FAILED");
    kiln_buffer buffer;
    FAILS(kiln_buffer_create(&array, &buffer, &err), KILN_EGPU, "LAUNCH_FAILED");
    kiln_shape shape = {sizeof shape, .threads = 1, .shared_bytes = TEST_DRIVER_MOST_SHARED};
    FAILS(kiln_launch(trap, &shape, NULL, 0, &err), KILN_EGPU, "LAUNCH_FAILED");
}
END_TEST

TEST_EACH(a_kernel_can_be_made_from_code_and_freed_while_it_runs, 2) {
    size_t size;
    const void *code = kiln_result_code(compile(&(struct test_job){.text = get_file(ARITHMETIC)}),
                                        _i ? KILN_PTX : KILN_CUBIN, &size);
    kiln_kernel *kernel;
    FAILS(kiln_kernel_from_code(code, size, "fil", &kernel, &err), KILN_ENOTFOUND, "no kernel fil");
    FAILS(kiln_kernel_from_code(code, _i ? 100 : size - 8, "fill", &kernel, &err),
          _i ? KILN_ENOTFOUND : KILN_EINVAL, _i ? "no kernel" : "the cubin is cut short");
    OK(kiln_kernel_from_code(code, size, "fill", &kernel, &err));
    kiln_buffer to = words(2);
    unsigned two = 2;
    OK(kiln_launch(kernel, row_of(2, NULL),
                   ARGUMENTS(KILN_VALUE(two), KILN_VALUE(two), KILN_BUFFER(to, KILN_WRITE)), &err));
    kiln_kernel_free(kernel);
    ck_assert_uint_eq(test_driver_counts().modules, 0);
    ck_assert_str_eq(words_in(to), "2 2");
}
END_TEST

TEST(a_forked_child_gets_an_error_and_not_a_hang) {
    kiln_buffer buffer = words(1);
    launch_fill(buffer, 1, NULL);
    pid_t child = fork();
    void *address;
    if (child == 0) _exit(kiln_buffer_host(buffer, KILN_READ, &address, NULL));
    ck_assert_int_eq(finish_program(child), KILN_ENOGPU);
    ck_assert_str_eq(words_in(buffer), "1");
}
END_TEST

TEST(missing_arguments_are_errors) {
    kiln_kernel *kernel = kernel_in_text(IDLE, "idle");
    FAILS(kiln_launch(NULL, row_of(1, NULL), NULL, 0, &err), KILN_EINVAL, "needs a kernel");
    FAILS(kiln_launch(kernel, row_of(1, NULL), NULL, 1, &err), KILN_EINVAL, "its arguments");
    FAILS(kiln_launch(kernel, NULL, NULL, 0, &err), KILN_EINVAL, "the shape is NULL");
    FAILS(kiln_launch(kernel, &(kiln_shape){0}, NULL, 0, &err), KILN_EINVAL, "KILN_SHAPE_INIT");
    FAILS(kiln_kernel_create(NULL, "k", NULL, 0, &kernel, &err), KILN_EINVAL, "needs a program");
    FAILS(kiln_kernel_from_code(NULL, 0, "k", &kernel, &err), KILN_EINVAL, "needs code");
    FAILS(kiln_kernel_prepare(NULL, NULL, &err), KILN_EINVAL, "needs a kernel");
    FAILS(kiln_device_count(NULL, &err), KILN_EINVAL, "needs a place");
}
END_TEST
