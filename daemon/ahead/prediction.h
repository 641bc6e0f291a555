/* Makes the request that a process is likely to send, from the one that an earlier run sent. */
#pragma once

#include "daemon/sched/waiter.h"

#define MAX_CHANGES 8

/* A change, as cache/change.h has it. */
struct change {
    struct digest before_key;
    struct compile_input *after;
    struct block *before; /* only the store's thread uses it, which loads it when it needs it */
};

void change_free(struct change *change);

struct prediction_input {
    const struct digest *key; /* of the earlier run's request */
    struct change *changes;
    size_t change_count;
    const struct compile_request *latest; /* of the process's misses */
};

/* Whether requests of this size are worth predicting. */
bool prediction_suits_size(size_t size);

/* Runs on the store's thread. Returns the encoded request and sets its key, or returns NULL. */
struct block *predict_request(struct store *store, const struct prediction_input *input,
                              struct digest *ret_key);
