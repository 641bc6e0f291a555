#include "daemon/sched/waiter.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"

struct compile_input *compile_input_new(struct tenant *tenant, struct profile *profile,
                                        struct block *payload) {
    struct compile_input *input = must(malloc(sizeof *input));
    *input = (struct compile_input){.refcount = 1,
                                    .tenant = tenant,
                                    .profile = profile_ref(profile),
                                    .arrived_ns = clock_monotonic_ns(),
                                    .payload = block_ref(payload)};
    tenant->quota.used += payload->size;
    return input;
}

struct compile_input *compile_input_ref(struct compile_input *input) {
    input->refcount++;
    return input;
}

void compile_input_unref(struct compile_input *input) {
    if (--input->refcount) return;
    input->tenant->quota.used -= input->payload->size;
    packed_blob_free(&input->packed_headers);
    block_unref(input->payload);
    profile_unref(input->profile);
    free(input);
}

int64_t compile_input_age_us(const struct compile_input *input) {
    return (clock_monotonic_ns() - input->arrived_ns) / 1000;
}
