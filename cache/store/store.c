#include "cache/store/store.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "cache/bundle/bundle.h"
#include "cache/db/blobs.h"
#include "cache/db/disk_reserve.h"
#include "cache/db/eviction.h"
#include "cache/db/history.h"
#include "cache/db/programs.h"
#include "cache/db/signers.h"
#include "cache/explain/diagnosis.h"
#include "cache/store/lock.h"

#define NAME_ROOM (PATH_MAX + 32)
#define NEWER_ADVICE "upgrade Kiln, or set KILN_CACHE_PATH to another directory"

struct store {
    char dir[PATH_MAX], socket_path[SOCKET_PATH_MAX];
    char lock_path[NAME_ROOM], path[NAME_ROOM], log_path[NAME_ROOM], aside_path[NAME_ROOM];
    char spare_path[NAME_ROOM];
    char *bundles;
    struct keyring keyring; /* without its secret */
    uint64_t max_size, fallback_max_size, failures;
    enum store_state state;
    bool is_foreign, is_newer, damage_unreported;
    bool was_full; /* lately; a quota shows in no other way */
    int lock;
    struct db db, stand_in;
    struct mounts mounts;
    struct db_chain chain;
    struct error note;
};

struct store *store_new(const struct store_options *options) {
    struct store *store = must(calloc(1, sizeof *store));
    const char *dir = options->dir;
    text_format(store->dir, sizeof store->dir, "%s", dir);
    text_format(store->socket_path, sizeof store->socket_path, "%s", options->socket_path);
    text_format(store->lock_path, NAME_ROOM, "%s/" STORE_LOCK_NAME, dir);
    text_format(store->path, NAME_ROOM, "%s/" STORE_FILE_NAME, dir);
    text_format(store->log_path, NAME_ROOM, "%s/" STORE_FILE_NAME DB_LOG_SUFFIX, dir);
    text_format(store->aside_path, NAME_ROOM, "%s/" STORE_FILE_NAME ".damaged", dir);
    text_format(store->spare_path, NAME_ROOM, "%s/" STORE_FILE_NAME ".spare", dir);
    store_configure(store, options);
    store->is_foreign = options->is_foreign;
    store->bundles = must(strdup(""));
    store->lock = -1;
    return store;
}

void store_set_client(struct store *store, const char *bundles, const struct keyring *keyring) {
    if (text_equals(store->bundles, bundles) && keyring_trusts_same(&store->keyring, keyring))
        return;
    mounts_make_idle(&store->mounts);
    free(store->bundles);
    store->bundles = must(strdup(bundles));
    store->keyring = *keyring;
    store->keyring.can_sign = false;
    sodium_memzero(store->keyring.secret, sizeof store->keyring.secret);
}

uint64_t store_bundles_tag(const char *bundles) {
    return text_hash(TEXT_HASH_START, bundles) | 1;
}

static bool holds_lock(const struct store *store) {
    return store->state == STORE_WRITABLE && lock_is_in_place(store->lock, store->lock_path);
}

static bool may_write(const char *path) {
    return faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0;
}

static void detach(struct store *store) {
    /* Our log would be replayed over whatever file has taken the place of ours. */
    if (holds_lock(store) && db_has_moved(&store->db)) unlink(store->log_path);
    db_close(&store->db);
    fd_close(&store->lock);
    store->state = STORE_NONE;
}

void store_free(struct store *store) {
    if (!store) return;
    detach(store);
    db_close(&store->stand_in);
    mounts_close(&store->mounts);
    free(store->bundles);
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
        db_set_error(&store->db, DB_FAILED, "it cannot be written");
        return;
    }
    close(fd);
    db_open(&store->db, store->path, DB_WRITE);
    store->db.max_size = store->max_size;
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

/* Merely to open a file for writing, and close it, would move its log into it. */
static bool is_ours_to_write(struct store *store) {
    if (access(store->path, F_OK) < 0) return true;
    db_open(&store->db, store->path, DB_READ);
    bool ours = store->db.error == DB_OK || store->db.error == DB_DAMAGED;
    if (!ours) error_set(&store->note, ERROR_IO, "cannot use %s: %s", store->path, store->db.why);
    db_close(&store->db);
    return ours;
}

static bool attach_writable(struct store *store) {
    if (!may_write(store->dir))
        return fail_errno(&store->note, ERROR_IO, "cannot write %s", store->dir);
    if (!is_ours_to_write(store)) return false;
    store->note.code = ERROR_NONE;
    temp_bundle_remove_stale(store->dir);
    open_writable(store);
    if (store->db.error == DB_DAMAGED) replace_damaged(store);
    if (!store->db.error) return true;
    error_set(&store->note, ERROR_IO, "cannot use %s: %s", store->path, store->db.why);
    db_close(&store->db);
    return false;
}

static enum store_state attach(struct store *store) {
    if (!db_check_version(&store->note)) return STORE_NONE;
    if (!*store->dir) {
        error_set(&store->note, ERROR_IO,
                  "there is no cache directory; set HOME or KILN_CACHE_PATH");
        return STORE_NONE;
    }
    if (store->is_foreign) {
        error_set(&store->note, ERROR_IO,
                  "%s belongs to another user; if you trust them, name it in KILN_CACHE_PATH",
                  store->dir);
        return STORE_NONE;
    }
    enum lock_result lock = LOCK_FAILED;
    if (dir_make(store->dir, &store->note))
        lock = lock_take(store->lock_path, store->socket_path, &store->lock, &store->note);
    if (lock == LOCK_BUSY) return STORE_BUSY;
    if (lock == LOCK_TAKEN && attach_writable(store)) return STORE_WRITABLE;

    db_open(&store->db, store->path, DB_READ);
    if (!store->db.error) return STORE_READ_ONLY;
    store->is_newer = store->db.error == DB_NEWER;
    if (store->is_newer) {
        error_set(&store->note, ERROR_IO,
                  "a newer Kiln wrote %s, which is left as it is; " NEWER_ADVICE, store->path);
        fd_close(&store->lock);
    }
    db_close(&store->db);
    return STORE_NONE;
}

enum store_state store_attach(struct store *store) {
    /* People clear caches by deleting the directory, daemon or no daemon. */
    bool is_in_place = holds_lock(store) && !db_has_moved(&store->db);
    /* An open file could still be written after its owner has forbidden that. */
    if (is_in_place && may_write(store->dir) && may_write(store->path)) return STORE_WRITABLE;
    /* Any lesser state may have passed, and a file opened read-only may have changed. */
    detach(store);
    store->is_newer = false;
    return store->state = attach(store);
}

static struct db *home_of(struct store *store) {
    if (store->state == STORE_WRITABLE) return &store->db;
    if (!store->stand_in.sqlite && !store->stand_in.error)
        db_open(&store->stand_in, ":memory:", DB_WRITE);
    store->stand_in.max_size = store->fallback_max_size;
    return &store->stand_in;
}

struct db *store_db_for_writing(struct store *store) {
    if (store->state == STORE_WRITABLE && !holds_lock(store)) return NULL;
    if (store->state == STORE_WRITABLE) store_attach(store);
    return home_of(store);
}

static void list_own_shelves(struct store *store) {
    struct db_chain *chain = &store->chain;
    chain->count = 0;
    if (store_attach(store) >= STORE_READ_ONLY) chain->at[chain->count++] = &store->db;
    home_of(store);
    if (store->stand_in.writable) chain->at[chain->count++] = &store->stand_in;
}

static void list_mounts(struct store *store) {
    mounts_refresh(&store->mounts, store->bundles, &store->keyring);
    for (size_t i = 0; i < store->mounts.count; i++)
        if (store->mounts.at[i]->db.sqlite)
            store->chain.at[store->chain.count++] = &store->mounts.at[i]->db;
}

const struct db_chain *store_db_chain(struct store *store) {
    list_own_shelves(store);
    list_mounts(store);
    return &store->chain;
}

static bool is_in_transaction(const struct db *db) {
    return db->sqlite && !sqlite3_get_autocommit(db->sqlite);
}

static void commit(struct store *store, struct db *db) {
    if (!is_in_transaction(db)) return;
    if (db == &store->db && db->writable) disk_reserve_claim(db);
    db_commit(db);
}

/* One that cannot roll back is closed, or the next commit would keep half of its work. */
static void recover(struct store *store, struct db *db) {
    db_recover(db);
    if (db == &store->db && db->error) detach(store);
    if (db != &store->stand_in) return;
    /* Its fault may have come before it had its tables. */
    db_run(db, "SELECT 1 FROM entries LIMIT 1", NULL);
    if (db->error) db_close(db);
}

/* Returns whether all went well with this database. */
static bool settle(struct store *store, struct db *db, const char *action, struct error *err) {
    commit(store, db);
    if (!db->error) return true;
    bool is_file = db == &store->db;
    if (is_file && db->error == DB_DAMAGED && store->state == STORE_WRITABLE) {
        replace_damaged(store);
        if (db->error) detach(store);
        return fail(err, ERROR_STORE, "%s", store->note.text);
    }
    error_set(err, ERROR_STORE, "cannot %s %s: %s", action,
              is_file          ? store->path
              : db->mount_path ? db->mount_path
                               : "the entries in memory",
              db->why);
    if (is_file) store->note = *err;
    store->failures += is_file;
    store->was_full |= db->is_full;
    recover(store, db);
    return false;
}

/* Deleting rows only frees pages: this shortens the file and empties the log. */
void store_shrink(struct store *store) {
    if (store->state != STORE_WRITABLE) return;
    db_run(&store->db, "PRAGMA incremental_vacuum", NULL);
    db_empty_log(&store->db);
    settle(store, &store->db, "shrink", &(struct error){0});
}

/* Removals and notes must go through on a full disk, so their log gets the spare file's room. */
static bool settle_file(struct store *store, const char *action, struct error *err) {
    struct db *db = &store->db;
    bool borrows = db->writable && is_in_transaction(db) &&
                   (store->was_full || disk_reserve_is_low(store->dir));
    if (borrows) unlink(store->spare_path);
    bool ok = settle(store, db, action, err);
    if (borrows && store->state == STORE_WRITABLE) {
        db_empty_log(db);
        settle(store, db, action, &(struct error){0});
        disk_reserve_hold_spare(db, store->spare_path);
    }
    return ok;
}

static bool settle_mounts(struct store *store, struct error *err) {
    bool ok = true;
    for (size_t i = 0; i < store->mounts.count; i++)
        ok &= settle(store, &store->mounts.at[i]->db, "read", err);
    return ok;
}

static bool settle_own(struct store *store, const char *action, struct error *err) {
    bool ok = settle(store, &store->stand_in, action, err);
    ok &= settle_file(store, action, err);
    if (text_equals(action, "write") && size_on_disk(store) > store->max_size) store_shrink(store);
    return ok;
}

bool store_finish(struct store *store, const char *action, struct buffer *deleted_ids,
                  struct error *err) {
    bool was_read = settle_mounts(store, err);
    bool was_written = settle_own(store, action, err);
    if (!was_written && deleted_ids) deleted_ids->size = 0;
    return was_read && was_written;
}

static void load_from_shelf(struct store *store, struct db *db, const struct digest *key,
                            struct slice skipped_ids, struct store_search *search,
                            struct entry_array *ret_entries) {
    struct entry_table_filter filter = {skipped_ids, &store->keyring, search->distrusted};
    search->found_damage |= entry_table_load(db, key, &filter, ret_entries) > 0;
    search->distrusted = filter.distrusted;
    for (size_t i = 0; db->mount_path && i < ret_entries->count; i++)
        ret_entries->entries[i]->bundles_tag = store_bundles_tag(store->bundles);
}

void store_load(struct store *store, const struct digest *key, struct slice skipped_ids,
                struct store_search *search, struct entry_array *ret_entries) {
    const struct db_chain *chain = &store->chain;
    list_own_shelves(store);
    /* A bundle is read whole before its first use, which a hit in the store need not wait for. */
    for (bool mounted = false; !ret_entries->count && !search->has_ended;) {
        if (search->next_db < chain->count) {
            struct db *db = chain->at[search->next_db];
            load_from_shelf(store, db, key, skipped_ids, search, ret_entries);
            /* Pins and imports can give a key more than one list holds. */
            search->next_db += ret_entries->count < ENTRIES_PER_KEY;
        } else if (mounted) {
            search->has_ended = true;
        } else {
            list_mounts(store);
            mounted = true;
        }
    }
    store_finish(store, "read", NULL, &(struct error){0});
    search->found_damage |= store->damage_unreported;
    store->damage_unreported = false;
}

/* Something to add to a database, which can be tried again. */
struct addition {
    void (*write)(struct addition *addition, struct db *db);
    struct buffer *evicted_ids;
};

/* Returns by how much it grew the database, or would have. */
static uint64_t try_adding(struct store *store, struct db *db, struct addition *addition) {
    size_t ids_before = addition->evicted_ids->size;
    db_begin(db);
    uint64_t before = db_size_in_use(db);
    addition->write(addition, db);
    uint64_t after = db_size_in_use(db);
    if (db == &store->db && !disk_reserve_hold_spare(db, store->spare_path)) db_set_full(db);
    commit(store, db);
    if (db->error) addition->evicted_ids->size = ids_before;
    return after > before ? after - before : 0;
}

static void free_log_and_spare(struct store *store) {
    db_recover(&store->db);
    unlink(store->spare_path);
    db_empty_log(&store->db);
}

/* Commits it, making room on a full disk, and leaves any fault to be settled. */
static void add(struct store *store, struct db *db, struct addition *addition) {
    try_adding(store, db, addition);
    if (db != &store->db || !(store->was_full = db->is_full)) return;
    free_log_and_spare(store);
    /* With all its pages kept in memory, a write fails only once its size is known. */
    db_allow_spills(db, false);
    uint64_t size = try_adding(store, db, addition);
    if (db->is_full) {
        free_log_and_spare(store);
        if (disk_reserve_make_space(db, size, addition->evicted_ids))
            try_adding(store, db, addition);
        else
            db_set_full(db);
    }
    db_allow_spills(db, true);
}

struct new_entry {
    struct addition addition;
    const struct db_chain *chain;
    const struct entry *entry;
    struct entry_origin *origin;
};

static bool was_compiled_here(struct db *db, const struct digest *id) {
    int64_t row = entry_table_find(db, id);
    return row && signer_of_entry(db, row).kind == PROVENANCE_LOCAL;
}

static void write_entry(struct addition *addition, struct db *db) {
    struct new_entry *new = CONTAINER_OF(addition, struct new_entry, addition);
    /* Another client may have compiled it during the fetch, and every client trusts that one. */
    if (new->origin->is_fetched && was_compiled_here(db, &new->entry->id)) return;
    int64_t row = entry_table_insert(db, new->entry, new->origin);
    if (!new->origin->is_fetched) diagnose(new->chain, db, row, new->entry, new->origin);
    entry_table_set_reason(db, row, new->origin);
    evict_excess_versions(db, &new->entry->key, row, addition->evicted_ids);
    /* Rolling back spares the entries that were evicted in vain. */
    if (!evict_to_fit(db, row, addition->evicted_ids))
        db_set_error(db, DB_FAILED, "an entry is larger than KILN_MAX_SIZE leaves room for");
}

static void note_not_stored(struct store *store, struct db *db, const struct entry *entry,
                            const char *cause) {
    if (!db->sqlite) return;
    db_begin(db);
    history_add_deletion(db, &entry->key, &entry->id, REASON_NOT_STORED, cause);
    commit(store, db);
    if (db->error) recover(store, db);
    if (db == &store->db && db->sqlite) disk_reserve_hold_spare(db, store->spare_path);
}

/* A miss's reason is all that most callers see of the cache. */
static void append_to_reason(struct explanation *why, const char *remark) {
    struct explanation before = *why;
    text_format(why->text, sizeof why->text, "%.300s (%s)", before.text, remark);
}

bool store_put(struct store *store, const struct entry *entry, struct entry_origin *origin,
               struct buffer *evicted_ids) {
    struct new_entry new = {{write_entry, evicted_ids}, store_db_chain(store), entry, origin};
    struct db *db = home_of(store);
    add(store, db, &new.addition);
    char cause[sizeof db->why];
    text_format(cause, sizeof cause, "%s", db->why);
    bool failed = db->error == DB_FAILED;
    /* Bundles were read only to explain the miss, so a fault in one says nothing of the entry. */
    settle_mounts(store, &(struct error){0});
    bool stored = settle_own(store, "write", &(struct error){0});
    /* What only the stand-in has lost, the memory cache may keep. */
    if (db == &store->stand_in) evicted_ids->size = 0;
    if (failed) note_not_stored(store, db, entry, cause);
    if (store->is_newer)
        append_to_reason(&origin->why,
                         "a newer Kiln wrote the store, so it is not used; " NEWER_ADVICE);
    struct error too_old;
    if (!db_check_version(&too_old)) append_to_reason(&origin->why, too_old.text);
    return stored;
}

void store_trim(struct store *store, struct buffer *evicted_ids) {
    if (store_attach(store) != STORE_WRITABLE) return;
    db_begin(&store->db);
    evict_to_fit(&store->db, EVICT_ANY_ROW, evicted_ids);
    store_finish(store, "write", evicted_ids, &(struct error){0});
}

static bool fail_with_note(const struct store *store, struct error *err) {
    return fail(err, ERROR_STORE, "registered programs need the store: %s", store->note.text);
}

static bool fail_unknown(const char *name, struct error *err) {
    return fail(err, ERROR_NOT_FOUND, "no program is registered as \"%s\"; register it first",
                name);
}

struct new_program {
    struct addition addition;
    const char *name;
    struct slice definition;
};

static void write_program(struct addition *addition, struct db *db) {
    const struct new_program *new = CONTAINER_OF(addition, struct new_program, addition);
    programs_put(db, new->name, new->definition);
    signer_set_program(db, new->name, &(struct provenance){.kind = PROVENANCE_LOCAL});
    if (!evict_to_fit(db, EVICT_ANY_ROW, addition->evicted_ids))
        db_set_error(db, DB_FAILED, "the programs come to more than KILN_MAX_SIZE");
}

bool store_register(struct store *store, const char *name, struct slice definition,
                    struct buffer *evicted_ids, struct error *err) {
    if (store_attach(store) != STORE_WRITABLE) return fail_with_note(store, err);
    struct db *db = &store->db;
    struct new_program new = {{write_program, evicted_ids}, name, definition};
    if (definition.size)
        add(store, db, &new.addition);
    else
        db_begin(db);
    bool known = definition.size || programs_delete(db, name);
    if (!store_finish(store, "write", NULL, err)) return fail_with_note(store, err);
    return known || fail_unknown(name, err);
}

/* NULL if it is not there, is damaged, or is not trusted. The last sets `distrust`. */
static struct block *get_trusted_program(struct store *store, struct db *db, const char *name,
                                         bool *ret_damaged, struct error *distrust) {
    struct block *definition = programs_get(db, name, ret_damaged);
    if (!definition || !store->keyring.needs_signatures) return definition;
    struct provenance provenance = signer_of_program(db, name);
    if (keyring_trusts(&store->keyring, &provenance)) return definition;
    keyring_explain_distrust(&store->keyring, &provenance, distrust);
    block_unref(definition);
    return NULL;
}

struct block *store_open_program(struct store *store, const char *name, struct error *err) {
    bool damaged = false;
    struct error distrust = {0};
    struct block *definition = NULL;
    const struct db_chain *chain = store_db_chain(store);
    DB_CHAIN_EACH (db, chain)
        if (!definition && !damaged && !store->db.error)
            definition = get_trusted_program(store, db, name, &damaged, &distrust);
    if (!store_finish(store, "read", NULL, err) || definition) return definition;
    if (damaged)
        error_set(err, ERROR_STORE, "the program \"%s\" is damaged; register it again", name);
    else if (distrust.code)
        error_set(err, ERROR_NOT_FOUND,
                  "the program \"%s\" came in a bundle that is not trusted: %s; register it again",
                  name, distrust.text);
    else if (store->state < STORE_READ_ONLY)
        fail_with_note(store, err);
    else
        fail_unknown(name, err);
    return NULL;
}

struct store_summary store_summarize(struct store *store) {
    bool may_touch_files = *store->dir && !store->is_newer && db_check_version(&(struct error){0});
    return (struct store_summary){
        .state = store->state,
        .bytes = store->state >= STORE_READ_ONLY ? size_on_disk(store) : 0,
        .failures = store->failures,
        .note = store->note,
        .damaged_path =
            may_touch_files && access(store->aside_path, F_OK) == 0 ? store->aside_path : NULL,
        .mounts = &store->mounts};
}

void store_configure(struct store *store, const struct store_options *options) {
    store->db.max_size = store->max_size = options->max_size;
    store->fallback_max_size = options->fallback_max_size;
}

void store_close_files(struct store *store) {
    detach(store);
    mounts_close(&store->mounts);
}
