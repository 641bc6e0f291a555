/* A job is compiled from the files of one waiter, its leader. The others get the entry only
 * after their own files are checked against it. Two clients' files are never mixed: when the
 * leader cannot go on serving, the compile starts again under another.
 *
 * A job is urgent while any of its requests is not a prefetch. Urgent jobs go first, and take the
 * workers of those that are not. */
#include "daemon/scheduler.h"

#include <stdlib.h>
#include <utlist.h>

#include "base/log.h"
#include "base/text.h"
#include "daemon/lookup.h"
#include "daemon/publish.h"
#include "daemon/server.h"

#define WATCH_INTERVAL_MS 100

/* How long a prefetch's silent client may hold up a caller who has joined its compile. */
#define PREFETCH_PATIENCE_MS 100

/* A crash gets a second try, since the cause may be outside the request. */
#define STRIKES_OUT 2

struct job_name {
    struct digest key;
    uint32_t pch; /* a request without it must not get a result made with it */
};

struct job {
    struct scheduler *scheduler;
    struct job_name name;
    bool is_joinable, is_queued;
    struct request *waiters;
    struct request *leader; /* held from the start of a compile, even after its client has gone */
    struct worker *worker;
    struct publication publication;
    struct job *prev, *next;
    UT_hash_handle hh;
};

static void on_watch(uv_timer_t *timer);

/* Jobs are started from a timer, so that nobody who changes one finds it changed again. */
static void wake(struct scheduler *scheduler) {
    uv_timer_start(&scheduler->watch, on_watch, 0, WATCH_INTERVAL_MS);
}

static struct job *find_job(struct scheduler *scheduler, const struct digest *key, bool pch) {
    struct job_name name = {*key, pch};
    struct job *job;
    HASH_FIND(hh, scheduler->joinable, &name, sizeof name, job);
    return job;
}

static bool is_prefetch(const struct request *request) {
    return (request->asked.flags & REQUEST_PREFETCH) && !request->is_awaited;
}

static struct request *first_caller(const struct job *job) {
    struct request *request = job->waiters;
    while (request && is_prefetch(request)) request = request->next;
    return request;
}

struct job_summary job_summarize(const struct job *job) {
    struct job_summary summary = {.request = job->leader ? job->leader : job->waiters,
                                  .is_prefetch = job->waiters && !first_caller(job),
                                  .next_queued = job->next};
    for (const struct request *each = job->waiters; each; each = each->next) summary.waiters++;
    return summary;
}

static void close_to_joiners(struct job *job) {
    if (job->is_joinable) HASH_DEL(job->scheduler->joinable, job);
    job->is_joinable = false;
}

static void free_job(struct job *job) {
    close_to_joiners(job);
    if (job->is_queued) DL_DELETE(job->scheduler->queue, job);
    request_drop(job->leader);
    free(job);
}

static void remove_waiter(struct job *job, struct request *request) {
    DL_DELETE(job->waiters, request);
    request->job = NULL;
}

static struct request *next_waiter(struct job *job) {
    struct request *request = job->waiters;
    if (request) remove_waiter(job, request);
    return request;
}

void scheduler_submit(struct request *request) {
    struct scheduler *scheduler = &request->server->scheduler;
    bool pch = request->asked.flags & REQUEST_PCH, joins = !request->bypass && !request->alone;
    struct job *job = joins ? find_job(scheduler, &request->key, pch) : NULL;
    if (!job && joins && pch) job = find_job(scheduler, &request->key, false);
    if (!job) {
        job = must(calloc(1, sizeof *job));
        job->scheduler = scheduler;
        job->name = (struct job_name){request->key, pch};
        job->is_joinable = joins;
        job->is_queued = true;
        if (joins) HASH_ADD(hh, scheduler->joinable, name, sizeof job->name, job);
        DL_APPEND(scheduler->queue, job);
    }
    if (job->is_queued) wake(scheduler);
    request_enter(request, REQUEST_WAITING);
    request->job = job;
    DL_APPEND(job->waiters, request);
}

void scheduler_hurry(struct request *request) {
    request->is_awaited = true;
    if (request->job) wake(&request->server->scheduler);
}

static void restart(struct job *job) {
    worker_retire(job->worker);
    job->worker = NULL;
    wake(job->scheduler);
    if (!job->waiters) {
        free_job(job);
        return;
    }
    request_drop(job->leader);
    job->leader = NULL;
    job->is_queued = true;
    DL_PREPEND(job->scheduler->queue, job);
}

/* A compile that has all its files goes on without its leader, and its entry serves later. */
void scheduler_withdraw(struct request *request) {
    struct job *job = request->job;
    remove_waiter(job, request);
    if (job->is_queued && !job->waiters)
        free_job(job);
    else if (job->worker && job->leader == request && request->asking)
        restart(job);
}

static void on_asked(struct job *job, const struct frame *question) {
    if (job->leader->job == job)
        request_ask(job->leader, question->opcode, question->payload);
    else
        restart(job);
}

/* The memory tier's word for it spares the store a question. A job that it has misled does not ask.
 */
static bool has_headers(struct job *job, const struct digest *deps) {
    const struct entry_deps *known = memory_find_deps(&job->scheduler->server->memory, deps);
    return known && known->has_headers_stored && !job->leader->needs_headers;
}

void scheduler_take_answer(struct request *request, struct block *answer) {
    struct worker *worker = request->job->worker;
    if (worker) link_send_block(worker->link, OP_FILES, 0, answer);
}

static bool may_use_pch(const struct job *job) {
    return job->name.pch && job->leader->strikes == 0;
}

/* The leader's files may be the cause, so the others get another try. But they give up in the end
 * too, or a compile that hangs would hang once for each of them. */
static unsigned strikes_for(const struct job *job, bool leads, enum error_code code) {
    bool pch_may_be_why = may_use_pch(job) && job->leader->has_preamble;
    if (code == ERROR_CRASH || (code == ERROR_MEMORY && pch_may_be_why)) return 1;
    if (leads) return STRIKES_OUT;
    return code == ERROR_TIMEOUT || code == ERROR_MEMORY;
}

static void on_failed(struct job *job, const struct error *err) {
    job->scheduler->server->ledger.counters.crashes += err->code == ERROR_CRASH;
    job->worker = NULL;
    close_to_joiners(job);
    wake(job->scheduler);
    unsigned for_leader = strikes_for(job, true, err->code);
    unsigned for_others = strikes_for(job, false, err->code);
    for (struct request *request; (request = next_waiter(job));) {
        request->strikes += request == job->leader ? for_leader : for_others;
        if (request->strikes >= STRIKES_OUT)
            request_fail(request, err);
        else
            lookup_continue(request);
    }
    free_job(job);
}

static void on_published(struct publication *publication, struct entry *entry) {
    struct job *job = CONTAINER_OF(publication, struct job, publication);
    if (!entry) {
        struct error err;
        error_set(&err, ERROR_CRASH, "a worker's result was malformed, or memory ran out");
        on_failed(job, &err);
        return;
    }
    close_to_joiners(job);
    for (struct request *request; (request = next_waiter(job));) {
        if (publication->result == PUT_NEEDS_HEADERS) {
            request->needs_headers = true;
            request->ran = false; /* so that the second compile is counted */
            lookup_continue(request);
            continue;
        }
        if (request != job->leader) {
            lookup_offer(request, entry);
            continue;
        }
        request->why = publication->origin.why;
        request_answer_with_entry(request, OUTCOME_MISS, entry);
    }
    free_job(job);
}

static void answer_uncached(struct request *request, struct block *payload,
                            const struct work_done *done) {
    if (!request->bypass) {
        request->why.reason = done->bypass;
        text_format(request->why.text, sizeof request->why.text, "%s", done->bypass_text);
    }
    /* Whatever else keeps a result out of the cache also casts doubt on it. */
    if ((request->asked.flags & REQUEST_MAY_DECLINE) && done->bypass != REASON_CLOCK) {
        request_decline(request);
        return;
    }
    request_answer_uncached(request,
                            &(struct compile_result){.outcome = OUTCOME_BYPASS,
                                                     .flags = done->pch_flags,
                                                     .compile_ms = done->compile_ms,
                                                     .id = "",
                                                     .reason = request->why.text,
                                                     .outputs = done->outputs},
                            payload, done->deps);
}

static void on_finished(struct job *job, struct block *payload, const struct work_done *done) {
    union counters *counters = &job->scheduler->server->ledger.counters;
    counters->pch_made += (done->pch_flags & RESULT_PCH_MADE) != 0;
    counters->pch_used += (done->pch_flags & RESULT_PCH_USED) != 0;
    job->worker = NULL;
    wake(job->scheduler);
    if (!job->leader->bypass && !done->bypass) {
        publish(&job->publication, job->leader, payload, done, on_published);
        return;
    }
    close_to_joiners(job);
    for (struct request *request; (request = next_waiter(job));) {
        request->alone = true;
        if (request == job->leader)
            answer_uncached(request, payload, done);
        else
            lookup_continue(request);
    }
    free_job(job);
}

static void start(struct scheduler *scheduler, struct job *job) {
    DL_DELETE(scheduler->queue, job);
    job->is_queued = false;
    struct request *caller = first_caller(job);
    struct request *leader = job->leader = request_hold(caller ? caller : job->waiters);
    struct error err;
    job->worker = pool_assign(&scheduler->pool, job, &leader->asked.compiler,
                              leader->has_preamble ? &leader->preamble_key : NULL, !caller, &err);
    if (!job->worker) {
        on_failed(job, &err);
        return;
    }
    scheduler->server->ledger.counters.compiles += !leader->ran;
    leader->ran = true;
    uint8_t head[4];
    store_u32(head, may_use_pch(job));
    link_send(job->worker->link, OP_WORK, 0, (struct slice){head, sizeof head}, leader->payload,
              block_slice(leader->payload));
}

/* A silent client is waited for until that costs somebody else. */
static bool is_held_up(const struct job *job) {
    const struct request *leader = job->leader;
    if (leader->job != job || !leader->asking) return false;
    bool others_wait = job->scheduler->queue || job->waiters->next;
    uint64_t patience_ms =
        is_prefetch(leader) && first_caller(job) ? PREFETCH_PATIENCE_MS : leader->patience_ms;
    return uv_now(job->scheduler->watch.loop) - leader->asked_at_ms >= patience_ms &&
           (others_wait || worker_is_out_of_time(job->worker));
}

static void watch_job(struct job *job) {
    struct scheduler *scheduler = job->scheduler;
    struct request *leader = job->leader;
    if (is_held_up(job)) {
        /* Doubling lets a client that is merely slow get through in the end. */
        leader->patience_ms *= 2;
        remove_waiter(job, leader);
        lookup_continue(leader);
        restart(job);
    } else if (!job->waiters && scheduler->queue && !pool_has_room(&scheduler->pool)) {
        restart(job);
    } else {
        worker_enforce_limits(job->worker);
    }
}

static struct job *first_urgent(struct job *queue) {
    while (queue && !first_caller(queue)) queue = queue->next;
    return queue;
}

/* The compile that started last has the least to lose. */
static bool make_room(struct scheduler *scheduler) {
    struct worker *worker = scheduler->pool.workers;
    if (pool_has_room(&scheduler->pool)) return true;
    while (worker && (!worker->job || first_caller(worker->job))) worker = worker->next;
    if (worker) restart(worker->job);
    return worker;
}

static void on_watch(uv_timer_t *timer) {
    struct scheduler *scheduler = CONTAINER_OF(timer, struct scheduler, watch);
    for (struct job *job; (job = first_urgent(scheduler->queue)) && make_room(scheduler);)
        start(scheduler, job);
    while (scheduler->queue && pool_has_room(&scheduler->pool)) start(scheduler, scheduler->queue);
    struct worker *worker, *next;
    DL_FOREACH_SAFE (scheduler->pool.workers, worker, next)
        if (worker->job) watch_job(worker->job);
    if (!scheduler->queue && !scheduler->pool.busy) uv_timer_stop(timer);
}

void scheduler_init(struct scheduler *scheduler, struct server *server) {
    static const struct pool_events events = {on_asked, has_headers, on_finished, on_failed};
    *scheduler = (struct scheduler){.server = server};
    pool_init(&scheduler->pool, &server->loop, server->config, &events);
    uv_timer_init(&server->loop, &scheduler->watch);
}

void scheduler_close(struct scheduler *scheduler) {
    struct worker *worker, *next;
    DL_FOREACH_SAFE (scheduler->pool.workers, worker, next)
        if (worker->job) restart(worker->job);
    pool_close(&scheduler->pool);
    uv_close((uv_handle_t *)&scheduler->watch, NULL);
}
