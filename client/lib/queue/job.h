/* One request of a queue, from the caller's struct to its result. Nothing here locks. */
#pragma once

#include "client/lib/compile.h"
#include "client/lib/conn/call.h"

struct kiln_job {
    kiln_queue *queue;
    void *tag;
    bool is_prefetch;
    bool is_unwanted; /* nobody will wait for it, so it is freed when it finishes */

    struct prepared_request prepared;
    kiln_program *program; /* which is to keep `expression`; may be NULL */
    const char *expression;

    struct attempts attempts; /* in use once a daemon has refused it; until then, the queue's are */
    kiln_result *result;
    struct error err;

    /* Each state has a list in the queue. */
    enum job_state {
        JOB_UNSENT,
        JOB_UNSENT_PREFETCH,
        JOB_FINISHED,
        JOB_GIVEN,
        JOB_SENT,
        JOB_STATE_COUNT
    } state;
    size_t cancellers; /* threads that are waiting to cancel it, and so must not see it freed */
    kiln_job *prev, *next;
};

/* It has a result already if its program had the kernel. NULL on failure. */
kiln_job *job_new(const kiln_request *given, bool is_prefetch, struct error *err);

/* Writes `is_prefetch`, which may have changed, into the request. */
void job_stamp_priority(kiln_job *job);

/* Takes the payload of an OP_RESULT, or NULL if the job has an error. False if it must be sent
 * again. */
bool job_conclude(kiln_job *job, struct block *reply);
void job_free(kiln_job *job);
