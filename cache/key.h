/* The digests that identify a request, and the requests that must not be cached. */
#pragma once

#include "cache/digest.h"
#include "cache/reason.h"
#include "cache/source/prelude.h"

/* Raising this retires every stored entry. */
#define KEY_SCHEMA 2

/* Covers everything in a request that its result can depend on, apart from files. */
struct digest key_of(const struct compile_request *request);

/* The key that the request would have with zeros for the hash in its name. */
struct digest key_with_blank_hash(const struct compile_request *request);

/* The key that the request would have in short. False without memory. */
bool key_of_short_form(const struct compile_request *whole, struct digest *ret_key);

struct pch_keys {
    /* What requests must share to share a precompiled header: the compiler, the options that affect
     * parsing other than macros, and the names of the in-memory headers. */
    struct digest family;
    struct digest includes; /* the family, and the prelude's #include lines */
};

struct pch_keys pch_keys_of(const struct compile_request *request, const struct prelude *prelude);

/* Gives pch_keys.includes. False if the request's prelude includes nothing. */
bool key_of_includes(const struct compile_request *request, struct digest *ret_key);

/* What two requests must share for one process to compile both, apart from the compiler: the
 * variables that the compiler reads when it is loaded, and the options that it goes on applying. */
struct digest worker_setup_digest(const struct compile_request *request);

/* Whether the request alone shows that its result must not be cached. */
bool key_bypass(const struct compile_request *request, struct explanation *ret_why);

bool mentions_clock(struct slice text);

/* Whether `test` holds for the source, in-memory headers, options or name expressions. */
bool request_mentions(const struct compile_request *request, bool (*test)(struct slice text));
