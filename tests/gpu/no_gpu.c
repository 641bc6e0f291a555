/* Without a driver or a device, the library loads and says so. */
#include "tests/gpu/helpers.h"

static const struct {
    const char *libraries, *words;
} machines[] = {
    /* The loader stops at a file that it cannot load, so this hides a real driver too. */
    {".", "no_gpu: cannot launch axpy<float>: there is no NVIDIA driver: "},
    {TEST_BUILD "/tests/fakes", "no_gpu: cannot launch axpy<float>: the NVIDIA driver lacks cu"},
    {TEST_BUILD "/tests/driver", "has no usable GPU: cuInit gave CUDA_ERROR_NO_DEVICE (100)\n"},
};

TEST_EACH(the_example_tells_what_the_machine_lacks, COUNT_OF(machines)) {
    put_file("libcuda.so.1", "");
    setenv("LD_LIBRARY_PATH", machines[_i].libraries, 1);
    setenv("TEST_DRIVER_GPUS", "", 1);
    struct run run = RUN(TEST_BUILD "/examples/saxpy");
    ck_assert_int_eq(run.status, EXIT_FAILURE);
    assert_contains(run.err, machines[_i].words);
}
END_TEST

TEST(a_driver_that_does_not_work_is_told_from_an_absent_gpu) {
    setenv("LD_LIBRARY_PATH", TEST_BUILD "/tests/driver", 1);
    setenv("TEST_DRIVER_INIT_ERROR", "803", 1);
    assert_contains(RUN(TEST_BUILD "/examples/saxpy").err,
                    "driver does not work: cuInit gave CUDA_ERROR_SYSTEM_DRIVER_MISMATCH (803)");
    setenv("TEST_DRIVER_INIT_ERROR", "34", 1);
    assert_contains(RUN(TEST_BUILD "/examples/saxpy").err, "is the toolkit's stub");
}
END_TEST

TEST(buffers_work_on_the_host_and_the_rest_is_refused) {
    setenv("TEST_DRIVER_GPUS", "", 1);
    kiln_buffer buffer = buffer_of(4, 2, (unsigned[]){1, 2});
    int count = 1;
    void *address;
    kiln_host *host;
    FAILS(kiln_device_count(&count, &err), KILN_ENOGPU, "no usable GPU");
    ck_assert_int_eq(count, 0);
    FAILS(kiln_buffer_device(buffer, KILN_READ, NULL, &address, &err), KILN_ENOGPU, "GPU");
    FAILS(kiln_host_create(&(kiln_offer)KILN_OFFER_INIT, &host, &err), KILN_ENOGPU, "GPU");
    FAILS(kiln_stream_wait(NULL, &err), KILN_ENOGPU, "GPU");
    OK(kiln_buffer_grow(buffer, 3, &err));
    ck_assert_str_eq(words_in(buffer), "1 2 0");
    OK(kiln_buffer_close(buffer, &err));
}
END_TEST

TEST(the_library_needs_only_libkiln_and_libc) {
    const char *needs =
        RUN("/usr/bin/env", "readelf", "-d", (TEST_BUILD "/lib/libkiln-gpu.so")).out;
    assert_contains(needs, "[libkiln.so.1]");
    ck_assert(!strstr(needs, "libcuda") && !strstr(needs, "libnv"));
}
END_TEST
