/* All that the scheduler knows of a request: what to compile, and two callbacks. */
#pragma once

#include "daemon/remote/outbox.h"
#include "daemon/worker/protocol.h"

/* A decoded compile request. The lookup fills it in before it submits the request, and it
 * outlives the request if a compile goes on without its client. */
struct compile_input {
    size_t refcount;
    struct tenant *tenant; /* whose memory quota pays for the payload */
    struct profile *profile;
    int64_t arrived_ns;
    uint64_t scope; /* in the stat cache: the client's host, and how it serves files */

    struct block *payload;
    struct compile_request args; /* points into the payload */
    struct digest key, includes_key;
    uint64_t kernel; /* as from order_kernel_tag; only with REQUEST_AHEAD */
    bool is_guess;   /* the daemon made the request, to compile ahead */
    bool has_includes;
    bool is_first_lto; /* it makes LTO IR, and no earlier miss had its includes */
    bool bypasses_cache;
    bool compile_is_counted; /* set by the scheduler, so that a retry is not counted again */
    struct packed_blob packed_headers; /* only the store's thread uses it; see publish_prepare */
};

/* What a lookup found out before it gave up. */
struct miss {
    struct explanation why;
    struct digest nearest; /* the entry that `why` is about, if any */
    int64_t searched_us;   /* when the search of the store began */
    struct waits peer_waits;
    struct remote_search remote;
};

/* Takes references to the profile and the payload. */
struct compile_input *compile_input_new(struct tenant *tenant, struct profile *profile,
                                        struct block *payload);
struct compile_input *compile_input_ref(struct compile_input *input);
void compile_input_unref(struct compile_input *input);
int64_t compile_input_age_us(const struct compile_input *input);

struct job_outcome {
    enum {
        JOB_OUTCOME_COMPILED, /* for the leader: `entry` was made from its files; `why` is final */
        JOB_OUTCOME_JOINED, /* for the others: `entry` has yet to be checked against their files */
        JOB_OUTCOME_UNCACHEABLE,  /* for the leader: `work`, which points into `payload`, is its
                                     result */
        JOB_OUTCOME_FAILED,       /* see `err` */
        JOB_OUTCOME_RETRY,        /* look the key up again */
        JOB_OUTCOME_RETRY_STORE,  /* the same, since a peer may have stored a result */
        JOB_OUTCOME_RETRY_REMOTE, /* the same, since another node may have uploaded a result */
    } kind;
    struct waits waits; /* for the last two: what to add to the request's */
    struct entry *entry;
    const struct explanation *why;
    struct block *payload;
    const struct work_done *work;
    const struct error *err;
};

struct waiter;

struct waiter_events {
    /* For a leader: send the question to the client, and give scheduler_take_files the answer. */
    void (*ask)(struct waiter *waiter, const struct frame *question);

    /* The waiter has left its job. It may be freed, or submitted again. */
    void (*done)(struct waiter *waiter, const struct job_outcome *outcome);
};

struct waiter {
    const struct waiter_events *events;
    struct compile_input *input;
    const struct miss *miss;
    bool *client_is_silent;  /* shared by a client's waiters; set when it holds up a compile */
    bool has_outdated_files; /* so a compile that it leads is of no use to others */

    /* The scheduler writes the rest. They start zeroed, and carry over from job to job. */
    struct job *job;
    bool is_awaited;        /* it came as a prefetch, but a caller now waits for it */
    bool was_uncacheable;   /* an identical request gave a result that cannot be shared */
    unsigned retry_cost;    /* of its failed compiles so far */
    unsigned timeout_count; /* how often its client has been too slow to send a file */

    /* Set for a waiter that joined the compile of a client with other settings. The lookup starts
     * the upload if the entry passes its file check, and drops the reference in any case. Until the
     * check, the entry is the other client's, who may want nothing uploaded. */
    struct upload *deferred_upload;

    struct waiter *prev, *next;
};

static inline bool waiter_may_share(const struct waiter *waiter) {
    return !waiter->input->bypasses_cache && !waiter->was_uncacheable;
}
