/* All that the scheduler knows of a request: what to compile, and two callbacks. */
#pragma once

#include "daemon/sched/compile_input.h"

struct job_outcome {
    enum {
        JOB_OUTCOME_COMPILED, /* for the leader: `entry` was made from its files; `why` is final */
        JOB_OUTCOME_JOINED, /* for the others: `entry` has yet to be checked against their files */
        JOB_OUTCOME_UNCACHEABLE,      /* for the leader: `work`, which points into `payload`, is its
                                         result */
        JOB_OUTCOME_FAILED,           /* see `err` */
        JOB_OUTCOME_RETRY,            /* look the key up again */
        JOB_OUTCOME_RETRY_REMOTE,     /* the same, since another node may have uploaded a result */
        JOB_OUTCOME_REMOTE_TIMED_OUT, /* the same, and wait for other nodes no more */
    } kind;
    struct entry *entry;
    const struct explanation *why;
    struct block *payload;
    const struct work_done *work;
    const struct error *err;
};

struct waiter;

struct waiter_events {
    /* For a leader: send the question to the client, and give scheduler_take_files the answer. */
    void (*ask)(struct waiter *waiter, const struct frame *question);

    /* The waiter has left its job. It may be freed, or submitted again. */
    void (*done)(struct waiter *waiter, const struct job_outcome *outcome);
};

struct waiter {
    const struct waiter_events *events;
    struct compile_input *input;
    const struct miss *miss;
    bool *client_is_silent; /* shared by a client's waiters; set when it holds up a compile */

    /* The scheduler writes the rest. They start zeroed, and carry over from job to job. */
    struct job *job;
    bool is_awaited;        /* it came as a prefetch, but a caller now waits for it */
    bool was_uncacheable;   /* an identical request proved so, and joining would gain nothing */
    unsigned retry_cost;    /* of its failed compiles so far */
    unsigned timeout_count; /* how often its client has been too slow to send a file */

    /* Set for a waiter that joined the compile of a client with other settings. The owner starts
     * the upload if the entry passes its file check, and drops the reference in any case. Until the
     * check, the entry is the other client's, who may want nothing uploaded. */
    struct upload *deferred_upload;

    struct waiter *prev, *next;
};

static inline bool waiter_may_share(const struct waiter *waiter) {
    return !waiter->input->bypasses_cache && !waiter->was_uncacheable;
}
