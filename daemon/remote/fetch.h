/* The last step of a lookup: the key's slots in the remote cache. Requests that want the same slot
 * share one trip. */
#pragma once

#include "cache/remote/remote_entry.h"

struct store_task;
struct request;

/* After waiting for this many other nodes in vain, a request compiles for itself. Without that,
 * nodes whose results cannot be shared would go one at a time. */
#define MAX_ROUNDS 3

/* A request's way through the tier. Starts zeroed. */
struct remote_search {
    struct slot_search slots;
    bool has_failed;
    unsigned rounds;     /* how often it has waited for another node, and then begun again */
    struct fetch *fetch; /* the latest, which it holds */
};

struct remote_address request_address(const struct request *request);

/* False if there is nothing more to fetch. Else lookup_continue follows, with any entry in the
 * request's `loaded`. */
bool fetch_begin(struct request *request);

/* Whether the entry is the one that the request has fetched. */
bool fetch_gave(const struct request *request, const struct entry *entry);

/* That entry has passed the request's check, so the store is to keep it. Returns the task for that,
 * which must be submitted, or NULL if another request has seen to it. */
struct store_task *fetch_keeping(struct request *request);

/* Adds to the reason for a miss, if the tier might have spared it. `slots` are its job's. */
void fetch_explain_miss(struct request *request, const struct slot_search *slots);

void fetch_unref(struct fetch *fetch);
