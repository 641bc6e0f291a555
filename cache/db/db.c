#include "cache/db/db.h"

#include <assert.h>
#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "cache/label.h"

/* Exclusive locking keeps the log's index in the heap, where a network file system cannot break
 * it. NORMAL syncs only at checkpoints: a power cut can lose recent entries, not harm the rest. */
static const char store_setup[] = "PRAGMA journal_mode = WAL;"
                                  "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = FAST;"
                                  "PRAGMA journal_size_limit = 4194304;";

/* A bundle needs no durability, since an unfinished one is thrown away. */
static const char bundle_setup[] = "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF;";

void db_set_error(struct db *db, enum db_error error, const char *why) {
    if (db->error) return;
    db->error = error;
    text_format(db->why, sizeof db->why, "%s", why);
}

void db_set_full(struct db *db) {
    db->is_full |= !db->error;
    db_set_error(db, DB_FAILED, "the disk is full");
}

/* SQLite reports an exceeded quota as an ordinary I/O error, and keeps no errno for a commit. */
static bool is_disk_full(int code) {
    return code == SQLITE_FULL || (code == SQLITE_IOERR && (errno == EDQUOT || errno == EFBIG));
}

/* A statement that SQLite rejects shows damage in two cases. Kiln looks for a key before it adds
 * one, so a duplicate means that the rows or indexes of the file contradict each other. Or the
 * schema is not the one that the statement was written for. Otherwise the mistake is Kiln's. */
static void fail_statement(struct db *db) {
    char message[sizeof db->why], why[sizeof db->why];
    text_format(message, sizeof message, "%s", sqlite3_errmsg(db->sqlite));
    int code = sqlite3_extended_errcode(db->sqlite);
    bool is_damaged = code == SQLITE_CONSTRAINT_UNIQUE || code == SQLITE_CONSTRAINT_PRIMARYKEY;
    if (!is_damaged && !db->is_being_created)
        is_damaged = schema_check(db->sqlite, db->has_signers) == SCHEMA_OTHER;
    text_format(why, sizeof why, "SQLite %s rejected a statement of Kiln's: %s",
                sqlite3_libversion(), message);
    db_set_error(db, is_damaged ? DB_DAMAGED : DB_FAILED, is_damaged ? message : why);
}

static bool succeeded(struct db *db, int code) {
    if (is_disk_full(code & 0xff)) db_set_full(db);
    switch (code & 0xff) {
    case SQLITE_OK:
    case SQLITE_ROW:
    case SQLITE_DONE: return true;
    case SQLITE_ERROR:
    case SQLITE_CONSTRAINT:
    case SQLITE_MISMATCH: fail_statement(db); return false;
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB: db_set_error(db, DB_DAMAGED, sqlite3_errmsg(db->sqlite)); return false;
    default: db_set_error(db, DB_FAILED, sqlite3_errstr(code)); return false;
    }
}

static void execute(struct db *db, const char *script) {
    if (!db->error) succeeded(db, sqlite3_exec(db->sqlite, script, NULL, NULL, NULL));
}

/* In a directory that it cannot write, SQLite can neither make a log nor lock one. If a daemon was
 * killed and left its log, that is read without locks; else the file is all there is. */
static void open_read_only(struct db *db, const char *path, bool is_bundle) {
    char log_path[PATH_MAX + 64];
    text_format(log_path, sizeof log_path, "%s" DB_LOG_SUFFIX, path);
    bool has_log = !is_bundle && access(log_path, R_OK) == 0;
    struct buffer uri = BUFFER_UP_TO(16 * KIB);
    buffer_append_string(&uri, "file:");
    for (; *path; path++) {
        char escape[4] = "%";
        text_hex(escape + 1, (struct slice){(const uint8_t *)path, 1});
        buffer_append(&uri, escape, 3);
    }
    buffer_append_string(&uri, has_log ? "?vfs=unix-none" : "?immutable=1");
    if (uri.error)
        db_set_error(db, DB_FAILED, "out of memory");
    else if (succeeded(db, sqlite3_open_v2(buffer_string(&uri), &db->sqlite,
                                           SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, NULL)))
        sqlite3_db_config(db->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    buffer_free(&uri);
}

static struct slice argument_bytes(sqlite3_value *value) {
    const uint8_t *at = sqlite3_value_blob(value);
    return (struct slice){at, at ? (size_t)sqlite3_value_bytes(value) : 0};
}

static void sql_picks(sqlite3_context *context, int count, sqlite3_value **values) {
    (void)count;
    struct reader words = reader_of(argument_bytes(values[0]));
    struct digest id = digest_from(argument_bytes(values[1]));
    const char *program = (const char *)sqlite3_value_text(values[2]);
    const char *label = (const char *)sqlite3_value_text(values[3]);
    bool picked = !words.left;
    while (!picked && words.left && !words.bad && program && label) {
        const char *word = reader_text(&words);
        picked = id_matches(&id, word) || label_matches(label, program, word);
    }
    sqlite3_result_int(context, picked);
}

/* A bundle comes from elsewhere, so nothing in its schema may run. */
static void prepare_connection(struct db *db) {
    if (db->error) return;
    sqlite3_db_config(db->sqlite, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_db_config(db->sqlite, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    succeeded(db, sqlite3_create_function(db->sqlite, "picks", 4, SQLITE_UTF8 | SQLITE_DIRECTONLY,
                                          NULL, sql_picks, NULL, NULL));
    execute(db, "PRAGMA locking_mode = EXCLUSIVE; PRAGMA temp_store = MEMORY;"
                "PRAGMA cell_size_check = ON;");
}

bool db_check_version(struct error *err) {
    if (sqlite3_libversion_number() >= DB_OLDEST_SQLITE_NUMBER) return true;
    return fail(err, ERROR_STORE,
                "SQLite %s is too old for stores and bundles; install %s or later",
                sqlite3_libversion(), DB_OLDEST_SQLITE);
}

const char *db_sqlite_version(void) {
    return sqlite3_libversion();
}

/* Uses one transaction, so that a failure leaves the file as it was. */
static void create_or_upgrade(struct db *db, bool is_empty) {
    execute(db, "BEGIN");
    if (is_empty) execute(db, schema_script);
    if (!db->is_bundle) execute(db, schema_signers_script);
    execute(db, db->is_bundle ? "PRAGMA application_id = " STRINGIFY(DB_BUNDLE_ID)
                              : "PRAGMA application_id = " STRINGIFY(DB_STORE_ID));
    execute(db, "PRAGMA user_version = " STRINGIFY(DB_FORMAT) "; COMMIT;");
    db->has_signers = !db->is_bundle;
}

void db_open(struct db *db, const char *path, unsigned mode) {
    bool is_bundle = mode & DB_BUNDLE;
    *db = (struct db){.writable = mode & DB_WRITE, .max_size = UINT64_MAX, .is_bundle = is_bundle};
    if (db->writable)
        succeeded(db, sqlite3_open(path, &db->sqlite));
    else
        open_read_only(db, path, is_bundle);
    prepare_connection(db);
    if (mode & DB_UNCHECKED) {
        db->has_signers =
            db_run(db, "SELECT 1 FROM pragma_table_info('entries') WHERE name = 'signer'");
        return;
    }

    bool ours = db_run(db, "PRAGMA application_id") == (is_bundle ? DB_BUNDLE_ID : DB_STORE_ID);
    int64_t format = db_run(db, "PRAGMA user_version");
    if (ours && format > DB_FORMAT) db_set_error(db, DB_NEWER, "a newer Kiln wrote it");
    bool empty = format == 0 && db_run(db, "SELECT count(*) FROM sqlite_master") == 0;
    bool is_usable = empty ? db->writable : ours && format >= DB_OLDEST_FORMAT;
    if (!is_usable) db_set_error(db, DB_DAMAGED, "it is not a Kiln store");
    db->has_signers = !is_bundle && format >= DB_FORMAT_WITH_SIGNERS;
    if (!db->writable) return;

    db->is_being_created = empty;
    execute(db, "PRAGMA page_size = " STRINGIFY(DB_PAGE_SIZE));
    /* Setting auto_vacuum writes, so an existing store on a full disk must do without it. */
    if (empty && !is_bundle) execute(db, "PRAGMA auto_vacuum = INCREMENTAL");
    execute(db, is_bundle ? bundle_setup : store_setup);
    if (format < DB_FORMAT) create_or_upgrade(db, empty);
    db->is_being_created = false;
}

void db_close(struct db *db) {
    for (size_t i = 0; i < COUNT_OF(db->prepared); i++) sqlite3_finalize(db->prepared[i].statement);
    sqlite3_close(db->sqlite);
    *db = (struct db){0};
}

bool db_has_moved(struct db *db) {
    int moved = 0;
    sqlite3_file_control(db->sqlite, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    return moved;
}

void db_check_integrity(struct db *db) {
    sqlite3_stmt *query = db_query(db, "PRAGMA integrity_check(1)");
    /* SQLite reports a page that it had no memory for as a damaged page. */
    for (errno = 0; db_next(db, query);)
        if (!text_equals(db_column_text(query, 0), "ok"))
            db_set_error(db, errno == ENOMEM ? DB_FAILED : DB_DAMAGED, db_column_text(query, 0));
}

bool db_in_transaction(const struct db *db) {
    return db->sqlite && !sqlite3_get_autocommit(db->sqlite);
}

void db_recover(struct db *db) {
    if (!db->error || !db->sqlite) return;
    for (size_t i = 0; i < COUNT_OF(db->prepared); i++) sqlite3_reset(db->prepared[i].statement);
    if (db_in_transaction(db)) sqlite3_exec(db->sqlite, "ROLLBACK", NULL, NULL, NULL);
    if (db_in_transaction(db)) return;
    db->error = DB_OK;
    db->is_full = false;
}

/* The pragma takes effect when it is prepared, so it cannot be a cached statement. */
void db_allow_spills(struct db *db, bool allowed) {
    const char *sql = allowed ? "PRAGMA cache_spill = ON" : "PRAGMA cache_spill = OFF";
    sqlite3_exec(db->sqlite, sql, NULL, NULL, NULL);
}

void db_begin(struct db *db) {
    db_run(db, "BEGIN");
}

void db_commit(struct db *db) {
    db_run(db, "COMMIT");
}

void db_rollback(struct db *db) {
    db_run(db, "ROLLBACK");
}

void db_empty_log(struct db *db) {
    db_run(db, "PRAGMA wal_checkpoint(TRUNCATE)");
}

void db_shrink(struct db *db) {
    db_run(db, "PRAGMA incremental_vacuum");
    db_empty_log(db);
}

uint64_t db_size(struct db *db) {
    return db_count(db, "PRAGMA page_count") * DB_PAGE_SIZE;
}

uint64_t db_size_in_use(struct db *db) {
    uint64_t size = db_size(db);
    return size - db_count(db, "PRAGMA freelist_count") * DB_PAGE_SIZE;
}

void db_preallocate(struct db *db) {
    sqlite3_int64 size = (sqlite3_int64)db_size(db);
    if (db->error) return;
    /* Without a chunk size, SQLite ignores the hint. */
    sqlite3_file_control(db->sqlite, "main", SQLITE_FCNTL_CHUNK_SIZE, &(int){DB_PAGE_SIZE});
    if (sqlite3_file_control(db->sqlite, "main", SQLITE_FCNTL_SIZE_HINT, &size) != SQLITE_OK)
        db_set_full(db);
}

static int bind(sqlite3_stmt *statement, int index, const struct db_value *value) {
    /* A NULL pointer would bind SQL's NULL. */
    const void *at = value->bytes.at ? (const void *)value->bytes.at : "";
    if (value->type == DB_INTEGER) return sqlite3_bind_int64(statement, index, value->integer);
    if (value->type == DB_BLOB)
        return sqlite3_bind_blob64(statement, index, at, value->bytes.size, SQLITE_STATIC);
    return sqlite3_bind_text64(statement, index, at, value->bytes.size, SQLITE_STATIC, SQLITE_UTF8);
}

sqlite3_stmt *db_query_values(struct db *db, const char *sql, const struct db_value *values) {
    if (db->error) return NULL;
    size_t slot = 0;
    while (db->prepared[slot].sql && db->prepared[slot].sql != sql) {
        slot++;
        assert(slot < COUNT_OF(db->prepared));
    }
    sqlite3_stmt **statement = &db->prepared[slot].statement;
    if (!*statement && !succeeded(db, sqlite3_prepare_v2(db->sqlite, sql, -1, statement, NULL)))
        return NULL;
    db->prepared[slot].sql = sql;
    for (int i = 0; values[i].type != DB_END; i++)
        succeeded(db, bind(*statement, i + 1, &values[i]));
    return *statement;
}

bool db_next(struct db *db, sqlite3_stmt *query) {
    int code = db->error ? SQLITE_DONE : sqlite3_step(query);
    if (code == SQLITE_ROW) return true;
    succeeded(db, code);
    sqlite3_reset(query);
    return false;
}

/* A column that could not be allocated must not pass for an empty one, which would be damage. */
static const void *check_column(sqlite3_stmt *query, const void *column) {
    if (!column && sqlite3_errcode(sqlite3_db_handle(query)) == SQLITE_NOMEM)
        abort_for_lack_of("memory");
    return column;
}

struct slice db_column(sqlite3_stmt *query, int column) {
    const uint8_t *at = check_column(query, sqlite3_column_blob(query, column));
    return (struct slice){at, at ? (size_t)sqlite3_column_bytes(query, column) : 0};
}

const char *db_column_text(sqlite3_stmt *query, int column) {
    const char *text = check_column(query, sqlite3_column_text(query, column));
    return text ? text : "";
}

int64_t db_run_values(struct db *db, const char *sql, const struct db_value *values) {
    sqlite3_stmt *query = db_query_values(db, sql, values);
    if (!db_next(db, query)) return 0;
    int64_t first = sqlite3_column_int64(query, 0);
    while (db_next(db, query)) continue;
    return first;
}

int64_t db_insert_values(struct db *db, const char *sql, const struct db_value *values) {
    db_run_values(db, sql, values);
    return db->error ? 0 : sqlite3_last_insert_rowid(db->sqlite);
}

struct provenance db_read_signer(struct db *db, sqlite3_stmt *query) {
    struct provenance provenance = {.kind = PROVENANCE_UNSIGNED};
    if (!db_next(db, query)) return provenance;
    if (sqlite3_column_type(query, 0) == SQLITE_NULL) provenance.kind = PROVENANCE_LOCAL;
    struct slice signer = db_column(query, 0);
    if (signer.size == sizeof provenance.signer) {
        provenance.kind = PROVENANCE_SIGNED;
        memcpy(provenance.signer, signer.at, signer.size);
    }
    sqlite3_reset(query);
    return provenance;
}

struct db_value db_signer_value(const struct provenance *provenance) {
    if (provenance->kind == PROVENANCE_LOCAL) return DB_INT(0);
    struct slice signer = {provenance->signer, sizeof provenance->signer};
    if (provenance->kind == PROVENANCE_UNSIGNED) signer.size = 0;
    return DB_BYTES(signer);
}
