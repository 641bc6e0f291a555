/* All that belongs to one user. Nothing in it is shared with another tenant, so no lookup can
 * reach another user's entries. A personal daemon has one, and the service one for each user. */
#pragma once

#include <stdatomic.h>
#include <uthash.h>

#include "cache/memory_cache.h"
#include "cache/stat_cache.h"
#include "daemon/os/conn.h"
#include "daemon/tenant/stats.h"

struct tenant {
    struct server *server;
    uid_t user;
    char dir[PATH_MAX];
    UT_hash_handle hh;

    struct memory_cache memory;
    struct stat_cache stat_cache;
    struct store_queue store_queue;
    struct stats stats;
    struct fetch *fetches;  /* under way, by name */
    struct upload *uploads; /* under way or waiting for another, oldest first */

    size_t connections, requests, queries;
    struct mem_quota bytes;
    atomic_size_t transfers;

    size_t busy_workers;
    uint64_t last_turn; /* the scheduler's count of starts, at this user's latest */

    uint64_t active_ms, logged_ms;
    bool is_resumed; /* its store may have files open */
};

/* Takes the store. Accounts last as long as the server. */
struct tenant *tenant_add(struct server *server, uid_t user, const char *dir, struct store *store);
void tenants_free(struct server *server);

/* NULL if the user has none. */
struct tenant *tenant_find(const struct server *server, uid_t user);

/* The service's, which is made if need be. NULL if there are too many. */
struct tenant *tenant_of(struct server *server, uid_t user, struct error *err);

/* Makes those of the users who have a store, and puts all in order. */
void tenants_discover(struct server *server);

#define TENANTS_EACH(each, server) \
    for (struct tenant *each = (server)->tenants; each; each = each->hh.next)

/* Before any use of its store. */
void tenant_resume(struct tenant *tenant);

/* After a reload. */
void tenant_reconfigure(struct tenant *tenant);

/* Gives back its memory and descriptors. */
void tenant_suspend(struct tenant *tenant);

bool tenant_is_busy(const struct tenant *tenant);
uint64_t tenant_idle_ms(const struct tenant *tenant);
void tenant_note_activity(struct tenant *tenant);

/* One line a second for each source, so that no user spends the journal's allowance. */
bool log_is_due(const struct server *server, uint64_t *logged_ms);
bool tenant_may_log(struct tenant *tenant);

/* Counts these entries, which the store has evicted, and drops them from memory. Frees the ids. */
void tenant_note_evictions(struct tenant *tenant, struct buffer *ids);
