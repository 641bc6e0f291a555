/* A kernel's function and module, in the caller's own calls of the driver. */
#include "tests/gpu/driver/control.h"
#include "tests/gpu/helpers.h"

#define IDLE "extern \"C\" __global__ void idle() {}"

static CUfunction function_of(kiln_kernel *kernel) {
    CUfunction function;
    OK(kiln_kernel_handles(kernel, &function, NULL, &err));
    return function;
}

static CUresult launch_idle(CUfunction function, unsigned shared_bytes) {
    return cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, shared_bytes, NULL, NULL, NULL);
}

TEST(each_device_has_one_function_and_module_which_launches_share) {
    kiln_kernel *kernel = kernel_in_text(IDLE, "idle");
    CUfunction functions[2];
    for (int device = 0; device < 2; device++) {
        CUmodule module, alone, owner;
        OK(kiln_device_select(device, &err));
        OK(kiln_kernel_handles(kernel, &functions[device], &module, &err));
        OK(kiln_kernel_handles(kernel, NULL, &alone, &err));
        ck_assert(!cuFuncGetModule(&owner, functions[device]));
        ck_assert(module == owner && alone == owner);
        ck_assert(!launch_idle(functions[device], 0));
        ck_assert_int_eq(test_driver_counts().last_launch.device, device);
        OK(kiln_launch(kernel, row_of(1, NULL), NULL, 0, &err));
        ck_assert_ptr_eq(function_of(kernel), functions[device]);
    }
    ck_assert_ptr_ne(functions[0], functions[1]);
    ck_assert_uint_eq(test_driver_counts().loads, 2);
}
END_TEST

TEST(a_thread_without_a_context_still_has_none) {
    CUfunction function = function_of(kernel_in_text(IDLE, "idle"));
    CUcontext current;
    ck_assert(!cuCtxGetCurrent(&current));
    ck_assert_ptr_null(current);
    OK(kiln_device_select(0, &err));
    ck_assert(!launch_idle(function, 0));
}
END_TEST

TEST(a_callers_launch_works_on_addresses_from_buffers) {
    CUstream stream;
    OK(kiln_device_select(0, &err));
    ck_assert(!cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CUfunction add = function_of(kernel_in_file(ARITHMETIC, "add"));
    kiln_buffer from = buffer_of(4, 2, (unsigned[]){1, 2}), to = words(2);
    launch_fill(to, 10, NULL);
    unsigned count = 2;
    void *from_address, *to_address, *parameters[] = {&count, &from_address, &to_address};
    OK(kiln_buffer_device(from, KILN_READ, stream, &from_address, &err));
    OK(kiln_buffer_device(to, KILN_READ_WRITE, stream, &to_address, &err));
    ck_assert(!cuLaunchKernel(add, 1, 1, 1, count, 1, 1, 0, stream, parameters, NULL));
    ck_assert_str_eq(words_in(to), "11 12");
}
END_TEST

/* The test driver aborts if a module is unloaded while its kernel is queued. */
TEST(freeing_a_kernel_waits_for_the_callers_launch) {
    kiln_program *program;
    kiln_kernel *kernel;
    OK(kiln_program_create(&(kiln_source){sizeof(kiln_source), .text = IDLE}, &program, &err));
    OK(kiln_kernel_create(program, "idle", NULL, 0, &kernel, &err));
    kiln_program_free(program);
    OK(kiln_device_select(0, &err));
    ck_assert(!launch_idle(function_of(kernel), 0));
    ck_assert_uint_eq(test_driver_counts().queued, 1);
    kiln_kernel_free(kernel);
    ck_assert_uint_eq(test_driver_counts().queued, 0);
    ck_assert_uint_eq(test_driver_counts().modules, 0);
}
END_TEST

TEST(a_launch_does_not_lower_the_callers_limit_of_shared_memory) {
    kiln_kernel *kernel = kernel_in_text(IDLE, "idle");
    OK(kiln_device_select(0, &err));
    CUfunction function = function_of(kernel);
    ck_assert(
        !cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 90000));
    kiln_shape shape = *row_of(1, NULL);
    shape.shared_bytes = 60000;
    OK(kiln_launch(kernel, &shape, NULL, 0, &err));
    ck_assert(!launch_idle(function, 90000));
}
END_TEST

static void expect_no_handles(kiln_kernel *kernel, kiln_status status, const char *words) {
    CUfunction function = (CUfunction)&function;
    CUmodule module = (CUmodule)&module;
    FAILS(kiln_kernel_handles(kernel, &function, &module, &err), status, words);
    ck_assert(!function && !module);
    ck_assert_uint_eq(test_driver_counts().modules, 0);
}

TEST(a_call_that_fails_gives_no_handles_and_keeps_no_module) {
    kiln_kernel *kernel = kernel_in_text(IDLE, "idle");
    FAILS(kiln_kernel_handles(kernel, NULL, NULL, &err), KILN_EINVAL, "a place for a handle");
    ck_assert_int_eq(kiln_kernel_handles(kernel, NULL, NULL, NULL), KILN_EINVAL);
    expect_no_handles(NULL, KILN_EINVAL, "needs a kernel");
    expect_no_handles(kernel_in_text(IDLE, "other"), KILN_ECOMPILE, "cannot prepare other");
    /* Loading the module, getting the function, and asking for its limit. */
    for (unsigned nth = 1; nth <= 3; nth++) {
        test_driver_fail(nth, false);
        expect_no_handles(kernel, KILN_ENOMEM, "CUDA_ERROR_OUT_OF_MEMORY");
    }
    ck_assert_ptr_nonnull(function_of(kernel));
}
END_TEST

TEST(without_a_device_there_are_no_handles) {
    setenv("TEST_DRIVER_GPUS", "", 1);
    expect_no_handles(kernel_in_text(IDLE, "idle"), KILN_ENOGPU, "no usable GPU");
}
END_TEST
