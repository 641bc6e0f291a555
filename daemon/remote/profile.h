/* A profile is one set of client settings, with what they open: keys, bundles and a remote cache.
 * Clients whose settings are equal share one. Each connection and request holds its client's.
 *
 * Profiles belong to the loop. Other threads may read the fields that are fixed. */
#pragma once

#include "cache/digest.h"
#include "daemon/remote/remote_queue.h"
#include "proto/keys.h"

/* Each may have ten threads, and as many connections to its tier. */
#define MAX_PROFILES 128

/* One that nobody holds is kept for the next process, with its connections and its back-off. */
#define MAX_UNUSED_PROFILES 8

struct profile {
    /* Fixed. */
    struct digest id;
    struct buffer encoded;
    struct client_settings settings; /* points into `encoded` */
    const char *bundles;             /* absolute paths; may be "" */
    uint64_t bundles_tag;
    struct keyring keyring;
    bool uploads_source;
    uint64_t lease_ms;
    struct remote_options remote_options;
    struct error key_error, period_error; /* either keeps the remote cache from being used */

    struct remote_queue *remote; /* never NULL, though it may not be open */
    struct remote_gc dir_bounds; /* zero unless the tier is a directory */
    bool remote_is_in_cache_dir;

    size_t refcount;
    struct profile *prev, *next;
};

struct profiles {
    struct profile *all; /* least recently asked for first */
    struct profile *own; /* of the daemon's own settings; held */
};

struct server;

/* Makes the daemon's own profile from its config, at the start and after a reload. */
void profiles_load_own(struct server *server);

/* Returns the profile for what a client has sent, held. NULL if there are too many. */
struct profile *profile_for_client(struct server *server, const struct client_settings *sent,
                                   struct error *err);

struct profile *profile_ref(struct profile *profile);
void profile_unref(struct profile *profile); /* accepts NULL */

/* Closes the unused profiles that are over the limit. */
void profiles_trim(struct profiles *profiles);

/* Whether a drain must wait for any of their tiers. */
bool profiles_are_busy(const struct profiles *profiles);

/* The value in force, which may be the default or NULL. It may hold a secret. */
const char *profile_value(const struct profile *profile, enum setting setting);
