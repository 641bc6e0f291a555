#include "cache/bundle/bundle.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "cache/db/entry_table.h"
#include "proto/limits.h"

#define TEMP_PREFIX "kiln.spool-"
#define CHUNK_SIZE MIB
#define PURPOSE "kiln bundle"

/* Entries share their texts, which count once for each, so honest bundles have high ratios too. */
#define FREE_EXPANSION GIB
#define EXPANSION_RATIO 4096

/* SQLite's header, whose numbers are big-endian. */
#define HEADER_MAGIC "SQLite format 3"
#define HEADER_SIZE 100
enum { AT_PAGE_SIZE = 16, AT_PAGE_COUNT = 28, AT_ENCODING = 56, AT_FORMAT = 60, AT_APP_ID = 68 };

static uint32_t header_field(const uint8_t *header, size_t offset) {
    uint32_t value;
    memcpy(&value, header + offset, sizeof value);
    return be32toh(value);
}

/* Sets `ret_end` to where the database ends. */
static bool check_header(int fd, uint64_t *ret_end, struct error *err) {
    struct stat status;
    if (fstat(fd, &status) < 0) return fail_errno(err, ERROR_IO, "cannot read it");
    if (!S_ISREG(status.st_mode)) return fail(err, ERROR_INVALID, "it is not a regular file");
    uint64_t size = (uint64_t)status.st_size;
    uint8_t header[HEADER_SIZE] = {0};
    if (pread(fd, header, sizeof header, 0) < 0) return fail_errno(err, ERROR_IO, "cannot read it");
    if (!size) return fail(err, ERROR_INVALID, "it is empty");
    if (memcmp(header, HEADER_MAGIC, min_u64(size, sizeof HEADER_MAGIC)) != 0)
        return fail(err, ERROR_INVALID, "it is not a bundle; `kiln export` makes them");
    if (size < HEADER_SIZE) return fail(err, ERROR_INVALID, "it is cut short, inside its header");
    if (header_field(header, AT_APP_ID) != DB_BUNDLE_ID)
        return fail(err, ERROR_INVALID,
                    "it is a database but not a bundle; `kiln export` makes them");
    if (header_field(header, AT_FORMAT) > DB_FORMAT)
        return fail(err, ERROR_INVALID,
                    "a newer Kiln wrote it; upgrade Kiln, or export it with this release");
    if (header_field(header, AT_FORMAT) < DB_OLDEST_FORMAT ||
        header_field(header, AT_PAGE_SIZE) >> 16 != DB_PAGE_SIZE ||
        header_field(header, AT_ENCODING) != SQLITE_UTF8)
        return fail(err, ERROR_INVALID, "it is damaged: its header is not one that Kiln writes");
    *ret_end = (uint64_t)header_field(header, AT_PAGE_COUNT) * DB_PAGE_SIZE;
    uint64_t whole = *ret_end + DIGEST_SIZE;
    if (size == whole || size == whole + SIGNATURE_SIZE) return true;
    return fail(err, ERROR_INVALID, "it is %s: it has %" PRIu64 " bytes, and should have %" PRIu64,
                size < whole ? "cut short" : "too long", size, whole);
}

/* Appends up to a chunk of the bytes from `*position` to `end`, and hashes them. */
static bool read_chunk(int fd, uint64_t *position, uint64_t end, struct hasher *hasher,
                       struct buffer *chunk) {
    size_t size = min_u64(end - *position, CHUNK_SIZE);
    uint8_t *out = buffer_reserve(chunk, size);
    errno = out ? EIO : ENOMEM;
    if (!out || pread(fd, out, size, (off_t)*position) != (ssize_t)size) return false;
    hasher_more(hasher, (struct slice){out, size});
    chunk->size += size;
    *position += size;
    return true;
}

/* Checks the digest and the signature that follow the database's `end`. */
static bool check_trailer(int fd, uint64_t end, const struct keyring *keyring,
                          struct provenance *ret_provenance, struct error *err) {
    struct buffer chunk = BUFFER_UP_TO(CHUNK_SIZE);
    struct hasher hasher;
    struct digest stated;
    hasher_start(&hasher);
    bool ok = pread(fd, &stated, sizeof stated, (off_t)end) == sizeof stated;
    for (uint64_t position = 0; ok && position < end; chunk.size = 0)
        ok = read_chunk(fd, &position, end, &hasher, &chunk);
    if (!ok) error_set_errno(err, ERROR_IO, "cannot read it");
    buffer_free(&chunk);
    if (!ok) return false;
    struct digest found = hasher_finish(&hasher);
    if (!digest_equals(&found, &stated))
        return fail(err, ERROR_INVALID, "it is damaged: its bytes do not match its checksum");

    uint8_t signature[SIGNATURE_SIZE];
    ssize_t size = pread(fd, signature, sizeof signature, (off_t)(end + DIGEST_SIZE));
    if (size < 0) return fail_errno(err, ERROR_IO, "cannot read it");
    return keyring_accepts(keyring, PURPOSE, digest_slice(&found),
                           (struct slice){signature, (size_t)size}, ret_provenance, err);
}

/* A row number is never 0, which means none, and must be exact as a JSON number. */
#define ROW(column) " AND typeof(" #column ") = 'integer' AND " #column " BETWEEN 1 AND 1 << 53"
#define NUMBER(column) " AND typeof(" #column ") = 'integer' AND " #column " >= 0"
#define BLOB(column, sizes) " AND typeof(" #column ") = 'blob' AND length(" #column ") " sizes
#define DIGEST(column) BLOB(column, "= 32")
#define TEXT(column, bound)                                                            \
    " AND typeof(" #column ") = 'text' AND length(CAST(" #column " AS BLOB)) < " bound \
    " AND NOT instr(CAST(" #column " AS BLOB), x'00')"
#define ANY_BUT(table, conditions) "SELECT 1 FROM " #table " WHERE NOT (1" conditions ") LIMIT 1"

/* SQLite lets any column hold any type, and sorts by type first, so a listing could go round for
 * ever. An import would pass such a row on to the store. */
static bool has_invalid_value(struct db *db) {
    /* clang-format off */
    return db_run(db, ANY_BUT(entries,
                      ROW(id) DIGEST(uid) DIGEST(key) DIGEST(checksum) NUMBER(pch) NUMBER(status)
                      TEXT(label, "?1") TEXT(program, "?1") TEXT(arch, "?1") TEXT(compiler, "?1")
                      NUMBER(size) NUMBER(compile_ms) NUMBER(created_us) NUMBER(used_us)
                      NUMBER(hits) " AND pinned IN (0, 1)" TEXT(reason, "?1") TEXT(why, "?1")
                      BLOB(nearest, "IN (0, 32)")),
                  DB_INT(sizeof((struct label *)0)->text)) ||
           db_run(db, ANY_BUT(blobs, ROW(id) DIGEST(digest) NUMBER(size) " AND size <= ?"),
                  DB_INT(LIMIT_RESULT)) ||
           db_run(db, ANY_BUT(parts, ROW(entry) NUMBER(role) ROW(blob)
                      " AND (role = ? OR NOT EXISTS"
                      " (SELECT 1 FROM blobs WHERE id = blob AND size > ?))"),
                  DB_INT(ROLE_OUTPUTS), DB_INT(LIMIT_REQUEST + 2 * DIGEST_SIZE)) ||
           db_run(db, ANY_BUT(headers, ROW(deps) ROW(blob))) ||
           db_run(db, ANY_BUT(programs, ROW(rowid) TEXT(name, "?") BLOB(definition, "<= ?")),
                  DB_INT(LIMIT_PROGRAM_NAME + 1), DB_INT(LIMIT_REQUEST)) ||
           db_run(db, "SELECT 1 FROM history UNION ALL SELECT 1 FROM gone LIMIT 1");
    /* clang-format on */
}

/* The checksum shows only that the file is as its maker left it, and the maker may mean harm. This
 * must run before any statement that names a table. */
static void check_database(struct db *db) {
    if (db->error) return;
    /* With another schema, reading a column could run any expression, and a lookup could scan. */
    enum schema_match schema = schema_check(db->sqlite, false);
    if (schema == SCHEMA_OTHER) db_set_error(db, DB_DAMAGED, "its tables are not Kiln's");
    if (schema == SCHEMA_UNKNOWN) db_set_error(db, DB_FAILED, "an I/O error, or no memory");
    db_check_integrity(db);
    if (has_invalid_value(db)) db_set_error(db, DB_DAMAGED, "a row holds what Kiln never writes");
}

bool bundle_check_expansion(struct db *db, uint64_t file_size, struct error *err) {
    uint64_t unpacked = db_count(db, "SELECT total(size) FROM blobs LEFT JOIN parts ON blob = id");
    if (unpacked <= FREE_EXPANSION + EXPANSION_RATIO * file_size) return true;
    return fail(err, ERROR_LIMIT,
                "its %s would unpack to %s; mount it with KILN_BUNDLES, or export fewer entries",
                text_of_size(file_size).text, text_of_size(unpacked).text);
}

bool bundle_open(struct db *db, const char *path, const struct keyring *keyring,
                 struct error *err) {
    if (!db_check_version(err)) return false;
    struct provenance provenance;
    uint64_t end;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0) return fail_errno(err, ERROR_IO, "cannot read it");
    bool ok = check_header(fd, &end, err) && check_trailer(fd, end, keyring, &provenance, err);
    fd_close(&fd);
    if (!ok) return false;
    db_open(db, path, DB_BUNDLE | DB_READ);
    db->provenance = provenance;
    check_database(db);
    if (!db->error) return true;
    if (db->error == DB_FAILED)
        error_set(err, ERROR_IO, "cannot read it: %s", db->why);
    else
        error_set(err, ERROR_INVALID, "it is damaged: %s", db->why);
    db_close(db);
    return false;
}

bool temp_bundle_create(struct temp_bundle *temp, const char *dir, struct error *err) {
    *temp = (struct temp_bundle){0};
    text_format(temp->path, sizeof temp->path, "%s/" TEMP_PREFIX "XXXXXX", dir);
    temp->fd = mkostemp(temp->path, O_CLOEXEC);
    if (temp->fd < 0) {
        *temp->path = '\0';
        return fail_errno(err, ERROR_STORE, "cannot make a temporary file in %s", dir);
    }
    flock(temp->fd, LOCK_EX | LOCK_NB);
    return true;
}

static void unlink_file(struct temp_bundle *temp) {
    if (*temp->path) unlink(temp->path);
    *temp->path = '\0';
}

void temp_bundle_close(struct temp_bundle *temp) {
    unlink_file(temp);
    db_close(&temp->db);
    fd_close(&temp->fd);
}

bool temp_bundle_is_ok(const struct temp_bundle *temp, struct error *err) {
    if (!temp->db.error) return true;
    return fail(err, ERROR_STORE, "cannot make the bundle: %s", temp->db.why);
}

bool temp_bundle_open_new(struct temp_bundle *temp, struct error *err) {
    if (!db_check_version(err)) return false;
    db_open(&temp->db, temp->path, DB_BUNDLE | DB_WRITE);
    unlink_file(temp);
    db_begin(&temp->db);
    return temp_bundle_is_ok(temp, err);
}

bool temp_bundle_read(struct temp_bundle *temp, struct buffer *chunk, struct error *err) {
    if (temp->db.sqlite) {
        db_commit(&temp->db);
        temp->size = db_size(&temp->db);
        if (!temp_bundle_is_ok(temp, err)) return false;
        db_close(&temp->db);
        hasher_start(&temp->hasher);
    }
    if (temp->position == temp->size) return true;
    if (!read_chunk(temp->fd, &temp->position, temp->size, &temp->hasher, chunk))
        return fail_errno(err, ERROR_STORE, "cannot read the bundle back");
    if (temp->position < temp->size) return true;
    struct digest digest = hasher_finish(&temp->hasher);
    buffer_append(chunk, &digest, sizeof digest);
    keyring_sign(temp->keyring, PURPOSE, digest_slice(&digest), chunk);
    return true;
}

uint64_t temp_bundle_total_size(const struct temp_bundle *temp) {
    return temp->size + DIGEST_SIZE +
           (temp->keyring && temp->keyring->can_sign ? SIGNATURE_SIZE : 0);
}

bool temp_bundle_write(struct temp_bundle *temp, struct slice chunk, struct error *err) {
    temp->position += chunk.size;
    if (fd_write_all(temp->fd, chunk)) return true;
    return fail_errno(err, ERROR_STORE, "cannot write %s", temp->path);
}

bool temp_bundle_open_written(struct temp_bundle *temp, struct error *err) {
    bool ok = bundle_open(&temp->db, temp->path, temp->keyring, err) &&
              bundle_check_expansion(&temp->db, temp->position, err);
    unlink_file(temp);
    return ok;
}

/* A file that is in use is locked, since a transfer lasts for many of a daemon's turns. */
static void remove_unless_locked(int dir, const char *name) {
    int fd = openat(dir, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) == 0) unlinkat(dir, name, 0);
    fd_close(&fd);
}

void temp_bundle_remove_stale(const char *dir) {
    DIR *listing = opendir(dir);
    if (!listing) return;
    for (const struct dirent *file; (file = readdir(listing));)
        if (text_after(file->d_name, TEMP_PREFIX))
            remove_unless_locked(dirfd(listing), file->d_name);
    closedir(listing);
}
