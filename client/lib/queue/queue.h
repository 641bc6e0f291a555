/* The inside of a kiln_queue. queue.c has the public calls; queue_io.c carries the jobs to the
 * daemons, over one connection each; job.c has a job's request, result and state.
 *
 * The I/O step runs on the queue's thread or, with KILN_NO_THREAD, inside the public calls, but on
 * one thread at a time. The mutex guards the job lists, each sent request's `job`, and `in_use`.
 * The step releases the mutex for I/O and for callbacks, and meanwhile names in `in_use` the job
 * that nobody else may finish. Only the step touches the rest of the channels and requests. */
#pragma once

#include <pthread.h>

#include "client/lib/compile.h"
#include "client/lib/conn/call.h"
#include "client/lib/conn/conn_pool.h"

#define MAX_IN_FLIGHT 512
#define MAX_PREFETCHES_IN_FLIGHT 128 /* so that prefetches never hold up other jobs */

/* For the service, the user's daemon, and the two that refused jobs may go to. */
#define MAX_CHANNELS 4

/* Each state has a list in the queue. */
enum job_state {
    JOB_UNSENT,
    JOB_UNSENT_PREFETCH,
    JOB_SENT,
    JOB_IN_PROCESS, /* waits to run in this process, with no daemon */
    JOB_FINISHED,
    JOB_RETURNED, /* by kiln_wait_any */
    JOB_STATE_COUNT
};

struct kiln_job {
    kiln_queue *queue;
    void *tag;
    bool is_prefetch;
    bool is_detached; /* nobody will wait for the job, so it is freed when it finishes */

    struct prepared_request prepared;
    kiln_program *program; /* which is to keep the kernel `expression`; may be NULL */
    const char *expression;

    struct connect_options options; /* once a daemon has refused the job; else the queue's apply */
    kiln_result *result;
    struct error err;

    enum job_state state;
    size_t canceller_count; /* threads waiting to cancel the job, which must not be freed yet */
    kiln_job *prev, *next;
};

/* A connection that the queue is using. Most queues need only one. */
struct channel {
    struct pooled_conn *pooled;     /* NULL if the channel is free */
    struct connect_options options; /* for which the connection was taken */
    size_t sent_count;
    int64_t heard_ms;
    int64_t pinged_ms; /* 0 if no ping is unanswered */
};

/* A request that the daemon has yet to answer, as it does even after a cancel. */
struct sent_request {
    struct channel *channel;
    uint32_t id;
    size_t largest_frame; /* of those sent for this request */
    kiln_job *job;        /* NULL once it is cancelled */
    bool cancel_sent;
    bool is_prefetch; /* as far as the daemon knows */
};

struct kiln_queue {
    pid_t owner;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    kiln_job *jobs[JOB_STATE_COUNT];
    size_t awaited_count; /* jobs that kiln_wait_any has yet to return */
    const kiln_job *in_use;
    bool has_thread, closing;
    pthread_t thread;

    int ready_fd; /* an eventfd, readable while a job is JOB_FINISHED */
    int wake_fd;  /* an eventfd that wakes the I/O step */
    int timer_fd; /* ticks while there is a connection, for pings */
    int epoll_fd; /* without a thread, watches those three and the connections; else -1 */

    struct channel channels[MAX_CHANNELS];
    struct connect_options options; /* of all the jobs that no daemon has refused */
    struct sent_request sent[MAX_IN_FLIGHT];
    size_t sent_count;
};

/* The new job has a result already if its program had the kernel. NULL on failure. */
kiln_job *job_new(const kiln_request *given, bool is_prefetch, struct error *err);
void job_free(kiln_job *job);

/* Writes `is_prefetch`, which may have changed, into the encoded request. */
void job_encode_priority(kiln_job *job);

/* Takes the payload of an OP_RESULT, or NULL if the job has an error. Returns false if the job must
 * be sent again. */
bool job_take_reply(kiln_job *job, struct block *reply);

/* Runs a JOB_IN_PROCESS job, and takes its reply. */
void job_run_in_process(kiln_job *job);

/* These need the mutex. job_finish frees a detached job at once. */
void job_list_add(kiln_job *job, enum job_state state);
void job_list_remove(kiln_job *job);
void job_set_state(kiln_job *job, enum job_state state);
void job_finish(kiln_job *job);

/* Makes the job JOB_IN_PROCESS. A detached job would only fill a cache, so it finishes instead. */
void job_choose_in_process(kiln_job *job);

/* Waits up to `timeout_ms` for something to do, and does it. Call it with the mutex. */
void queue_io_step(kiln_queue *queue, int timeout_ms);

/* Runs one JOB_IN_PROCESS job, if there is any: `awaited` if it is one, and a prefetch last.
 * `awaited` may be NULL. Call it as part of the I/O step. */
void queue_io_run_in_process(kiln_queue *queue, kiln_job *awaited);
void queue_io_wake(const kiln_queue *queue);
void queue_io_disconnect(kiln_queue *queue);
