/* The driver's nth call fails, for every n, once or from then on. No buffer may lose a value. */
#include "tests/gpu/driver/control.h"
#include "tests/gpu/helpers.h"

static bool met_failure;

/* A call that failed must work when it is made again. */
#define RETRY_ON_FAILURE(call)                                  \
    do {                                                        \
        kiln_status status = call;                              \
        if (status == KILN_OK) break;                           \
        FAILS(status, KILN_ENOMEM, "CUDA_ERROR_OUT_OF_MEMORY"); \
        ck_assert(met_failure = test_driver_fail(0, false));    \
        OK(call);                                               \
    } while (0)

static void trial(const kiln_program *program, const CUstream streams[2]) {
    kiln_kernel *add;
    kiln_host *host;
    OK(kiln_kernel_create(program, "add", NULL, 0, &add, &err));
    kiln_buffer from = buffer_of(4, 2, (unsigned[]){1, 2}), to = words(3), view = view_of(to, 1, 2);
    unsigned count = 2;
    void *address;
    RETRY_ON_FAILURE(kiln_host_create(&(kiln_offer)KILN_OFFER_INIT, &host, &err));
    for (int i = 0; i < 3; i++) {
        RETRY_ON_FAILURE(kiln_launch(add, row_of(count, streams[i % 2]),
                                     ARGUMENTS(KILN_VALUE(count), KILN_BUFFER(from, KILN_READ),
                                               KILN_BUFFER(view, KILN_READ_WRITE)),
                                     &err));
        if (i == 0) RETRY_ON_FAILURE(kiln_buffer_grow(to, 4, &err));
    }
    RETRY_ON_FAILURE(kiln_buffer_move(to, 1, &err));
    RETRY_ON_FAILURE(kiln_buffer_host(to, KILN_READ, &address, &err));
    ck_assert_str_eq(words_in(to), "0 3 6 0");
    OK(kiln_buffer_close(from, &err));
    OK(kiln_buffer_close(to, &err));
    kiln_host_free(host);
    kiln_kernel_free(add);
}

TEST_EACH(a_failing_driver_costs_no_value_and_leaks_nothing, 2) {
    kiln_program *program;
    OK(kiln_program_create(&(kiln_source){sizeof(kiln_source), .text = get_file(ARITHMETIC)},
                           &program, &err));
    CUstream streams[2];
    OK(kiln_device_select(0, &err));
    for (size_t i = 0; i < 2; i++) ck_assert(!cuStreamCreate(&streams[i], CU_STREAM_NON_BLOCKING));
    unsigned nth = 0;
    do {
        met_failure = false;
        test_driver_fail(++nth, _i);
        trial(program, streams);
        struct driver_counts left = test_driver_counts();
        ck_assert_msg(!left.blocks && !left.events && !left.modules, "call %u leaks", nth);
    } while (met_failure);
    ck_assert_msg(!test_driver_fail(0, false), "the failure of call %u went unreported", nth);
    ck_assert_uint_gt(nth, 25);
    kiln_program_free(program);
}
END_TEST
