/* What the store's files share. contents.c calls commit.c, and both call store.c. */
#pragma once

#include <limits.h>

#include "cache/store/store.h"

#define PATH_CAPACITY (PATH_MAX + 32)
#define NEWER_ADVICE "upgrade Kiln, or set KILN_CACHE_PATH to another directory"

struct store {
    char dir[PATH_MAX], socket_path[SOCKET_PATH_MAX];
    char path[PATH_CAPACITY], log_path[PATH_CAPACITY], lock_path[PATH_CAPACITY];
    char damaged_path[PATH_CAPACITY], spare_path[PATH_CAPACITY];
    char *bundles;
    struct keyring keyring; /* without its secret */
    uint64_t max_size, fallback_max_size, failures;
    enum store_state state;
    bool is_foreign, is_newer, damage_unreported;
    bool was_full; /* at a recent write, which is the only sign of an exceeded quota */
    bool takes_turns, has_yielded;
    int64_t abandoned_turn_ns; /* identifies a peer's turn that was waited for in vain; else 0 */
    int lock;
    struct db db, fallback;
    struct mounts mounts;
    struct db_chain chain;
    struct error note;
};

void store_detach(struct store *store);
void store_replace_damaged(struct store *store);

/* The file if it is writable, else the fallback. */
struct db *store_target_db(struct store *store);

/* The two halves of store_db_chain, and those of store_finish. */
void store_list_own_dbs(struct store *store);
void store_list_mounts(struct store *store);
bool store_finish_mounts(struct store *store, struct error *err);
bool store_finish_own(struct store *store, const char *action, struct error *err);

/* The writing of an entry or a program, which can be repeated after a rollback. */
struct insertion {
    void (*write)(struct db *db, const struct insertion *insertion);
    struct buffer *evicted_ids;
    const struct db_chain *chain; /* to explain the entry's miss */
    const struct entry *entry;
    struct entry_origin *origin;
    const char *program_name;
    struct slice definition;
};

/* Commits the write, making space on a full disk. Any error is left for store_finish. */
void store_insert(struct store *store, struct db *db, struct insertion *insertion);
void store_record_not_stored(struct store *store, struct db *db, const struct entry *entry,
                             const char *cause);

/* temporary.c: deletes the entry, if any, that the new entry in `row` makes useless, and says so in
 * `origin`, whose reason must have been diagnosed. */
void replace_temporary_entry(struct db *db, int64_t row, struct entry_origin *origin);
