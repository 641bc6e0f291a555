#include "daemon/sched/scheduler.h"

#include <stdlib.h>
#include <utlist.h>

#include "base/log.h"
#include "daemon/sched/fairness.h"

#define TIMER_INTERVAL_MS 100

/* How long a compile waits for a file from its leader while others wait for the compile. The time
 * doubles after each timeout, so that a client that is only slow gets through in the end. */
#define FILE_TIMEOUT_MS 2000

/* That wait is shorter when a more urgent waiter has joined the compile. */
#define URGENT_FILE_TIMEOUT_MS 100

/* A waiter fails when its failed compiles have used up the budget. A crash gets a second try, since
 * its cause may lie outside the request. A kill nearly always comes from outside, and gets five. */
enum { RETRY_BUDGET = 10, COST_OF_CRASH = 5, COST_OF_KILL = 2 };

static void on_timer(uv_timer_t *timer);

/* Jobs start only from the timer, so that no function finds a job changed under it. */
static void wake(struct scheduler *scheduler) {
    uv_timer_start(&scheduler->timer, on_timer, 0, TIMER_INTERVAL_MS);
}

static void enter(struct job *job, enum job_state state) {
    job_enter(job, state, uv_now(job->tenant->loop));
}

static void end_claim_and_lease(struct job *job) {
    claim_end(job->claim);
    job->claim = NULL;
    lease_end(job->lease);
    job->lease = NULL;
}

static void note_worker_gone(struct job *job) {
    job->worker = NULL;
    wake(CONTAINER_OF(job->jobs, struct scheduler, jobs));
}

static void notify(struct waiter *waiter, struct job_outcome outcome) {
    job_remove_waiter(waiter->job, waiter);
    waiter->events->done(waiter, &outcome);
}

/* The job must have no waiters. */
static void free_job(struct job *job) {
    if (job->state != JOB_DONE) enter(job, JOB_DONE);
    end_claim_and_lease(job);
    compile_input_unref(job->input);
    free(job);
}

static void finish(struct job *job, struct job_outcome for_leader, struct job_outcome for_others) {
    enter(job, JOB_DONE);
    while (job->waiters)
        notify(job->waiters, job->waiters == job->leader ? for_leader : for_others);
    free_job(job);
}

/* Kills the job's worker, and queues the job again if anyone still waits for it. */
static void restart(struct job *job) {
    end_claim_and_lease(job);
    worker_kill(job->worker);
    note_worker_gone(job);
    job->leader = NULL;
    if (job->waiters)
        enter(job, JOB_QUEUED);
    else
        free_job(job);
}

/* Calls from the lookup. */

bool scheduler_has_job_for(const struct scheduler *scheduler, const struct waiter *waiter) {
    const struct job *job = jobs_find(&scheduler->jobs, waiter);
    return job && job->input->profile == waiter->input->profile;
}

void scheduler_submit(struct scheduler *scheduler, struct waiter *waiter) {
    struct job *job = jobs_find(&scheduler->jobs, waiter);
    if (!job) {
        job = must(malloc(sizeof *job));
        *job = (struct job){.jobs = &scheduler->jobs,
                            .tenant = waiter->input->tenant,
                            .id = job_id_of(waiter->input),
                            .is_private = !waiter_may_share(waiter),
                            .input = compile_input_ref(waiter->input),
                            .miss = *waiter->miss};
        enter(job, JOB_QUEUED);
    }
    /* A guess may have been waiting for its files for long, and the new waiter must not. */
    if (job->state == JOB_QUEUED || (job->state == JOB_AWAITING_FILES && job->input->is_guess))
        wake(scheduler);
    job_add_waiter(job, waiter);
}

void scheduler_raise_priority(struct scheduler *scheduler, struct waiter *waiter) {
    waiter->is_awaited = true;
    if (waiter->job) wake(scheduler);
}

void scheduler_take_files(struct waiter *leader, struct block *answer) {
    enter(leader->job, JOB_COMPILING);
    worker_send_files(leader->job->worker, answer);
}

/* A compile that has all its files goes on without its leader, and its entry serves later. But a
 * guess that is cancelled has turned out to be of no use. */
void scheduler_cancel(struct waiter *waiter) {
    struct job *job = waiter->job;
    if (!job) return;
    bool owes_files = waiter == job->leader && job->state == JOB_AWAITING_FILES;
    bool is_outdated = waiter == job->leader && waiter->has_outdated_files;
    job_remove_waiter(job, waiter);
    bool is_useless = is_outdated || (waiter->input->is_guess && !job->waiters);
    if (owes_files || (is_useless && job->worker))
        restart(job);
    else if (!job->waiters && (job->state == JOB_QUEUED || job->state == JOB_ELSEWHERE))
        free_job(job);
}

/* Events from the pool. */

static void on_question(struct job *job, const struct frame *question) {
    if (!job->leader) {
        restart(job);
        return;
    }
    enter(job, JOB_AWAITING_FILES);
    job->leader->events->ask(job->leader, question);
}

/* The leader's files may be the cause of a failure, so the other waiters get another try. Their
 * tries are limited too, or a compile that hangs would hang once for each of them. */
static unsigned cost_of_failure(const struct job *job, const struct waiter *waiter,
                                enum error_code code) {
    /* A retry has no PCH, and so may need less memory. */
    if (code == ERROR_CRASH || (code == ERROR_MEMORY && job->allows_pch)) return COST_OF_CRASH;
    if (waiter == job->leader) return RETRY_BUDGET;
    return code == ERROR_TIMEOUT || code == ERROR_MEMORY ? COST_OF_CRASH : 0;
}

static void on_failed(struct job *job, const struct error *err, bool was_killed) {
    struct tenant *tenant = job->tenant;
    if (err->code == ERROR_CRASH) tenant->stats.counters.crashes++;
    if (tenant->config->is_service && tenant_may_log(tenant))
        log_event(LEVEL_WARNING, "a compile for user %u failed: %s", tenant->user, err->text);
    note_worker_gone(job);
    enter(job, JOB_DONE);
    for (struct waiter *waiter; (waiter = job->waiters);) {
        waiter->retry_cost += was_killed ? COST_OF_KILL : cost_of_failure(job, waiter, err->code);
        bool may_retry = waiter->retry_cost < RETRY_BUDGET;
        notify(waiter, (struct job_outcome){may_retry ? JOB_OUTCOME_RETRY : JOB_OUTCOME_FAILED,
                                            .err = err});
    }
    free_job(job);
}

static struct upload *new_upload(struct job *job, const struct compile_input *input) {
    const struct publication *result = &job->publication;
    struct upload_source source = {input->payload, result->payload, result->work.files};
    return upload_new(job->tenant, input->profile, result->entry, &source);
}

/* Waiters with equal settings share one upload. */
static void defer_upload(struct job *job, struct waiter *waiter) {
    struct profile *profile = waiter->input->profile;
    if (profile == job->input->profile || !profile->remote->config) return;
    const struct waiter *first = job->waiters;
    while (first->input->profile != profile) first = first->next;
    upload_unref(waiter->deferred_upload);
    waiter->deferred_upload =
        first == waiter ? new_upload(job, waiter->input) : upload_ref(first->deferred_upload);
}

/* Takes the job's lease. */
static void start_uploads(struct job *job) {
    struct upload *upload = new_upload(job, job->input);
    upload->slots = job->miss.remote.slots;
    upload->lease = job->lease;
    outbox_send(upload);
    upload_unref(upload);
    for (struct waiter *each = job->waiters; each; each = each->next) defer_upload(job, each);
}

static void on_published(struct publication *result) {
    struct job *job = CONTAINER_OF(result, struct job, publication);
    if (!result->entry) {
        struct error err;
        error_set(&err, ERROR_CRASH, "a worker's result was malformed, or memory ran out");
        on_failed(job, &err, false);
        return;
    }
    if (publication_is_temporary(result))
        lease_end(job->lease);
    else
        start_uploads(job);
    job->lease = NULL;

    waits_explain(&job->miss.peer_waits, "other daemons of this store", &result->origin.why);
    fetch_explain_miss(job->input->profile, &job->miss.remote, &result->origin.why);
    finish(job,
           (struct job_outcome){JOB_OUTCOME_COMPILED, .entry = result->entry,
                                .why = &result->origin.why},
           (struct job_outcome){JOB_OUTCOME_JOINED, .entry = result->entry});
}

static void on_finished(struct job *job, struct block *payload, const struct work_done *work) {
    if (work->pch_flags & RESULT_PCH_MADE) job->tenant->stats.counters.pch_made++;
    if (work->pch_flags & RESULT_PCH_USED) job->tenant->stats.counters.pch_used++;
    note_worker_gone(job);
    if (!job->input->bypasses_cache && !work->bypass) {
        enter(job, JOB_PUBLISHING);
        publish_compiled(&job->publication, job->input, &job->miss, payload, work, on_published);
        return;
    }
    for (struct waiter *each = job->waiters; each; each = each->next) each->was_uncacheable = true;
    finish(job, (struct job_outcome){JOB_OUTCOME_UNCACHEABLE, .payload = payload, .work = work},
           (struct job_outcome){.kind = JOB_OUTCOME_RETRY});
}

/* Starting a job. */

static void send_work(struct job *job) {
    if (!job->input->compile_is_counted) {
        job->tenant->stats.counters.compiles++;
        publish_prepare(job->input);
    }
    job->input->compile_is_counted = true;
    enter(job, JOB_COMPILING);
    uint32_t flags = job->allows_pch ? WORK_ALLOWS_PCH : 0;
    if (job->input->is_first_lto) flags |= WORK_IS_FIRST_LTO;
    worker_send_work(job->worker, job->input->payload, flags);
}

/* Another node's result is of no use to waiters with other settings. */
static void retry_other_profiles(struct job *job) {
    struct waiter *waiter, *next;
    DL_FOREACH_SAFE (job->waiters, waiter, next)
        if (waiter->input->profile != job->input->profile)
            notify(waiter, (struct job_outcome){.kind = JOB_OUTCOME_RETRY});
}

/* For any event but LEASE_COMPILE. `retry` tells the waiters where to search again. */
static void follow_other_compile(struct job *job, enum lease_event event,
                                 struct job_outcome retry) {
    if (job->state == JOB_LEASING) {
        worker_release(job->worker);
        note_worker_gone(job);
        enter(job, JOB_ELSEWHERE);
        retry_other_profiles(job);
    }
    if (event == LEASE_WAIT && job->waiters) return;
    retry.waits = (struct waits){.count = event == LEASE_TIMED_OUT ? MAX_WAITS : 1,
                                 .total_ms = uv_now(job->tenant->loop) - job->since_ms};
    finish(job, retry, retry);
}

static void on_lease_event(void *owner, enum lease_event event) {
    struct job *job = owner;
    if (event == LEASE_COMPILE) {
        send_work(job);
        return;
    }
    /* A peer may have other settings, and must not wait for this remote cache's nodes. */
    claim_end(job->claim);
    job->claim = NULL;
    if (event == LEASE_WAIT && job->waiters) job->tenant->stats.counters.remote_waits++;
    follow_other_compile(job, event, (struct job_outcome){.kind = JOB_OUTCOME_RETRY_REMOTE});
}

static void ask_for_lease(struct job *job) {
    job->lease = lease_begin(job->tenant, job->input->profile, &job->id.key, &job->miss.remote,
                             on_lease_event, job);
    if (!job->lease)
        send_work(job);
    else if (job->state != JOB_LEASING)
        enter(job, JOB_LEASING);
}

static void on_claim_event(void *owner, enum lease_event event) {
    struct job *job = owner;
    if (event == LEASE_COMPILE)
        ask_for_lease(job);
    else
        follow_other_compile(job, event, (struct job_outcome){.kind = JOB_OUTCOME_RETRY_STORE});
}

static void ask_for_claim(struct job *job) {
    if (job->miss.peer_waits.count < MAX_WAITS)
        job->claim =
            claim_begin(job->tenant, &job->id.key, job->miss.searched_us, on_claim_event, job);
    if (job->claim && !claim_is_settled(job->claim))
        enter(job, JOB_LEASING);
    else
        ask_for_lease(job);
}

/* The result is made from the leader's files, so the leader's settings say where it goes. */
static void choose_leader(struct job *job) {
    struct waiter *leader = job->leader = job_best_leader(job);
    struct slot_search searched = job->miss.remote.slots;
    job->miss = *leader->miss;
    /* A waiter that joins a job of the same profile skips the remote cache. So such a leader keeps
     * the search that the job's first waiter made. */
    if (leader->input->profile == job->input->profile) job->miss.remote.slots = searched;
    compile_input_ref(leader->input);
    compile_input_unref(job->input);
    job->input = leader->input;
    /* A PCH may have caused an earlier failure. */
    job->allows_pch = job->id.pch && leader->retry_cost == 0;
}

static struct worker *find_worker(struct scheduler *scheduler, struct job *job, struct error *err) {
    struct assignment assignment = {.job = job,
                                    .input = job->input,
                                    .compiler = job->input->args.compiler,
                                    .is_prefetch = job_is_prefetch(job)};
    /* The service's list of compilers may have changed since the request came. */
    const struct compiler *own =
        compilers_match(config_compilers(scheduler->config), &assignment.compiler, err);
    if (!own && scheduler->config->is_service) return NULL;
    if (own) assignment.compiler = compiler_name(own);
    return pool_assign(&scheduler->pool, &assignment, err);
}

static void start(struct scheduler *scheduler, struct job *job) {
    struct error err;
    job->tenant->last_start = ++scheduler->start_count;
    choose_leader(job);
    job->worker = find_worker(scheduler, job, &err);
    if (!job->worker) {
        on_failed(job, &err, false);
        return;
    }
    if (job->is_private)
        send_work(job);
    else
        ask_for_claim(job);
}

/* The timer. */

/* A leader that owes an answer leaves the job, and is submitted again when it has answered. */
static void preempt(struct job *job) {
    if (job->state == JOB_AWAITING_FILES)
        notify(job->leader, (struct job_outcome){.kind = JOB_OUTCOME_RETRY});
    restart(job);
}

/* A silent leader is waited for until that costs somebody else. */
static void watch_leader(struct job *job) {
    struct waiter *leader = job->leader;
    uint64_t waited_ms = uv_now(job->tenant->loop) - job->since_ms;
    uint64_t timeout_ms = FILE_TIMEOUT_MS * ((uint64_t)1 << min_u64(leader->timeout_count, 32));
    /* Other daemons may be waiting for this compile. */
    if (waited_ms >= (leader->input->is_guess ? URGENT_FILE_TIMEOUT_MS : timeout_ms))
        end_claim_and_lease(job);

    if (job_urgency(job) < waiter_urgency(leader)) timeout_ms = URGENT_FILE_TIMEOUT_MS;
    bool others_wait = job->jobs->queue || job->waiters->next;
    if (waited_ms >= timeout_ms && (others_wait || worker_is_out_of_time(job->worker))) {
        leader->timeout_count++;
        *leader->client_is_silent = true;
        preempt(job);
    } else {
        worker_enforce_limits(job->worker);
    }
}

static void start_all_that_can(struct scheduler *scheduler) {
    struct pool *pool = &scheduler->pool;
    for (;;) {
        struct next_job next = fairness_choose(scheduler->jobs.queue, pool->workers,
                                               pool_can_assign(pool), uv_now(pool->loop));
        if (!next.job) return;
        if (next.preempted) preempt(next.preempted);
        /* After a reload, more workers may be busy than the new limit allows. */
        if (pool_can_assign(pool)) start(scheduler, next.job);
    }
}

static void on_timer(uv_timer_t *timer) {
    struct scheduler *scheduler = CONTAINER_OF(timer, struct scheduler, timer);
    start_all_that_can(scheduler);
    struct worker *worker, *next;
    DL_FOREACH_SAFE (scheduler->pool.workers, worker, next) {
        if (!worker->job) continue;
        if (worker->job->state == JOB_AWAITING_FILES)
            watch_leader(worker->job);
        else if (worker->job->state == JOB_COMPILING)
            worker_enforce_limits(worker);
    }
    if (!scheduler->jobs.queue && !scheduler->pool.busy) uv_timer_stop(timer);
}

void scheduler_init(struct scheduler *scheduler, uv_loop_t *loop, struct config *config,
                    const struct executable *program) {
    static const struct pool_events events = {
        .question = on_question, .finished = on_finished, .failed = on_failed};
    *scheduler = (struct scheduler){.config = config};
    pool_init(&scheduler->pool, loop, config, program, &events);
    uv_timer_init(loop, &scheduler->timer);
}

void scheduler_close(struct scheduler *scheduler) {
    struct worker *worker, *next;
    DL_FOREACH_SAFE (scheduler->pool.workers, worker, next)
        if (worker->job) restart(worker->job);
    pool_close(&scheduler->pool);
    uv_close((uv_handle_t *)&scheduler->timer, NULL);
}
