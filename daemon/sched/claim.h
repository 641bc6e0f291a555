/* A claim lets one of a store's daemons compile a key while its peers wait, as a lease does for the
 * nodes of a remote cache. It has a lease's events, and is advisory too. */
#pragma once

#include "daemon/remote/lease.h"

struct claim;

/* The caller last searched the store at `searched_us`. The loop calls `callback` until claim_end,
 * unless claim_is_settled. */
struct claim *claim_begin(struct tenant *tenant, const struct digest *key, int64_t searched_us,
                          lease_callback *callback, void *owner);

/* Whether the compile can start at once, with no event to wait for. */
bool claim_is_settled(const struct claim *claim);

/* Releases the claim if this daemon has it, and frees it. Accepts NULL. */
void claim_end(struct claim *claim);
