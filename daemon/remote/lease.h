/* A lease lets one node compile a key while the others wait. A job asks for the lease only when it
 * has a worker, so the nodes of a cluster divide a batch of kernels among them. A lease is
 * advisory: losing one costs a second compile, and never gives a wrong result. */
#pragma once

#include "daemon/remote/fetch.h"

enum lease_event {
    LEASE_COMPILE,      /* this node has the lease, or no node can have it */
    LEASE_WAIT,         /* another node is compiling; one of the next two events follows */
    LEASE_SEARCH_AGAIN, /* another node's result may have arrived */
    LEASE_TIMED_OUT,    /* the other node has taken longer than a compile may */
};

typedef void lease_callback(void *owner, enum lease_event event);

struct lease_holder lease_holder_new(void);

/* When a wait for another's compile that begins now is to be given up, by the loop's clock. */
uint64_t lease_wait_deadline_ms(const struct tenant *tenant);

/* Returns NULL if the compile needs no lease. Otherwise the loop calls `callback` until lease_end,
 * and the profile must last until then. */
struct lease *lease_begin(const struct tenant *tenant, const struct profile *profile,
                          const struct digest *key, const struct remote_search *search,
                          lease_callback *callback, void *owner);

/* Releases the lease if this node has it, and frees it. Accepts NULL. */
void lease_end(struct lease *lease);

/* The same, and calls `ended` when the release is over or has timed out, or at once for NULL. */
void lease_end_then(struct lease *lease, void (*ended)(void *owner), void *owner);
