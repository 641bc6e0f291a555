/* All that belongs to one user. Nothing in it is shared with another account, so no lookup can
 * reach another user's entries. A personal daemon has one, and the service one for each user. */
#pragma once

#include <stdatomic.h>
#include <uthash.h>

#include "cache/memory_cache.h"
#include "cache/stat_cache.h"
#include "daemon/os/conn.h"
#include "daemon/tenant/stats.h"

struct account {
    struct server *server;
    uid_t user;
    char folder[PATH_MAX];
    UT_hash_handle hh;

    struct memory_tier memory;
    struct memo memo;
    struct disk disk;
    struct ledger ledger;
    struct fetch *fetches;  /* under way, by name */
    struct upload *uploads; /* under way or waiting for another, oldest first */

    size_t connections, requests, queries;
    struct allowance bytes;
    atomic_size_t transfers;

    size_t busy_workers;
    uint64_t last_turn; /* the scheduler's count of starts, at this user's latest */

    uint64_t active_ms, logged_ms;
    bool is_awake; /* its store may have files open */
};

/* Takes the store. Accounts last as long as the server. */
struct account *account_add(struct server *server, uid_t user, const char *folder,
                            struct store *store);
void accounts_free(struct server *server);

/* NULL if the user has none. */
struct account *account_find(const struct server *server, uid_t user);

/* The service's, which is made if need be. NULL if there are too many. */
struct account *account_of(struct server *server, uid_t user, struct error *err);

/* Makes those of the users who have a store, and puts all in order. */
void accounts_discover(struct server *server);

#define ACCOUNTS_EACH(each, server) \
    for (struct account *each = (server)->accounts; each; each = each->hh.next)

/* Before any use of its store. */
void account_wake(struct account *account);

/* After a reload. */
void account_reconfigure(struct account *account);

/* Gives back its memory and descriptors. */
void account_rest(struct account *account);

bool account_is_busy(const struct account *account);
uint64_t account_idle_ms(const struct account *account);
void account_note_activity(struct account *account);

/* One line a second for each source, so that no user spends the journal's allowance. */
bool log_is_due(const struct server *server, uint64_t *logged_ms);
bool account_may_log(struct account *account);

/* Counts these entries, which the store has evicted, and drops them from memory. Frees the ids. */
void account_note_evictions(struct account *account, struct buffer *ids);
