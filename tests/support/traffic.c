#include "tests/support/traffic.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fs.h"
#include "tests/support/test.h"

#define POPULAR_KERNELS 8
#define HEADER_VERSIONS 48 /* more than a key keeps */
#define QUEUE_LENGTH 4

/* `source` points into `text`, so this struct must not be copied or moved. */
struct traffic_request {
    enum traffic_kind kind;
    uint64_t value; /* which no cubin holds by chance */
    char text[256];
    kiln_source source;
};

static uint32_t pick_number(struct traffic *traffic, enum traffic_kind kind) {
    switch (kind) {
    case TRAFFIC_POPULAR: return random_below(&traffic->seed, POPULAR_KERNELS);
    case TRAFFIC_EDITED: return random_below(&traffic->seed, HEADER_VERSIONS);
    case TRAFFIC_CONCURRENT: return traffic->counts->concurrent_number;
    default: return ++traffic->counts->last_new_number;
    }
}

static bool prepare_step(struct traffic *traffic, enum traffic_kind kind,
                         struct traffic_request *step) {
    static const char *const relocatable[] = {"-rdc=true"};
    *step = (struct traffic_request){
        .kind = kind,
        .value =
            (UINT64_C(0x5eed5eed5e) << 24) + ((uint64_t)kind << 32) + pick_number(traffic, kind),
        .source = {sizeof(kiln_source), KILN_NO_TOOLKIT_HEADERS, "k.cu", step->text,
                   .arch = "sm_80", .options = relocatable, .option_count = kind == TRAFFIC_LINK}};
    char definition[64];
    text_format(definition, sizeof definition, "#define V %" PRIu64 "\n", step->value);
    const char *extra = "";
    if (kind == TRAFFIC_BROKEN)
        extra = "#define S(x) #x\n#define T(x) S(x)\nstatic_assert(!V, T(V));\n";
    if (kind == TRAFFIC_UNCACHEABLE) extra = "__device__ char when[] = __TIME__;\n";
    text_format(step->text, sizeof step->text,
                "%s%s__device__ long long stored = V;\n"
                "__global__ void k(long long *out) { *out = stored; }\n",
                kind == TRAFFIC_EDITED ? "#include \"v.h\"\n" : definition, extra);
    return kind != TRAFFIC_EDITED || file_replace("v.h", slice_of_text(definition), &traffic->err);
}

static bool has_value(const struct traffic_request *step, const kiln_result *result) {
    char digits[24];
    size_t size;
    const void *cubin = kiln_result_code(result, KILN_CUBIN, &size);
    text_format(digits, sizeof digits, "%" PRIu64, step->value);
    if (step->kind == TRAFFIC_BROKEN) return !cubin && strstr(kiln_result_log(result), digits);
    return cubin && memmem(cubin, size, &step->value, sizeof step->value);
}

static bool fail_with(struct traffic *traffic, const kiln_error *why) {
    traffic->status = why->code;
    error_set(&traffic->err, ERROR_INVALID, "%s: %s", kiln_status_name(why->code), why->text);
    return false;
}

static bool check_result(struct traffic *traffic, const struct traffic_request *step,
                         kiln_status status, const kiln_result *result, const kiln_error *why) {
    kiln_outcome outcome = kiln_result_outcome(result);
    bool is_broken = step->kind == TRAFFIC_BROKEN;
    traffic->counts->requests++;
    if (status != KILN_OK && !(is_broken && status == KILN_ECOMPILE))
        return fail_with(traffic, why);
    traffic->counts->outcomes[outcome]++;
    traffic->counts->refusals += is_broken;
    if (has_value(step, result) && (outcome == KILN_BYPASS) == (step->kind == TRAFFIC_UNCACHEABLE))
        return true;
    traffic->status = KILN_OK;
    error_set(&traffic->err, ERROR_INVALID, "a wrong %s (%s) where V is %" PRIu64 ", for:\n%s",
              kiln_outcome_name(outcome), kiln_result_reason(result), step->value, step->text);
    return false;
}

static bool link_alone(struct traffic *traffic, const struct traffic_request *step,
                       const kiln_result *part) {
    kiln_input input = {0};
    input.code = kiln_result_code(part, KILN_CUBIN, &input.size);
    kiln_linkage linkage = {sizeof linkage, .inputs = &input, .input_count = 1, .arch = "sm_80"};
    kiln_result *result;
    kiln_error why;
    kiln_status status = kiln_link(&linkage, &result, &why);
    bool ok = check_result(traffic, step, status, result, &why);
    traffic->counts->links += ok;
    kiln_result_free(result);
    return ok;
}

static bool compile_one(struct traffic *traffic, enum traffic_kind kind) {
    struct traffic_request step;
    kiln_result *result;
    kiln_error why;
    if (!prepare_step(traffic, kind, &step)) return false;
    kiln_status status = kiln_compile(&step.source, NULL, 0, &result, &why);
    bool ok = check_result(traffic, &step, status, result, &why) &&
              (kind != TRAFFIC_LINK || link_alone(traffic, &step, result));
    kiln_result_free(result);
    return ok;
}

static bool submit(struct traffic *traffic, kiln_queue *queue, enum traffic_kind kind,
                   struct traffic_request *step, kiln_job **ret_job) {
    kiln_request request = {sizeof request, .source = &step->source};
    kiln_error why;
    bool prefetches = random_below(&traffic->seed, 4) == 0;
    if (!prepare_step(traffic, kind, step)) return false;
    kiln_status status = (prefetches ? kiln_prefetch : kiln_submit)(queue, &request, ret_job, &why);
    if (status != KILN_OK) return fail_with(traffic, &why);
    return true;
}

/* A job may finish before its cancel comes, and must be right then. */
static bool collect(struct traffic *traffic, const struct traffic_request *step, kiln_job *job,
                    bool cancels) {
    kiln_result *result = NULL;
    kiln_error why;
    int timeout_ms = cancels ? (int)random_below(&traffic->seed, 10) : -1;
    kiln_status status = kiln_wait(job, timeout_ms, &result, &why);
    if (cancels && status == KILN_EPENDING) {
        kiln_cancel(job);
        status = kiln_wait(job, -1, &result, &why);
    }
    bool cancelled = cancels && status == KILN_ECANCELLED;
    traffic->counts->cancels += cancelled;
    traffic->counts->requests += cancelled;
    bool ok = cancelled || check_result(traffic, step, status, result, &why);
    kiln_result_free(result);
    return ok;
}

static bool compile_in_queue(struct traffic *traffic, bool cancels_first) {
    static const enum traffic_kind kinds[QUEUE_LENGTH] = {TRAFFIC_NEW, TRAFFIC_POPULAR,
                                                          TRAFFIC_EDITED, TRAFFIC_CONCURRENT};
    struct traffic_request steps[QUEUE_LENGTH];
    kiln_job *jobs[QUEUE_LENGTH];
    kiln_queue *queue;
    kiln_error why;
    uint32_t flags = random_below(&traffic->seed, 2) ? KILN_NO_THREAD : 0;
    if (kiln_queue_create(flags, &queue, &why) != KILN_OK) return fail_with(traffic, &why);
    bool ok = true;
    for (size_t i = 0; ok && i < QUEUE_LENGTH; i++)
        ok = submit(traffic, queue, kinds[i], &steps[i], &jobs[i]);
    for (size_t i = 0; ok && i < QUEUE_LENGTH; i++)
        ok = collect(traffic, &steps[i], jobs[i], cancels_first && i == 0);
    kiln_queue_free(queue);
    return ok;
}

static enum traffic_kind pick_kind(struct traffic *traffic) {
    unsigned total = 0;
    enum traffic_kind kind = 0;
    for (size_t i = 0; i < TRAFFIC_KINDS; i++) total += traffic->weights[i];
    for (unsigned left = random_below(&traffic->seed, total); left >= traffic->weights[kind];)
        left -= traffic->weights[kind++];
    return kind;
}

bool traffic_step(struct traffic *traffic) {
    enum traffic_kind kind = pick_kind(traffic);
    switch (kind) {
    case TRAFFIC_QUEUE:
    case TRAFFIC_CANCEL: return compile_in_queue(traffic, kind == TRAFFIC_CANCEL);
    case TRAFFIC_RECONNECT: kiln_disconnect(); return compile_one(traffic, TRAFFIC_POPULAR);
    default: return compile_one(traffic, kind);
    }
}

void traffic_exit_mid_compile(struct traffic *traffic) {
    struct traffic_request step;
    kiln_queue *queue;
    kiln_job *job;
    enum traffic_kind kind = random_below(&traffic->seed, 2) ? TRAFFIC_EDITED : TRAFFIC_NEW;
    if (kiln_queue_create(KILN_NO_THREAD, &queue, NULL) != KILN_OK ||
        !submit(traffic, queue, kind, &step, &job))
        _exit(EXIT_FAILURE);
    traffic->counts->requests++;
    kiln_wait(job, 1 + (int)random_below(&traffic->seed, 10), NULL, NULL);
    _exit(EXIT_SUCCESS);
}

void traffic_print(const struct traffic_counts *counts) {
    printf("%u requests: %u hits, %u misses, %u joined, %u bypasses, %u cancelled; of them %u "
           "failing compiles and %u links\n",
           counts->requests, counts->outcomes[KILN_HIT], counts->outcomes[KILN_MISS],
           counts->outcomes[KILN_JOINED], counts->outcomes[KILN_BYPASS], counts->cancels,
           counts->refusals, counts->links);
}
