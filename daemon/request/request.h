/* One compile request, from its frame to its one reply. lookup.c is the only file that writes to a
 * request; reply.c reads it. */
#pragma once

#include "cache/file_check.h"
#include "daemon/sched/scheduler.h"

struct request;

/* What a client's owner hears of its requests. An event must not begin or end a request. */
struct request_events {
    void (*waits)(void *owner, struct request *request); /* for a job; may be NULL */
    void (*asks)(void *owner);                           /* only for a client with no connection */

    /* `entry` is the one that the request is about to be answered with, or NULL. Returns whether
     * that was compiled ahead for this request. */
    bool (*ended)(void *owner, const struct request *request, const struct entry *entry);
};

/* What the layers below the session know of a connection. */
struct client {
    struct tenant *tenant;
    struct conn *conn; /* NULL for the daemon's own guesses, which get no reply */
    const struct request_events *events;
    void *owner;
    struct profile *profile;
    struct scheduler *scheduler;
    uint64_t scope;           /* in the stat cache: identifies the client's host */
    bool is_silent;           /* it has held up a compile, and has sent nothing since */
    struct request *requests; /* by id */
};

enum request_state {
    REQUEST_PREPARING, /* being decoded, and hashed into its key */
    REQUEST_SEARCHING, /* choosing its next step; a request never waits in this state */
    REQUEST_LOADING,   /* waits for entries from the store or a bundle */
    REQUEST_FETCHING,  /* waits for an entry from the remote cache */
    REQUEST_CHECKING,  /* waits for its client's answer to a file check */
    REQUEST_HASHING,   /* hashes the files in that answer */
    REQUEST_WAITING,   /* waits for a job */
    REQUEST_SERVING,   /* leads a job, and waits for its client's answer to the worker */
    REQUEST_ORPHANED,  /* waits for that answer, though the job has gone */
    REQUEST_DONE,      /* replied to, or its client has gone */
    REQUEST_STATE_COUNT
};

struct request {
    struct client *client; /* NULL in REQUEST_DONE */
    uint32_t id;           /* chosen by the client */
    uint64_t number;       /* unique in this daemon, for the log */
    size_t refcount;       /* one for the client, and one for work on another thread */
    enum request_state state;
    struct frame question; /* the latest to its client, about files */
    uint64_t asked_ms;     /* when it asked that */
    UT_hash_handle hh;

    struct compile_input *input;
    bool is_short;          /* it has REQUEST_SHORT */
    bool takes_blank;       /* it has REQUEST_TAKES_BLANK, and may yet be declined for that */
    bool takes_part_in_run; /* it is a compile with REQUEST_AHEAD, and can be cached */
    enum { INPUT_MALFORMED, INPUT_OVERSIZED, INPUT_VALID } validity;

    struct {
        struct buffer tried_ids;
        struct entry_array loaded;  /* from the store or the remote cache */
        struct entry_array charged; /* to the tenant's memory quota */
        struct store_search store;
        bool has_blank_entry; /* in a database; looked for only with `takes_blank` */
        struct fetch *fetch;  /* the latest that succeeded, or NULL */
    } search;
    struct file_check check;
    enum outcome outcome; /* if the entry that is being checked, or was compiled, is the reply */
    struct miss miss;

    /* How the request waits for each layer below it. */
    uv_work_t hashing;
    struct store_task loading;
    struct fetch_waiter fetching;
    struct waiter waiter;
};
