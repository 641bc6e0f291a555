#include "daemon/sched/fairness.h"

#include "daemon/session/session.h"

/* Most compiles end within this, and then nobody's work is lost. */
#define FAIR_WAIT_MS 1000

enum urgency request_urgency(const struct request *request) {
    if (request->session->is_silent) return URGENCY_SILENT;
    bool is_prefetch = (request->asked.flags & REQUEST_PREFETCH) && !request->is_awaited;
    return is_prefetch ? URGENCY_PREFETCH : URGENCY_CALLER;
}

struct request *job_best_leader(const struct job *job) {
    struct request *best = job->waiters;
    for (struct request *each = best; each && request_urgency(best); each = each->next)
        if (request_urgency(each) < request_urgency(best)) best = each;
    return best;
}

enum urgency job_urgency(const struct job *job) {
    return job->waiters ? request_urgency(job_best_leader(job)) : URGENCY_NONE;
}

static bool goes_before(const struct job *job, const struct job *other) {
    const struct tenant *ours = job->tenant, *theirs = other->tenant;
    enum urgency own = job_urgency(job), others = job_urgency(other);
    if (ours == theirs || (own >= URGENCY_SILENT) != (others >= URGENCY_SILENT))
        return own < others;
    if (ours->busy_workers != theirs->busy_workers)
        return ours->busy_workers < theirs->busy_workers;
    return ours->last_turn < theirs->last_turn;
}

/* A user keeps at least as many workers as the one who takes one, so none goes back and forth. */
static bool must_yield(const struct job *running, const struct job *waiting, uint64_t now_ms) {
    enum urgency urgency = job_urgency(waiting), held_by = job_urgency(running);
    if (running->tenant == waiting->tenant || held_by >= URGENCY_SILENT) return urgency < held_by;
    return urgency < URGENCY_SILENT &&
           running->tenant->busy_workers >= waiting->tenant->busy_workers + 2 &&
           (urgency < held_by || now_ms - waiting->queued_at_ms >= FAIR_WAIT_MS);
}

/* Of those that are least wanted, the compile that started last has the least to lose. */
static struct job *find_displaced(const struct pool *pool, const struct job *waiting,
                                  uint64_t now_ms) {
    struct job *chosen = NULL;
    for (const struct worker *worker = pool->workers; worker; worker = worker->next)
        if (worker->job && must_yield(worker->job, waiting, now_ms) &&
            (!chosen || job_urgency(worker->job) > job_urgency(chosen)))
            chosen = worker->job;
    return chosen;
}

struct turn fairness_choose(struct job *queue, const struct pool *pool, uint64_t now_ms) {
    struct turn turn = {0};
    for (struct job *each = queue; each; each = each->next) {
        if (turn.next && !goes_before(each, turn.next)) continue;
        struct job *displaced = pool_has_room(pool) ? NULL : find_displaced(pool, each, now_ms);
        if (displaced || pool_has_room(pool)) turn = (struct turn){each, displaced};
    }
    return turn;
}
