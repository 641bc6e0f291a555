/* Attaching to the directory and its file, and listing the databases to search. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cache/bundle/bundle.h"
#include "cache/store/internal.h"
#include "cache/store/lock.h"

#define TURN_WAIT_MS 3000
#define TURN_POLL_MS 1
#define POLLS_PER_TRY_OUT_OF_LINE 50
#define NEXT_IN_LINE_RANGE (&(struct flock){.l_type = F_WRLCK, .l_start = 2, .l_len = 1})

struct store *store_new(const struct store_options *options) {
    struct store *store = must(calloc(1, sizeof *store));
    const char *dir = options->dir;
    text_format(store->dir, sizeof store->dir, "%s", dir);
    text_format(store->socket_path, sizeof store->socket_path, "%s", options->socket_path);
    text_format(store->lock_path, PATH_CAPACITY, "%s/" STORE_LOCK_NAME, dir);
    text_format(store->path, PATH_CAPACITY, "%s/" STORE_FILE_NAME, dir);
    text_format(store->log_path, PATH_CAPACITY, "%s/" STORE_FILE_NAME DB_LOG_SUFFIX, dir);
    text_format(store->damaged_path, PATH_CAPACITY, "%s/" STORE_FILE_NAME ".damaged", dir);
    text_format(store->spare_path, PATH_CAPACITY, "%s/" STORE_FILE_NAME ".spare", dir);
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

static bool holds_lock(const struct store *store) {
    return store->state == STORE_WRITABLE && lock_is_in_place(store->lock, store->lock_path);
}

static bool may_write(const char *path) {
    return faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0;
}

void store_detach(struct store *store) {
    /* Our log would be replayed over whatever file has taken the place of ours. */
    if (holds_lock(store) && db_has_moved(&store->db)) unlink(store->log_path);
    db_close(&store->db);
    fd_close(&store->lock);
    store->state = STORE_NONE;
}

void store_free(struct store *store) {
    if (!store) return;
    store_close_files(store);
    db_close(&store->fallback);
    free(store->bundles);
    free(store);
}

static uint64_t file_size(const char *dir, const char *name) {
    char path[PATH_CAPACITY];
    struct stat status;
    text_format(path, sizeof path, "%s/%s", dir, name);
    return stat(path, &status) == 0 ? (uint64_t)status.st_size : 0;
}

uint64_t store_size_on_disk(const char *dir) {
    return file_size(dir, STORE_FILE_NAME) + file_size(dir, STORE_FILE_NAME DB_LOG_SUFFIX);
}

static void open_writable(struct store *store) {
    /* SQLite would create the file readable by all. Its log gets the same mode as the file. */
    int fd = open(store->path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0) {
        db_set_error(&store->db, DB_FAILED, "it cannot be written");
        return;
    }
    close(fd);
    db_open(&store->db, store->path, DB_WRITE);
    store->db.max_size = store->max_size;
}

void store_replace_damaged(struct store *store) {
    error_set(&store->note, ERROR_IO, "the store was damaged (%s) and set aside as %s",
              store->db.why, store->damaged_path);
    store->damage_unreported = true;
    store->failures++;
    db_close(&store->db);
    unlink(store->log_path);
    if (rename(store->path, store->damaged_path) < 0) unlink(store->path);
    open_writable(store);
}

static bool fail_unusable(struct store *store) {
    error_set(&store->note, ERROR_IO, "cannot use %s: %s", store->path, store->db.why);
    db_close(&store->db);
    return false;
}

static bool attach_writable(struct store *store) {
    if (!may_write(store->dir))
        return fail_errno(&store->note, ERROR_IO, "cannot write %s", store->dir);
    /* The file is first read, since even opening it for writing would move its log into it. */
    if (access(store->path, F_OK) == 0) db_open(&store->db, store->path, DB_READ);
    if (store->db.error && store->db.error != DB_DAMAGED) return fail_unusable(store);
    db_close(&store->db);
    store->note.code = ERROR_NONE;
    temp_bundle_remove_stale(store->dir);
    open_writable(store);
    if (store->db.error == DB_DAMAGED) store_replace_damaged(store);
    return !store->db.error || fail_unusable(store);
}

static bool check_dir(const struct store *store, struct error *err) {
    if (!*store->dir)
        return fail(err, ERROR_IO, "there is no cache directory; set HOME or KILN_CACHE_PATH");
    if (!store->is_foreign) return true;
    return fail(err, ERROR_IO,
                "%s belongs to another user; if you trust them, name it in KILN_CACHE_PATH",
                store->dir);
}

static enum store_state attach(struct store *store) {
    if (!db_check_version(&store->note) || !check_dir(store, &store->note)) return STORE_NONE;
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

/* Each holder rewrites the lock file, so this changes when the lock changes hands. */
static int64_t taken_at_ns(const struct store *store) {
    struct stat status = {0};
    stat(store->lock_path, &status);
    return status.st_mtim.tv_sec * NS_PER_SECOND + status.st_mtim.tv_nsec;
}

/* Only the daemon that is next in line tries the lock, or a busy one would take it back as soon as
 * it has yielded. The others try now and then too, in case that daemon is frozen. */
static enum store_state attach_in_turn(struct store *store) {
    if (store->abandoned_turn_ns && store->abandoned_turn_ns == taken_at_ns(store))
        return attach(store);
    int64_t deadline_ms = clock_monotonic_ms() + TURN_WAIT_MS;
    int line = open(store->lock_path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    enum store_state state = STORE_BUSY;
    for (unsigned polls = 1;; polls++) {
        bool is_next = line < 0 || fcntl(line, F_OFD_SETLK, NEXT_IN_LINE_RANGE) == 0;
        if (is_next || polls % POLLS_PER_TRY_OUT_OF_LINE == 0) state = attach(store);
        if (state != STORE_BUSY || clock_poll_timeout(deadline_ms) == 0) break;
        clock_sleep_ms(TURN_POLL_MS);
    }
    fd_close(&line);
    store->abandoned_turn_ns = state == STORE_BUSY ? taken_at_ns(store) : 0;
    return state;
}

enum store_state store_attach(struct store *store) {
    /* People clear caches by deleting the directory, daemon or no daemon. */
    bool is_in_place = holds_lock(store) && !db_has_moved(&store->db);
    /* An open file could still be written after its owner has forbidden that. */
    if (is_in_place && may_write(store->dir) && may_write(store->path)) return STORE_WRITABLE;
    /* The cause of any other state may have passed, and a read-only file may have changed. */
    store_detach(store);
    store->is_newer = false;
    store->has_yielded = false;
    return store->state = store->takes_turns ? attach_in_turn(store) : attach(store);
}

struct db *store_target_db(struct store *store) {
    if (store->has_yielded) store_attach(store);
    if (store->state == STORE_WRITABLE) return &store->db;
    if (!store->fallback.sqlite && !store->fallback.error)
        db_open(&store->fallback, ":memory:", DB_WRITE);
    store->fallback.max_size = store->fallback_max_size;
    return &store->fallback;
}

struct db *store_db_for_writing(struct store *store) {
    if (store->has_yielded && access(store->lock_path, F_OK) < 0) return NULL;
    if (store->state == STORE_WRITABLE && !holds_lock(store)) return NULL;
    if (store->state == STORE_WRITABLE) store_attach(store);
    return store_target_db(store);
}

void store_list_own_dbs(struct store *store) {
    struct db_chain *chain = &store->chain;
    chain->count = 0;
    if (store_attach(store) >= STORE_READ_ONLY) chain->at[chain->count++] = &store->db;
    store_target_db(store); /* opens the fallback if it is needed */
    if (store->fallback.writable) chain->at[chain->count++] = &store->fallback;
}

void store_list_mounts(struct store *store) {
    mounts_refresh(&store->mounts, store->bundles, &store->keyring);
    for (size_t i = 0; i < store->mounts.count; i++)
        if (store->mounts.at[i]->db.sqlite)
            store->chain.at[store->chain.count++] = &store->mounts.at[i]->db;
}

const struct db_chain *store_db_chain(struct store *store) {
    store_list_own_dbs(store);
    store_list_mounts(store);
    return &store->chain;
}

struct store_summary store_summarize(struct store *store) {
    if (store->has_yielded) store_attach(store);
    struct store_summary summary = {store->state, .failures = store->failures, .note = store->note,
                                    .mounts = &store->mounts};
    if (store->state >= STORE_READ_ONLY) summary.bytes = store_size_on_disk(store->dir);
    bool may_touch_files = *store->dir && !store->is_newer && db_check_version(&(struct error){0});
    if (may_touch_files && access(store->damaged_path, F_OK) == 0)
        summary.damaged_path = store->damaged_path;
    return summary;
}

void store_configure(struct store *store, const struct store_options *options) {
    store->db.max_size = store->max_size = options->max_size;
    store->fallback_max_size = options->fallback_max_size;
}

void store_close_files(struct store *store) {
    store_detach(store);
    mounts_close(&store->mounts);
}
