/* Sends a request's one reply, and records it in the tenant's stats. A result that the client has
 * no quota left for is sent as an error. */
#pragma once

#include "daemon/request/request.h"

/* False for a trial, and for a lookup that may not compile, which count only if they hit. */
bool request_always_counts(const struct request *request);

void reply_with_entry(const struct request *request, const struct entry *entry,
                      bool was_compiled_ahead);

/* For a result that is not cached. `work` points into `payload`. */
void reply_with_bypass(const struct request *request, struct block *payload,
                       const struct work_done *work);

/* Tells the client to compile in its own process, or that a lookup has found nothing. */
void reply_declined(const struct request *request);
void reply_with_error(const struct request *request, const struct error *err);
