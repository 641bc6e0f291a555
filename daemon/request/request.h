/* One compile request, from its frame to its one answer. */
#pragma once

#include <uthash.h>

#include "cache/entry.h"
#include "daemon/remote/fetch.h"
#include "daemon/request/check.h"
#include "daemon/tenant/store_queue.h"
#include "proto/frame.h"

enum request_state {
    REQUEST_PREPARING, /* being decoded and hashed */
    REQUEST_LOADING,   /* the store or the remote cache is being asked */
    REQUEST_CHECKING,  /* an entry is being compared with the client's files */
    REQUEST_WAITING,   /* part of a job */
    REQUEST_PARKED,    /* its client owes an answer that nobody needs any more */
    REQUEST_DONE,      /* answered, or its client has gone */
    REQUEST_STATE_COUNT
};

struct request {
    struct tenant *tenant;
    struct session *session; /* NULL when done */
    struct profile *profile; /* held */
    uint32_t id;
    int64_t began_ns;
    size_t refcount; /* the session, and whatever is running on its behalf */
    enum request_state state;
    UT_hash_handle hh;

    /* Fixed once it is prepared. */
    struct block *payload;
    struct compile_request asked;
    struct digest key, preamble_key;
    uint64_t scope; /* of the memo: the session's, and how this request's files are served */
    bool well_formed, is_oversized, has_preamble, bypass;

    /* The lookup. */
    struct buffer tried_ids;
    struct entry_array loaded;  /* from the store, not yet tried */
    struct entry_array charged; /* to its user's allowance */
    struct check check;
    struct explanation why; /* that it will have to compile */
    struct digest nearest;  /* the entry that this is about, if any */
    struct store_search search;
    struct remote_search remote;
    bool joined;
    struct pending_upload *pending_upload; /* may be NULL */
    uv_work_t hashing;
    struct store_task loading;

    /* At most one question about files is with the client. */
    bool asking;
    uint64_t asked_at_ms, timeout_ms;

    /* The scheduler's. */
    struct job *job;
    struct request *prev, *next; /* among the waiters of its job, or before that of a fetch */
    bool alone;      /* an identical request proved uncacheable, so joining would gain nothing */
    bool is_awaited; /* though it came as a prefetch */
    bool ran;
    unsigned strikes;
};

/* Makes a request that the session holds, and sets it going. */
void request_begin(struct session *session, const struct frame *frame);
struct request *request_ref(struct request *request);
void request_unref(struct request *request);

int64_t request_age_us(const struct request *request);
void request_enter(struct request *request, enum request_state state);

/* Before it waits for its client with entries in hand. False if that has failed it. */
bool request_charge_for_entries(struct request *request);

void request_ask(struct request *request, enum opcode opcode, struct block *paths);
void request_take_answer(struct request *request, struct block *files);

/* Whether it counts whatever comes of it, as a check or a mere look does not. */
bool request_counts(const struct request *request);

/* Each of these ends the request. `keeper` holds the outputs, and `deps` is an encoded set. */
void request_answer_with_entry(struct request *request, enum outcome outcome,
                               const struct entry *entry);
void request_answer_uncached(struct request *request, const struct compile_result *result,
                             struct block *keeper, struct slice deps);
void request_decline(struct request *request);
void request_fail(struct request *request, const struct error *err);
void request_abandon(struct request *request);
