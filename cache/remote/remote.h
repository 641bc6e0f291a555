/* A place that many machines share: named objects, and leases where it has them. It knows nothing
 * of entries, and nothing that it returns is trusted.
 *
 * Calls block, and one thread makes them at a time. They connect when they need to, and try once
 * more if a connection from earlier turns out to be dead. No error holds a secret. ERROR_TIMEOUT
 * means that the server is silent. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "proto/list.h"

struct remote_options {
    uint64_t timeout_ms; /* for connecting, and for each stall in a transfer */
    uint64_t expiry_ms;  /* since an object was last written or read; 0 for none */
    bool is_read_only;   /* not even a read may change anything */

    /* Credentials, certificates and proxies, as from remote_variables_read. They are borrowed only
     * while a site is made. */
    struct text_list variables;
};

/* What this build can reach, such as "file redis http https s3". It loads no library. */
const char *remote_schemes(void);

/* A URL, parsed, with its credentials and its library. It never changes, and threads may share it.
 * NULL if the URL is wrong, or this build or machine lacks the library. */
struct remote_config *remote_config_new(const char *url, const struct remote_options *options,
                                        struct error *err);
void remote_config_free(struct remote_config *config);
bool remote_config_has_leases(const struct remote_config *config);

/* The site must outlive it. */
struct remote *remote_new(const struct remote_config *config);
void remote_free(struct remote *remote);

/* Names are such as "3f/3fa2...c1.0": letters, digits, dots and slashes. No part starts with a
 * dot. A sweep knows Kiln's by their start: two hex digits, a slash and at least 16 more. Leases
 * have names of their own, so a lease and an object may share one. */

/* Sets `*ret_object` to NULL if there is none. One over LIMIT_RESULT is an error. */
bool remote_get(struct remote *remote, const char *name, struct block **ret_object,
                struct error *err);

/* Readers see the old object or the new one, whole. */
bool remote_put(struct remote *remote, const char *name, struct slice object, struct error *err);

/* Names a lease's holder, in hex. */
struct lease_holder {
    char text[33];
};

/* Takes the lease for `ms` if it is free, has lapsed or is `self`'s already. Sets `ret_holder` to
 * whoever has it afterwards. With NULL for `self` it only looks, and nobody is "". */
bool remote_lease(struct remote *remote, const char *name, const struct lease_holder *self,
                  uint64_t ms, struct lease_holder *ret_holder, struct error *err);

/* Does nothing unless it is `self`'s. */
bool remote_release(struct remote *remote, const char *name, const struct lease_holder *self,
                    struct error *err);

/* Removes the objects that have not been used for `older_ms`, then the least recently used until
 * the rest fit in `max_bytes`. UINT64_MAX turns either off. It touches only what Kiln wrote. */
struct remote_gc {
    uint64_t older_ms, max_bytes;
    bool is_dry;
    uint64_t removed, removed_bytes, kept, kept_bytes;
};

bool remote_gc_run(struct remote *remote, struct remote_gc *gc, struct error *err);
