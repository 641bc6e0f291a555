/* Gives each waiter a job, and each job a worker, and decides what follows when a worker or a
 * client fails.
 *
 * A job is compiled from the files of one waiter, its leader. The other waiters must check the
 * entry against their own files. Two clients' files are never mixed: if the leader cannot go on
 * serving its files, the compile starts again under another leader. */
#pragma once

#include "daemon/sched/job.h"
#include "daemon/sched/pool.h"

struct scheduler {
    struct config *config;
    struct pool pool;
    struct jobs jobs;
    uint64_t start_count;
    uv_timer_t timer; /* runs while there is a job to start or to watch */
};

void scheduler_init(struct scheduler *scheduler, uv_loop_t *loop, struct config *config,
                    const struct executable *program);
void scheduler_close(struct scheduler *scheduler);

/* Whether the waiter could join a job that has searched the same remote cache already. */
bool scheduler_has_job_for(const struct scheduler *scheduler, const struct waiter *waiter);

/* Adds the waiter to the job for its key, which is made if there is none. The waiter's events come
 * later, from the loop. */
void scheduler_submit(struct scheduler *scheduler, struct waiter *waiter);

/* Gives a prefetch the urgency of a request that a caller waits for. */
void scheduler_raise_priority(struct scheduler *scheduler, struct waiter *waiter);

/* Passes the answer of a leader's client to the worker that asked. */
void scheduler_take_files(struct waiter *leader, struct block *answer);

/* Takes the waiter out of its job, if it has one. No event follows. */
void scheduler_cancel(struct waiter *waiter);
