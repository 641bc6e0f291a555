/* Which of a store's entries have yet to reach a remote cache, so that a later daemon can upload
 * them. Each is an empty file `unsent/DESTINATION-ID` beside the store, with both parts in hex.
 *
 * A failure here costs only that upload, so no call reports one. A `dir` of "" has no files. */
#pragma once

#include "cache/digest.h"

void unsent_add(const char *dir, uint64_t destination, const struct digest *id);
void unsent_remove(const char *dir, uint64_t destination, const struct digest *id);

/* Appends the ids for that destination. Removes the files, of any, that are over 30 days old. */
void unsent_list(const char *dir, uint64_t destination, struct buffer *ids);
