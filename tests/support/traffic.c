#include "tests/support/traffic.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fs.h"
#include "tests/support/test.h"

#define FAVOURITES 8
#define HEADER_VERSIONS 48 /* more than a key keeps */
#define QUEUE_LENGTH 4

/* Its source points into it, so it stays where it is written. */
struct order {
    enum errand_kind kind;
    uint64_t value; /* which no cubin holds by chance */
    char text[256];
    kiln_source source;
};

static uint32_t pick_number(struct traffic *traffic, enum errand_kind kind) {
    switch (kind) {
    case ASK_FAVOURITE: return random_below(&traffic->seed, FAVOURITES);
    case ASK_EDITED: return random_below(&traffic->seed, HEADER_VERSIONS);
    case ASK_TOPICAL: return traffic->tally->topic;
    default: return ++traffic->tally->last_fresh;
    }
}

static bool write_order(struct traffic *traffic, enum errand_kind kind, struct order *order) {
    static const char *const relocatable[] = {"-rdc=true"};
    *order = (struct order){.kind = kind,
                            .value = (UINT64_C(0x5eed5eed5e) << 24) + ((uint64_t)kind << 32) +
                                     pick_number(traffic, kind),
                            .source = {sizeof(kiln_source), KILN_NO_TOOLKIT_HEADERS, "k.cu",
                                       order->text, .arch = "sm_80", .options = relocatable,
                                       .option_count = kind == ASK_LINK}};
    char definition[64];
    text_format(definition, sizeof definition, "#define V %" PRIu64 "\n", order->value);
    text_format(order->text, sizeof order->text,
                "%s%s__device__ long long stored = V;\n"
                "__global__ void k(long long *out) { *out = stored; }\n",
                kind == ASK_EDITED ? "#include \"v.h\"\n" : definition,
                kind == ASK_BROKEN
                    ? "#define S(x) #x\n#define T(x) S(x)\nstatic_assert(!V, T(V));\n"
                : kind == ASK_UNCACHEABLE ? "__device__ char when[] = __TIME__;\n"
                                          : "");
    return kind != ASK_EDITED || file_replace("v.h", slice_of_text(definition), &traffic->err);
}

static bool has_value(const struct order *order, const kiln_result *result) {
    char digits[24];
    size_t size;
    const void *cubin = kiln_result_code(result, KILN_CUBIN, &size);
    text_format(digits, sizeof digits, "%" PRIu64, order->value);
    if (order->kind == ASK_BROKEN) return !cubin && strstr(kiln_result_log(result), digits);
    return cubin && memmem(cubin, size, &order->value, sizeof order->value);
}

static bool fail_with(struct traffic *traffic, const kiln_error *why) {
    traffic->status = why->code;
    error_set(&traffic->err, ERROR_INVALID, "%s: %s", kiln_status_name(why->code), why->text);
    return false;
}

static bool judge(struct traffic *traffic, const struct order *order, kiln_status status,
                  const kiln_result *result, const kiln_error *why) {
    kiln_outcome outcome = kiln_result_outcome(result);
    bool is_broken = order->kind == ASK_BROKEN;
    traffic->tally->requests++;
    if (status != KILN_OK && !(is_broken && status == KILN_ECOMPILE))
        return fail_with(traffic, why);
    traffic->tally->outcomes[outcome]++;
    traffic->tally->refusals += is_broken;
    if (has_value(order, result) && (outcome == KILN_BYPASS) == (order->kind == ASK_UNCACHEABLE))
        return true;
    traffic->status = KILN_OK;
    error_set(&traffic->err, ERROR_INVALID, "a wrong %s (%s) where V is %" PRIu64 ", for:\n%s",
              kiln_outcome_name(outcome), kiln_result_reason(result), order->value, order->text);
    return false;
}

static bool link_alone(struct traffic *traffic, const struct order *order,
                       const kiln_result *part) {
    kiln_input input = {0};
    input.code = kiln_result_code(part, KILN_CUBIN, &input.size);
    kiln_linkage linkage = {sizeof linkage, .inputs = &input, .input_count = 1, .arch = "sm_80"};
    kiln_result *result;
    kiln_error why;
    kiln_status status = kiln_link(&linkage, &result, &why);
    bool ok = judge(traffic, order, status, result, &why);
    traffic->tally->links += ok;
    kiln_result_free(result);
    return ok;
}

static bool ask(struct traffic *traffic, enum errand_kind kind) {
    struct order order;
    kiln_result *result;
    kiln_error why;
    if (!write_order(traffic, kind, &order)) return false;
    kiln_status status = kiln_compile(&order.source, NULL, 0, &result, &why);
    bool ok = judge(traffic, &order, status, result, &why) &&
              (kind != ASK_LINK || link_alone(traffic, &order, result));
    kiln_result_free(result);
    return ok;
}

static bool submit(struct traffic *traffic, kiln_queue *queue, enum errand_kind kind,
                   struct order *order, kiln_job **ret_job) {
    kiln_request request = {sizeof request, .source = &order->source};
    kiln_error why;
    bool prefetches = random_below(&traffic->seed, 4) == 0;
    return write_order(traffic, kind, order) &&
           ((prefetches ? kiln_prefetch : kiln_submit)(queue, &request, ret_job, &why) == KILN_OK ||
            fail_with(traffic, &why));
}

/* A job may finish before its cancel comes, and must be right then. */
static bool collect(struct traffic *traffic, const struct order *order, kiln_job *job,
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
    traffic->tally->cancels += cancelled;
    traffic->tally->requests += cancelled;
    bool ok = cancelled || judge(traffic, order, status, result, &why);
    kiln_result_free(result);
    return ok;
}

static bool ask_in_queue(struct traffic *traffic, bool cancels_first) {
    static const enum errand_kind kinds[QUEUE_LENGTH] = {ASK_FRESH, ASK_FAVOURITE, ASK_EDITED,
                                                         ASK_TOPICAL};
    struct order orders[QUEUE_LENGTH];
    kiln_job *jobs[QUEUE_LENGTH];
    kiln_queue *queue;
    kiln_error why;
    uint32_t flags = random_below(&traffic->seed, 2) ? KILN_NO_THREAD : 0;
    if (kiln_queue_create(flags, &queue, &why) != KILN_OK) return fail_with(traffic, &why);
    bool ok = true;
    for (size_t i = 0; ok && i < QUEUE_LENGTH; i++)
        ok = submit(traffic, queue, kinds[i], &orders[i], &jobs[i]);
    for (size_t i = 0; ok && i < QUEUE_LENGTH; i++)
        ok = collect(traffic, &orders[i], jobs[i], cancels_first && i == 0);
    kiln_queue_free(queue);
    return ok;
}

static enum errand_kind pick_kind(struct traffic *traffic) {
    unsigned total = 0;
    enum errand_kind kind = 0;
    for (size_t i = 0; i < ASK_KINDS; i++) total += traffic->weights[i];
    for (unsigned left = random_below(&traffic->seed, total); left >= traffic->weights[kind];)
        left -= traffic->weights[kind++];
    return kind;
}

bool traffic_step(struct traffic *traffic) {
    enum errand_kind kind = pick_kind(traffic);
    switch (kind) {
    case ASK_QUEUE:
    case ASK_AND_CANCEL: return ask_in_queue(traffic, kind == ASK_AND_CANCEL);
    case ASK_AFTER_RECONNECTING: kiln_disconnect(); return ask(traffic, ASK_FAVOURITE);
    default: return ask(traffic, kind);
    }
}

void traffic_vanish(struct traffic *traffic) {
    struct order order;
    kiln_queue *queue;
    kiln_job *job;
    enum errand_kind kind = random_below(&traffic->seed, 2) ? ASK_EDITED : ASK_FRESH;
    if (kiln_queue_create(KILN_NO_THREAD, &queue, NULL) != KILN_OK ||
        !submit(traffic, queue, kind, &order, &job))
        _exit(EXIT_FAILURE);
    traffic->tally->requests++;
    kiln_wait(job, 1 + (int)random_below(&traffic->seed, 10), NULL, NULL);
    _exit(EXIT_SUCCESS);
}

void traffic_print(const struct traffic_tally *tally) {
    printf("%u requests: %u hits, %u misses, %u joined, %u bypasses, %u cancelled; of them %u "
           "failing compiles and %u links\n",
           tally->requests, tally->outcomes[KILN_HIT], tally->outcomes[KILN_MISS],
           tally->outcomes[KILN_JOINED], tally->outcomes[KILN_BYPASS], tally->cancels,
           tally->refusals, tally->links);
}
