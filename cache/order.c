#include "cache/order.h"

#include <stdlib.h>

#include "base/hash_table.h"
#include "base/log.h"
#include "base/text.h"
#include "cache/side_file.h"
#include "proto/fingerprint.h"

#define FILE_NAME "orders"
#define MAX_FILE_SIZE MIB
#define STEP_SIZE (DIGEST_SIZE + 2 * sizeof(uint64_t))

/* One command, such as `python -m pytest`, may stand for many programs. */
#define MAX_ORDERS_OF_PROGRAM 8

struct order_node {
    struct order_step step;
    UT_hash_handle hh; /* which also keeps the nodes in the order in which they were added */
};

/* An instantiation stays the same kernel when its template is edited. */
uint64_t order_kernel_tag(const struct compile_request *request) {
    struct slice kernel =
        request->expressions.count ? request->expressions.items : slice_of_text(request->source);
    return text_hash(fingerprint_of(kernel), request->name);
}

bool order_has(const struct order *order, const struct digest *key) {
    struct order_node *node;
    HASH_FIND(hh, order->by_key, key, sizeof *key, node);
    return node;
}

size_t order_length(const struct order *order) {
    return HASH_COUNT(order->by_key);
}

bool order_add(struct order *order, const struct entry *entry, uint64_t kernel) {
    if (order_length(order) == ORDER_MAX_STEPS || order_has(order, &entry->key)) return false;
    struct order_node *node = must(calloc(1, sizeof *node));
    node->step = (struct order_step){.key = entry->key, .kernel = kernel};
    if (entry->pch_flags) node->step.headers = fingerprint_of(digest_slice(&entry->deps->digest));
    HASH_ADD(hh, order->by_key, step.key, sizeof node->step.key, node);
    return true;
}

void order_encode(const struct order *order, struct buffer *steps) {
    for (const struct order_node *each = order->by_key; each; each = each->hh.next) {
        buffer_append(steps, &each->step.key, DIGEST_SIZE);
        buffer_u64(steps, each->step.kernel);
        buffer_u64(steps, each->step.headers);
    }
}

void order_free(struct order *order) {
    HASH_FREE_ALL(order->by_key, free);
}

bool order_step_next(struct reader *steps, struct order_step *ret_step) {
    if (steps->left < STEP_SIZE) return false;
    ret_step->key = digest_from(reader_take(steps, DIGEST_SIZE));
    ret_step->kernel = reader_u64(steps);
    ret_step->headers = reader_u64(steps);
    return true;
}

static bool next_of_any(struct reader *orders, uint64_t *ret_program, struct slice *ret_steps) {
    *ret_program = reader_u64(orders);
    *ret_steps = reader_bytes(orders);
    return !orders->bad;
}

bool orders_next(struct reader *orders, uint64_t program, struct slice *ret_steps) {
    for (uint64_t found; next_of_any(orders, &found, ret_steps);)
        if (found == program) return true;
    return false;
}

static int by_number(const void *a, const void *b) {
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    if (first == second) return 0;
    return first < second ? -1 : 1;
}

/* So a run that ended early, as on a compile error, does not replace a whole one. */
static bool has_all_kernels(struct slice steps, struct slice of) {
    if (steps.size < of.size) return false;
    uint64_t *kernels = must(calloc(steps.size / STEP_SIZE + 1, sizeof *kernels));
    size_t count = 0;
    struct order_step step;
    for (struct reader in = reader_of(steps); order_step_next(&in, &step);)
        kernels[count++] = step.kernel;
    qsort(kernels, count, sizeof *kernels, by_number);
    bool has_all = true;
    for (struct reader in = reader_of(of); has_all && order_step_next(&in, &step);)
        has_all = bsearch(&step.kernel, kernels, count, sizeof *kernels, by_number);
    free(kernels);
    return has_all;
}

/* Whether the program's newest order starts with these steps, and is far from the file's end. */
static bool is_recent(struct slice orders, uint64_t program, struct slice steps) {
    struct reader in = reader_of(orders);
    struct slice newest;
    return orders_next(&in, program, &newest) &&
           slice_starts_with(newest, (const char *)steps.at, steps.size) &&
           orders.size - in.left < MAX_FILE_SIZE / 2;
}

static void append_order(struct buffer *out, uint64_t program, struct slice steps) {
    buffer_u64(out, program);
    buffer_bytes(out, steps);
}

bool orders_add(struct slice orders, uint64_t program, struct slice steps, struct buffer *out) {
    if (is_recent(orders, program, steps)) return false;
    append_order(out, program, steps);
    size_t own_count = 1;
    uint64_t old_program;
    struct slice old;
    for (struct reader in = reader_of(orders); next_of_any(&in, &old_program, &old);) {
        if (out->size + old.size > MAX_FILE_SIZE) break;
        if (old_program == program) {
            if (own_count == MAX_ORDERS_OF_PROGRAM || has_all_kernels(steps, old)) continue;
            own_count++;
        }
        append_order(out, old_program, old);
    }
    return true;
}

struct buffer orders_load(const char *dir) {
    struct buffer orders = BUFFER_UP_TO(2 * MAX_FILE_SIZE);
    side_file_read(dir, FILE_NAME, &orders);
    return orders;
}

void orders_save(const char *dir, uint64_t program, struct slice steps) {
    struct buffer old = orders_load(dir), new = BUFFER_UP_TO(2 * MAX_FILE_SIZE);
    if (orders_add(buffer_slice(&old), program, steps, &new)) side_file_write(dir, FILE_NAME, &new);
    buffer_free(&new);
    buffer_free(&old);
}
