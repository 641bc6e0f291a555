/* From a compile's result to the remote cache, in the background. */
#pragma once

#include "daemon/remote/lease.h"
#include "daemon/sched/publish.h"

/* Takes the lease, which may be NULL, and ends it once the entry is there for those who wait. */
void upload(struct request *request, const struct publication *publication,
            const struct slot_search *search, struct lease *lease);

/* A request that has joined the compile of a client with other settings gets the result uploaded
 * under its own, but only once the entry has passed the check of its own files. Until then the
 * entry is the other client's, who may want nothing uploaded.
 *
 * `others` starts the list of requests that it is in. Those before it that have the same settings
 * share one upload with it. */
void upload_defer(struct request *request, const struct request *others,
                  const struct publication *publication);

/* The entry has passed the request's check. */
void upload_if_pending(struct request *request, const struct entry *entry);

void pending_upload_unref(struct pending_upload *pending); /* accepts NULL */
