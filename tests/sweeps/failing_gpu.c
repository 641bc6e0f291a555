/* The GPU library, short of memory, on the test driver. Each call works, or says that memory ran
 * out and then works when it is made again. */
#include <kiln_gpu.h>

#include "tests/support/harness.h"
#include "tests/sweeps/sweep.h"

static kiln_error err;
static bool was_wrong;

#define RETRY_ON_FAILURE(call)                                                     \
    do {                                                                           \
        kiln_status status = call;                                                 \
        was_wrong |= status && (status != KILN_ENOMEM || !faults_end() || (call)); \
    } while (0)

static int64_t ignore(void *context, void *data, size_t size) {
    return context || data || size;
}

static void trial(void) {
    kiln_source source = {sizeof source,
                          .text = get_file(TEST_SOURCE "/tests/gpu/kernels/arithmetic.h")};
    kiln_offer offer = {sizeof offer, .readable = ARGV("."), .readable_count = 1,
                        .functions = &(kiln_function){"f", ignore, NULL}, .function_count = 1};
    kiln_program *program;
    kiln_kernel *add;
    kiln_host *host;
    kiln_buffer whole, view;
    unsigned one = 1, *values;
    char *trace;
    kiln_shape shape = {sizeof shape, .threads = 1};
    kiln_argument arguments[] = {KILN_VALUE(one), KILN_BUFFER(view, KILN_READ),
                                 KILN_BUFFER(view, KILN_READ_WRITE)};
    ck_assert(!kiln_program_create(&source, &program, &err));

    faults_begin();
    RETRY_ON_FAILURE(kiln_kernel_create(program, "add", NULL, 0, &add, &err));
    RETRY_ON_FAILURE(kiln_host_create(&offer, &host, &err));
    RETRY_ON_FAILURE(kiln_buffer_create(&(kiln_array)KILN_ARRAY_OF(unsigned, 3), &whole, &err));
    RETRY_ON_FAILURE(kiln_buffer_view(whole, 1, 1, &view, &err));
    RETRY_ON_FAILURE(kiln_buffer_host(view, KILN_WRITE, (void **)&values, &err));
    *values = 21;
    RETRY_ON_FAILURE(kiln_launch(add, &shape, arguments, COUNT_OF(arguments), &err));
    RETRY_ON_FAILURE(kiln_buffer_grow(whole, 4, &err));
    RETRY_ON_FAILURE(kiln_buffer_trace(&trace, &err));
    RETRY_ON_FAILURE(kiln_buffer_host(whole, KILN_READ, (void **)&values, &err));
    faults_end();

    ck_assert_msg(!was_wrong, "%s", err.text);
    ck_assert(memcmp(values, (unsigned[]){0, 42, 0, 0}, 4 * sizeof *values) == 0);
    free(trace);
    kiln_buffer_close(whole, NULL);
    kiln_host_free(host);
    kiln_kernel_free(add);
    kiln_program_free(program);
    kiln_disconnect();
}

TEST_EACH(a_launch_and_its_buffers_survive, ROUNDS_THROUGH(NO_MEMORY)) {
    daemon_count("pid");
    kiln_disconnect();
    sweep_run((struct fault_sweep){.trial = trial}, _i);
}
