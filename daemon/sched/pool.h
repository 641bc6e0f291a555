/* The worker processes: starting, choosing, limiting and stopping them. */
#pragma once

#include "daemon/sched/waiter.h"

struct job;

struct executable {
    char path[PATH_MAX];
    int fd; /* -1 if the file was not there when the daemon started */
};

/* After `finished` or `failed`, the worker is no longer the job's. */
struct pool_events {
    /* The worker needs an answer about files, through worker_send_files. */
    void (*question)(struct job *job, const struct frame *question);
    void (*finished)(struct job *job, struct block *payload, const struct work_done *done);

    /* The pool itself reports ERROR_CRASH, ERROR_TIMEOUT and ERROR_MEMORY. Any other error comes
     * from the worker. `was_killed` marks a crash by a SIGKILL that the pool did not send. */
    void (*failed)(struct job *job, const struct error *err, bool was_killed);
};

struct worker {
    struct pool *pool;
    struct tenant *tenant; /* the only one that it ever serves */
    pid_t pid;
    struct conn *conn; /* NULL after worker_kill */
    const char *tool;  /* for messages */
    char *library, *identity;
    struct digest setup;     /* worker_setup_digest, which all its requests share */
    struct pch_server *pchs; /* may be NULL */
    bool shares_pchs;
    struct buffer pch_keys;
    struct job *job;
    uint64_t since_ms;      /* when it last became busy or idle */
    bool is_for_prefetches; /* its latest job was a prefetch */
    bool owes_message;      /* it has been sent work or files, and has not replied */
    bool ended, was_killed;
    struct worker *prev, *next, *next_child;
};

struct pool {
    uv_loop_t *loop;
    const struct config *config;
    const struct executable *program;
    const struct pool_events *events;
    struct worker *workers; /* latest use first */
    size_t busy;
    uv_timer_t idle_timer;

    struct worker *children; /* the killed too, until they are reaped */
    uv_signal_t child_signal;
};

void pool_init(struct pool *pool, uv_loop_t *loop, const struct config *config,
               const struct executable *program, const struct pool_events *events);
void pool_close(struct pool *pool);

/* Whether fewer workers are busy than the settings allow. */
bool pool_can_assign(const struct pool *pool);

struct assignment {
    struct job *job;
    const struct compile_input *input;
    struct compiler_name compiler; /* the input's, or the daemon's own copy of it */
    bool is_prefetch;
};

/* Needs pool_can_assign. Gives the job one of its user's idle workers that has the right compiler
 * and setup, preferring one that holds a PCH of the same includes, or else a new worker. A prefetch
 * never takes a caller's worker, so that the PCHs in those stay available. */
struct worker *pool_assign(struct pool *pool, const struct assignment *assignment,
                           struct error *err);

/* Fails the job of a busy worker that is past the limit on time or memory. */
void worker_enforce_limits(struct worker *worker);
bool worker_is_out_of_time(const struct worker *worker);

/* `request` is an encoded compile request. The worker's time limit counts from this call. */
void worker_send_work(struct worker *worker, struct block *request, uint32_t flags);
void worker_send_files(struct worker *worker, struct block *answer);

/* Makes the worker idle again. It must have been sent no work for this job. */
void worker_release(struct worker *worker);

/* No event follows. Killing is the only way to stop a compile, since NVRTC cancels one only when it
 * chooses to. */
void worker_kill(struct worker *worker);
