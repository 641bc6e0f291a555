/* Sends a compile's result to the remote cache, in the background. */
#pragma once

#include "daemon/remote/lease.h"
#include "daemon/worker/protocol.h"

/* Prepares an upload under the profile's settings, and sends nothing yet. `work` points into
 * `result`. The upload takes references to the profile and the result. */
struct upload *upload_new(struct tenant *tenant, struct profile *profile, const struct entry *entry,
                          struct block *result, const struct work_done *work);

/* Does nothing if the upload has started already, or is not of `entry`. `request` is the encoded
 * compile request, which is sent too if the profile uploads source. `slots` is how far the key's
 * slots have been searched. Takes `lease`, which may be NULL, and ends it once the entry is there
 * for the nodes that wait. */
void upload_start(struct upload *upload, const struct entry *entry, struct block *request,
                  const struct slot_search *slots, struct lease *lease);

struct upload *upload_ref(struct upload *upload);
void upload_unref(struct upload *upload); /* accepts NULL */
