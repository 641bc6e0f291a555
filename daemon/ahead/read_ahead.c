#include "daemon/ahead/read_ahead.h"

#include <stdlib.h>

#include "base/log.h"
#include "cache/order.h"

/* A caller's own lookup may wait for one batch. */
#define BATCH_SIZE 2

#define MAX_ENTRIES 256
#define MAX_BYTES (16 * MIB)

struct read_ahead {
    struct store_task task;
    struct tenant *tenant;
    struct profile *profile;
    uint64_t program;
    struct digest first_key;

    struct buffer orders;
    struct reader steps; /* those that are left, in `orders` */
    size_t entry_count;
    uint64_t bytes;

    size_t batch_count;
    struct digest keys[BATCH_SIZE];
    struct entry_array found[BATCH_SIZE];
};

static void find_steps(struct store_task *task, struct store *store) {
    (void)store;
    struct read_ahead *ahead = CONTAINER_OF(task, struct read_ahead, task);
    struct slice order;
    struct order_step step;
    ahead->orders = orders_load(tenant_side_dir(ahead->tenant));
    struct reader file = reader_of(buffer_slice(&ahead->orders));
    while (orders_next(&file, ahead->program, &order))
        for (ahead->steps = reader_of(order); order_step_next(&ahead->steps, &step);)
            if (digest_equals(&step.key, &ahead->first_key)) return;
}

static void load_batch(struct store_task *task, struct store *store) {
    struct read_ahead *ahead = CONTAINER_OF(task, struct read_ahead, task);
    for (size_t i = 0; i < ahead->batch_count; i++)
        store_load(store, &ahead->keys[i], (struct slice){0}, &(struct store_search){0},
                   &ahead->found[i]);
}

static bool is_in_memory(const struct read_ahead *ahead, const struct digest *key) {
    return memory_cache_find(&ahead->tenant->memory, key)->count;
}

/* Of a key's entries, the first is the one that was used last. */
static void keep_batch(struct read_ahead *ahead) {
    for (struct entry_array *each = ahead->found; each < ahead->found + BATCH_SIZE; each++) {
        if (each->count && !is_in_memory(ahead, &each->entries[0]->key)) {
            memory_cache_put(&ahead->tenant->memory, each->entries[0]);
            ahead->bytes += each->entries[0]->outputs->size;
        }
        entry_array_clear(each);
    }
}

static void choose_batch(struct read_ahead *ahead) {
    struct order_step step;
    ahead->batch_count = 0;
    if (ahead->bytes >= min_u64(MAX_BYTES, ahead->tenant->memory.limit / 4)) return;
    while (ahead->batch_count < BATCH_SIZE && ahead->entry_count++ < MAX_ENTRIES &&
           order_step_next(&ahead->steps, &step))
        if (!is_in_memory(ahead, &step.key)) ahead->keys[ahead->batch_count++] = step.key;
}

static void on_task_done(struct store_task *task) {
    struct read_ahead *ahead = CONTAINER_OF(task, struct read_ahead, task);
    keep_batch(ahead);
    choose_batch(ahead);
    if (ahead->batch_count) {
        task->work = load_batch;
        store_queue_submit(&ahead->tenant->store_queue, task);
        return;
    }
    profile_unref(ahead->profile);
    buffer_free(&ahead->orders);
    free(ahead);
}

void read_ahead_begin(const struct compile_input *input, uint64_t program) {
    struct read_ahead *ahead = must(malloc(sizeof *ahead));
    *ahead = (struct read_ahead){
        .task = {.work = find_steps, .done = on_task_done, .access = &input->profile->access},
        .tenant = input->tenant,
        .profile = profile_ref(input->profile),
        .program = program,
        .first_key = input->key};
    store_queue_submit(&input->tenant->store_queue, &ahead->task);
}
