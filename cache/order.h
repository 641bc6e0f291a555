/* An order is the list of the compiles that one process asked for, each once. The daemon keeps the
 * latest orders in the side file `orders`, the newest first:
 *
 *   an order  u64 program; bytes that hold its steps
 *   a step    the request's key; u64 kernel; u64 headers
 *
 * An order only suggests what to compile, so a wrong one costs time and never a result. */
#pragma once

#include <uthash.h>

#include "cache/entry.h"

#define ORDER_MAX_STEPS 4096

struct order_step {
    struct digest key;
    uint64_t kernel;  /* as from order_kernel_tag */
    uint64_t headers; /* equal for steps that can share a PCH; 0 if the compile involved none */
};

/* Identifies a kernel across a change of options or compiler. The tag covers the program's name,
 * since a name that changes is random or a hash, and the later kernels' names cannot be predicted.
 */
uint64_t order_kernel_tag(const struct compile_request *request);

/* The order of a process that is running. Starts zeroed. */
struct order {
    struct order_node *by_key;
};

bool order_has(const struct order *order, const struct digest *key);

/* Adds the request that `entry` answered. Returns false if the order has it already, or is full. */
bool order_add(struct order *order, const struct entry *entry, uint64_t kernel);
size_t order_length(const struct order *order);
void order_encode(const struct order *order, struct buffer *steps);
void order_free(struct order *order);

bool order_step_next(struct reader *steps, struct order_step *ret_step);

/* The functions below work on the content of the file. */

/* Finds the next order of `program`. */
bool orders_next(struct reader *orders, uint64_t program, struct slice *ret_steps);

/* Writes to `out` the new order, and then those of `orders` that stay. An old order goes if the new
 * one has all its kernels, or if there is no room. Returns false if there is no need to write. */
bool orders_add(struct slice orders, uint64_t program, struct slice steps, struct buffer *out);

/* These block on the disk. The caller frees the buffer. */
struct buffer orders_load(const char *dir);
void orders_save(const char *dir, uint64_t program, struct slice steps);
