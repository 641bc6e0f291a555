/* Ending transactions: commits, recovery from errors, and writing to a full disk.
 *
 * Even a deletion is written to the log first, and the log is emptied only by growing the file. So
 * the file grows before a commit and not after, and a spare file reserves space for the log. */
#include <errno.h>
#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/text.h"
#include "cache/db/eviction.h"
#include "cache/db/history.h"
#include "cache/store/internal.h"

#define SPARE_SIZE (256 * KIB)

/* Under a smaller cap, the spare file would be a noticeable share of it. */
#define MIN_CAP_WITH_SPARE (16 * MIB)

/* Creates the spare file unless it exists. False if the disk is too full for it. */
static bool create_spare(const struct store *store) {
    if (store->max_size < MIN_CAP_WITH_SPARE) return true;
    int fd = open(store->spare_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int cause = fd < 0 ? errno : posix_fallocate(fd, 0, SPARE_SIZE);
    if (fd >= 0 && cause) unlink(store->spare_path);
    fd_close(&fd);
    return cause != ENOSPC && cause != EDQUOT;
}

/* Closing deletes the log, whose space may be what the spare file has lacked. */
void store_yield(struct store *store) {
    bool was_writable = store->state == STORE_WRITABLE;
    store_detach(store);
    if (was_writable) create_spare(store);
    store->takes_turns = store->has_yielded = true;
}

static bool is_low_on_space(const struct store *store) {
    if (store->was_full) return true;
    struct statvfs disk;
    return statvfs(store->dir, &disk) == 0 && (uint64_t)disk.f_bavail * disk.f_frsize < SPARE_SIZE;
}

static void commit(struct store *store, struct db *db) {
    if (!db_in_transaction(db)) return;
    if (db == &store->db && db->writable) db_preallocate(db);
    db_commit(db);
}

/* A database that cannot roll back is closed, or the next commit would keep half of its work. */
static void recover(struct store *store, struct db *db) {
    db_recover(db);
    if (db == &store->db && db->error) store_detach(store);
    if (db != &store->fallback) return;
    /* The error may have come before the fallback had its tables, which any query shows. */
    entry_table_last(db);
    if (db->error) db_close(db);
}

/* Commits, or recovers from an error. Returns whether there was no error. */
static bool finish_db(struct store *store, struct db *db, const char *action, struct error *err) {
    commit(store, db);
    if (!db->error) return true;
    bool is_file = db == &store->db;
    if (is_file && db->error == DB_DAMAGED && store->state == STORE_WRITABLE) {
        store_replace_damaged(store);
        if (db->error) store_detach(store);
        return fail(err, ERROR_STORE, "%s", store->note.text);
    }
    const char *path = is_file ? store->path : db->mount_path;
    error_set(err, ERROR_STORE, "cannot %s %s: %s", action, path ? path : "the entries in memory",
              db->why);
    if (is_file) {
        store->note = *err;
        store->failures++;
    }
    store->was_full |= db->is_full;
    recover(store, db);
    return false;
}

void store_shrink(struct store *store) {
    if (store->state != STORE_WRITABLE) return;
    db_shrink(&store->db);
    finish_db(store, &store->db, "shrink", &(struct error){0});
}

/* Removals and statistics must succeed on a full disk, so their log gets the spare file's space. */
static bool finish_file(struct store *store, const char *action, struct error *err) {
    struct db *db = &store->db;
    bool borrows_spare = db->writable && db_in_transaction(db) && is_low_on_space(store);
    if (borrows_spare) unlink(store->spare_path);
    bool ok = finish_db(store, db, action, err);
    if (borrows_spare && store->state == STORE_WRITABLE) {
        db_empty_log(db);
        finish_db(store, db, action, &(struct error){0});
        create_spare(store);
    }
    return ok;
}

bool store_finish_mounts(struct store *store, struct error *err) {
    bool ok = true;
    for (size_t i = 0; i < store->mounts.count; i++)
        ok &= finish_db(store, &store->mounts.at[i]->db, "read", err);
    return ok;
}

bool store_finish_own(struct store *store, const char *action, struct error *err) {
    bool ok = finish_db(store, &store->fallback, action, err);
    ok &= finish_file(store, action, err);
    if (text_equals(action, "write") && store_size_on_disk(store->dir) > store->max_size)
        store_shrink(store);
    return ok;
}

bool store_finish(struct store *store, const char *action, struct buffer *deleted_ids,
                  struct error *err) {
    bool was_read = store_finish_mounts(store, err);
    bool was_written = store_finish_own(store, action, err);
    if (!was_written && deleted_ids) deleted_ids->size = 0;
    return was_read && was_written;
}

/* Returns by how much the write grew the database, or would have. */
static uint64_t try_inserting(struct store *store, struct db *db, struct insertion *insertion) {
    size_t ids_before = insertion->evicted_ids->size;
    db_begin(db);
    uint64_t before = db_size_in_use(db);
    insertion->write(db, insertion);
    uint64_t after = db_size_in_use(db);
    if (db == &store->db && !create_spare(store)) db_set_full(db);
    commit(store, db);
    if (db->error) insertion->evicted_ids->size = ids_before;
    return after > before ? after - before : 0;
}

static void free_log_and_spare(struct store *store) {
    db_recover(&store->db);
    unlink(store->spare_path);
    db_empty_log(&store->db);
}

void store_insert(struct store *store, struct db *db, struct insertion *insertion) {
    try_inserting(store, db, insertion);
    if (db != &store->db) return;
    store->was_full = db->is_full;
    if (!db->is_full) return;
    free_log_and_spare(store);
    /* With all its pages kept in memory, a write fails only once its size is known. */
    db_allow_spills(db, false);
    uint64_t size = try_inserting(store, db, insertion);
    if (db->is_full) {
        free_log_and_spare(store);
        if (evict_for_disk_space(db, size, insertion->evicted_ids))
            try_inserting(store, db, insertion);
        else
            db_set_full(db);
    }
    db_allow_spills(db, true);
}

void store_record_not_stored(struct store *store, struct db *db, const struct entry *entry,
                             const char *cause) {
    if (!db->sqlite) return;
    db_begin(db);
    history_add_deletion(db, &entry->key, &entry->id, REASON_NOT_STORED, cause);
    commit(store, db);
    if (db->error) recover(store, db);
    if (db == &store->db && db->sqlite) create_spare(store);
}
