#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <utlist.h>

#include "base/clock.h"
#include "client/lib/queue/queue.h"

#define MAX_FRAMES_PER_STEP 64

static const struct buffer no_payload;

void queue_io_wake(const kiln_queue *queue) {
    eventfd_write(queue->wake_fd, 1);
}

#define CHANNELS_EACH(each, queue) \
    for (struct channel *each = (queue)->channels; each < (queue)->channels + MAX_CHANNELS; each++)

#define SENT_EACH(each, queue)                                                                  \
    for (struct sent_request *each = (queue)->sent; each < (queue)->sent + (queue)->sent_count; \
         each++)

static const struct stream *stream_of(const struct channel *channel) {
    return &channel->pooled->conn.stream;
}

static void set_watched(kiln_queue *queue, const struct channel *channel, bool watch) {
    bool has_conn = watch;
    CHANNELS_EACH (each, queue)
        if (each != channel && each->pooled) has_conn = true;
    struct timespec tick = {.tv_sec = has_conn ? 1 : 0};
    timerfd_settime(queue->timer_fd, 0, &(struct itimerspec){tick, tick}, NULL);
    if (queue->epoll_fd >= 0)
        epoll_ctl(queue->epoll_fd, watch ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, stream_of(channel)->in,
                  &(struct epoll_event){.events = EPOLLIN});
}

static void close_channel(kiln_queue *queue, struct channel *channel, bool reusable) {
    set_watched(queue, channel, false);
    conn_pool_return(channel->pooled, reusable);
    channel->pooled = NULL;
}

void queue_io_disconnect(kiln_queue *queue) {
    CHANNELS_EACH (each, queue)
        if (each->pooled) close_channel(queue, each, !each->sent_count);
}

/* Until relock, nobody else finishes `job`, which may be NULL. */
static void unlock_using(kiln_queue *queue, const kiln_job *job) {
    queue->in_use = job;
    pthread_mutex_unlock(&queue->mutex);
}

static void relock(kiln_queue *queue) {
    pthread_mutex_lock(&queue->mutex);
    queue->in_use = NULL;
    pthread_cond_broadcast(&queue->changed);
}

static struct connect_options connect_options_of(const kiln_job *job) {
    struct connect_options options = job->options.was_refused ? job->options : job->queue->options;
    options.compiler = prepared_request_compiler(&job->prepared);
    options.own = job->prepared.own;
    return options;
}

/* The count of failures does not steer the search. */
static bool connect_options_equal(struct connect_options a, struct connect_options b) {
    return a.mode == b.mode && a.compiler == b.compiler && a.own == b.own && a.first == b.first &&
           a.service_failed == b.service_failed && a.was_refused == b.was_refused;
}

static void fail_job(kiln_job *job, const struct error *err) {
    job->err = *err;
    job_take_reply(job, NULL);
    job_finish(job);
}

static void give_up_on_daemons(kiln_job *job, const struct error *err) {
    if (prepared_request_choose_in_process(&job->prepared, err))
        job_choose_in_process(job);
    else
        fail_job(job, err);
}

/* Connecting can take many seconds to fail, so one failure counts for all jobs like this one. */
static void give_up_for_unsent(kiln_queue *queue, struct connect_options options,
                               const struct error *err) {
    for (enum job_state state = JOB_UNSENT; state <= JOB_UNSENT_PREFETCH; state++) {
        kiln_job *job, *next;
        DL_FOREACH_SAFE (queue->jobs[state], job, next)
            if (connect_options_equal(connect_options_of(job), options))
                give_up_on_daemons(job, err);
    }
}

static void send_again(kiln_job *job) {
    job_set_state(job, job->is_prefetch ? JOB_UNSENT_PREFETCH : JOB_UNSENT);
}

static void retry_or_give_up(kiln_job *job, bool may_retry, const struct error *err) {
    if (may_retry)
        send_again(job);
    else
        give_up_on_daemons(job, err);
}

static void take_refusal(kiln_job *job, bool by_service, const struct error *err) {
    job->options = connect_options_of(job);
    job->options.failures = 0;
    retry_or_give_up(job, retry_after_refusal(&job->options, by_service, err), err);
}

/* Returns the job, or NULL if that was cancelled. The last request moves into this slot. */
static kiln_job *remove_sent(kiln_queue *queue, struct sent_request *sent) {
    kiln_job *job = sent->job;
    sent->channel->sent_count--;
    *sent = queue->sent[--queue->sent_count];
    return job;
}

/* The daemon does not say whose frame it had no memory for, so the largest is blamed. */
static void blame_largest(kiln_queue *queue, const struct channel *channel, bool by_service,
                          const struct error *err) {
    struct sent_request *largest = NULL;
    SENT_EACH (each, queue)
        if (each->channel == channel && (!largest || each->largest_frame > largest->largest_frame))
            largest = each;
    kiln_job *job = largest ? remove_sent(queue, largest) : NULL;
    if (job) take_refusal(job, by_service, err);
}

/* What was in flight on a broken connection is sent again, if there is a daemon left to try. */
static void recover(kiln_queue *queue, struct channel *channel, const struct error *err) {
    bool was_service = channel->pooled->conn.is_service;
    bool is_refusal = error_is_refusal(err, false);
    bool may_retry = true;
    unlock_using(queue, NULL);
    close_channel(queue, channel, false);
    if (!is_refusal && !channel->options.was_refused)
        may_retry = retry_after_failure(&queue->options, was_service, err);
    relock(queue);
    if (is_refusal) blame_largest(queue, channel, was_service, err);
    for (size_t i = 0; i < queue->sent_count;) {
        if (queue->sent[i].channel != channel) {
            i++;
            continue;
        }
        kiln_job *job = remove_sent(queue, &queue->sent[i]);
        if (!job) continue;
        if (!is_refusal && channel->options.was_refused)
            may_retry = retry_after_failure(&job->options, was_service, err);
        retry_or_give_up(job, may_retry, err);
    }
    queue_io_wake(queue);
}

static void take_result(kiln_queue *queue, struct sent_request *sent, struct frame *frame) {
    kiln_job *job = remove_sent(queue, sent);
    if (!job) return;
    unlock_using(queue, job);
    bool is_done = job_take_reply(job, frame->payload);
    frame->payload = NULL;
    relock(queue);
    queue->options.failures = 0;
    if (is_done)
        job_finish(job);
    else
        send_again(job);
}

static bool transmit(kiln_queue *queue, struct channel *channel, enum opcode opcode,
                     struct sent_request *sent, const struct buffer *payload, struct error *err) {
    if (sent && payload->size > sent->largest_frame) sent->largest_frame = payload->size;
    unlock_using(queue, sent ? sent->job : NULL);
    bool ok = daemon_conn_send(&channel->pooled->conn, opcode, sent ? sent->id : 0, payload, err);
    relock(queue);
    return ok;
}

/* A job whose files cannot be served fails alone, and its request is cancelled. */
static bool take_question(kiln_queue *queue, struct sent_request *sent,
                          const struct frame *question, struct error *err) {
    kiln_job *job = sent->job;
    if (!job) return true;
    struct buffer reply = BUFFER_UP_TO(LIMIT_REQUEST);
    unlock_using(queue, job);
    bool is_served =
        serve_files(&job->prepared.files, question, &reply, err) && is_within_limit(&reply, err);
    relock(queue);
    bool ok = true;
    if (is_served) {
        ok = transmit(queue, sent->channel, OP_FILES, sent, &reply, err);
    } else {
        sent->job = NULL;
        fail_job(job, err);
    }
    buffer_free(&reply);
    return ok;
}

static struct sent_request *find_sent(kiln_queue *queue, const struct channel *channel,
                                      uint32_t id) {
    SENT_EACH (each, queue)
        if (each->id == id && each->channel == channel) return each;
    return NULL;
}

static bool take_frame(kiln_queue *queue, const struct channel *channel, struct frame *frame,
                       struct error *err) {
    if (frame->opcode == OP_PING) return true;
    struct sent_request *sent = find_sent(queue, channel, frame->id);
    if (sent && frame->opcode == OP_RESULT) {
        take_result(queue, sent, frame);
        return true;
    }
    if (sent && (frame->opcode == OP_STAT || frame->opcode == OP_READ))
        return take_question(queue, sent, frame, err);
    if (frame->opcode != OP_ERROR)
        return fail(err, ERROR_PROTOCOL, "the daemon sent opcode %u out of turn", frame->opcode);
    error_decode(block_slice(frame->payload), err);
    if (!sent || !error_is_refusal(err, true)) return false;
    kiln_job *job = remove_sent(queue, sent);
    if (job) take_refusal(job, channel->pooled->conn.is_service, err);
    return true;
}

static bool receive(kiln_queue *queue, struct channel *channel, struct error *err) {
    for (int i = 0; i < MAX_FRAMES_PER_STEP && stream_wait(stream_of(channel), 0); i++) {
        struct frame frame;
        unlock_using(queue, NULL);
        bool ok = stream_receive(stream_of(channel), LIMIT_RESULT, &frame, err);
        relock(queue);
        if (!ok) return false;
        ok = take_frame(queue, channel, &frame, err);
        block_unref(frame.payload);
        if (!ok) return false;
        channel->heard_ms = clock_monotonic_ms();
        channel->pinged_ms = 0;
    }
    return true;
}

static bool check_alive(kiln_queue *queue, struct channel *channel, struct error *err) {
    int64_t now_ms = clock_monotonic_ms();
    if (channel->pinged_ms)
        return now_ms - channel->pinged_ms < stream_of(channel)->timeout_ms ||
               fail(err, ERROR_IO, "the daemon does not answer");
    if (now_ms - channel->heard_ms < PING_AFTER_MS) return true;
    channel->pinged_ms = now_ms;
    return transmit(queue, channel, OP_PING, NULL, &no_payload, err);
}

static bool send_cancels_and_promotions(kiln_queue *queue, struct channel *channel,
                                        struct error *err) {
    SENT_EACH (each, queue) {
        if (each->channel != channel) continue;
        if (!each->job && !each->cancel_sent) {
            each->cancel_sent = true;
            if (!transmit(queue, channel, OP_CANCEL, each, &no_payload, err)) return false;
        } else if (each->job && each->is_prefetch && !each->job->is_prefetch) {
            each->is_prefetch = false;
            if (!transmit(queue, channel, OP_HURRY, each, &no_payload, err)) return false;
        }
    }
    return true;
}

static void serve_channel(kiln_queue *queue, struct channel *channel) {
    struct error err;
    bool ok = receive(queue, channel, &err) && send_cancels_and_promotions(queue, channel, &err) &&
              check_alive(queue, channel, &err);
    if (!ok) recover(queue, channel, &err);
}

static kiln_job *next_to_send(const kiln_queue *queue) {
    if (queue->jobs[JOB_UNSENT])
        return queue->sent_count < MAX_IN_FLIGHT ? queue->jobs[JOB_UNSENT] : NULL;
    return queue->sent_count < MAX_PREFETCHES_IN_FLIGHT ? queue->jobs[JOB_UNSENT_PREFETCH] : NULL;
}

/* Returns a channel that suits, else a free one, else NULL. */
static struct channel *choose_channel(kiln_queue *queue, struct connect_options options) {
    struct channel *unused = NULL;
    CHANNELS_EACH (each, queue) {
        if (!each->pooled)
            unused = each;
        else if (connect_options_equal(each->options, options) ||
                 pooled_conn_suits(each->pooled, &options))
            return each;
    }
    return unused;
}

static void open_channel(kiln_queue *queue, struct channel *channel,
                         struct connect_options options) {
    struct error err;
    unlock_using(queue, NULL);
    struct pooled_conn *pooled = conn_pool_take(&options, &err);
    relock(queue);
    *channel =
        (struct channel){.pooled = pooled, .options = options, .heard_ms = clock_monotonic_ms()};
    if (pooled)
        set_watched(queue, channel, true);
    else
        give_up_for_unsent(queue, options, &err);
}

static bool send_job(kiln_queue *queue, struct channel *channel, kiln_job *job, struct error *err) {
    const struct daemon_conn *conn = &channel->pooled->conn;
    if (!daemon_conn_accepts(conn, OP_COMPILE, buffer_slice(&job->prepared.payload), err)) {
        take_refusal(job, conn->is_service, err);
        return true;
    }
    struct sent_request *sent = &queue->sent[queue->sent_count++];
    *sent = (struct sent_request){.channel = channel,
                                  .id = pooled_conn_next_id(channel->pooled),
                                  .job = job,
                                  .is_prefetch = job->is_prefetch};
    channel->sent_count++;
    job_encode_priority(job);
    job_set_state(job, JOB_SENT);
    return transmit(queue, channel, OP_COMPILE, sent, &job->prepared.payload, err);
}

/* Stops when there is something to read: a daemon whose answers pile up stops listening. */
static void send_jobs(kiln_queue *queue) {
    for (kiln_job *job; !queue->closing && (job = next_to_send(queue));) {
        struct error err;
        struct connect_options options = connect_options_of(job);
        struct channel *channel = choose_channel(queue, options);
        if (!channel) return;
        if (!channel->pooled)
            open_channel(queue, channel, options); /* the job may be cancelled meanwhile */
        else if (!send_job(queue, channel, job, &err))
            recover(queue, channel, &err);
        else if (stream_wait(stream_of(channel), 0))
            return;
    }
}

static void release_idle_channels(kiln_queue *queue) {
    CHANNELS_EACH (each, queue) {
        if (!each->pooled || each->sent_count) continue;
        close_channel(queue, each, true);
        if (next_to_send(queue)) queue_io_wake(queue); /* it may be waiting for a free channel */
    }
    if (!queue->sent_count && !next_to_send(queue)) queue->options = (struct connect_options){0};
}

static void await_work(kiln_queue *queue, int timeout_ms) {
    struct pollfd sources[2 + MAX_CHANNELS] = {{.fd = queue->wake_fd, .events = POLLIN},
                                               {.fd = queue->timer_fd, .events = POLLIN}};
    nfds_t count = 2;
    CHANNELS_EACH (each, queue)
        if (each->pooled)
            sources[count++] = (struct pollfd){.fd = stream_of(each)->in, .events = POLLIN};
    poll(sources, count, timeout_ms);
    for (size_t i = 0; i < 2; i++)
        if (sources[i].revents) eventfd_read(sources[i].fd, &(eventfd_t){0});
}

void queue_io_step(kiln_queue *queue, int timeout_ms) {
    pthread_mutex_unlock(&queue->mutex);
    await_work(queue, timeout_ms);
    pthread_mutex_lock(&queue->mutex);
    CHANNELS_EACH (each, queue)
        if (each->pooled) serve_channel(queue, each);
    send_jobs(queue);
    release_idle_channels(queue);
    if (queue->jobs[JOB_IN_PROCESS]) queue_io_wake(queue);
}

static kiln_job *next_in_process(const kiln_queue *queue, kiln_job *awaited) {
    if (awaited && awaited->state == JOB_IN_PROCESS) return awaited;
    for (kiln_job *each = queue->jobs[JOB_IN_PROCESS]; each; each = each->next)
        if (!each->is_prefetch) return each;
    return queue->jobs[JOB_IN_PROCESS];
}

void queue_io_run_in_process(kiln_queue *queue, kiln_job *awaited) {
    kiln_job *job = next_in_process(queue, awaited);
    if (!job || queue->closing) return;
    unlock_using(queue, job);
    job_run_in_process(job);
    relock(queue);
    job_finish(job);
}
