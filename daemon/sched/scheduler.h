/* Jobs: which requests share a compile, which of them serves its files, and what follows when a
 * worker or a client fails. */
#pragma once

#include "daemon/request/request.h"
#include "daemon/sched/pool.h"

struct scheduler {
    struct server *server;
    struct pool pool;
    struct job *joinable; /* by name */
    struct job *queue;
    uint64_t turns;
    uv_timer_t watch; /* runs while there is a job to watch or start */
};

void scheduler_init(struct scheduler *scheduler, struct server *server);
void scheduler_close(struct scheduler *scheduler);

/* Joins the request to the job for its key, making one if need be. */
void scheduler_submit(struct request *request);

/* Whether there is a job to join that has already searched the same remote cache. */
bool scheduler_has_job_for(const struct request *request);
void scheduler_hurry(struct request *request);
void scheduler_withdraw(struct request *request);

/* Passes the client's answer to the worker that asked. */
void scheduler_take_answer(struct request *request, struct block *answer);
