/* One compile across nodes. A job asks for its key's lease when it has a worker, so the nodes of a
 * cluster share out a batch of kernels. The lease is only advice: losing it costs a second compile,
 * and never a wrong result. */
#pragma once

#include "daemon/remote/fetch.h"

enum lease_news {
    LEASE_COMPILE,    /* it is ours, or there is none to be had */
    LEASE_WAIT,       /* another node is compiling; one of the next two follows */
    LEASE_LOOK_AGAIN, /* its result may be there now */
    LEASE_GIVE_UP,    /* it takes longer than a compile may */
};

typedef void lease_listener(void *owner, enum lease_news news);

/* NULL if no lease is called for. Else news comes from the loop, until lease_end. The
 * request's profile must be held until then. */
struct lease *lease_begin(const struct request *request, const struct slot_search *search,
                          lease_listener *listener, void *owner);

/* Gives it up, if it is ours. Accepts NULL. */
void lease_end(struct lease *lease);
