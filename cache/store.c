#include "cache/store.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "cache/lock.h"
#include "cache/programs.h"
#include "proto/endpoint.h"

/* Eviction frees a tenth of the cap, so that it is rare, but no more than this, so that it is
 * brief. */
#define EVICTION_STEP (16 * MIB)

#define NAME_ROOM (PATH_MAX + 32)

struct store {
    char folder[PATH_MAX], socket_path[SOCKET_PATH_MAX];
    char lock_path[NAME_ROOM], path[NAME_ROOM], log_path[NAME_ROOM], aside_path[NAME_ROOM];
    uint64_t max_size, evictions, failures;
    enum store_state state;
    bool damage_unreported;
    int lock;
    struct db db;
    struct error note;
};

struct store *store_new(const char *folder, const char *socket_path, uint64_t max_size) {
    struct store *store = must(calloc(1, sizeof *store));
    text_format(store->folder, sizeof store->folder, "%s", folder);
    text_format(store->socket_path, sizeof store->socket_path, "%s", socket_path);
    text_format(store->lock_path, NAME_ROOM, "%s/" STORE_LOCK_NAME, folder);
    text_format(store->path, NAME_ROOM, "%s/" STORE_FILE_NAME, folder);
    text_format(store->log_path, NAME_ROOM, "%s/" STORE_FILE_NAME DB_LOG_SUFFIX, folder);
    text_format(store->aside_path, NAME_ROOM, "%s/" STORE_FILE_NAME ".damaged", folder);
    store->max_size = max_size;
    store->lock = -1;
    return store;
}

static bool holds_lock(const struct store *store) {
    return store->state == STORE_WRITABLE && lock_is_in_place(store->lock, store->lock_path);
}

static void detach(struct store *store) {
    /* Our log would be replayed over whatever file has taken the place of ours. */
    if (holds_lock(store) && db_has_moved(&store->db)) unlink(store->log_path);
    db_close(&store->db);
    fd_close(&store->lock);
    store->state = STORE_NONE;
}

void store_free(struct store *store) {
    if (store) detach(store);
    free(store);
}

static uint64_t file_size(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? (uint64_t)status.st_size : 0;
}

static uint64_t size_on_disk(const struct store *store) {
    return file_size(store->path) + file_size(store->log_path);
}

static void open_writable(struct store *store) {
    /* Made here, because SQLite would make it readable by all. Its log gets the same mode. */
    int fd = open(store->path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0) {
        db_set_fault(&store->db, DB_FAILED, "it cannot be written");
        return;
    }
    close(fd);
    db_open(&store->db, store->path, true);
}

static void replace_damaged(struct store *store) {
    error_set(&store->note, ERROR_IO, "the store was damaged (%s) and set aside as %s",
              store->db.why, store->aside_path);
    store->damage_unreported = true;
    store->failures++;
    db_close(&store->db);
    unlink(store->log_path);
    if (rename(store->path, store->aside_path) < 0) unlink(store->path);
    open_writable(store);
}

static bool attach_writable(struct store *store) {
    store->note.code = ERROR_NONE;
    open_writable(store);
    if (store->db.fault == DB_DAMAGED) replace_damaged(store);
    if (!store->db.fault) return true;
    error_set(&store->note, ERROR_IO, "cannot use %s: %s", store->path, store->db.why);
    db_close(&store->db);
    return false;
}

static enum store_state attach(struct store *store) {
    if (!*store->folder) {
        error_set(&store->note, ERROR_IO, "there is no cache folder; set HOME or KILN_CACHE_PATH");
        return STORE_NONE;
    }
    enum lock_result lock = LOCK_FAILED;
    if (folder_make(store->folder, &store->note))
        lock = lock_take(store->lock_path, store->socket_path, &store->lock, &store->note);
    if (lock == LOCK_BUSY) return STORE_BUSY;
    if (lock == LOCK_TAKEN && attach_writable(store)) return STORE_WRITABLE;

    db_open(&store->db, store->path, false);
    if (!store->db.fault) return STORE_READ_ONLY;
    db_close(&store->db);
    return STORE_NONE;
}

enum store_state store_attach(struct store *store) {
    /* People clear caches by deleting the folder, daemon or no daemon. */
    if (holds_lock(store) && !db_has_moved(&store->db)) return STORE_WRITABLE;
    /* Any lesser state may have passed, and a file opened read-only may have changed. */
    detach(store);
    return store->state = attach(store);
}

/* Ends every operation. Returns whether it went well. */
static bool settle(struct store *store, const char *action) {
    struct db *db = &store->db;
    if (!db->fault) return true;
    if (db->fault == DB_DAMAGED && store->state == STORE_WRITABLE) {
        replace_damaged(store);
        if (db->fault) detach(store);
        return false;
    }
    error_set(&store->note, ERROR_IO, "cannot %s %s: %s", action, store->path, db->why);
    store->failures++;
    db_recover(db);
    return false;
}

bool store_load(struct store *store, const struct digest *key, struct slice skipped_ids,
                struct entry_list *ret_entries) {
    enum store_state state = store_attach(store);
    if (state < STORE_READ_ONLY) return false;
    size_t damaged = rows_load(&store->db, key, skipped_ids, state == STORE_WRITABLE, ret_entries);
    settle(store, "read");
    bool damage = damaged || store->damage_unreported;
    store->damage_unreported = false;
    return damage;
}

static uint64_t size_in_use(struct db *db) {
    int64_t pages = db_run(db, "PRAGMA page_count", NULL);
    return (uint64_t)(pages - db_run(db, "PRAGMA freelist_count", NULL)) * DB_PAGE_SIZE;
}

/* Within a transaction. Returns whether the rows now fit the cap. */
static bool evict_to_fit(struct store *store, int64_t spared_row, struct buffer *evicted_ids) {
    struct db *db = &store->db;
    if (size_in_use(db) <= store->max_size) return true;
    uint64_t goal = store->max_size - least(store->max_size / 10, EVICTION_STEP);
    while (size_in_use(db) > goal && rows_delete_oldest(db, spared_row, evicted_ids)) continue;
    return size_in_use(db) <= store->max_size;
}

/* Deleting rows only frees pages: this shortens the file and empties the log. */
static void return_space(struct store *store) {
    struct db *db = &store->db;
    if (size_on_disk(store) <= store->max_size) return;
    db_run(db, "PRAGMA incremental_vacuum", NULL);
    db_run(db, "PRAGMA wal_checkpoint(TRUNCATE)", NULL);
    settle(store, "shrink");
}

static bool commit_evictions(struct store *store, struct buffer *evicted_ids, size_t size_before) {
    db_run(&store->db, "COMMIT", NULL);
    bool committed = settle(store, "write");
    if (!committed) evicted_ids->size = size_before;
    store->evictions += (evicted_ids->size - size_before) / DIGEST_SIZE;
    if (store->state == STORE_WRITABLE) return_space(store);
    return committed;
}

void store_put(struct store *store, const struct entry *entry, const struct entry_origin *origin,
               struct buffer *evicted_ids) {
    if (store_attach(store) != STORE_WRITABLE) return;
    struct db *db = &store->db;
    size_t size_before = evicted_ids->size;
    db_run(db, "BEGIN", NULL);
    int64_t row = rows_insert(db, entry, origin);
    rows_delete_surplus(db, &entry->key, evicted_ids);
    /* Rolling back spares the entries that were evicted in vain. */
    if (!evict_to_fit(store, row, evicted_ids))
        db_set_fault(db, DB_FAILED, "an entry is larger than KILN_MAX_SIZE");
    commit_evictions(store, evicted_ids, size_before);
}

void store_trim(struct store *store) {
    if (store_attach(store) != STORE_WRITABLE) return;
    struct buffer evicted_ids = BUFFER_UP_TO(GIB);
    db_run(&store->db, "BEGIN", NULL);
    evict_to_fit(store, 0, &evicted_ids);
    commit_evictions(store, &evicted_ids, 0);
    buffer_free(&evicted_ids);
}

void store_note_uses(struct store *store, const struct entry_use *uses, size_t count) {
    /* Not worth making a deleted folder again for. */
    if (!holds_lock(store)) return;
    db_run(&store->db, "BEGIN", NULL);
    for (size_t i = 0; i < count; i++) rows_note_use(&store->db, &uses[i]);
    db_run(&store->db, "COMMIT", NULL);
    if (settle(store, "write")) return_space(store);
}

static bool fail_with_note(const struct store *store, struct error *err) {
    return fail(err, ERROR_STORE, "registered programs need the store: %s", store->note.text);
}

static bool fail_unknown(const char *name, struct error *err) {
    return fail(err, ERROR_NOT_FOUND, "no program is registered as \"%s\"; register it first",
                name);
}

bool store_register(struct store *store, const char *name, struct slice definition,
                    struct buffer *evicted_ids, struct error *err) {
    if (store_attach(store) != STORE_WRITABLE) return fail_with_note(store, err);
    struct db *db = &store->db;
    db_run(db, "BEGIN", NULL);
    bool known = definition.size || programs_delete(db, name);
    if (definition.size) programs_put(db, name, definition);
    if (definition.size && !evict_to_fit(store, 0, evicted_ids))
        db_set_fault(db, DB_FAILED, "the programs come to more than KILN_MAX_SIZE");
    if (!commit_evictions(store, evicted_ids, 0)) return fail_with_note(store, err);
    return known || fail_unknown(name, err);
}

struct block *store_open_program(struct store *store, const char *name, struct error *err) {
    bool damaged = false, readable = store_attach(store) >= STORE_READ_ONLY;
    struct block *definition = readable ? programs_get(&store->db, name, &damaged) : NULL;
    if (!readable || !settle(store, "read"))
        fail_with_note(store, err);
    else if (damaged)
        error_set(err, ERROR_STORE, "the program \"%s\" is damaged; register it again", name);
    else if (!definition)
        fail_unknown(name, err);
    return definition;
}

void store_summarize(struct store *store, struct store_summary *ret_summary) {
    *ret_summary = (struct store_summary){0};
    if (store_attach(store) >= STORE_READ_ONLY) {
        ret_summary->entries = (uint64_t)db_run(&store->db, "SELECT count(*) FROM entries", NULL);
        settle(store, "read");
        ret_summary->bytes = size_on_disk(store);
    }
    ret_summary->state = store->state;
    ret_summary->evictions = store->evictions;
    ret_summary->failures = store->failures;
    ret_summary->note = store->note;
}
