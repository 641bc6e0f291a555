/* The on-disk store: its directory, lock, size cap and recovery, and the bundles mounted under it.
 *
 * No call about entries fails. A store that cannot do something carries on without it, keeps a note
 * of why, and tries again later. While its file cannot be written, it falls back on a database in
 * memory. Calls block on the disk, and only one thread may make them at a time. */
#pragma once

#include "cache/bundle/mounts.h"
#include "cache/db/entry_table.h"
#include "proto/endpoint.h"

enum store_state {
    STORE_NONE,      /* there is no directory, or nothing usable in it */
    STORE_BUSY,      /* another daemon holds the lock */
    STORE_READ_ONLY, /* the directory cannot be written */
    STORE_WRITABLE,
};

struct store_options {
    const char *dir;         /* may be "" */
    const char *socket_path; /* goes in the lock file */
    uint64_t max_size, fallback_max_size;
    bool is_foreign; /* the directory's owner could choose the code that we run */
};

struct store;

/* The options are copied. */
struct store *store_new(const struct store_options *options);
void store_free(struct store *store);

/* Sets the bundles, as for mounts_refresh, and the trusted keys for the calls that follow. Both are
 * copied. At first there are no bundles, and everything is trusted. */
void store_set_client(struct store *store, const char *bundles, const struct keyring *keyring);

/* The size of the database and its log in `dir`. The store need not be open. */
uint64_t store_size_on_disk(const char *dir);

/* Takes the lock and opens the file, unless that is done. The other calls do this too. */
enum store_state store_attach(struct store *store);

/* Closes the file and releases the lock, for a peer. From now on, calls wait a few seconds for a
 * lock that is held, though only once for each holder. */
void store_yield(struct store *store);

/* A lookup's position in the chain of databases. Starts zeroed. */
struct store_search {
    size_t next_db;
    bool has_ended, found_damage;
    struct provenance distrusted; /* of an entry that the keys kept out; else PROVENANCE_LOCAL */
};

/* As entry_table_load, for the next database that has entries of the key. */
void store_load(struct store *store, const struct digest *key, struct slice skipped_ids,
                struct store_search *search, struct entry_array *ret_entries);

/* Whether any database has an entry of the key. */
bool store_has_key(struct store *store, const struct digest *key);

/* Whether the store's file has an entry of the key that was stored at that time or later. */
bool store_has_entry_since(struct store *store, const struct digest *key, int64_t since_us);

/* The encoded request that has this key, or NULL if no entry has kept it whole. */
struct block *store_load_request(struct store *store, const struct digest *key);

/* An entry with what else an upload of it needs. */
struct stored_upload {
    struct entry *entry;           /* NULL if it is gone, damaged or suspect */
    struct block *request, *files; /* as on the wire; NULL unless its source is wanted and kept */
};

/* Returns false if the entry was not found, and another try may find it. */
bool store_load_upload(struct store *store, const struct digest *id, bool with_source,
                       struct stored_upload *ret);
void stored_upload_free(struct stored_upload *upload);

/* Does the slow part of storing `content`, ahead of its commit. */
void store_pack(struct store *store, struct slice content, struct packed_blob *packed);

/* Commits the entry and restores the size cap, appending the ids of what that evicts. Returns
 * whether the entry is stored. */
bool store_put(struct store *store, const struct entry *entry, struct entry_origin *origin,
               struct buffer *evicted_ids);

/* Restores the size cap, which may be lower than when the store was written. */
void store_trim(struct store *store, struct buffer *evicted_ids);

/* A registration cannot be made again from nothing, so these report their failures. An empty
 * definition removes the program. */
bool store_register(struct store *store, const char *name, struct slice definition,
                    struct buffer *evicted_ids, struct error *err);
struct block *store_open_program(struct store *store, const char *name, struct error *err);

struct store_summary {
    enum store_state state;
    uint64_t bytes, failures;
    struct error note;        /* the latest error, or ERROR_NONE */
    const char *damaged_path; /* the damaged file that was set aside, if it is there; else NULL */
    const struct mounts *mounts;
};

/* The state after the last call; valid until the next. */
struct store_summary store_summarize(struct store *store);

/* Other work is done directly on the databases: all of them, or the one that is written to. The
 * latter is NULL if the directory has been deleted, as statistics are no reason to recreate it. */
const struct db_chain *store_db_chain(struct store *store);
struct db *store_db_for_writing(struct store *store);

/* Ends direct work on the databases, and commits a transaction that it left open. On failure, which
 * rolls back, `deleted_ids` is emptied if it is not NULL. `action` is "read" or "write". */
bool store_finish(struct store *store, const char *action, struct buffer *deleted_ids,
                  struct error *err);

/* Takes the options' sizes. */
void store_configure(struct store *store, const struct store_options *options);

/* The files are opened again when they are next needed. */
void store_close_files(struct store *store);

/* Gives all free pages back to the file system. */
void store_shrink(struct store *store);
