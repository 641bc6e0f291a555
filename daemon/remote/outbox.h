/* An outbox has the ids of a tenant's entries that have yet to reach one destination: a remote
 * cache, with or without source, under one signing key. A new entry is sent at once, from memory.
 * After a failure it is read back from the store and sent again, when the remote queue's pause is
 * over. The ids are on disk too, for the next daemon that gets a client with that destination.
 *
 * Credentials are no part of a destination, so a client with new ones finishes an earlier client's
 * uploads. Outboxes belong to the loop. */
#pragma once

#include "daemon/remote/upload.h"

/* Takes up what earlier daemons left for the profile's destination. Call it for each request. */
void outbox_resume(struct tenant *tenant, struct profile *profile);

/* Starts the upload of a new entry, and sees it through. Ends the upload's lease in any case. */
void outbox_send(struct upload *upload);

/* How many entries have yet to reach the profile's destination. */
size_t outbox_count(const struct tenant *tenant, const struct profile *profile);

/* A wait ends when its entries have arrived, when those that are left would not be tried again
 * within about a second, or at its deadline. */
struct outbox_wait {
    void (*done)(struct outbox_wait *wait); /* may be called at once, and may free the wait */
    int64_t deadline_ms;                    /* by the monotonic clock; may be NO_DEADLINE */
    size_t sent, needless, left;

    /* Private. */
    uint64_t first_number, last_number;
    struct outbox_wait *prev, *next;
};

/* Both need a profile that uploads. The first waits for all that is in the outbox now. The second
 * adds stored entries, and waits for those. */
void outbox_flush(struct tenant *tenant, struct profile *profile, struct outbox_wait *wait);
void outbox_push(struct tenant *tenant, struct profile *profile, struct slice ids,
                 struct outbox_wait *wait);

/* For calling periodically. Starts the retries that are due. */
void outboxes_maintain(struct tenant *tenant);

/* For a drain: whether an upload is under way or about to be. After outboxes_stop_retries, only
 * those that have begun count. */
bool outboxes_are_busy(const struct tenant *tenant);
void outboxes_stop_retries(struct tenant *tenant);
void outboxes_free(struct tenant *tenant);
