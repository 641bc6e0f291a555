/* A job is one compile, and the waiters that want its result. This file keeps a job's state and
 * its place in the scheduler's lists consistent, and does no I/O. */
#pragma once

#include "daemon/sched/claim.h"
#include "daemon/sched/publish.h"

enum job_state {
    JOB_NEW,
    JOB_QUEUED,         /* waits for a worker */
    JOB_LEASING,        /* has a worker, and asks whether a peer or another node compiles the key */
    JOB_ELSEWHERE,      /* waits, without a worker, for that daemon's result */
    JOB_COMPILING,      /* its worker is running */
    JOB_AWAITING_FILES, /* its worker waits for an answer from the leader's client */
    JOB_PUBLISHING,     /* its result is being committed to the store */
    JOB_DONE,           /* its waiters are being told */
    JOB_STATE_COUNT
};

struct job_id {
    struct digest key;
    uint32_t pch; /* a request that forbids a PCH must not get a result made with one */
    uint32_t user;

    /* NULL except in JOB_ELSEWHERE. Waiting for another node is of no use to a request with other
     * settings, which might not see or trust that node's result. */
    const struct profile *only_for;
};

struct jobs {
    struct job *joinable; /* by id */
    struct job *queue;    /* those in JOB_QUEUED */
};

struct job {
    struct jobs *jobs;
    struct tenant *tenant;
    struct job_id id;
    enum job_state state;
    uint64_t since_ms; /* when it entered that state */
    bool is_private;   /* no other waiter may join it */
    struct waiter *waiters;

    /* These are the first waiter's, until a compile starts and they become the leader's. */
    struct compile_input *input;
    struct miss miss;

    struct waiter *leader; /* serves the files; NULL before the start, and once it has left */
    bool allows_pch;
    struct worker *worker;
    struct claim *claim;
    struct lease *lease;
    struct publication publication;

    struct job *prev, *next;
    UT_hash_handle hh;
};

/* The id of the job that would compile `input`. */
struct job_id job_id_of(const struct compile_input *input);

/* A job whose result the waiter could use, or NULL. */
struct job *jobs_find(const struct jobs *jobs, const struct waiter *waiter);

bool job_may_enter(enum job_state from, enum job_state to);

/* The one way to change a job's state. A job that is queued again goes to the front. */
void job_enter(struct job *job, enum job_state state, uint64_t now_ms);

void job_add_waiter(struct job *job, struct waiter *waiter);
void job_remove_waiter(struct job *job, struct waiter *waiter);
