/* A job is compiled from the files of one waiter, its leader. The others get the entry only
 * after their own files are checked against it. Two clients' files are never mixed: when the
 * leader cannot go on serving, the compile starts again under another. */
#include "daemon/sched/scheduler.h"

#include <stdlib.h>
#include <utlist.h>

#include "base/log.h"
#include "base/text.h"
#include "daemon/remote/upload.h"
#include "daemon/request/lookup.h"
#include "daemon/sched/fairness.h"
#include "daemon/server.h"
#include "daemon/session/session.h"

#define WATCH_INTERVAL_MS 100

/* How long a silent client may hold up a more urgent one that has joined its compile. */
#define SHORT_TIMEOUT_MS 100

/* A crash gets a second try, since the cause may be outside the request. A kill gets five, since
 * it nearly always is. */
enum { STRIKES_OUT = 10, STRIKES_FOR_CRASH = 5, STRIKES_FOR_KILL = 2 };

static void on_watch(uv_timer_t *timer);

/* Jobs are started from a timer, so that nobody who changes one finds it changed again. */
static void wake(struct scheduler *scheduler) {
    uv_timer_start(&scheduler->watch, on_watch, 0, WATCH_INTERVAL_MS);
}

static uint64_t now_ms(const struct scheduler *scheduler) {
    return uv_now(scheduler->watch.loop);
}

static struct job_name name_for(const struct request *request, bool pch) {
    return (struct job_name){request->key, pch, request->tenant->user, NULL};
}

static struct job *find_job(const struct request *request, bool pch) {
    struct scheduler *scheduler = &request->tenant->server->scheduler;
    struct job_name name = name_for(request, pch);
    struct job *job;
    name.only_for = request->profile;
    HASH_FIND(hh, scheduler->joinable, &name, sizeof name, job);
    if (job) return job;
    name.only_for = NULL;
    HASH_FIND(hh, scheduler->joinable, &name, sizeof name, job);
    return job;
}

static struct job *job_to_join(const struct request *request) {
    if (request->bypass || request->alone) return NULL;
    struct job *job = request->asked.flags & REQUEST_PCH ? find_job(request, true) : NULL;
    return job ? job : find_job(request, false);
}

bool scheduler_has_job_for(const struct request *request) {
    const struct job *job = job_to_join(request);
    return job && job->profile == request->profile;
}

static void end_lease(struct job *job) {
    lease_end(job->lease);
    job->lease = NULL;
}

static void close_to_joiners(struct job *job) {
    if (job->is_joinable) HASH_DEL(job->scheduler->joinable, job);
    job->is_joinable = false;
}

static void free_job(struct job *job) {
    close_to_joiners(job);
    if (job->is_queued) DL_DELETE(job->scheduler->queue, job);
    end_lease(job);
    request_unref(job->leader);
    profile_unref(job->profile);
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
    struct scheduler *scheduler = &request->tenant->server->scheduler;
    bool pch = request->asked.flags & REQUEST_PCH, joins = !request->bypass && !request->alone;
    struct job *job = job_to_join(request);
    if (!job) {
        job = must(calloc(1, sizeof *job));
        job->scheduler = scheduler;
        job->tenant = request->tenant;
        job->name = name_for(request, pch);
        job->queued_at_ms = now_ms(scheduler);
        job->profile = profile_ref(request->profile);
        job->slots = request->remote.slots;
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
    if (request->job) wake(&request->tenant->server->scheduler);
}

static void restart(struct job *job) {
    end_lease(job);
    worker_retire(job->worker);
    job->worker = NULL;
    wake(job->scheduler);
    if (!job->waiters) {
        free_job(job);
        return;
    }
    request_unref(job->leader);
    job->leader = NULL;
    job->is_queued = true;
    job->queued_at_ms = now_ms(job->scheduler);
    DL_PREPEND(job->scheduler->queue, job);
}

/* A compile that has all its files goes on without its leader, and its entry serves later. */
void scheduler_withdraw(struct request *request) {
    struct job *job = request->job;
    remove_waiter(job, request);
    if ((job->is_queued || job->is_elsewhere) && !job->waiters)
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

void scheduler_take_answer(struct request *request, struct block *answer) {
    struct worker *worker = request->job->worker;
    if (worker) conn_send_block(worker->conn, OP_FILES, 0, answer);
}

static bool may_use_pch(const struct job *job) {
    return job->name.pch && job->leader->strikes == 0;
}

/* The leader's files may be the cause, so the others get another try. But they give up in the end
 * too, or a compile that hangs would hang once for each of them. */
static unsigned strikes_for(const struct job *job, bool leads, enum error_code code) {
    bool pch_may_be_why = may_use_pch(job) && job->leader->has_preamble;
    if (code == ERROR_CRASH || (code == ERROR_MEMORY && pch_may_be_why)) return STRIKES_FOR_CRASH;
    if (leads) return STRIKES_OUT;
    return code == ERROR_TIMEOUT || code == ERROR_MEMORY ? STRIKES_FOR_CRASH : 0;
}

static void on_failed(struct job *job, const struct error *err, bool was_killed) {
    job->tenant->stats.counters.crashes += err->code == ERROR_CRASH;
    if (job->scheduler->server->config->is_service && tenant_may_log(job->tenant))
        log_event(LEVEL_WARNING, "a compile for user %u failed: %s", job->tenant->user, err->text);
    job->worker = NULL;
    close_to_joiners(job);
    wake(job->scheduler);
    unsigned for_leader = was_killed ? STRIKES_FOR_KILL : strikes_for(job, true, err->code);
    unsigned for_others = was_killed ? STRIKES_FOR_KILL : strikes_for(job, false, err->code);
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
        on_failed(job, &err, false);
        return;
    }
    close_to_joiners(job);

    upload(job->leader, publication, &job->slots, job->lease);
    job->lease = NULL;
    for (struct request *each = job->waiters; each; each = each->next)
        if (each->profile != job->profile) upload_defer(each, job->waiters, publication);
    for (struct request *request; (request = next_waiter(job));) {
        if (request != job->leader) {
            lookup_offer(request, entry);
            continue;
        }
        request->why = publication->origin.why;
        fetch_explain_miss(request, &job->slots);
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
    union counters *counters = &job->tenant->stats.counters;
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

/* The service's list may have changed since the request came. */
static struct worker *find_worker(struct job *job, struct error *err) {
    const struct request *leader = job->leader;
    struct config *config = job->scheduler->server->config;
    struct assignment assignment = {job,
                                    job->tenant,
                                    leader->asked.compiler,
                                    &leader->asked,
                                    leader->has_preamble ? &leader->preamble_key : NULL,
                                    request_urgency(leader) == URGENCY_PREFETCH};
    const struct compiler *own =
        compilers_match(config_compilers(config), &assignment.compiler, err);
    if (!own && config->is_service) return NULL;
    if (own) assignment.compiler = compiler_name(own);
    return pool_assign(&job->scheduler->pool, &assignment, err);
}

static void send_work(struct job *job) {
    struct request *leader = job->leader;
    job->tenant->stats.counters.compiles += !leader->ran;
    leader->ran = true;
    job->is_asking_for_lease = false;
    worker_begin_work(job->worker);
    uint8_t head[4];
    store_u32(head, may_use_pch(job));
    conn_send(job->worker->conn, OP_WORK, 0, (struct slice){head, sizeof head}, leader->payload,
              block_slice(leader->payload));
}

/* The requests with other settings get a job of their own. */
static void keep_to_profile(struct job *job) {
    close_to_joiners(job);
    struct request *request, *next;
    DL_FOREACH_SAFE (job->waiters, request, next) {
        if (request->profile == job->profile) continue;
        remove_waiter(job, request);
        lookup_continue(request);
    }
}

static void wait_for_other_node(struct job *job) {
    job->is_elsewhere = true;
    job->tenant->stats.counters.remote_waits++;
    job->name.only_for = job->profile;
    job->is_joinable = true;
    HASH_ADD(hh, job->scheduler->joinable, name, sizeof job->name, job);
}

static void on_lease_news(void *owner, enum lease_news news) {
    struct job *job = owner;
    if (news == LEASE_COMPILE) {
        send_work(job);
        return;
    }
    if (job->worker) worker_dismiss(job->worker);
    job->worker = NULL;
    wake(job->scheduler);
    keep_to_profile(job);
    if (news == LEASE_WAIT && job->waiters) {
        wait_for_other_node(job);
        return;
    }
    for (struct request *request; (request = next_waiter(job));) {
        request->remote.slots = (struct slot_search){0};
        request->remote.rounds += news == LEASE_GIVE_UP ? MAX_ROUNDS : 1;
        lookup_continue(request);
    }
    free_job(job);
}

/* The result is made from the leader's files, so the leader's settings say where it goes. */
static void follow_leader(struct job *job) {
    if (job->profile == job->leader->profile) return;
    profile_unref(job->profile);
    job->profile = profile_ref(job->leader->profile);
    job->slots = job->leader->remote.slots;
}

static void start(struct scheduler *scheduler, struct job *job) {
    DL_DELETE(scheduler->queue, job);
    job->is_queued = false;
    job->tenant->last_turn = ++scheduler->turns;
    struct request *leader = job->leader = request_ref(job_best_leader(job));
    follow_leader(job);
    struct error err;
    job->worker = find_worker(job, &err);
    if (!job->worker) {
        on_failed(job, &err, false);
        return;
    }
    if (job->is_joinable) job->lease = lease_begin(leader, &job->slots, on_lease_news, job);
    job->is_asking_for_lease = job->lease;
    if (!job->lease) send_work(job);
}

/* A silent client is waited for until that costs somebody else. */
static bool is_held_up(const struct job *job) {
    const struct request *leader = job->leader;
    if (leader->job != job || !leader->asking) return false;
    bool others_wait = job->scheduler->queue || job->waiters->next;
    bool keeps_better_waiting = job_urgency(job) < request_urgency(leader);
    uint64_t timeout_ms = keeps_better_waiting ? SHORT_TIMEOUT_MS : leader->timeout_ms;
    return now_ms(job->scheduler) - leader->asked_at_ms >= timeout_ms &&
           (others_wait || worker_is_out_of_time(job->worker));
}

/* A leader that owes an answer comes back when it has given it. */
static void displace(struct job *job) {
    struct request *leader = job->leader;
    if (leader->job == job && leader->asking) {
        remove_waiter(job, leader);
        lookup_continue(leader);
    }
    restart(job);
}

static void watch_job(struct job *job) {
    /* Other nodes may be waiting too. */
    const struct request *leader = job->leader;
    if (leader->asking && now_ms(job->scheduler) - leader->asked_at_ms >= leader->timeout_ms)
        end_lease(job);
    if (!is_held_up(job)) {
        worker_enforce_limits(job->worker);
        return;
    }
    /* Doubling lets a client that is merely slow get through in the end. */
    job->leader->timeout_ms *= 2;
    job->leader->session->is_silent = true;
    displace(job);
}

static void start_all_that_can(struct scheduler *scheduler) {
    struct turn turn;
    while ((turn = fairness_choose(scheduler->queue, &scheduler->pool, now_ms(scheduler))).next) {
        if (turn.displaced) displace(turn.displaced);
        /* A reload may have left more busy than there is room for. */
        if (pool_has_room(&scheduler->pool)) start(scheduler, turn.next);
    }
}

static void on_watch(uv_timer_t *timer) {
    struct scheduler *scheduler = CONTAINER_OF(timer, struct scheduler, watch);
    start_all_that_can(scheduler);
    struct worker *worker, *next;
    DL_FOREACH_SAFE (scheduler->pool.workers, worker, next)
        if (worker->job && !worker->job->is_asking_for_lease) watch_job(worker->job);
    if (!scheduler->queue && !scheduler->pool.busy) uv_timer_stop(timer);
}

void scheduler_init(struct scheduler *scheduler, struct server *server) {
    static const struct pool_events events = {on_asked, on_finished, on_failed};
    *scheduler = (struct scheduler){.server = server};
    pool_init(&scheduler->pool, &server->loop, server->config, &server->self_exe, &events);
    uv_timer_init(&server->loop, &scheduler->watch);
}

void scheduler_close(struct scheduler *scheduler) {
    struct worker *worker, *next;
    DL_FOREACH_SAFE (scheduler->pool.workers, worker, next)
        if (worker->job) restart(worker->job);
    pool_close(&scheduler->pool);
    uv_close((uv_handle_t *)&scheduler->watch, NULL);
}
