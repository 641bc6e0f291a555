/* Short requests. Sending and hashing megabytes of in-memory headers would take most of a hit's
 * time. So a client first looks its request up with a fingerprint in place of the headers'
 * texts. The daemon can answer that if it has seen the whole request before, and otherwise
 * declines. */
#pragma once

#include "proto/list.h"

/* A quick hash, which rules out an accident but not a forgery. */
uint64_t fingerprint_of(struct slice bytes);

bool headers_are_large(struct text_list headers);

/* Adds each header's name with an empty text, and then one more header that holds the fingerprint
 * of them all. */
void headers_shorten(struct text_list headers, struct list_builder *out);
