#include "client/lib/queue/queue.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/thread.h"
#include "client/lib/public.h"

/* A thread cancelled in here would keep the mutex, or leave a job in use. */
static int lock_queue(kiln_queue *queue) {
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&queue->mutex);
    return cancel_state;
}

static void unlock_queue(kiln_queue *queue, int cancel_state) {
    pthread_mutex_unlock(&queue->mutex);
    pthread_setcancelstate(cancel_state, NULL);
}

static void *run_io_thread(void *context) {
    kiln_queue *queue = context;
    int cancel_state = lock_queue(queue);
    while (!queue->closing) {
        queue_io_step(queue, -1);
        queue_io_run_in_process(queue, NULL);
    }
    unlock_queue(queue, cancel_state);
    return NULL;
}

static bool start_thread(kiln_queue *queue, struct error *err) {
    queue->has_thread = thread_start_without_signals(&queue->thread, run_io_thread, queue);
    if (queue->has_thread) return true;
    return fail(err, ERROR_MEMORY, "cannot start the queue's thread; try KILN_NO_THREAD");
}

static bool open_descriptors(kiln_queue *queue, bool with_epoll, struct error *err) {
    queue->ready_fd = fd_above_stdio(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    queue->wake_fd = fd_above_stdio(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    queue->timer_fd = fd_above_stdio(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
    queue->epoll_fd = with_epoll ? fd_above_stdio(epoll_create1(EPOLL_CLOEXEC)) : -1;
    const int members[] = {queue->ready_fd, queue->wake_fd, queue->timer_fd};
    for (size_t i = 0; i < COUNT_OF(members); i++)
        if (members[i] < 0 ||
            (with_epoll && epoll_ctl(queue->epoll_fd, EPOLL_CTL_ADD, members[i],
                                     &(struct epoll_event){.events = EPOLLIN}) < 0))
            return fail(err, ERROR_IO,
                        "cannot make the queue's descriptors; close some, or raise the limit");
    return true;
}

kiln_status kiln_queue_create(uint32_t flags, kiln_queue **ret_queue, kiln_error *err) {
    if (ret_queue) *ret_queue = NULL;
    if (!ret_queue || (flags & ~(uint32_t)KILN_NO_THREAD))
        return public_misuse(
            "kiln_queue_create needs a place for its queue, and no flag but KILN_NO_THREAD", err);
    struct error cause;
    kiln_queue *queue = malloc(sizeof *queue);
    if (!queue) return public_status(fail_memory(&cause), &cause, err);
    *queue = (kiln_queue){.owner = getpid(), .mutex = PTHREAD_MUTEX_INITIALIZER};
    condition_init(&queue->changed);
    bool wants_thread = !(flags & KILN_NO_THREAD);
    bool ok = open_descriptors(queue, !wants_thread, &cause);
    if (ok && wants_thread) ok = start_thread(queue, &cause);
    if (ok)
        *ret_queue = queue;
    else
        kiln_queue_free(queue);
    return public_status(ok, &cause, err);
}

int kiln_queue_fd(const kiln_queue *queue) {
    if (!queue) return -1;
    return queue->has_thread ? queue->ready_fd : queue->epoll_fd;
}

static bool is_usable(const kiln_queue *queue) {
    return queue && queue->owner == getpid();
}

static void shut_down(kiln_queue *queue) {
    int cancel_state = lock_queue(queue);
    queue->closing = true;
    queue_io_wake(queue);
    pthread_mutex_unlock(&queue->mutex);
    if (queue->has_thread) pthread_join(queue->thread, NULL);
    queue_io_disconnect(queue);
    for (size_t state = 0; state < JOB_STATE_COUNT; state++) {
        kiln_job *job, *next;
        DL_FOREACH_SAFE (queue->jobs[state], job, next) job_free(job);
    }
    pthread_setcancelstate(cancel_state, NULL);
}

/* A fork may have caught the lists in any state, so a child leaves the jobs alone. */
void kiln_queue_free(kiln_queue *queue) {
    if (!queue) return;
    if (is_usable(queue)) shut_down(queue);
    fd_close(&queue->ready_fd);
    fd_close(&queue->wake_fd);
    fd_close(&queue->timer_fd);
    fd_close(&queue->epoll_fd);
    free(queue);
}

/* Has the I/O step look at the lists. */
static void notify_io(kiln_queue *queue) {
    queue_io_wake(queue);
    if (!queue->has_thread) queue_io_step(queue, 0);
}

static kiln_status submit(kiln_queue *queue, const kiln_request *request, bool is_prefetch,
                          kiln_job **ret_job, kiln_error *err) {
    if (ret_job) *ret_job = NULL;
    if (!is_usable(queue)) return public_misuse("a job needs a queue that this process made", err);
    struct error cause;
    kiln_job *job = job_new(request, is_prefetch, &cause);
    if (!job) return public_status(false, &cause, err);
    job->queue = queue;
    job->is_detached = is_prefetch && !ret_job;
    if (ret_job) *ret_job = job;
    int cancel_state = lock_queue(queue);
    job_list_add(job, is_prefetch ? JOB_UNSENT_PREFETCH : JOB_UNSENT);
    if (job->result) {
        job_finish(job);
    } else {
        if (prepared_request_choose_in_process(&job->prepared, NULL)) job_choose_in_process(job);
        notify_io(queue);
    }
    unlock_queue(queue, cancel_state);
    return KILN_OK;
}

kiln_status kiln_submit(kiln_queue *queue, const kiln_request *request, kiln_job **ret_job,
                        kiln_error *err) {
    return submit(queue, request, false, ret_job, err);
}

kiln_status kiln_prefetch(kiln_queue *queue, const kiln_request *request, kiln_job **ret_job,
                          kiln_error *err) {
    return submit(queue, request, true, ret_job, err);
}

static bool has_finished(const kiln_job *job) {
    return job->state == JOB_FINISHED || job->state == JOB_RETURNED;
}

void kiln_cancel(kiln_job *job) {
    if (!job || !is_usable(job->queue)) return;
    kiln_queue *queue = job->queue;
    int cancel_state = lock_queue(queue);
    job->canceller_count++;
    while (queue->in_use == job) pthread_cond_wait(&queue->changed, &queue->mutex);
    job->canceller_count--;
    pthread_cond_broadcast(&queue->changed);
    if (!has_finished(job)) {
        for (size_t i = 0; i < queue->sent_count; i++)
            if (queue->sent[i].job == job) queue->sent[i].job = NULL;
        error_set(&job->err, ERROR_CANCELLED, "the job was cancelled");
        job_finish(job);
        notify_io(queue);
    }
    unlock_queue(queue, cancel_state);
}

/* Waits for a change or, without a thread, does the I/O that makes one. False once the deadline has
 * passed. `awaited` is NULL for any job. */
static bool await_change(kiln_queue *queue, kiln_job *awaited, int64_t deadline_ms) {
    if (queue->has_thread) {
        condition_wait_until(&queue->changed, &queue->mutex, deadline_ms);
    } else {
        queue_io_step(queue, clock_poll_timeout(deadline_ms));
        queue_io_run_in_process(queue, awaited);
    }
    return clock_monotonic_ms() < deadline_ms;
}

static int64_t deadline_after(int timeout_ms) {
    return timeout_ms < 0 ? NO_DEADLINE : clock_monotonic_ms() + timeout_ms;
}

static kiln_status still_pending(int timeout_ms, kiln_error *err) {
    struct error cause;
    error_set(&cause, ERROR_PENDING, "nothing finished within %d ms", timeout_ms);
    return public_status(false, &cause, err);
}

kiln_status kiln_wait(kiln_job *job, int timeout_ms, kiln_result **ret_result, kiln_error *err) {
    if (ret_result) *ret_result = NULL;
    if (!job || !is_usable(job->queue))
        return public_misuse("kiln_wait needs a job that this process made", err);
    kiln_queue *queue = job->queue;
    int64_t deadline_ms = deadline_after(timeout_ms);
    int cancel_state = lock_queue(queue);
    if (timeout_ms && job->is_prefetch) {
        job->is_prefetch = false;
        if (job->state == JOB_UNSENT_PREFETCH) job_set_state(job, JOB_UNSENT);
        queue_io_wake(queue);
    }
    while (!has_finished(job) && await_change(queue, job, deadline_ms)) continue;
    bool finished = has_finished(job);
    while (finished && job->canceller_count) pthread_cond_wait(&queue->changed, &queue->mutex);
    if (finished) job_list_remove(job);
    unlock_queue(queue, cancel_state);
    if (!finished) return still_pending(timeout_ms, err);

    kiln_status status = public_status(!job->err.code, &job->err, err);
    if (ret_result) {
        *ret_result = job->result;
        job->result = NULL;
    }
    job_free(job);
    return status;
}

kiln_status kiln_wait_any(kiln_queue *queue, int timeout_ms, kiln_job **ret_job, kiln_error *err) {
    if (ret_job) *ret_job = NULL;
    if (!is_usable(queue) || !ret_job)
        return public_misuse(
            "kiln_wait_any needs a queue that this process made, and a place for its job", err);
    int64_t deadline_ms = deadline_after(timeout_ms);
    int cancel_state = lock_queue(queue);
    /* Even if no job is awaited: prefetches need serving too. */
    if (!queue->has_thread) queue_io_step(queue, 0);
    while (!queue->jobs[JOB_FINISHED] && queue->awaited_count &&
           await_change(queue, NULL, deadline_ms))
        continue;
    bool has_awaited = queue->awaited_count;
    *ret_job = queue->jobs[JOB_FINISHED];
    if (*ret_job) job_set_state(*ret_job, JOB_RETURNED);
    unlock_queue(queue, cancel_state);
    if (*ret_job) return KILN_OK;
    if (has_awaited) return still_pending(timeout_ms, err);
    struct error cause = {ERROR_NOT_FOUND, "the queue has no job to wait for"};
    return public_status(false, &cause, err);
}

/* The caller's structs may be larger than this release's. */
static const kiln_request *request_at(const kiln_request *requests, size_t index) {
    size_t stride = requests->size < sizeof *requests ? sizeof *requests : requests->size;
    return (const kiln_request *)((const char *)requests + index * stride);
}

static kiln_status begin_batch(const kiln_request *requests, size_t count, kiln_result **results,
                               kiln_queue **ret_queue, kiln_job ***ret_jobs, kiln_error *err) {
    struct error cause;
    if (!requests || !results)
        return public_misuse("kiln_compile_batch needs requests, and places for their results",
                             err);
    *ret_jobs = calloc(count, sizeof(kiln_job *));
    if (!*ret_jobs) return public_status(fail_memory(&cause), &cause, err);
    return kiln_queue_create(KILN_NO_THREAD, ret_queue, err);
}

kiln_status kiln_compile_batch(const kiln_request *requests, size_t count,
                               kiln_result **ret_results, kiln_error *errors) {
    if (!count) return KILN_OK;
    kiln_queue *queue = NULL;
    kiln_job **jobs = NULL;
    kiln_error common = {KILN_OK, ""};
    kiln_status first = begin_batch(requests, count, ret_results, &queue, &jobs, &common);
    kiln_status first_unsubmitted = KILN_OK; /* why the first request without a job has none */
    for (size_t i = 0; i < count; i++) {
        if (ret_results) ret_results[i] = NULL;
        if (errors) errors[i] = common;
        if (!queue) continue;
        kiln_status status =
            kiln_submit(queue, request_at(requests, i), &jobs[i], errors ? &errors[i] : NULL);
        if (!first_unsubmitted) first_unsubmitted = status;
    }
    for (size_t i = 0; queue && i < count; i++) {
        kiln_status status = first_unsubmitted;
        if (jobs[i]) status = kiln_wait(jobs[i], -1, &ret_results[i], errors ? &errors[i] : NULL);
        if (!first) first = status;
    }
    kiln_queue_free(queue);
    free(jobs);
    return first;
}
