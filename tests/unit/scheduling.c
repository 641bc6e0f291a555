/* A job's states, and the choice of the next job, with no daemon and no workers. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utlist.h>

#include "daemon/sched/fairness.h"
#include "tests/support/test.h"

enum { ANN, BOB, USER_COUNT };

struct fake_request {
    struct compile_input input;
    struct waiter waiter;
    bool is_silent;
    struct job job;
    struct worker worker;
};

static struct tenant tenants[USER_COUNT] = {{.user = ANN}, {.user = BOB}};
static struct profile profiles[2];
static struct jobs jobs;
static struct worker *workers;

static struct fake_request *request(int user, uint8_t key, uint32_t flags) {
    static struct fake_request all[16];
    static size_t count;
    ck_assert_uint_lt(count, COUNT_OF(all));
    struct fake_request *new = &all[count++];
    new->input = (struct compile_input){.tenant = &tenants[user], .profile = &profiles[0]};
    new->input.args.flags = flags;
    memset(&new->input.key, key, sizeof new->input.key);
    new->waiter = (struct waiter){.input = &new->input, .client_is_silent = &new->is_silent};
    return new;
}

static struct job *queue(struct fake_request *first) {
    struct job *job = &first->job;
    *job = (struct job){.jobs = &jobs,
                        .tenant = first->input.tenant,
                        .id = job_id_of(&first->input),
                        .is_private = !waiter_may_share(&first->waiter),
                        .input = &first->input};
    job_enter(job, JOB_QUEUED, 0);
    job_add_waiter(job, &first->waiter);
    return job;
}

static struct job *run(struct fake_request *first) {
    struct job *job = queue(first);
    job_enter(job, JOB_COMPILING, 0);
    job->tenant->busy_workers++;
    first->worker.job = job;
    DL_PREPEND(workers, &first->worker);
    return job;
}

static struct job *found_by(const struct fake_request *asker) {
    return jobs_find(&jobs, &asker->waiter);
}

TEST(a_job_can_be_joined_until_it_is_done) {
    static const enum job_state path[] = {JOB_LEASING,   JOB_COMPILING, JOB_AWAITING_FILES,
                                          JOB_QUEUED,    JOB_COMPILING, JOB_AWAITING_FILES,
                                          JOB_COMPILING, JOB_PUBLISHING};
    struct job *job = queue(request(ANN, 1, 0));
    const struct fake_request *same = request(ANN, 1, 0);
    for (size_t i = 0; i < COUNT_OF(path); i++) {
        job_enter(job, path[i], i);
        ck_assert_ptr_eq(found_by(same), job);
        ck_assert_ptr_eq(jobs.queue, path[i] == JOB_QUEUED ? job : NULL);
        ck_assert_uint_eq(job->since_ms, i);
    }
    job_enter(job, JOB_DONE, 0);
    ck_assert_ptr_null(found_by(same));
    ck_assert_ptr_null(jobs.joinable);
}

TEST(a_job_is_not_shared_between_keys_or_users_or_by_what_is_uncacheable) {
    queue(request(ANN, 1, 0));
    ck_assert_ptr_null(found_by(request(ANN, 2, 0)));
    ck_assert_ptr_null(found_by(request(BOB, 1, 0)));
    struct fake_request *bypass = request(ANN, 1, 0), *uncacheable = request(ANN, 3, 0);
    bypass->input.bypasses_cache = true;
    ck_assert_ptr_null(found_by(bypass));
    uncacheable->waiter.was_uncacheable = true;
    queue(uncacheable);
    ck_assert_ptr_null(found_by(request(ANN, 3, 0)));
}

TEST(a_request_that_forbids_a_pch_does_not_join_a_job_that_allows_one) {
    struct job *with = queue(request(ANN, 1, REQUEST_PCH)), *without = queue(request(ANN, 2, 0));
    ck_assert_ptr_null(found_by(request(ANN, 1, 0)));
    ck_assert_ptr_eq(found_by(request(ANN, 1, REQUEST_PCH)), with);
    ck_assert_ptr_eq(found_by(request(ANN, 2, REQUEST_PCH)), without);
}

TEST(only_equal_settings_join_a_job_that_waits_for_another_node) {
    struct job *job = queue(request(ANN, 1, 0));
    struct fake_request *other = request(ANN, 1, 0);
    other->input.profile = &profiles[1];
    job_enter(job, JOB_LEASING, 0);
    ck_assert_ptr_eq(found_by(other), job);
    job_enter(job, JOB_ELSEWHERE, 0);
    ck_assert_ptr_null(found_by(other));
    ck_assert_ptr_eq(found_by(request(ANN, 1, 0)), job);
}

TEST(a_job_that_starts_again_goes_to_the_front) {
    struct job *running = run(request(ANN, 1, 0)), *older = queue(request(ANN, 2, 0));
    struct job *newer = queue(request(ANN, 3, 0));
    job_enter(running, JOB_QUEUED, 0);
    ck_assert(jobs.queue == running && running->next == older && older->next == newer);
}

TEST(a_job_loses_its_leader_when_that_waiter_leaves) {
    struct fake_request *leader = request(ANN, 1, 0), *other = request(ANN, 1, 0);
    struct job *job = run(leader);
    job->leader = &leader->waiter;
    job_add_waiter(job, &other->waiter);
    job_remove_waiter(job, &other->waiter);
    ck_assert(job->leader == &leader->waiter && !other->waiter.job);
    job_remove_waiter(job, &leader->waiter);
    ck_assert(!job->leader && !job->waiters);
}

TEST(every_job_can_end_and_an_illegal_move_stops_the_daemon) {
    for (enum job_state state = JOB_QUEUED; state < JOB_DONE; state++) {
        ck_assert(job_may_enter(state, JOB_DONE));
        ck_assert(!job_may_enter(JOB_DONE, state) && !job_may_enter(state, state));
    }
    struct job *job = queue(request(ANN, 1, 0));
    int status;
    if (fork() == 0) {
        close(STDERR_FILENO);
        job_enter(job, JOB_PUBLISHING, 0);
        _exit(EXIT_SUCCESS);
    }
    wait(&status);
    ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

static void assert_next(bool has_free_worker, uint64_t now_ms, const struct job *job,
                        const struct job *preempted) {
    struct next_job next = fairness_choose(jobs.queue, workers, has_free_worker, now_ms);
    ck_assert_ptr_eq(next.job, job);
    ck_assert_ptr_eq(next.preempted, preempted);
}

TEST(one_users_jobs_go_by_urgency_and_then_by_age) {
    struct fake_request *prefetch = request(ANN, 1, REQUEST_PREFETCH);
    queue(prefetch);
    struct job *older = queue(request(ANN, 2, 0));
    queue(request(ANN, 3, 0));
    assert_next(true, 0, older, NULL);
    prefetch->waiter.is_awaited = true;
    assert_next(true, 0, &prefetch->job, NULL);
}

TEST(the_most_urgent_waiter_leads) {
    struct fake_request *silent = request(ANN, 1, 0), *caller = request(ANN, 1, 0);
    struct fake_request *prefetch = request(ANN, 1, REQUEST_PREFETCH);
    silent->is_silent = true;
    struct job *job = queue(silent);
    job_add_waiter(job, &prefetch->waiter);
    ck_assert_ptr_eq(job_best_leader(job), &prefetch->waiter);
    job_add_waiter(job, &caller->waiter);
    ck_assert_ptr_eq(job_best_leader(job), &caller->waiter);
    ck_assert_int_eq(job_urgency(job), URGENCY_CALLER);
}

TEST(the_user_with_fewer_workers_or_the_longer_wait_goes_first) {
    struct job *anns = queue(request(ANN, 1, 0));
    struct fake_request *bobs = request(BOB, 2, REQUEST_PREFETCH);
    queue(bobs);
    tenants[ANN].last_start = 1;
    assert_next(true, 0, &bobs->job, NULL);
    tenants[BOB].busy_workers = 1;
    assert_next(true, 0, anns, NULL);
    tenants[ANN].busy_workers = 2;
    assert_next(true, 0, &bobs->job, NULL);
    bobs->is_silent = true;
    assert_next(true, 0, anns, NULL);
}

TEST(a_caller_preempts_its_users_prefetch_but_not_another_caller) {
    run(request(ANN, 1, 0));
    struct job *waiting = queue(request(ANN, 2, 0));
    assert_next(false, UINT32_MAX, NULL, NULL);
    run(request(ANN, 3, REQUEST_PREFETCH));
    struct job *latest = run(request(ANN, 4, REQUEST_PREFETCH));
    assert_next(false, 0, waiting, latest);
}

TEST(a_guess_yields_at_once_to_any_user_and_takes_no_worker_from_one) {
    struct fake_request *anns = request(ANN, 1, REQUEST_PREFETCH), *next = request(ANN, 2, 0);
    anns->input.is_guess = next->input.is_guess = true;
    run(anns);
    run(request(BOB, 3, 0));
    run(request(BOB, 4, 0));
    run(request(BOB, 5, REQUEST_PREFETCH));
    queue(next);
    assert_next(false, UINT32_MAX, NULL, NULL);
    struct job *bobs = queue(request(BOB, 6, REQUEST_PREFETCH));
    assert_next(true, 0, bobs, NULL);
    assert_next(false, 0, bobs, &anns->job);
}

TEST(a_job_that_nobody_waits_for_is_preempted_first) {
    struct fake_request *gone = request(ANN, 1, 0);
    job_remove_waiter(run(gone), &gone->waiter);
    run(request(BOB, 2, REQUEST_PREFETCH));
    assert_next(false, 0, queue(request(BOB, 3, 0)), &gone->job);
}

TEST(a_user_takes_a_worker_only_from_one_who_has_two_more_and_only_after_a_wait) {
    run(request(ANN, 1, 0));
    struct job *bobs = queue(request(BOB, 2, 0));
    assert_next(false, FAIR_WAIT_MS, NULL, NULL);
    struct job *latest = run(request(ANN, 3, 0));
    assert_next(false, FAIR_WAIT_MS - 1, NULL, NULL);
    assert_next(false, FAIR_WAIT_MS, bobs, latest);
}
