/* Kiln against its floors and against NVRTC itself. Each pair is interleaved in one run, and only
 * the ratio of their medians means anything on another machine. */
#include <cjson/cJSON.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "client/lib/result.h"
#include "client/lib/toolkit.h"
#include "proto/frame.h"
#include "tests/support/direct.h"
#include "tests/support/tree.h"

#define HIT_ROUNDS 100
#define HITS_A_ROUND 100
#define SMALL_ROUNDS 41
#define CUB_ROUNDS 11
#define BATCH_ROUNDS 9
#define BATCH_SIZE 16

static const struct toolkit *toolkit;
static bool any_missed;

static const char small_text[] =
    "template <typename T, int Unroll> __global__ void axpy(int n, T a, const T *x, T *y) {\n"
    "    int first = (blockIdx.x * blockDim.x + threadIdx.x) * Unroll;\n"
    "    for (int i = first; i < first + Unroll; i++)\n"
    "        if (i < n) y[i] = a * x[i] + y[i];\n"
    "}\n";

static void require(bool condition, const char *otherwise) {
    if (condition) return;
    log_line("%s", otherwise);
    kiln_stop(NULL);
    exit(EXIT_FAILURE);
}

struct samples {
    size_t count;
    int64_t ns[HIT_ROUNDS * HITS_A_ROUND];
};

static int by_value(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static void note_since(struct samples *samples, int64_t start_ns) {
    samples->ns[samples->count++] = clock_monotonic_ns() - start_ns;
}

/* Empties the samples. */
static double median_us(struct samples *samples) {
    qsort(samples->ns, samples->count, sizeof *samples->ns, by_value);
    int64_t middle = samples->ns[samples->count / 2];
    samples->count = 0;
    return (double)middle / 1e3;
}

static const char *verdict(bool met) {
    any_missed |= !met;
    return met ? "met" : "MISSED";
}

static void print_pair(const char *work, double ours_us, const char *peer, double theirs_us) {
    bool in_ms = theirs_us >= 1000;
    double scale = in_ms ? 1e3 : 1;
    printf("%-27s %8.1f %s  %-17s %8.1f %s  ", work, ours_us / scale, in_ms ? "ms" : "us", peer,
           theirs_us / scale, in_ms ? "ms" : "us");
}

static void print_at_most(const char *work, double ours_us, const char *peer, double theirs_us,
                          double target) {
    print_pair(work, ours_us, peer, theirs_us);
    printf("%5.2fx the time; at most %gx: %s\n", ours_us / theirs_us, target,
           verdict(ours_us / theirs_us <= target));
    fflush(stdout);
}

static kiln_source source_with(const char *text) {
    kiln_source source = KILN_SOURCE_INIT;
    source.name = "bench.cu";
    source.text = text;
    source.arch = "sm_90";
    return source;
}

/* Returns the size of the daemon's answer. A wrong outcome would time the wrong thing. */
static size_t time_kiln(const kiln_source *source, const char *expression, kiln_outcome outcome,
                        struct samples *samples) {
    kiln_result *result;
    kiln_error err;
    int64_t start_ns = clock_monotonic_ns();
    kiln_status status = kiln_compile(source, &expression, 1, &result, &err);
    if (samples) note_since(samples, start_ns);
    require(status == KILN_OK, err.text);
    require(kiln_result_outcome(result) == outcome, "a request did not have the outcome meant");
    size_t size = result->payload->size;
    kiln_result_free(result);
    return size;
}

static void time_direct(const kiln_source *source, const char *expression,
                        struct samples *samples) {
    kiln_source with_includes = *source;
    const char **options = must(list_to_array(list_built(&toolkit->include_options)));
    with_includes.options = options;
    with_includes.option_count = toolkit->include_options.count;
    int64_t start_ns = clock_monotonic_ns();
    struct direct_result result = direct_compile(toolkit->library, &with_includes, &expression, 1);
    if (samples) note_since(samples, start_ns);
    require(result.status == 0, result.log);
    direct_free(&result);
    free(options);
}

static bool transfer(int fd, size_t out_size, size_t in_size) {
    static char bytes[MIB];
    return (!out_size || write(fd, bytes, out_size) == (ssize_t)out_size) &&
           recv(fd, bytes, in_size, MSG_WAITALL) == (ssize_t)in_size;
}

/* The floor: another process that reads the request's bytes and writes the answer's. */
static int start_echo(size_t request_size, size_t answer_size, pid_t *ret_child) {
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0, "no socket pair");
    if ((*ret_child = fork()) == 0) {
        close(ends[0]);
        for (size_t size = 0; transfer(ends[1], size, request_size);) size = answer_size;
        _exit(0);
    }
    close(ends[1]);
    return ends[0];
}

static size_t request_size_of(const kiln_source *source, const char *expression) {
    char cwd[PATH_MAX];
    require(getcwd(cwd, sizeof cwd), "no working directory");
    struct buffer encoded = BUFFER_UP_TO(MIB);
    request_encode(&encoded,
                   &(struct compile_request){.compiler = toolkit->compiler,
                                             .name = source->name,
                                             .cwd = cwd,
                                             .pwd = cwd,
                                             .options = list_built(&toolkit->include_options),
                                             .source = source->text});
    buffer_text(&encoded, "--gpu-architecture=sm_90");
    buffer_text(&encoded, expression);
    size_t size = encoded.size;
    buffer_free(&encoded);
    return size;
}

static void measure_hit(struct samples *ours, struct samples *theirs) {
    const char *expression = "axpy<float, 4>";
    kiln_source source = source_with(small_text);
    time_kiln(&source, expression, KILN_MISS, NULL);
    size_t request_size = FRAME_HEADER_SIZE + request_size_of(&source, expression);
    size_t answer_size = FRAME_HEADER_SIZE + time_kiln(&source, expression, KILN_HIT, NULL);
    pid_t child;
    int echo = start_echo(request_size, answer_size, &child);
    for (int round = 0; round < HIT_ROUNDS; round++) {
        for (int i = 0; i < HITS_A_ROUND; i++) time_kiln(&source, expression, KILN_HIT, ours);
        for (int i = 0; i < HITS_A_ROUND; i++) {
            int64_t start_ns = clock_monotonic_ns();
            require(transfer(echo, request_size, answer_size), "the echo failed");
            note_since(theirs, start_ns);
        }
    }
    close(echo);
    waitpid(child, NULL, 0);
    char work[64];
    text_format(work, sizeof work, "hit, %s", text_of_size(request_size + answer_size).text);
    print_at_most(work, median_us(ours), "socket echo", median_us(theirs), 3);
}

/* Round 0 loads NVRTC on both sides, and is not counted. */
static void measure_small_miss(struct samples *ours, struct samples *theirs) {
    kiln_source source = source_with(small_text);
    setenv("KILN_PCH", "0", 1);
    for (int round = 0; round <= SMALL_ROUNDS; round++) {
        char text[1024];
        text_format(text, sizeof text, "%s// %d\n", small_text, round);
        source.text = text;
        time_kiln(&source, "axpy<float, 4>", KILN_MISS, round ? ours : NULL);
        time_direct(&source, "axpy<float, 4>", round ? theirs : NULL);
    }
    print_at_most("miss, PCH off, no headers", median_us(ours), "in-process NVRTC",
                  median_us(theirs), 1.1);
}

static void measure_cub(struct samples *plain, struct samples *theirs) {
    static struct samples first, further, unseen;
    struct buffer text = BUFFER_UP_TO(MIB);
    struct error err;
    require(file_read(TEST_SOURCE "/client/examples/kernels/block_sum.cu", &text, &err), err.text);
    kiln_source source = source_with(buffer_string(&text));
    setenv("KILN_PCH", "1", 1);
    time_kiln(&source, "block_sum<int, 32>", KILN_MISS, &first);
    for (int round = 1; round <= CUB_ROUNDS; round++) {
        char expression[64];
        text_format(expression, sizeof expression, "block_sum<float, %d>", 32 * round);
        setenv("KILN_PCH", "1", 1);
        time_kiln(&source, expression, KILN_MISS, &further);
        setenv("KILN_PCH", "0", 1);
        time_kiln(&source, expression, KILN_MISS, plain);
        /* Other leading directives, so that the worker cannot tell which headers to read ahead. */
        char other[4096];
        kiln_source stranger = source;
        text_format(other, sizeof other, "#define ROUND %d\n%s", round, source.text);
        stranger.text = other;
        time_kiln(&stranger, expression, KILN_MISS, &unseen);
        time_direct(&source, expression, theirs);
    }
    buffer_free(&text);
    double direct_us = median_us(theirs), further_us = median_us(&further);
    double first_us = median_us(&first);
    print_at_most("miss, PCH off, CUB again", median_us(plain), "in-process NVRTC", direct_us, 1.1);
    print_at_most("miss, PCH off, CUB unseen", median_us(&unseen), "in-process NVRTC", direct_us,
                  1.1);
    print_pair("further CUB kernel", further_us, "in-process NVRTC", direct_us);
    printf("%5.2fx faster; at least 4x: %s\n", direct_us / further_us,
           verdict(direct_us / further_us >= 4));
    print_pair("first CUB kernel (once)", first_us, "in-process NVRTC", direct_us);
    printf("%5.2fx the time; it makes the PCH\n", first_us / direct_us);
}

static double daemon_figure(const char *name) {
    char *json;
    kiln_error err;
    require(kiln_stats(&json, &err) == KILN_OK, err.text);
    cJSON *stats = cJSON_Parse(json);
    double figure = cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(stats, name));
    cJSON_Delete(stats);
    free(json);
    return figure;
}

/* Round 0 starts the workers, and is not counted. */
static void measure_batch(struct samples *together, struct samples *in_turn) {
    static char names[BATCH_SIZE][64];
    const char *expressions[BATCH_SIZE];
    kiln_request requests[BATCH_SIZE];
    kiln_result *results[BATCH_SIZE];
    char text[1024];
    kiln_source source = source_with(text);
    for (size_t i = 0; i < BATCH_SIZE; i++) {
        text_format(names[i], sizeof names[i], "axpy<double, %zu>", 8 + i);
        expressions[i] = names[i];
        requests[i] = (kiln_request){sizeof requests[i], .source = &source,
                                     .expressions = &expressions[i], .expression_count = 1};
    }
    for (int round = 0; round <= BATCH_ROUNDS; round++) {
        text_format(text, sizeof text, "%s// together %d\n", small_text, round);
        int64_t start_ns = clock_monotonic_ns();
        require(kiln_compile_batch(requests, BATCH_SIZE, results, NULL) == KILN_OK,
                "a batch failed");
        if (round) note_since(together, start_ns);
        for (size_t i = 0; i < BATCH_SIZE; i++) {
            require(kiln_result_outcome(results[i]) == KILN_MISS, "a batch was not cold");
            kiln_result_free(results[i]);
        }
        text_format(text, sizeof text, "%s// in turn %d\n", small_text, round);
        start_ns = clock_monotonic_ns();
        for (size_t i = 0; i < BATCH_SIZE; i++) time_kiln(&source, expressions[i], KILN_MISS, NULL);
        if (round) note_since(in_turn, start_ns);
    }
    double ours_us = median_us(together), theirs_us = median_us(in_turn);
    double cores = (double)least((uint64_t)daemon_figure("max_workers"), BATCH_SIZE);
    print_pair("batch of 16 cold kernels", ours_us, "one at a time", theirs_us);
    printf("%5.2fx faster; at least %gx: %s\n", theirs_us / ours_us, 0.8 * cores,
           verdict(theirs_us / ours_us >= 0.8 * cores));
}

static void measure_memory(const char *when) {
    char path[64], line[128];
    text_format(path, sizeof path, "/proc/%.0f/statm", daemon_figure("pid"));
    require(file_first_line(path, line, sizeof line), "cannot read the daemon's size");
    double mb = strtod(strchr(line, ' '), NULL) * (double)sysconf(_SC_PAGESIZE) / 1e6;
    printf("%-27s %8.1f MB  resident, of which results are %.1f MB; under 20 MB: %s\n", when, mb,
           daemon_figure("memory_bytes") / 1e6, verdict(mb < 20));
}

int main(void) {
    static struct samples ours, theirs;
    char folder[] = "/tmp/kiln-bench-XXXXXX";
    struct error err;
    if (!mkdtemp(folder)) return EXIT_FAILURE;
    setenv("KILN_CACHE_PATH", folder, 1);
    setenv("XDG_RUNTIME_DIR", folder, 1);
    unsetenv("KILN_SERVER");
    require((toolkit = toolkit_find(NULL, &err)), err.text);
    printf("\nNVRTC %s with its own cache off, %ld cores, medians\n", toolkit->version,
           sysconf(_SC_NPROCESSORS_ONLN));

    measure_memory("idle daemon, new");
    measure_hit(&ours, &theirs);
    measure_small_miss(&ours, &theirs);
    measure_cub(&ours, &theirs);
    measure_memory("idle daemon, after all this");
    measure_batch(&ours, &theirs);

    kiln_stop(NULL);
    remove_tree(folder);
    if (any_missed) puts("A target was missed.");
    return EXIT_SUCCESS;
}
