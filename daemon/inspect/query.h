/* A query is a client's message other than a compile. It may wait for the store or the remote
 * cache, and so may outlive its client. */
#pragma once

#include "daemon/os/instance_lock.h"
#include "daemon/os/loop_latency.h"
#include "daemon/request/request.h"

/* The parts of the daemon that sessions and queries use. The server owns them. */
struct daemon_parts {
    uv_loop_t *loop;
    const struct config *config;
    const struct instance_lock *instance_lock;
    struct tenants *tenants;
    struct profiles *profiles;
    struct scheduler *scheduler;
    struct loop_latency *loop_latency;
};

/* One client's queries. */
struct queries {
    const struct daemon_parts *parts;
    const struct client *client;
    struct query *pending;
    struct transfer *transfer; /* a bundle that is being exported or imported, over many queries */
};

struct query {
    struct store_task task;
    const struct daemon_parts *parts;
    struct queries *owner; /* NULL once the client has gone */
    struct tenant *tenant; /* whose store it is about: the client's, unless root names another */
    struct tenant *payer;  /* the client's, whose limits it counts against */
    struct profile *profile;
    uint32_t id;
    struct block *payload;
    struct query *prev, *next;
};

/* Takes references to the frame's payload and the client's profile, until query_end. */
void query_begin(struct query *query, struct queries *owner, const struct frame *frame);
void query_end(struct query *query);

/* Takes the payload off the client's quota. Call it once, before query_end. */
void query_refund(struct query *query);

/* `work` runs on the store's thread, and then `done` on the loop. */
void query_submit(struct query *query, void (*work)(struct store_task *task, struct store *store),
                  void (*done)(struct store_task *task));

size_t queries_count(const struct queries *queries);
