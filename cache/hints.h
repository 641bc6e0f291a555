/* Small facts that save time, and that may be forgotten at any moment. Each maps a digest to a
 * digest. They are in the file `hints`, beside a store:
 *
 *   a file    BUCKET_COUNT buckets, of which the start of a key chooses one
 *   a bucket  BUCKET_SIZE slots, the newest first
 *   a slot    a key, its value, and a digest of those two
 *
 * A key's value never changes, and a torn or damaged slot fails its digest. So the file needs no
 * lock, and any thread may call these. A `dir` of "" has no hints. */
#pragma once

#include "cache/digest.h"

/* Returns whether the key was there already. */
bool hints_add(const char *dir, const struct digest *key, const struct digest *value);

bool hints_find(const char *dir, const struct digest *key, struct digest *ret_value);
