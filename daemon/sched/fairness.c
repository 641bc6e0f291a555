#include "daemon/sched/fairness.h"

enum urgency waiter_urgency(const struct waiter *waiter) {
    if (waiter->input->is_guess) return URGENCY_GUESS;
    if (*waiter->client_is_silent) return URGENCY_SILENT;
    bool is_prefetch = (waiter->input->args.flags & REQUEST_PREFETCH) && !waiter->is_awaited;
    return is_prefetch ? URGENCY_PREFETCH : URGENCY_CALLER;
}

struct waiter *job_best_leader(const struct job *job) {
    struct waiter *best = job->waiters;
    for (struct waiter *each = best; each; each = each->next) {
        if (waiter_urgency(each) == URGENCY_CALLER) return each;
        if (waiter_urgency(each) < waiter_urgency(best)) best = each;
    }
    return best;
}

enum urgency job_urgency(const struct job *job) {
    return job->waiters ? waiter_urgency(job_best_leader(job)) : URGENCY_NONE;
}

bool job_is_prefetch(const struct job *job) {
    enum urgency urgency = job_urgency(job);
    return urgency == URGENCY_PREFETCH || urgency == URGENCY_GUESS;
}

static bool has_active_client(enum urgency urgency) {
    return urgency < URGENCY_SILENT;
}

static bool goes_before(const struct job *a, const struct job *b) {
    enum urgency a_urgency = job_urgency(a), b_urgency = job_urgency(b);
    bool are_both_active = has_active_client(a_urgency) && has_active_client(b_urgency);
    if (a->tenant == b->tenant || (a_urgency != b_urgency && !are_both_active))
        return a_urgency < b_urgency;
    if (a->tenant->busy_workers != b->tenant->busy_workers)
        return a->tenant->busy_workers < b->tenant->busy_workers;
    return a->tenant->last_start < b->tenant->last_start;
}

static bool must_yield(const struct job *running, const struct job *waiting, uint64_t now_ms) {
    bool waiting_is_more_urgent = job_urgency(waiting) < job_urgency(running);
    if (running->tenant == waiting->tenant || !has_active_client(job_urgency(running)))
        return waiting_is_more_urgent;
    if (!has_active_client(job_urgency(waiting))) return false;
    /* The user who loses a worker keeps at least as many as the user who gains it, so that no
     * worker goes back and forth. */
    if (running->tenant->busy_workers < waiting->tenant->busy_workers + 2) return false;
    return waiting_is_more_urgent || now_ms - waiting->since_ms >= FAIR_WAIT_MS;
}

/* Chooses the least urgent job. Among equals the first in the list, which started last, has the
 * least work to lose. */
static struct job *find_preempted(const struct worker *workers, const struct job *waiting,
                                  uint64_t now_ms) {
    struct job *chosen = NULL;
    for (const struct worker *worker = workers; worker; worker = worker->next) {
        if (!worker->job || !must_yield(worker->job, waiting, now_ms)) continue;
        if (!chosen || job_urgency(worker->job) > job_urgency(chosen)) chosen = worker->job;
    }
    return chosen;
}

struct next_job fairness_choose(struct job *queue, const struct worker *workers,
                                bool has_free_worker, uint64_t now_ms) {
    struct next_job next = {0};
    for (struct job *each = queue; each; each = each->next) {
        if (next.job && !goes_before(each, next.job)) continue;
        struct job *preempted = has_free_worker ? NULL : find_preempted(workers, each, now_ms);
        if (has_free_worker || preempted) next = (struct next_job){each, preempted};
    }
    return next;
}
