#include "daemon/ahead/forecast.h"

#include <stdlib.h>

#include "base/log.h"

/* One request that is in no order may be a kernel that was edited. */
#define MAX_STRAYS 2
#define MAX_MISTAKES 3

/* A process may have this many unused guesses for each worker. It starts with one for each, and
 * earns another with each request that keeps to the order. */
#define MAX_UNUSED_PER_WORKER 16

/* How far ahead of the process a guess may be, in steps. */
#define MAX_DISTANCE 256

void forecast_load(struct forecast *forecast, struct slice orders, uint64_t program,
                   const struct order *asked) {
    struct buffer steps = BUFFER_UP_TO(GIB);
    struct slice order;
    for (struct reader file = reader_of(orders); orders_next(&file, program, &order);) {
        struct step step = {0};
        for (struct reader in = reader_of(order); order_step_next(&in, &step.past);) {
            step.is_asked = order_has(asked, &step.past.key);
            step.ends_order = !in.left;
            buffer_append(&steps, &step, sizeof step);
        }
    }
    must_fit(&steps);
    *forecast = (struct forecast){.steps = (struct step *)steps.at,
                                  .count = steps.size / sizeof(struct step),
                                  .parsed_headers = BUFFER_UP_TO(MIB)};
}

void forecast_free(struct forecast *forecast) {
    free(forecast->steps);
    buffer_free(&forecast->parsed_headers);
}

/* With NULL for `key`, goes by the kernel alone. */
static bool matches(const struct step *step, const struct digest *key, uint64_t kernel) {
    if (step->past.kernel != kernel) return false;
    if (!key) return !step->is_asked;
    return digest_equals(&step->past.key, key) || digest_equals(&step->guessed_key, key);
}

/* The search starts where the process is. An order that goes on is better than one that ends. */
static struct step *find(const struct forecast *forecast, const struct digest *key,
                         uint64_t kernel) {
    struct step *last_of_order = NULL;
    for (size_t i = 0; i < forecast->count; i++) {
        struct step *step = &forecast->steps[(forecast->next + i) % forecast->count];
        if (!matches(step, key, kernel)) continue;
        if (!step->ends_order || step->state != STEP_OPEN) return step;
        if (!last_of_order) last_of_order = step;
    }
    return last_of_order;
}

static void activate(struct forecast *forecast) {
    forecast->is_active = forecast->mistakes < MAX_MISTAKES;
}

void forecast_give_up(struct forecast *forecast) {
    forecast->mistakes = MAX_MISTAKES;
    forecast->is_active = false;
}

struct step *forecast_follow(struct forecast *forecast, const struct digest *key, uint64_t kernel,
                             bool is_miss) {
    struct step *step = find(forecast, key, kernel);
    if (!step) step = find(forecast, NULL, kernel);
    if (!step) {
        if (++forecast->strays >= MAX_STRAYS) forecast->is_active = false;
        return NULL;
    }
    if (forecast->is_active && !step->is_asked) forecast->followed++;
    step->is_asked = true;
    forecast->next = (size_t)(step - forecast->steps) + 1;
    forecast->strays = 0;
    if (is_miss) activate(forecast);
    return step;
}

bool forecast_expects(const struct forecast *forecast, const struct step *step) {
    const struct step *each = forecast->steps + forecast->next;
    if (!forecast->next || step < each || step - each >= MAX_DISTANCE) return false;
    while (each <= step && !each[-1].ends_order) each++;
    return each > step;
}

enum verdict forecast_judge(struct forecast *forecast, struct step *step,
                            const struct digest *entry_id) {
    if (step->state != STEP_COMPILED) return VERDICT_NONE;
    step->state = STEP_CLOSED;
    if (!digest_equals(&step->entry_id, entry_id)) {
        if (++forecast->mistakes >= MAX_MISTAKES) forecast->is_active = false;
        return VERDICT_WASTED;
    }
    forecast->unused--;
    activate(forecast);
    return VERDICT_USED;
}

static size_t count_tag(struct slice tags, uint64_t tag) {
    size_t count = 0;
    for (struct reader in = reader_of(tags); in.left;)
        if (reader_u64(&in) == tag) count++;
    return count;
}

static bool needs_pch(const struct forecast *forecast, const struct step *step) {
    return step->past.headers &&
           !count_tag(buffer_slice(&forecast->parsed_headers), step->past.headers);
}

void forecast_note_compile(struct forecast *forecast, const struct step *step) {
    if (needs_pch(forecast, step)) buffer_u64(&forecast->parsed_headers, step->past.headers);
}

static bool is_open(const struct forecast *forecast, const struct step *step) {
    if (step->is_asked) return false;
    return step->state == STEP_OPEN ||
           (step->state == STEP_FOUND && step->change_count != forecast->change_count);
}

/* While one compile makes a PCH, others with its headers would each make their own. So they wait,
 * except for one if there is nothing else to do. */
static struct step *choose(const struct forecast *forecast, struct slice busy) {
    struct step *second_of_headers = NULL;
    size_t end = min_u64(forecast->count, forecast->next + MAX_DISTANCE);
    for (size_t i = forecast->next; i < end && !forecast->steps[i - 1].ends_order; i++) {
        struct step *step = &forecast->steps[i];
        if (!is_open(forecast, step)) continue;
        size_t makers = needs_pch(forecast, step) ? count_tag(busy, step->past.headers) : 0;
        if (makers == 0) return step;
        if (makers == 1 && !second_of_headers) second_of_headers = step;
    }
    return second_of_headers;
}

struct step *forecast_begin_guess(struct forecast *forecast, struct slice busy, size_t workers) {
    uint64_t allowed = workers * min_u64(forecast->followed + 1, MAX_UNUSED_PER_WORKER);
    if (!forecast->is_active || busy.size / sizeof(uint64_t) >= workers ||
        forecast->unused + forecast->guessing >= allowed)
        return NULL;
    struct step *step = choose(forecast, busy);
    if (!step) return NULL;
    step->state = STEP_GUESSING;
    step->change_count = forecast->change_count;
    forecast->guessing++;
    return step;
}

void forecast_end_guess(struct forecast *forecast, struct step *step, enum guess_end end) {
    forecast->guessing--;
    switch (end) {
    case GUESS_DROPPED: step->state = STEP_OPEN; break;
    case GUESS_FOUND: step->state = STEP_FOUND; break;
    case GUESS_COMPILED:
        step->state = STEP_COMPILED;
        forecast->unused++;
        forecast_note_compile(forecast, step);
        break;
    case GUESS_WASTED:
        step->state = STEP_CLOSED;
        forecast->unused++;
        break;
    }
}
