/* Reads one of a key's slots from the remote cache. Requests that want the same slot share one
 * fetch. */
#pragma once

#include "cache/remote/remote_entry.h"
#include "daemon/remote/profile.h"
#include "daemon/tenant/tenant.h"

/* After waiting this often for others' compiles in vain, a request compiles for itself. Otherwise
 * daemons whose results cannot be shared would compile one at a time. */
#define MAX_WAITS 3

/* How often and how long a request has waited for another's compile, and then searched again. */
struct waits {
    unsigned count;
    uint64_t total_ms;
};

/* How far a request has searched the remote cache. Starts zeroed. */
struct remote_search {
    struct slot_search slots;
    bool has_failed;
    struct waits waits; /* for other nodes */
};

struct fetch {
    struct slot slot;
    struct entry *entry; /* NULL unless the slot holds a valid entry */
    bool is_stored;      /* a request has had the entry put into the store */

    /* Private. */
    struct remote_op op;
    struct tenant *tenant;
    struct fetch_id {
        struct digest profile_id; /* other settings may mean another remote cache, or other keys */
        struct remote_address address;
        uint32_t slot;
    } id;
    const struct keyring *keyring;
    size_t refcount;
    struct fetch_waiter *waiters;
    UT_hash_handle hh;
};

struct fetch_waiter {
    /* Called once, from the loop. `fetch` is borrowed, and is NULL if the remote cache failed. */
    void (*done)(struct fetch_waiter *waiter, struct fetch *fetch);
    struct fetch_waiter *prev, *next;
};

/* The service gives each user a scope of their own in the remote cache. */
struct remote_address tenant_address(const struct tenant *tenant, const struct digest *key);

/* False if the search has ended or failed, or the remote cache is not available. */
bool fetch_is_possible(const struct profile *profile, const struct remote_search *search);

/* The waiter and the profile must last until `done` is called. */
void fetch_begin(struct tenant *tenant, const struct profile *profile, const struct digest *key,
                 uint32_t slot, struct fetch_waiter *waiter);

struct fetch *fetch_ref(struct fetch *fetch);
void fetch_unref(struct fetch *fetch); /* accepts NULL */

/* A new entry with the slot's contents, for use on another thread. NULL if they are malformed. */
struct entry *fetch_copy_entry(const struct fetch *fetch);

/* Whether the slot held something that cannot be used. */
bool fetch_was_rejected(const struct fetch *fetch);

/* Adds to the reason for a miss that the request waited for `whom`, if it did. */
void waits_explain(const struct waits *waits, const char *whom, struct explanation *why);

/* Adds to the reason for a miss, if a working remote cache might have prevented the miss, or the
 * request waited for another node. */
void fetch_explain_miss(const struct profile *profile, const struct remote_search *search,
                        struct explanation *why);
