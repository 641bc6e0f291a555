/* A compile, and the requests that wait for it. For the scheduler and those who look at it. */
#pragma once

#include "daemon/sched/publish.h"

struct job_name {
    struct digest key;
    uint32_t pch; /* a request without it must not get a result made with it */
    uint32_t user;

    /* NULL, except while the job waits for another node. That is of no use to a request with other
     * settings, which might not see or trust the result. */
    const struct profile *only_for;
};

struct job {
    struct scheduler *scheduler;
    struct tenant *tenant;
    struct job_name name;
    bool is_joinable, is_queued;
    uint64_t queued_at_ms;
    struct request *waiters;
    struct request *leader; /* held from the start of a compile, even after its client has gone */
    struct worker *worker;
    struct publication publication;

    /* Those of the request that began it, until it gets a leader with other settings. */
    struct profile *profile; /* held */
    struct slot_search slots;

    struct lease *lease;      /* may be NULL */
    bool is_asking_for_lease; /* so its worker has no work yet */
    bool is_elsewhere;        /* another node is compiling it */
    struct job *prev, *next;
    UT_hash_handle hh;
};
