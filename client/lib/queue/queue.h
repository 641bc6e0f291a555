/* A queue's jobs, and the pump that carries them to the daemons, over one connection each.
 *
 * The mutex guards the lists, the flights' jobs and `in_use`. The pump drops it for I/O and for
 * callbacks, and names the job that it is then using, which nobody else may finish. The rest of
 * the pump's state is its own: one thread runs it at a time. */
#pragma once

#include <pthread.h>

#include "client/lib/conn/call.h"
#include "client/lib/conn/conn_pool.h"
#include "client/lib/queue/job.h"

#define MAX_IN_FLIGHT 512
#define MAX_PREFETCHES_IN_FLIGHT 128 /* so that they leave room for other jobs */

/* For the service, the user's own daemon, and the two that refused jobs may go to. */
#define MAX_CHANNELS 4

/* A connection that the queue is using. Most queues need only one. */
struct channel {
    struct pooled_conn *pooled;             /* NULL if the channel is free */
    struct connect_options connect_options; /* that it was taken for */
    size_t flight_count;
    int64_t heard_ms, pinged_ms; /* the second is 0 if no ping is out */
};

/* A request that the daemon has yet to answer, as it does even after a cancel. */
struct flight {
    struct channel *channel;
    uint32_t id;
    size_t largest_frame; /* of those sent for it */
    kiln_job *job;        /* NULL once it is cancelled */
    bool cancel_sent;
    bool is_prefetch; /* as far as the daemon knows */
};

struct kiln_queue {
    pid_t owner;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    kiln_job *jobs[JOB_STATE_COUNT];
    size_t awaited; /* jobs that kiln_wait_any has yet to give */
    const kiln_job *in_use;
    bool has_thread, closing;
    pthread_t thread;

    int ready;  /* an eventfd, readable while a job is JOB_FINISHED */
    int wake;   /* an eventfd, for the pump */
    int ticker; /* a timerfd that runs while there is a connection */
    int all;    /* without a thread, an epoll of these and the connections; else -1 */

    struct channel channels[MAX_CHANNELS];
    struct attempts attempts; /* of all the jobs that no daemon has refused */
    struct flight flights[MAX_IN_FLIGHT];
    size_t flight_count;
};

/* These are called with the mutex held. A finished job may be freed at once. */
void queue_move(kiln_job *job, enum job_state state);
void queue_finish(kiln_job *job);

/* Waits for something to do, for no longer than poll would, and does it. */
void queue_io_step(kiln_queue *queue, int timeout_ms);
void queue_io_wake(const kiln_queue *queue);
void queue_io_disconnect(kiln_queue *queue);
