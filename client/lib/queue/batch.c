#include <stdlib.h>

#include "client/lib/public.h"

/* The caller's structs may be larger than ours. */
static const kiln_request *nth(const kiln_request *requests, size_t index) {
    size_t stride = requests->size < sizeof *requests ? sizeof *requests : requests->size;
    return (const kiln_request *)((const char *)requests + index * stride);
}

static kiln_status begin(const kiln_request *requests, size_t count, kiln_result **results,
                         kiln_queue **ret_queue, kiln_job ***ret_jobs, kiln_error *err) {
    struct error cause;
    if (!requests || !results)
        return public_misuse("kiln_compile_batch needs requests, and places for their results",
                             err);
    if (!(*ret_jobs = calloc(count, sizeof(kiln_job *))))
        return public_status(fail_memory(&cause), &cause, err);
    return kiln_queue_create(KILN_NO_THREAD, ret_queue, err);
}

kiln_status kiln_compile_batch(const kiln_request *requests, size_t count,
                               kiln_result **ret_results, kiln_error *errors) {
    kiln_queue *queue = NULL;
    kiln_job **jobs = NULL;
    kiln_error common = {KILN_OK, ""};
    kiln_status first =
        count ? begin(requests, count, ret_results, &queue, &jobs, &common) : KILN_OK;
    size_t first_index = count;
    for (size_t i = 0; i < count; i++) {
        if (ret_results) ret_results[i] = NULL;
        if (errors) errors[i] = common;
        kiln_status status =
            queue ? kiln_submit(queue, nth(requests, i), &jobs[i], errors ? &errors[i] : NULL)
                  : KILN_OK;
        if (!status || first) continue;
        first = status;
        first_index = i;
    }
    for (size_t i = 0; queue && i < count; i++) {
        kiln_status status =
            jobs[i] ? kiln_wait(jobs[i], -1, &ret_results[i], errors ? &errors[i] : NULL) : KILN_OK;
        if (!status || i > first_index) continue;
        first = status;
        first_index = i;
    }
    kiln_queue_free(queue);
    free(jobs);
    return first;
}
