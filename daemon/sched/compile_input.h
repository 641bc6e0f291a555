/* The parts of a request that its job needs too. */
#pragma once

#include "daemon/remote/upload.h"

/* A decoded compile request. The lookup fills it in before it submits the request, and it
 * outlives the request if a compile goes on without its client. */
struct compile_input {
    size_t refcount;
    struct tenant *tenant; /* whose memory quota pays for the payload */
    struct profile *profile;
    int64_t arrived_ns;
    uint64_t scope; /* in the stat cache: the client's host, and how it serves files */

    struct block *payload;
    struct compile_request args; /* points into the payload */
    struct digest key, preamble_key;
    bool has_preamble;
    bool bypasses_cache;
    bool compile_is_counted; /* set by the scheduler, so that a retry is not counted again */
};

/* What a lookup found out before it gave up. */
struct miss {
    struct explanation why;
    struct digest nearest; /* the entry that `why` is about, if any */
    struct remote_search remote;
};

/* Takes references to the profile and the payload. */
struct compile_input *compile_input_new(struct tenant *tenant, struct profile *profile,
                                        struct block *payload);
struct compile_input *compile_input_ref(struct compile_input *input);
void compile_input_unref(struct compile_input *input);
int64_t compile_input_age_us(const struct compile_input *input);
