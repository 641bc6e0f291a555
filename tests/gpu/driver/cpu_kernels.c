/* What the test driver runs in place of kernels. Those of the tests are the same source as on a
 * GPU. The examples' are C++, and are written again here: with them a test shows that Kiln moved
 * the right bytes, and nothing about the kernel. */
#include <float.h>
#include <pthread.h>
#include <string.h>

#include "tests/gpu/driver/internal.h"
#include "tests/gpu/kernels/lane.h"

#include "tests/gpu/kernels/arithmetic.h"
#include "tests/gpu/kernels/callers.h"

#define THREADS 8

_Thread_local unsigned lane_index;

static kiln_port port_in(const union parameter *parameter) {
    kiln_port port;
    _Static_assert(sizeof port == sizeof *parameter, "a port is the largest parameter");
    memcpy(&port, parameter, sizeof port);
    return port;
}

static void axpy(int count, float a, const float *x, float *y) {
    if ((int)LANE < count) y[LANE] += a * x[LANE];
}

static void block_sum(unsigned threads, const int *values, int *running, int *totals) {
    running[LANE] = values[LANE] + (LANE % threads ? running[LANE - 1] : 0);
    totals[LANE / threads] = running[LANE];
}

static float plus_times(float sum, float a, float b) {
    return sum + a * b;
}

static float minimum_plus(float sum, float a, float b) {
    return sum < a + b ? sum : a + b;
}

static float plus_maximum(float sum, float a, float b) {
    return sum + (a > b ? a : b);
}

static void mxv(const union parameter *p, float identity, float (*step)(float, float, float)) {
    const int64_t *starts = p[1].pointer, *columns = p[2].pointer;
    const float *values = p[3].pointer, *x = p[4].pointer;
    if (LANE >= p[0].wide) return;
    for (int64_t i = starts[LANE]; i < starts[LANE + 1]; i++)
        identity = step(identity, values[i], x[columns[i]]);
    ((float *)p[5].pointer)[LANE] = identity;
}

/* X(name, symbol, layout, needs_threads, call) */
#define CPU_KERNELS(X)                                                                            \
    X(fill, "fill", "44p", false, fill(p[0].word, p[1].word, p[2].pointer))                       \
    X(add, "add", "4pp", false, add(p[0].word, p[1].pointer, p[2].pointer))                       \
    X(stir, "stir", "4p4p44p", false,                                                             \
      stir(p[0].word, p[1].pointer, p[2].word, p[3].pointer, p[4].word, p[5].word, p[6].pointer)) \
    X(show_port, "show_port", "Pp", false, show_port(port_in(p), p[1].pointer))                   \
    X(open_pair, "open_pair", "Pp", false, open_pair(port_in(p), p[1].pointer))                   \
    X(copy, "copy_file_in_stripes", "Pp4p", true,                                                 \
      copy_file_in_stripes(port_in(p), p[1].pointer, p[2].word, p[3].pointer))                    \
    X(squares, "ask_for_squares", "Pp", true, ask_for_squares(port_in(p), p[1].pointer))          \
    X(axpy, "_Z4axpyIfEv", "44pp", false,                                                         \
      axpy((int)p[0].word, p[1].real, p[2].pointer, p[3].pointer))                                \
    X(block_sum, "_Z9block_sumIiLi128EEv", "ppp", false,                                          \
      block_sum(128, p[0].pointer, p[1].pointer, p[2].pointer))                                   \
    X(product, "_Z3mxvIf4plus5timesEv", "8ppppp", false, mxv(p, 0, plus_times))                   \
    X(shortest, "_Z3mxvIf7minimum4plusEv", "8ppppp", false, mxv(p, FLT_MAX, minimum_plus))        \
    X(linked, "_Z3mxvIf4plus6linkedEv", "8ppppp", false, mxv(p, 0, plus_maximum))

#define AS_FUNCTION(name, symbol, layout, needs_threads, call) \
    static void run_##name(const union parameter *p) {         \
        call;                                                  \
    }
CPU_KERNELS(AS_FUNCTION)

#define AS_ROW(name, symbol, layout, needs_threads, call) \
    {symbol, layout, run_##name, needs_threads},
static const struct cpu_kernel cpu_kernels[] = {{"trap", "", NULL, false}, CPU_KERNELS(AS_ROW)};

const struct cpu_kernel *cpu_kernel_named(const char *symbol) {
    for (const struct cpu_kernel *cpu_kernel = cpu_kernels;
         cpu_kernel < cpu_kernels + COUNT_OF(cpu_kernels); cpu_kernel++)
        if (strncmp(symbol, cpu_kernel->symbol, strlen(cpu_kernel->symbol) + (*symbol != '_')) == 0)
            return cpu_kernel;
    return NULL;
}

struct share {
    const struct cpu_kernel *cpu_kernel;
    const union parameter *parameters;
    unsigned first, step, lanes;
    pthread_t thread;
};

static void *run_share(void *context) {
    const struct share *share = context;
    for (lane_index = share->first; lane_index < share->lanes; lane_index += share->step)
        share->cpu_kernel->run(share->parameters);
    return NULL;
}

CUresult cpu_kernel_run(const struct cpu_kernel *cpu_kernel, const union parameter *parameters,
                        unsigned lanes) {
    if (!cpu_kernel->run) return CUDA_ERROR_LAUNCH_FAILED;
    if (!cpu_kernel->needs_threads) {
        run_share(&(struct share){cpu_kernel, parameters, 0, 1, .lanes = lanes});
        return CUDA_SUCCESS;
    }
    struct share shares[THREADS];
    for (unsigned i = 0; i < THREADS; i++) {
        shares[i] = (struct share){cpu_kernel, parameters, i, THREADS, .lanes = lanes};
        REQUIRE(pthread_create(&shares[i].thread, NULL, run_share, &shares[i]) == 0);
    }
    for (unsigned i = 0; i < THREADS; i++) pthread_join(shares[i].thread, NULL);
    return CUDA_SUCCESS;
}
