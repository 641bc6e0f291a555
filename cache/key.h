/* The digests that identify a request, and the requests that must not be cached. */
#pragma once

#include "cache/digest.h"
#include "cache/reason.h"
#include "proto/message.h"

/* Raising this retires every stored entry. */
#define KEY_SCHEMA 2

/* Covers everything in a request that its result can depend on, apart from files. */
struct digest key_of(const struct compile_request *request);

/* What two requests must share for one's precompiled header to suit the other, apart from files.
 * False if the request has nothing to precompile. */
bool key_of_preamble(const struct compile_request *request, struct digest *ret_key);

/* What two requests must share for one process to compile both, apart from the compiler: the
 * variables that the compiler reads when it is loaded, and the options that it goes on applying. */
struct digest worker_setup_digest(const struct compile_request *request);

/* Whether the request alone shows that its result must not be cached. */
bool key_bypass(const struct compile_request *request, struct explanation *ret_why);

bool mentions_clock(struct slice text);

/* Whether `test` holds for the source, in-memory headers, options or name expressions. */
bool request_mentions(const struct compile_request *request, bool (*test)(struct slice text));
