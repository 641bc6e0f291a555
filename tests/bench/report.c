/* Samples, and the table, which is Markdown. */
#include <stdlib.h>

#include "tests/bench/bench.h"

#define ROW "| %-44s | %-28s | %8s | %8s | %6s | %6s | %s |\n"

static size_t missed;
static char next_work[128], next_result[256];

void add_sample(struct bench_side *side, int64_t ns) {
    if (!side) return;
    side->ns.limit = GIB;
    buffer_append(&side->ns, &ns, sizeof ns);
}

void add_sample_since(struct bench_side *side, int64_t start_ns) {
    add_sample(side, clock_monotonic_ns() - start_ns);
}

static size_t count_of(const struct bench_side *side) {
    return side->ns.size / sizeof(int64_t);
}

static int by_value(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

/* By nearest rank, so that of few samples the 99th is the slowest. */
double percentile_ns(struct bench_side *side, double percent) {
    int64_t *samples = (int64_t *)side->ns.at;
    size_t count = count_of(side);
    require(count, "a side has no samples");
    qsort(samples, count, sizeof *samples, by_value);
    return (double)samples[min_u64((size_t)((double)count * percent / 100), count - 1)];
}

double median_ns(struct bench_side *side) {
    return percentile_ns(side, 50);
}

static int decimals_for(double value) {
    return value < 9.995 ? 2 : value < 99.95;
}

static struct size_text text_of_time(double ns) {
    static const char *const units[] = {"ns", "us", "ms", "s"};
    struct size_text time;
    size_t unit = 0;
    for (; ns >= 999.5 && unit + 1 < COUNT_OF(units); unit++) ns /= 1000;
    text_format(time.text, sizeof time.text, "%.*f %s", unit ? decimals_for(ns) : 0, ns,
                units[unit]);
    return time;
}

void print_table_head(void) {
    printf(ROW "|---|---|---|---|---|---|---|\n", "Work", "By", "Median", "99th", "Spread", "Runs",
           "Result");
    fflush(stdout);
}

void print_work(const char *work, const char *result) {
    text_format(next_work, sizeof next_work, "%s", work);
    text_format(next_result, sizeof next_result, "%s", result);
}

void print_side(struct bench_side *side) {
    double median = median_ns(side), spread = percentile_ns(side, 75) - percentile_ns(side, 25);
    printf(ROW, next_work, side->name, text_of_time(median).text,
           text_of_time(percentile_ns(side, 99)).text, format("%.0f%%", 100 * spread / median),
           format("%zu", count_of(side)), next_result);
    fflush(stdout);
    *next_work = *next_result = '\0';
    buffer_free(&side->ns);
}

void print_fact(const char *work, const char *result) {
    printf(ROW, work, "", "", "", "", "", result);
    fflush(stdout);
}

const char *verdict(bool met) {
    missed += !met;
    return met ? "met" : "**missed**";
}

size_t targets_missed(void) {
    return missed;
}

const char *at_most(double ratio, const char *baseline, double target) {
    const char *result = format("%.2fx the time of %s", ratio, baseline);
    if (target == 0) return result;
    return format("%s; at most %gx: %s", result, target, verdict(ratio <= target));
}

const char *faster(double ratio, const char *baseline, double target) {
    double factor = ratio < 1 ? 1 / ratio : ratio;
    const char *result = format("%.*fx %s than %s", decimals_for(factor), factor,
                                ratio < 1 ? "slower" : "faster", baseline);
    if (target == 0) return result;
    const char *goal = format("at least %gx %s", target, target < 1 ? "its speed" : "faster");
    if (target == 1) goal = "no slower";
    return format("%s; %s: %s", result, goal, verdict(ratio >= target));
}
