/* Drives a request through its states. The lookup searches the memory cache, the store, mounted
 * bundles and the remote cache for an entry that matches the client's files, and otherwise waits
 * for a compile. A session calls these functions with what its client sends. */
#pragma once

#include "daemon/request/request.h"

/* NULL if the client has no request of that id in flight. */
struct request *lookup_find(const struct client *client, uint32_t id);

/* Makes a request of an OP_COMPILE frame. The reply may be sent before this returns. */
void lookup_begin(struct client *client, const struct frame *frame);

/* Whether the request has asked its client about files, and waits for lookup_take_files. */
bool lookup_awaits_files(const struct request *request);
void lookup_take_files(struct request *request, struct block *answer);

/* A caller now waits for a request that came as a prefetch. */
void lookup_raise_priority(struct request *request);

/* The files that the request has served are out of date. If it leads a job when it ends, the
 * compile starts again under another waiter. */
void lookup_note_outdated(struct request *request);

/* Both end the request: the first with an error reply, and the second with no reply. */
void lookup_fail(struct request *request, const struct error *err);
void lookup_end(struct request *request);
