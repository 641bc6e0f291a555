/* A client's question that is answered from the store, and may outlive the client. */
#pragma once

#include "daemon/session/session.h"
#include "daemon/tenant/store_queue.h"

struct query {
    struct store_task task;
    struct tenant *tenant;   /* whose store it is about */
    struct session *session; /* NULL once it has closed */
    struct profile *profile; /* its client's, which is held from query_begin to query_end */
    uint32_t id;
    struct tenant *payer;
    size_t size;
    struct query *prev, *next;
};

/* The tenant is set already, and the task if there is one. Its `done` calls query_end, and then
 * frees the query.
 */
void query_begin(struct query *query, struct session *session, const struct frame *frame);
void query_end(struct query *query);

size_t queries_pending(const struct session *session);
void queries_disown(struct session *session);
