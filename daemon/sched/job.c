#include "daemon/sched/job.h"

#include <assert.h>
#include <utlist.h>

#include "base/log.h"

#define TO(state) (1U << JOB_##state)

static const struct {
    const char *name;
    unsigned next;
} states[JOB_STATE_COUNT] = {
    [JOB_NEW] = {"new", TO(QUEUED)},
    [JOB_QUEUED] = {"queued", TO(LEASING) | TO(COMPILING) | TO(DONE)},
    [JOB_LEASING] = {"leasing", TO(COMPILING) | TO(ELSEWHERE) | TO(QUEUED) | TO(DONE)},
    [JOB_ELSEWHERE] = {"elsewhere", TO(DONE)},
    [JOB_COMPILING] = {"compiling", TO(AWAITING_FILES) | TO(PUBLISHING) | TO(QUEUED) | TO(DONE)},
    [JOB_AWAITING_FILES] = {"awaiting files", TO(COMPILING) | TO(QUEUED) | TO(DONE)},
    [JOB_PUBLISHING] = {"publishing", TO(DONE)},
    [JOB_DONE] = {"done", 0},
};

struct job_id job_id_of(const struct compile_input *input) {
    return (struct job_id){.key = input->key,
                           .pch = (input->args.flags & REQUEST_PCH) != 0,
                           .user = input->tenant->user};
}

static struct job *find(const struct jobs *jobs, struct job_id id, const struct profile *profile) {
    struct job *job;
    id.only_for = profile;
    HASH_FIND(hh, jobs->joinable, &id, sizeof id, job);
    if (job) return job;
    id.only_for = NULL;
    HASH_FIND(hh, jobs->joinable, &id, sizeof id, job);
    return job;
}

struct job *jobs_find(const struct jobs *jobs, const struct waiter *waiter) {
    if (!waiter_may_share(waiter)) return NULL;
    struct job_id id = job_id_of(waiter->input);
    struct job *job = find(jobs, id, waiter->input->profile);
    if (job || !id.pch) return job;
    /* A request that allows a PCH can also use a result made without one. */
    id.pch = false;
    return find(jobs, id, waiter->input->profile);
}

bool job_may_enter(enum job_state from, enum job_state to) {
    return states[from].next & 1U << to;
}

static void update_joinable(struct job *job, enum job_state to) {
    if (job->is_private) return;
    if (to == JOB_ELSEWHERE || to == JOB_DONE) HASH_DEL(job->jobs->joinable, job);
    if (to == JOB_ELSEWHERE) job->id.only_for = job->input->profile;
    if (to == JOB_ELSEWHERE || job->state == JOB_NEW)
        HASH_ADD(hh, job->jobs->joinable, id, sizeof job->id, job);
}

static void update_queue(struct job *job, enum job_state to) {
    if (job->state == JOB_QUEUED)
        DL_DELETE(job->jobs->queue, job);
    else if (job->state == JOB_NEW)
        DL_APPEND(job->jobs->queue, job);
    else if (to == JOB_QUEUED)
        DL_PREPEND(job->jobs->queue, job);
}

void job_enter(struct job *job, enum job_state state, uint64_t now_ms) {
    assert(job_may_enter(job->state, state));
    if (log_threshold >= LEVEL_DEBUG)
        log_event(LEVEL_DEBUG, "job for key %.12s: %s -> %s", digest_hex(&job->id.key).text,
                  states[job->state].name, states[state].name);
    update_joinable(job, state);
    update_queue(job, state);
    job->state = state;
    job->since_ms = now_ms;
}

void job_add_waiter(struct job *job, struct waiter *waiter) {
    DL_APPEND(job->waiters, waiter);
    waiter->job = job;
}

void job_remove_waiter(struct job *job, struct waiter *waiter) {
    DL_DELETE(job->waiters, waiter);
    waiter->job = NULL;
    if (job->leader == waiter) job->leader = NULL;
}
