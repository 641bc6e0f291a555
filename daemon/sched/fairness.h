/* Chooses which job starts next, and which running job must give up its worker. These functions
 * change nothing. */
#pragma once

#include "daemon/sched/job.h"
#include "daemon/sched/pool.h"

/* Most compiles end within this time, so a job waits that long before it takes another user's
 * worker and wastes that user's work. */
#define FAIR_WAIT_MS 1000

/* A lower number is more urgent. */
enum urgency {
    URGENCY_CALLER,
    URGENCY_PREFETCH,
    URGENCY_SILENT, /* the client has stopped answering */
    URGENCY_GUESS,  /* nobody has asked for the job yet, so it yields to every user */
    URGENCY_NONE,   /* nobody waits for the job */
};

enum urgency waiter_urgency(const struct waiter *waiter);

/* The most urgent waiter leads a job, and gives it its urgency. */
struct waiter *job_best_leader(const struct job *job);
enum urgency job_urgency(const struct job *job);

/* Whether the job runs on the workers for prefetches, as guesses do too. */
bool job_is_prefetch(const struct job *job);

struct next_job {
    struct job *job;       /* NULL if none can start */
    struct job *preempted; /* the job that must give up its worker; NULL if one is free */
};

/* Between users, the one with the fewest workers goes first, and then the one who has waited
 * longest for a worker. One user's jobs go by urgency and then by age. A silent client's jobs, and
 * guesses, come after everyone's. */
struct next_job fairness_choose(struct job *queue, const struct worker *workers,
                                bool has_free_worker, uint64_t now_ms);
