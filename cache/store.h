/* The on-disk store: its folder, lock, size cap and recovery.
 *
 * No call about entries fails. A store that cannot do something carries on without it, keeps a note
 * of why, and tries again later. Calls block on the disk, and one thread makes them at a time. */
#pragma once

#include "cache/rows.h"

#define STORE_FILE_NAME "kiln.db"

enum store_state {
    STORE_NONE,      /* there is no folder, or nothing usable in it */
    STORE_BUSY,      /* another daemon holds the lock */
    STORE_READ_ONLY, /* the folder cannot be written */
    STORE_WRITABLE,
};

struct store;

/* `folder` may be "". `socket_path` goes in the lock file. Both are copied. */
struct store *store_new(const char *folder, const char *socket_path, uint64_t max_size);
void store_free(struct store *store);

/* Takes the lock and opens the file, unless that is done. The other calls do this too. */
enum store_state store_attach(struct store *store);

/* As rows_load. Returns whether damage was found. */
bool store_load(struct store *store, const struct digest *key, struct slice skipped_ids,
                struct entry_list *ret_entries);

/* Commits the entry and restores the size cap, appending the ids of what that evicts. */
void store_put(struct store *store, const struct entry *entry, const struct entry_origin *origin,
               struct buffer *evicted_ids);

/* Restores the size cap, which may be lower than when the store was written. */
void store_trim(struct store *store);
void store_note_uses(struct store *store, const struct entry_use *uses, size_t count);

/* A registration cannot be made again from nothing, so these report their failures. An empty
 * definition removes the program. */
bool store_register(struct store *store, const char *name, struct slice definition,
                    struct buffer *evicted_ids, struct error *err);
struct block *store_open_program(struct store *store, const char *name, struct error *err);

struct store_summary {
    enum store_state state;
    uint64_t entries, bytes, evictions, failures;
    struct error note; /* the latest trouble, or ERROR_NONE */
};

void store_summarize(struct store *store, struct store_summary *ret_summary);
