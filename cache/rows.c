#include "cache/rows.h"

#include <string.h>

#include "base/clock.h"
#include "base/fs.h"
#include "cache/blobs.h"
#include "proto/limits.h"
#include "proto/options.h"

/* Stored, so append only. Source and headers stand apart from the request because all the
 * instantiations of a program share them. */
enum role { ROLE_OUTPUTS, ROLE_DEPS, ROLE_REQUEST, ROLE_SOURCE, ROLE_HEADERS };

static struct digest checksum_of(const struct digest *id, const struct digest *outputs) {
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_bytes(&hasher, digest_slice(id));
    hasher_bytes(&hasher, digest_slice(outputs));
    return hasher_finish(&hasher);
}

/* "binop.kernel<int, float>" for the program "src/binop.cu". */
static void append_label(struct buffer *label, const struct compile_request *request) {
    const char *name = request->name + path_folder_length(request->name);
    const char *extension = strrchr(name, '.');
    buffer_append(label, name, extension ? (size_t)(extension - name) : strlen(name));
    struct text_list expressions = request->expressions;
    for (const char *expression, *joint = "."; (expression = list_next(&expressions));
         joint = ";") {
        buffer_append(label, joint, 1);
        buffer_append_string(label, expression);
    }
}

static int64_t insert_row(struct db *db, const struct entry *entry,
                          const struct compile_request *request, const struct digest *outputs) {
    struct digest checksum = checksum_of(&entry->id, outputs);
    struct outputs decoded;
    outputs_decode(block_slice(entry->outputs), &decoded);
    struct nvrtc_option arch = {.value = ""};
    options_find(request->options, OPTION_ARCH, &arch);
    struct buffer label = BUFFER_UP_TO(LIMIT_REQUEST);
    append_label(&label, request);
    const char *label_text = buffer_string(&label);
    int64_t row = db_run(
        db,
        "INSERT INTO entries (uid, key, checksum, pch, status, label, arch, compiler, compile_ms,"
        " created_us, used_us, hits) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?10, ?10, 0) RETURNING id",
        DB_VALUES(DB_DIGEST(&entry->id), DB_DIGEST(&entry->key), DB_DIGEST(&checksum),
                  DB_INT(entry->pch_flags), DB_INT(decoded.status), DB_STRING(label_text),
                  DB_STRING(arch.value), DB_STRING(request->compiler.version),
                  DB_INT(entry->compile_ms), DB_INT(clock_wall_ns() / 1000)));
    buffer_free(&label);
    return row;
}

static void link_part(struct db *db, int64_t row, enum role role, int64_t blob) {
    db_run(db, "INSERT INTO parts (entry, role, blob) VALUES (?, ?, ?)",
           DB_VALUES(DB_INT(row), DB_INT(role), DB_INT(blob)));
}

static void put_part(struct db *db, int64_t row, enum role role, struct slice content) {
    link_part(db, row, role, blob_put(db, content, &(struct digest){0}));
}

static void put_request(struct db *db, int64_t row, const struct compile_request *request) {
    struct compile_request rest = *request;
    rest.source = "";
    rest.inputs = (struct slice){0};
    rest.headers = (struct text_list){0};
    struct buffer encoded = BUFFER_UP_TO(LIMIT_REQUEST);
    request_encode(&encoded, &rest);
    if (encoded.fault) db_set_fault(db, DB_FAILED, "out of memory");
    put_part(db, row, ROLE_REQUEST, buffer_slice(&encoded));
    put_part(db, row, ROLE_SOURCE,
             request->flags & REQUEST_LINK ? request->inputs : slice_of_text(request->source));
    put_part(db, row, ROLE_HEADERS, request->headers.items);
    buffer_free(&encoded);
}

/* Content that is stored already is not hashed again. */
static int64_t put_known(struct db *db, const struct digest *digest, struct slice content) {
    int64_t blob = blob_find(db, digest);
    return blob ? blob : blob_put(db, content, &(struct digest){0});
}

/* Headers hang on the dependency set, so that entries with equal sets share even the links. */
static void put_deps(struct db *db, int64_t row, const struct entry *entry,
                     struct file_answers files) {
    int64_t set = put_known(db, &entry->deps->digest, block_slice(entry->deps->encoded));
    link_part(db, row, ROLE_DEPS, set);
    if (db_run(db, "SELECT 1 FROM headers WHERE deps = ? LIMIT 1", DB_VALUES(DB_INT(set)))) return;
    for (uint32_t i = 0; i < entry->deps->set.count; i++) {
        const struct dep *dep = &entry->deps->set.deps[i];
        struct file_answer file;
        if (dep->kind != DEP_CONTENT || !file_answers_next(&files, &file)) continue;
        int64_t blob = put_known(db, &dep->digest, file.content);
        db_run(db, "INSERT OR IGNORE INTO headers (deps, blob) VALUES (?, ?)",
               DB_VALUES(DB_INT(set), DB_INT(blob)));
    }
}

int64_t rows_insert(struct db *db, const struct entry *entry, const struct entry_origin *origin) {
    db_run(db, "DELETE FROM entries WHERE uid = ?", DB_VALUES(DB_DIGEST(&entry->id)));
    struct digest outputs;
    int64_t blob = blob_put(db, block_slice(entry->outputs), &outputs);
    int64_t row = insert_row(db, entry, origin->request, &outputs);
    link_part(db, row, ROLE_OUTPUTS, blob);
    put_deps(db, row, entry, origin->files);
    put_request(db, row, origin->request);
    return row;
}

/* A damaged blob takes all its users with it, or the next insert would find it and share it. */
static struct block *load_part(struct db *db, int64_t row, enum role role, bool may_delete,
                               struct digest *ret_digest) {
    int64_t blob = db_run(db, "SELECT blob FROM parts WHERE entry = ? AND role = ?",
                          DB_VALUES(DB_INT(row), DB_INT(role)));
    struct block *content = blob_get(db, blob, ret_digest);
    if (!content && may_delete)
        db_run(db, "DELETE FROM entries WHERE id IN (SELECT entry FROM parts WHERE blob = ?)",
               DB_VALUES(DB_INT(blob)));
    return content;
}

struct found_row {
    int64_t row;
    struct digest checksum;
    uint32_t pch_flags, compile_ms;
};

static struct entry *load_entry(struct db *db, const struct digest *key,
                                const struct found_row *found, bool may_delete) {
    struct digest digest = {0};
    struct block *deps = load_part(db, found->row, ROLE_DEPS, may_delete, &digest);
    struct block *outputs = load_part(db, found->row, ROLE_OUTPUTS, may_delete, &digest);
    struct entry *entry = entry_new(key, found->pch_flags, found->compile_ms, deps, outputs);
    if (entry) {
        struct digest checksum = checksum_of(&entry->id, &digest);
        if (digest_equals(&checksum, &found->checksum)) return entry;
    }
    entry_drop(entry);
    if (may_delete) db_run(db, "DELETE FROM entries WHERE id = ?", DB_VALUES(DB_INT(found->row)));
    return NULL;
}

size_t rows_load(struct db *db, const struct digest *key, struct slice skipped_ids, bool may_delete,
                 struct entry_list *ret_entries) {
    struct found_row found[ENTRIES_PER_KEY];
    size_t count = 0, damaged = 0;
    sqlite3_stmt *query = db_query(db,
                                   "SELECT id, uid, checksum, pch, compile_ms FROM entries"
                                   " WHERE key = ? ORDER BY used_us DESC",
                                   DB_VALUES(DB_DIGEST(key)));
    while (db_next(db, query)) {
        struct digest id = digest_from(db_column(query, 1));
        if (count == ENTRIES_PER_KEY || ids_contain(skipped_ids, &id)) continue;
        found[count++] = (struct found_row){
            sqlite3_column_int64(query, 0), digest_from(db_column(query, 2)),
            (uint32_t)sqlite3_column_int(query, 3), (uint32_t)sqlite3_column_int(query, 4)};
    }
    for (size_t i = 0; i < count; i++) {
        struct entry *entry = load_entry(db, key, &found[i], may_delete);
        if (entry)
            ret_entries->entries[ret_entries->count++] = entry;
        else if (db->fault != DB_FAILED)
            damaged++;
    }
    return damaged;
}

static bool collect_ids(struct db *db, sqlite3_stmt *deletion, struct buffer *ids) {
    bool any = false;
    for (; db_next(db, deletion); any = true) {
        struct digest id = digest_from(db_column(deletion, 0));
        buffer_append(ids, &id, sizeof id);
    }
    return any;
}

bool rows_delete_oldest(struct db *db, int64_t spared_row, struct buffer *deleted_ids) {
    static const char sql[] = "DELETE FROM entries WHERE id = (SELECT id FROM entries"
                              " WHERE id != ? ORDER BY used_us LIMIT 1) RETURNING uid";
    return collect_ids(db, db_query(db, sql, DB_VALUES(DB_INT(spared_row))), deleted_ids);
}

void rows_delete_surplus(struct db *db, const struct digest *key, struct buffer *deleted_ids) {
    static const char sql[] =
        "DELETE FROM entries WHERE id IN (SELECT id FROM entries"
        " WHERE key = ? ORDER BY used_us DESC LIMIT -1 OFFSET ?) RETURNING uid";
    collect_ids(db, db_query(db, sql, DB_VALUES(DB_DIGEST(key), DB_INT(ENTRIES_PER_KEY))),
                deleted_ids);
}

void rows_note_use(struct db *db, const struct entry_use *use) {
    db_run(db, "UPDATE entries SET used_us = ?, hits = hits + ? WHERE uid = ?",
           DB_VALUES(DB_INT(use->when_us), DB_INT(use->hits), DB_DIGEST(&use->id)));
}
