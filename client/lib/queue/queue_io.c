#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>
#include <utlist.h>

#include "base/clock.h"
#include "client/lib/queue/queue.h"
#include "client/lib/source.h"
#include "proto/limits.h"

#define FRAMES_A_STEP 64

void queue_io_wake(const kiln_queue *queue) {
    eventfd_write(queue->wake, 1);
}

#define CHANNELS_EACH(each, queue) \
    for (struct channel *each = (queue)->channels; each < (queue)->channels + MAX_CHANNELS; each++)

static const struct stream *stream_of(const struct channel *channel) {
    return &channel->pooled->conn.stream;
}

static void watch_channel(kiln_queue *queue, const struct channel *channel, bool watch) {
    bool ticks = watch;
    CHANNELS_EACH (each, queue) ticks |= each != channel && each->pooled;
    struct timespec tick = {.tv_sec = ticks};
    timerfd_settime(queue->ticker, 0, &(struct itimerspec){tick, tick}, NULL);
    if (queue->all >= 0)
        epoll_ctl(queue->all, watch ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, stream_of(channel)->in,
                  &(struct epoll_event){.events = EPOLLIN});
}

static void close_channel(kiln_queue *queue, struct channel *channel, bool reusable) {
    watch_channel(queue, channel, false);
    conn_pool_return(channel->pooled, reusable);
    channel->pooled = NULL;
}

void queue_io_disconnect(kiln_queue *queue) {
    CHANNELS_EACH (each, queue)
        if (each->pooled) close_channel(queue, each, !each->flight_count);
}

/* These drop the mutex, and take it again. */
static void use(kiln_queue *queue, const kiln_job *job) {
    queue->in_use = job;
    pthread_mutex_unlock(&queue->mutex);
}

static void stop_using(kiln_queue *queue) {
    pthread_mutex_lock(&queue->mutex);
    queue->in_use = NULL;
    pthread_cond_broadcast(&queue->changed);
}

static struct connect_options connect_options_of(const kiln_job *job) {
    struct connect_options connect_options = job->attempts.connect_options.was_refused
                                                 ? job->attempts.connect_options
                                                 : job->queue->attempts.connect_options;
    connect_options.compiler = prepared_request_compiler(&job->prepared);
    return connect_options;
}

static bool connect_options_equal(struct connect_options a, struct connect_options b) {
    return a.mode == b.mode && a.compiler == b.compiler && a.shuns_service == b.shuns_service &&
           a.was_refused == b.was_refused;
}

static void fail_job(kiln_job *job, const struct error *err) {
    job->err = *err;
    job_conclude(job, NULL);
    queue_finish(job);
}

/* Connecting can take many seconds to fail, so one failure counts for all with the same wish. */
static void fail_unsent(kiln_queue *queue, struct connect_options connect_options,
                        const struct error *err) {
    for (enum job_state state = JOB_UNSENT; state <= JOB_UNSENT_PREFETCH; state++) {
        kiln_job *job, *next;
        DL_FOREACH_SAFE (queue->jobs[state], job, next)
            if (connect_options_equal(connect_options_of(job), connect_options)) fail_job(job, err);
    }
}

static void send_again(kiln_job *job) {
    queue_move(job, job->is_prefetch ? JOB_UNSENT_PREFETCH : JOB_UNSENT);
}

static void retry_or_fail(kiln_job *job, bool may_retry, const struct error *err) {
    if (may_retry)
        send_again(job);
    else
        fail_job(job, err);
}

static void take_refusal(kiln_job *job, bool by_service, const struct error *err) {
    job->attempts = (struct attempts){connect_options_of(job), .was_service = by_service};
    retry_or_fail(job, attempts_after_refusal(&job->attempts, err), err);
}

/* Returns its job, or NULL if that was cancelled. Another flight takes its place in the array. */
static kiln_job *end_flight(kiln_queue *queue, struct flight *flight) {
    kiln_job *job = flight->job;
    flight->channel->flight_count--;
    *flight = queue->flights[--queue->flight_count];
    return job;
}

/* The daemon does not say whose frame it had no room for, so the largest is taken for it. */
static void blame_largest(kiln_queue *queue, const struct channel *channel, bool by_service,
                          const struct error *err) {
    struct flight *largest = NULL;
    for (struct flight *each = queue->flights; each < queue->flights + queue->flight_count; each++)
        if (each->channel == channel && (!largest || each->largest_frame > largest->largest_frame))
            largest = each;
    kiln_job *job = largest ? end_flight(queue, largest) : NULL;
    if (job) take_refusal(job, by_service, err);
}

/* What was in flight on a broken connection is sent again, if there is a daemon left to try. */
static void recover(kiln_queue *queue, struct channel *channel, const struct error *err) {
    bool was_service = channel->pooled->conn.is_service;
    bool is_refusal = error_is_refusal(err, false);
    bool may_retry = true;
    use(queue, NULL);
    close_channel(queue, channel, false);
    if (!is_refusal && !channel->connect_options.was_refused) {
        queue->attempts.was_service = was_service;
        may_retry = attempts_after_failure(&queue->attempts, err);
    }
    stop_using(queue);
    if (is_refusal) blame_largest(queue, channel, was_service, err);
    for (size_t i = 0; i < queue->flight_count;) {
        if (queue->flights[i].channel != channel) {
            i++;
            continue;
        }
        kiln_job *job = end_flight(queue, &queue->flights[i]);
        if (!job) continue;
        if (!is_refusal && channel->connect_options.was_refused)
            may_retry = attempts_after_failure(&job->attempts, err);
        retry_or_fail(job, may_retry, err);
    }
    queue_io_wake(queue);
}

static bool take_error(kiln_queue *queue, struct flight *flight, const struct frame *frame,
                       struct error *err) {
    error_decode(block_slice(frame->payload), err);
    if (!error_is_refusal(err, true)) return false;
    bool by_service = flight->channel->pooled->conn.is_service;
    kiln_job *job = end_flight(queue, flight);
    if (job) take_refusal(job, by_service, err);
    return true;
}

static void take_result(kiln_queue *queue, struct flight *flight, struct frame *frame) {
    kiln_job *job = end_flight(queue, flight);
    if (!job) return;
    use(queue, job);
    bool is_done = job_conclude(job, frame->payload);
    frame->payload = NULL;
    stop_using(queue);
    queue->attempts.failures = 0;
    if (is_done)
        queue_finish(job);
    else
        send_again(job);
}

static bool transmit(kiln_queue *queue, struct channel *channel, enum opcode opcode,
                     struct flight *flight, struct slice payload, struct error *err) {
    if (flight && payload.size > flight->largest_frame) flight->largest_frame = payload.size;
    use(queue, flight ? flight->job : NULL);
    bool ok = stream_send(stream_of(channel), opcode, flight ? flight->id : 0, payload, err);
    if (!ok) daemon_conn_read_final_error(&channel->pooled->conn, err);
    stop_using(queue);
    return ok;
}

/* A job whose files cannot be served fails alone, and its request is cancelled. */
static bool take_question(kiln_queue *queue, struct flight *flight, const struct frame *question,
                          struct error *err) {
    kiln_job *job = flight->job;
    if (!job) return true;
    struct buffer reply = BUFFER_UP_TO(LIMIT_REQUEST);
    use(queue, job);
    bool is_served =
        serve_files(&job->prepared.files, question, &reply, err) && is_within_limit(&reply, err);
    stop_using(queue);
    bool ok = true;
    if (is_served) {
        ok = transmit(queue, flight->channel, OP_FILES, flight, buffer_slice(&reply), err);
    } else {
        flight->job = NULL;
        fail_job(job, err);
    }
    buffer_free(&reply);
    return ok;
}

static struct flight *find_flight(kiln_queue *queue, const struct channel *channel, uint32_t id) {
    for (struct flight *each = queue->flights; each < queue->flights + queue->flight_count; each++)
        if (each->id == id && each->channel == channel) return each;
    return NULL;
}

static bool take_frame(kiln_queue *queue, const struct channel *channel, struct frame *frame,
                       struct error *err) {
    if (frame->opcode == OP_PING) return true;
    struct flight *flight = find_flight(queue, channel, frame->id);
    if (flight && frame->opcode == OP_RESULT) {
        take_result(queue, flight, frame);
        return true;
    }
    if (flight && frame->opcode == OP_ERROR) return take_error(queue, flight, frame, err);
    if (flight && (frame->opcode == OP_STAT || frame->opcode == OP_READ))
        return take_question(queue, flight, frame, err);
    if (frame->opcode != OP_ERROR)
        return fail(err, ERROR_PROTOCOL, "the daemon sent opcode %u out of turn", frame->opcode);
    error_decode(block_slice(frame->payload), err);
    return false;
}

static bool receive(kiln_queue *queue, struct channel *channel, struct error *err) {
    for (int i = 0; i < FRAMES_A_STEP && stream_wait(stream_of(channel), 0); i++) {
        struct frame frame;
        use(queue, NULL);
        bool ok = stream_receive(stream_of(channel), LIMIT_RESULT, &frame, err) == STREAM_FRAME;
        stop_using(queue);
        if (!ok) return false;
        ok = take_frame(queue, channel, &frame, err);
        block_unref(frame.payload);
        if (!ok) return false;
        channel->heard_ms = clock_monotonic_ms();
        channel->pinged_ms = 0;
    }
    return true;
}

/* A compile may take any time, but a daemon that is alive answers a ping at once. */
static bool check_pulse(kiln_queue *queue, struct channel *channel, struct error *err) {
    int64_t now_ms = clock_monotonic_ms();
    if (channel->pinged_ms)
        return now_ms - channel->pinged_ms < stream_of(channel)->timeout_ms ||
               fail(err, ERROR_IO, "the daemon does not answer");
    if (now_ms - channel->heard_ms < PING_AFTER_MS) return true;
    channel->pinged_ms = now_ms;
    return transmit(queue, channel, OP_PING, NULL, (struct slice){0}, err);
}

static bool send_changes(kiln_queue *queue, struct channel *channel, struct error *err) {
    for (struct flight *each = queue->flights; each < queue->flights + queue->flight_count;
         each++) {
        if (each->channel != channel) continue;
        bool cancels = !each->job && !each->cancel_sent;
        bool hurries = each->job && each->is_prefetch && !each->job->is_prefetch;
        each->cancel_sent |= cancels;
        each->is_prefetch &= !hurries;
        if ((cancels || hurries) &&
            !transmit(queue, channel, cancels ? OP_CANCEL : OP_HURRY, each, (struct slice){0}, err))
            return false;
    }
    return true;
}

static void serve_channel(kiln_queue *queue, struct channel *channel) {
    struct error err;
    bool ok = receive(queue, channel, &err) && send_changes(queue, channel, &err) &&
              check_pulse(queue, channel, &err);
    if (!ok) recover(queue, channel, &err);
}

static kiln_job *next_to_send(const kiln_queue *queue) {
    if (queue->jobs[JOB_UNSENT])
        return queue->flight_count < MAX_IN_FLIGHT ? queue->jobs[JOB_UNSENT] : NULL;
    return queue->flight_count < MAX_PREFETCHES_IN_FLIGHT ? queue->jobs[JOB_UNSENT_PREFETCH] : NULL;
}

/* One that suits, else a free one, else NULL. */
static struct channel *choose_channel(kiln_queue *queue, struct connect_options connect_options) {
    struct channel *unused = NULL;
    CHANNELS_EACH (each, queue) {
        if (!each->pooled)
            unused = each;
        else if (connect_options_equal(each->connect_options, connect_options) ||
                 pooled_conn_suits(each->pooled, &connect_options))
            return each;
    }
    return unused;
}

static void open_channel(kiln_queue *queue, struct channel *channel,
                         struct connect_options connect_options) {
    struct error err;
    use(queue, NULL);
    struct pooled_conn *pooled = conn_pool_take(&connect_options, &err);
    stop_using(queue);
    *channel = (struct channel){pooled, connect_options, .heard_ms = clock_monotonic_ms()};
    if (pooled)
        watch_channel(queue, channel, true);
    else
        fail_unsent(queue, connect_options, &err);
}

static bool send_job(kiln_queue *queue, struct channel *channel, kiln_job *job, struct error *err) {
    const struct daemon_conn *conn = &channel->pooled->conn;
    if (!daemon_conn_accepts(conn, OP_COMPILE, buffer_slice(&job->prepared.payload), err)) {
        take_refusal(job, conn->is_service, err);
        return true;
    }
    struct flight *flight = &queue->flights[queue->flight_count++];
    *flight = (struct flight){channel, pooled_conn_next_id(channel->pooled), .job = job,
                              .is_prefetch = job->is_prefetch};
    channel->flight_count++;
    job->attempts.was_service = conn->is_service;
    job_stamp_priority(job);
    queue_move(job, JOB_SENT);
    return transmit(queue, channel, OP_COMPILE, flight, buffer_slice(&job->prepared.payload), err);
}

/* It stops when there is something to read: a daemon whose answers pile up stops listening. */
static void send_jobs(kiln_queue *queue) {
    for (kiln_job *job; !queue->closing && (job = next_to_send(queue));) {
        struct error err;
        struct connect_options connect_options = connect_options_of(job);
        struct channel *channel = choose_channel(queue, connect_options);
        if (!channel) return;
        if (!channel->pooled)
            open_channel(queue, channel, connect_options); /* the job may be cancelled meanwhile */
        else if (!send_job(queue, channel, job, &err))
            recover(queue, channel, &err);
        else if (stream_wait(stream_of(channel), 0))
            return;
    }
}

static void release_idle_channels(kiln_queue *queue) {
    CHANNELS_EACH (each, queue) {
        if (!each->pooled || each->flight_count) continue;
        close_channel(queue, each, true);
        if (next_to_send(queue)) queue_io_wake(queue); /* it may be waiting for a free channel */
    }
    if (!queue->flight_count && !next_to_send(queue)) queue->attempts = (struct attempts){0};
}

static void await_work(kiln_queue *queue, int timeout_ms) {
    struct pollfd sources[2 + MAX_CHANNELS] = {{.fd = queue->wake, .events = POLLIN},
                                               {.fd = queue->ticker, .events = POLLIN}};
    nfds_t count = 2;
    CHANNELS_EACH (each, queue)
        if (each->pooled)
            sources[count++] = (struct pollfd){.fd = stream_of(each)->in, .events = POLLIN};
    poll(sources, count, timeout_ms);
    for (size_t i = 0; i < 2; i++)
        if (sources[i].revents) eventfd_read(sources[i].fd, &(eventfd_t){0});
}

void queue_io_step(kiln_queue *queue, int timeout_ms) {
    await_work(queue, timeout_ms);
    pthread_mutex_lock(&queue->mutex);
    CHANNELS_EACH (each, queue)
        if (each->pooled) serve_channel(queue, each);
    send_jobs(queue);
    release_idle_channels(queue);
    pthread_mutex_unlock(&queue->mutex);
}
