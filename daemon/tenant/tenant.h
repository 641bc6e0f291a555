/* A tenant is all that belongs to one user. Tenants share nothing, so no lookup can reach another
 * user's entries. The system service has a tenant for each user, and any other daemon has one. */
#pragma once

#include <stdatomic.h>
#include <uthash.h>

#include "cache/memory_cache.h"
#include "cache/stat_cache.h"
#include "daemon/os/config.h"
#include "daemon/os/conn.h"
#include "daemon/tenant/stats.h"

struct tenant {
    uv_loop_t *loop;
    const struct config *config;
    uid_t user;
    char dir[PATH_MAX];
    UT_hash_handle hh;

    struct memory_cache memory;
    struct stat_cache stat_cache;
    struct store_queue store_queue;
    struct stats stats;
    struct fetch *fetches;  /* under way, by id */
    struct upload *uploads; /* under way or waiting for another, oldest first */
    struct outbox *outboxes;

    size_t connections, requests, queries;
    atomic_size_t transfers;
    struct mem_quota quota;

    size_t busy_workers;
    uint64_t last_start; /* the scheduler's count of starts, when this user's latest job started */

    uint64_t active_ms, logged_ms;
    bool is_resumed;          /* its store may have files open */
    bool has_stopped_retries; /* of uploads, for a drain */
};

struct tenants {
    uv_loop_t *loop;
    const struct config *config;
    const char *socket_path;
    struct tenant *by_user;
};

#define TENANTS_EACH(each, tenants) \
    for (struct tenant *each = (tenants)->by_user; each; each = each->hh.next)

/* Takes the store. A tenant lasts until tenants_free. */
struct tenant *tenants_add(struct tenants *tenants, uid_t user, const char *dir,
                           struct store *store);
void tenants_free(struct tenants *tenants);

/* NULL if the user has no tenant. */
struct tenant *tenants_find(const struct tenants *tenants, uid_t user);

/* For the system service. NULL if there are too many tenants. */
struct tenant *tenants_find_or_add(struct tenants *tenants, uid_t user, struct error *err);

/* Adds a tenant for each user who has a store on disk, and sorts the tenants by user. */
void tenants_discover(struct tenants *tenants);

/* A suspended tenant has given back its memory and descriptors. Resume it to use its store. */
void tenant_suspend(struct tenant *tenant);
void tenant_resume(struct tenant *tenant);

/* Saves the stat cache if it has changed, so that the next daemon need not read every header. */
void tenant_save_statuses(struct tenant *tenant);

/* Applies the config again, after a reload. */
void tenant_reconfigure(struct tenant *tenant);

/* The directory of its hints and side files. Those are trusted, so this is "" if the directory is
 * another user's. */
const char *tenant_side_dir(const struct tenant *tenant);

/* Whether any of its requests, queries, transfers or compiles is under way. */
bool tenant_is_busy(const struct tenant *tenant);
void tenant_note_activity(struct tenant *tenant);

/* Counts the entries that the store has evicted, and drops them from memory. Frees `ids`. */
void tenant_note_evictions(struct tenant *tenant, struct buffer *ids);

/* Whether the user may stop the daemon, and see all that it holds. */
bool tenant_is_privileged(const struct tenant *tenant);

/* Each checks a limit: on the user's connections, on their requests in flight, on the memory that
 * is held for them, and on the replies that a client has left unread. */
bool tenant_admit_connection(const struct tenant *tenant, struct error *err);
bool tenant_admit_request(const struct tenant *tenant, size_t size, struct error *err);
bool tenant_admit_bytes(const struct tenant *tenant, uint64_t size, struct error *err);
bool tenant_admit_reply(const struct tenant *tenant, const struct conn *conn, struct error *err);

/* Allows one line a second from each source, so that no user uses up the journal's rate limit. */
bool log_is_due(const uv_loop_t *loop, uint64_t *logged_ms);
bool tenant_may_log(struct tenant *tenant);
