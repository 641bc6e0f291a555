/* The search for an entry that suits a request: memory, the store, bundles, the remote cache,
 * then a compile. */
#pragma once

#include "daemon/request/request.h"

/* Hashing more than this would hold up the loop. */
#define HASH_ON_LOOP_LIMIT (64 * KIB)

void lookup_begin(struct request *request);

/* Takes the next step, whatever happened to the last. */
void lookup_continue(struct request *request);

/* Offers the entry of a compile that the request had joined. */
void lookup_offer(struct request *request, struct entry *entry);

/* The verdict of the request's check: REASON_NONE, or what is wrong with `path`. */
void lookup_checked(struct request *request, enum reason reason, const char *path);
