/* A profile is one set of client settings, with what they open: keys, bundles and a remote cache.
 * Clients whose settings are equal share one. Each connection and request has a reference to its
 * client's.
 *
 * Profiles belong to the loop. Other threads may read the fields that are fixed. */
#pragma once

#include "cache/digest.h"
#include "daemon/remote/remote_queue.h"
#include "daemon/tenant/tenant.h"
#include "proto/keyring.h"

/* Each profile may have ten threads, and as many connections to its remote cache. */
#define MAX_PROFILES 128

/* An unused profile is kept for the next process, with its connections and its back-off. */
#define MAX_UNUSED_PROFILES 8

struct profile {
    /* Fixed. */
    struct digest id;
    struct buffer encoded;
    struct client_settings settings; /* points into `encoded` */
    struct store_access access;
    uint64_t bundles_tag;
    struct keyring keyring;
    bool uploads_source;
    uint64_t lease_ms;
    struct remote_options remote_options;
    struct error key_error, period_error; /* either keeps the remote cache from being used */

    struct remote_queue *remote; /* never NULL, though it may not be open */
    uint64_t destination;        /* as outbox.h has it; set when `remote` is opened */
    struct remote_gc dir_limits; /* zero unless the remote cache is a directory */
    bool remote_is_in_cache_dir;
    size_t refcount;
    struct profile *prev, *next;
};

struct profiles {
    uv_loop_t *loop;
    const struct config *config;
    bool is_among_hosts; /* other machines may be using the cache directory */
    struct profile *all; /* least recently used first */
    size_t count;
    struct profile *own; /* has the daemon's own settings */
};

/* Makes the daemon's own profile from its config, at the start and after a reload. */
void profiles_load_own(struct profiles *profiles);

/* Returns a reference to the profile for what a client has sent. NULL if there are too many. */
struct profile *profiles_for_client(struct profiles *profiles, const struct client_settings *sent,
                                    struct error *err);

struct profile *profile_ref(struct profile *profile);
void profile_unref(struct profile *profile); /* accepts NULL */

/* For calling periodically. Closes the unused profiles that are over the limit, and notices if
 * another node has come to share the cache directory. */
void profiles_maintain(struct profiles *profiles);

/* Whether a drain must wait for any remote operation. */
bool profiles_are_busy(const struct profiles *profiles);

/* Whether it has a usable remote cache that it may write to. */
bool profile_uploads(const struct profile *profile);

/* Whether a stored entry may be uploaded, and signed if the profile has a key. For any thread. */
bool profile_may_upload(const struct profile *profile, const struct provenance *provenance);

/* The value in force, which may be the default or NULL. It may hold a secret. */
const char *profile_value(const struct profile *profile, enum setting setting);
