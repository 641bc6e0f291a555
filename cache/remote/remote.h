/* A cache that many machines share: named objects, and leases if the backend has them. This
 * interface knows nothing of entries, and nothing that it returns is trusted.
 *
 * Calls block, and only one thread may use a connection at a time. They connect when needed, and
 * retry once if an old connection is dead or was dropped while idle. No error holds a secret.
 * ERROR_TIMEOUT means that the server is silent. */
#pragma once

#include "base/error.h"
#include "cache/remote/common/types.h"

/* Appends this build's schemes, as in " file redis", then a line for each library that it lacks. */
void remote_describe_schemes(struct buffer *out);

/* A parsed URL, with its credentials and library. It never changes, so threads may share it.
 * NULL if the URL is wrong, or this build or machine lacks the library. */
struct remote_config *remote_config_new(const char *url, const struct remote_options *options,
                                        struct error *err);
void remote_config_free(struct remote_config *config);
bool remote_config_has_leases(const struct remote_config *config);

/* A hash of where the objects are, which no credential changes. */
uint64_t remote_config_location_tag(const struct remote_config *config);

/* Whether the backend expects credentials, and has found none. */
bool remote_config_is_anonymous(const struct remote_config *config);

/* A connection. The configuration must outlive it. */
struct remote *remote_new(const struct remote_config *config);
void remote_free(struct remote *remote);

/* A name, such as "3f/3fa2...c1.0", has letters, digits, dots and slashes, and no part starts with
 * a dot. Kiln's own names start with two hex digits, a slash and at least 16 more. Leases have a
 * separate namespace. */

/* Sets `*ret_object` to NULL if there is none. An object over LIMIT_RESULT is an error. */
bool remote_get(struct remote *remote, const char *name, struct block **ret_object,
                struct error *err);

/* Whether the latest remote_get found no object only because the server refused to say. S3 gives
 * the same refusal to a user who may not read, and for a missing key to one who may not list. */
bool remote_was_denied(const struct remote *remote);

/* Readers see the old object or the new one, whole. */
bool remote_put(struct remote *remote, const char *name, struct slice object, struct error *err);

/* Takes the lease for `ms` if it is free, expired or held by `self`. Sets `ret_holder` to whoever
 * holds it afterwards, or to "" for nobody. If `self` is NULL, it only reads the holder. */
bool remote_lease(struct remote *remote, const char *name, const struct lease_holder *self,
                  uint64_t ms, struct lease_holder *ret_holder, struct error *err);

/* Does nothing unless `self` holds the lease. */
bool remote_release(struct remote *remote, const char *name, const struct lease_holder *self,
                    struct error *err);

/* Removes the objects that have not been used for `older_ms`, then the least recently used until
 * the rest fit in `max_bytes`. UINT64_MAX turns either off. Only Kiln's names are touched. */
struct remote_gc {
    uint64_t older_ms, max_bytes;
    bool is_dry;
    uint64_t removed, removed_bytes, kept, kept_bytes;
};

bool remote_gc_run(struct remote *remote, struct remote_gc *gc, struct error *err);
