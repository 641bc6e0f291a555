/* The worker processes: starting, choosing, limiting and stopping them. */
#pragma once

#include "cache/digest.h"
#include "daemon/os/config.h"
#include "daemon/os/conn.h"
#include "daemon/os/self_exe.h"
#include "daemon/tenant/tenant.h"
#include "daemon/worker/protocol.h"
#include "proto/message.h"

struct job;

/* After `finished` or `failed` the worker is no longer the job's. */
struct pool_events {
    void (*asked)(struct job *job, const struct frame *question);
    void (*finished)(struct job *job, struct block *payload, const struct work_done *done);

    /* ERROR_CRASH, ERROR_TIMEOUT and ERROR_MEMORY are the pool's own findings. Anything else is
     * the worker's verdict on the request. A crash may be that somebody else killed it. */
    void (*failed)(struct job *job, const struct error *err, bool was_killed);
};

struct worker {
    struct pool *pool;
    struct tenant *tenant; /* the only one that it ever serves */
    pid_t pid;
    struct conn *conn; /* NULL once it is retired */
    const char *tool;  /* for messages */
    char *library, *identity;
    struct digest setup; /* key_of_process, which all its requests share */
    struct buffer preambles;
    struct job *job;
    uint64_t since_ms; /* when it last became busy or idle */
    bool prefetches;   /* its latest job was one */
    bool ended, was_killed;
    struct worker *prev, *next, *next_child;
};

struct pool {
    const struct config *config;
    const struct self_exe *self_exe;
    const struct pool_events *events;
    struct worker *workers; /* latest use first */
    size_t count, busy;
    uv_timer_t idle_timer;

    struct worker *children; /* the retired too, until they are reaped */
    uv_signal_t child_signal;
};

void pool_init(struct pool *pool, uv_loop_t *loop, const struct config *config,
               const struct self_exe *self_exe, const struct pool_events *events);
void pool_close(struct pool *pool);

bool pool_has_room(const struct pool *pool);

struct assignment {
    struct job *job;
    struct tenant *tenant;
    struct compiler_name compiler;
    const struct compile_request *request;
    const struct digest *preamble; /* may be NULL */
    bool is_prefetch;
};

/* Needs room. Gives the job the user's idle worker that holds the preamble, else another of theirs
 * with its compiler and setup, else a new one. A prefetch leaves callers' workers, and the
 * precompiled headers in them, free. */
struct worker *pool_assign(struct pool *pool, const struct assignment *assignment,
                           struct error *err);

/* Fails the job of a busy worker that is past the limit on time or memory. */
void worker_enforce_limits(struct worker *worker);
bool worker_is_out_of_time(const struct worker *worker);

/* Its time limit counts from now. */
void worker_begin_work(struct worker *worker);

/* Frees one that has been sent no work. */
void worker_dismiss(struct worker *worker);

/* Kills it. No event follows. NVRTC only cancels when it chooses to, so this is the one way. */
void worker_retire(struct worker *worker);
