/* Which key each short request stands for. The file is `short-keys`, beside a store:
 *
 *   a file    BUCKET_COUNT buckets, of which the start of a short request's key chooses one
 *   a bucket  BUCKET_SIZE slots, the newest first
 *   a slot    the short request's key, the whole request's key, and a digest of those two
 *
 * What a slot says stays true for ever, and a torn or damaged slot fails its digest. So the file
 * needs no lock, and any thread may call these. A failure only costs a whole request. */
#pragma once

#include "cache/digest.h"
#include "proto/message.h"

/* For a request with large in-memory headers, whose key is `key`. */
void short_keys_add(const char *dir, const struct compile_request *whole, const struct digest *key);

bool short_keys_find(const char *dir, const struct digest *short_key, struct digest *ret_key);
