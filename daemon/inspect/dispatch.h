/* Takes a client's queries to the code that answers them. A query is a message other than a
 * compile. It may wait for the store or the remote cache, and so may outlive its client. */
#pragma once

#include "daemon/os/instance_lock.h"
#include "daemon/request/request.h"

/* The parts of the daemon that sessions and queries use. The server owns them. */
struct daemon_parts {
    uv_loop_t *loop;
    struct config *config;
    struct instance_lock *lock;
    struct tenants tenants;
    struct profiles profiles;
    struct scheduler scheduler;
};

/* One client's queries. */
struct queries {
    struct daemon_parts *parts;
    const struct client *client;
    struct query *pending;
    size_t count;              /* of those */
    struct transfer *transfer; /* a bundle that is being exported or imported, over many queries */
};

/* For OP_STATS, OP_INSPECT, OP_REGISTER and OP_OPEN. The reply may be sent before this returns. */
void inspect_begin(struct queries *queries, const struct frame *frame);

/* The client has gone. Its pending queries finish, and send no reply. */
void inspect_close(struct queries *queries);
