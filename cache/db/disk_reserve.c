#include "cache/db/disk_reserve.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/fs.h"
#include "cache/db/eviction.h"

#define SPARE_SIZE (256 * KIB)

/* Under a smaller cap, the spare file would be a share of it that shows. */
#define LEAST_CAP_WITH_SPARE (16 * MIB)

/* What a commit adds to the log beside its new pages: a page or two of each table and index. */
#define LOG_OVERHEAD (128 * KIB)

/* Of entries and pages. A step that the log has no room for is tried again, smaller. */
#define LARGEST_STEP 64

static uint64_t size_of_pages(struct db *db) {
    return (uint64_t)db_run(db, "PRAGMA page_count", NULL) * DB_PAGE_SIZE;
}

void disk_reserve_claim(struct db *db) {
    sqlite3_int64 size = (sqlite3_int64)size_of_pages(db);
    if (db->error) return;
    /* Without a chunk size, the hint is ignored. */
    sqlite3_file_control(db->sqlite, "main", SQLITE_FCNTL_CHUNK_SIZE, &(int){DB_PAGE_SIZE});
    if (sqlite3_file_control(db->sqlite, "main", SQLITE_FCNTL_SIZE_HINT, &size) != SQLITE_OK)
        db_set_full(db);
}

bool disk_reserve_hold_spare(const struct db *db, const char *path) {
    if (db->max_size < LEAST_CAP_WITH_SPARE) return true;
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int cause = fd < 0 ? errno : posix_fallocate(fd, 0, SPARE_SIZE);
    if (fd >= 0 && cause) unlink(path);
    fd_close(&fd);
    return cause != ENOSPC && cause != EDQUOT;
}

bool disk_reserve_is_low(const char *dir) {
    struct statvfs disk;
    return statvfs(dir, &disk) == 0 && (uint64_t)disk.f_bavail * disk.f_frsize < SPARE_SIZE;
}

static bool can_shrink_to(struct db *db, uint64_t goal) {
    db_begin(db);
    while (db_size_in_use(db) > goal && evict_oldest(db, EVICT_ANY_ROW, NULL, NULL)) continue;
    bool can = db_size_in_use(db) <= goal;
    db_rollback(db);
    return can && !db->error;
}

/* Returns whether it found anything to do. */
static bool shrink_some(struct db *db, uint64_t goal, int step, struct buffer *ids) {
    size_t ids_before = ids->size;
    int evicted = 0, freed = 0;
    db_begin(db);
    while (evicted < step && db_size_in_use(db) > goal &&
           evict_oldest(db, EVICT_ANY_ROW, "the disk was full", ids))
        evicted++;
    sqlite3_stmt *vacuum = db_query(db, "PRAGMA incremental_vacuum", NULL);
    while (freed < step && db_next(db, vacuum)) freed++;
    sqlite3_reset(vacuum);
    db_commit(db);
    if (db->error) ids->size = ids_before;
    db_empty_log(db);
    return evicted || freed;
}

bool disk_reserve_make_space(struct db *db, uint64_t size, struct buffer *ids) {
    /* The write is in both the log and the file for a while. */
    uint64_t needed = 2 * size + LOG_OVERHEAD, had = size_of_pages(db);
    if (needed >= had || !can_shrink_to(db, had - needed)) return false;
    uint64_t goal = had - needed;
    for (int step = LARGEST_STEP; step && size_of_pages(db) > goal;) {
        if (!shrink_some(db, goal, step, ids)) return false;
        if (!db->is_full) continue;
        db_recover(db);
        db_empty_log(db);
        step /= 4;
    }
    return size_of_pages(db) <= goal && !db->error;
}
