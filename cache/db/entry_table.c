#include "cache/db/entry_table.h"

#include <limits.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "cache/db/blobs.h"
#include "cache/db/history.h"
#include "proto/limits.h"
#include "proto/tools/tool.h"

static int64_t insert_row(struct db *db, const struct entry *entry,
                          const struct entry_origin *origin, const struct digest *outputs,
                          bool pinned) {
    struct digest checksum = digest_of_pair(digest_slice(&entry->id), digest_slice(outputs));
    struct outputs decoded;
    outputs_decode(block_slice(entry->outputs), &decoded);
    const struct label *label = &origin->label;
    int64_t now_us = clock_wall_us();
    return db_insert(db,
                     "INSERT INTO entries (" ENTRY_COLUMNS ")"
                     " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0, ?, '', '', x'')",
                     DB_DIGEST(&entry->id), DB_DIGEST(&entry->key), DB_DIGEST(&checksum),
                     DB_INT(entry->pch_flags), DB_INT(decoded.status), DB_STRING(label->text),
                     DB_STRING(label->program), DB_STRING(label->arch),
                     DB_STRING(origin->request->compiler.version), DB_INT(entry->outputs->size),
                     DB_INT(entry->compile_ms), DB_INT(now_us), DB_INT(now_us), DB_INT(pinned));
}

void entry_table_set_reason(struct db *db, int64_t row, const struct entry_origin *origin) {
    db_run(db, "UPDATE entries SET reason = ?, why = ?, nearest = ? WHERE id = ?",
           DB_STRING(reason_name(origin->why.reason)), DB_STRING(origin->why.text),
           DB_DIGEST(&origin->nearest), DB_INT(row));
}

void entry_table_add_part(struct db *db, int64_t row, enum role role, int64_t blob) {
    db_run(db, "INSERT INTO parts (entry, role, blob) VALUES (?, ?, ?)", DB_INT(row), DB_INT(role),
           DB_INT(blob));
}

void entry_table_add_header(struct db *db, int64_t deps_blob, int64_t blob) {
    db_run(db, "INSERT OR IGNORE INTO headers (deps, blob) VALUES (?, ?)", DB_INT(deps_blob),
           DB_INT(blob));
}

bool entry_table_has_headers(struct db *db, int64_t deps_blob) {
    return db_run(db, "SELECT 1 FROM headers WHERE deps = ? LIMIT 1", DB_INT(deps_blob));
}

static struct digest put_part(struct db *db, int64_t row, enum role role, struct slice content) {
    struct digest digest;
    entry_table_add_part(db, row, role, blob_put(db, content, &digest));
    return digest;
}

static struct digest put_headers(struct db *db, int64_t row, const struct entry_origin *origin) {
    struct slice headers = origin->request->headers.items;
    if (!origin->packed_headers) return put_part(db, row, ROLE_HEADERS, headers);
    entry_table_add_part(db, row, ROLE_HEADERS,
                         blob_put_packed(db, headers, origin->packed_headers));
    return origin->packed_headers->digest;
}

/* The request is stored with the digests of its source and headers, so that it can be compared
 * with another even where those texts are left out. */
static void put_request(struct db *db, int64_t row, const struct entry_origin *origin,
                        bool with_texts) {
    const struct compile_request *request = origin->request;
    struct slice source =
        tool_of(request)->takes_source ? slice_of_text(request->source) : request->inputs;
    struct digest digests[2];
    digests[0] = with_texts ? put_part(db, row, ROLE_SOURCE, source) : digest_of(source);
    digests[1] = with_texts ? put_headers(db, row, origin) : digest_of(request->headers.items);
    struct compile_request rest = *request;
    rest.source = "";
    rest.inputs = (struct slice){0};
    rest.headers = (struct text_list){0};
    struct buffer encoded = BUFFER_UP_TO(LIMIT_RESULT);
    buffer_append(&encoded, digests, sizeof digests);
    request_encode(&encoded, &rest);
    if (encoded.error) db_set_error(db, DB_FAILED, "out of memory");
    put_part(db, row, ROLE_REQUEST, buffer_slice(&encoded));
    buffer_free(&encoded);
}

/* Content that is stored already is not hashed again. */
static int64_t put_known(struct db *db, const struct digest *digest, struct slice content) {
    int64_t blob = blob_find(db, digest);
    struct digest found = *digest;
    if (!blob) blob = blob_put(db, content, &found);
    if (!digest_equals(&found, digest))
        db_set_error(db, DB_FAILED, "a header is not the one that was read");
    return blob;
}

/* Returns whether the headers are all there. */
static bool put_deps(struct db *db, int64_t row, const struct entry *entry,
                     struct file_answers files) {
    int64_t set = put_known(db, &entry->deps->digest, block_slice(entry->deps->encoded));
    entry_table_add_part(db, row, ROLE_DEPS, set);
    if (entry_table_has_headers(db, set)) return true;
    for (uint32_t i = 0; i < entry->deps->set.count; i++) {
        const struct dep *dep = &entry->deps->set.deps[i];
        struct file_answer file;
        if (dep->kind != DEP_CONTENT) continue;
        if (!file_answers_next(&files, &file)) return false;
        entry_table_add_header(db, set, put_known(db, &dep->digest, file.content));
    }
    return true;
}

int64_t entry_table_insert(struct db *db, const struct entry *entry,
                           const struct entry_origin *origin) {
    /* An old entry with this id is deleted last, so that the blobs that both use are kept. */
    struct db_value id = DB_DIGEST(&entry->id);
    bool pinned = db_run(db, "SELECT pinned FROM entries WHERE uid = ?", id);
    db_run(db, "UPDATE entries SET uid = x'' WHERE uid = ?", id);
    struct digest outputs;
    int64_t blob = blob_put(db, block_slice(entry->outputs), &outputs);
    int64_t row = insert_row(db, entry, origin, &outputs, pinned);
    signer_set_entry(db, row, &entry->provenance);
    entry_table_add_part(db, row, ROLE_OUTPUTS, blob);
    /* Each of a link's unfinished forms would repeat the inputs of those before it. */
    bool has_headers = put_deps(db, row, entry, origin->files);
    put_request(db, row, origin, has_headers && !link_is_unfinished(origin->request->inputs));
    db_run(db, "DELETE FROM entries WHERE uid = x''");
    return row;
}

uint64_t entry_table_count(struct db *db) {
    return db_count(db, "SELECT count(*) FROM entries");
}

uint64_t entry_table_count_pinned(struct db *db) {
    return db_count(db, "SELECT count(*) FROM entries WHERE pinned = 1");
}

bool entry_table_has_key_since(struct db *db, const struct digest *key, int64_t since_us) {
    return db_run(db, "SELECT 1 FROM entries WHERE key = ? AND created_us >= ? LIMIT 1",
                  DB_DIGEST(key), DB_INT(since_us));
}

int64_t entry_table_next(struct db *db, int64_t after) {
    return db_run(db, "SELECT min(id) FROM entries WHERE id > ?", DB_INT(after));
}

int64_t entry_table_last(struct db *db) {
    return db_run(db, "SELECT max(id) FROM entries");
}

int64_t entry_table_find_key(struct db *db, const struct digest *key) {
    return db_run(db, "SELECT max(id) FROM entries WHERE key = ?", DB_DIGEST(key));
}

int64_t entry_table_find(struct db *db, const struct digest *id) {
    return db_run(db, "SELECT id FROM entries WHERE uid = ?", DB_DIGEST(id));
}

int64_t entry_table_part(struct db *db, int64_t row, enum role role) {
    return db_run(db, "SELECT blob FROM parts WHERE entry = ? AND role = ?", DB_INT(row),
                  DB_INT(role));
}

struct entry *entry_table_load_one(struct db *db, int64_t row) {
    struct digest digest = {0};
    struct block *deps = blob_get(db, entry_table_part(db, row, ROLE_DEPS), &digest);
    struct block *outputs = blob_get(db, entry_table_part(db, row, ROLE_OUTPUTS), &digest);
    sqlite3_stmt *query = db_query(
        db, "SELECT uid, key, checksum, pch, compile_ms, label, arch FROM entries WHERE id = ?",
        DB_INT(row));
    if (!db_next(db, query)) {
        block_unref(deps);
        block_unref(outputs);
        return NULL;
    }
    struct digest key = db_column_digest(query, 1);
    struct entry *entry =
        entry_new(&key, db_column_u32(query, 3), db_column_u32(query, 4), deps, outputs);
    if (entry) {
        entry->short_label = short_label_of(db_column_text(query, 5), db_column_text(query, 6));
        entry->provenance = signer_of_entry(db, row);
        digest = digest_of_pair(digest_slice(&entry->id), digest_slice(&digest));
    }
    bool is_valid = entry && !db->error &&
                    slice_equals(db_column(query, 0), digest_slice(&entry->id)) &&
                    slice_equals(db_column(query, 2), digest_slice(&digest));
    sqlite3_reset(query);
    if (is_valid) return entry;
    entry_unref(entry);
    return NULL;
}

/* `expected` may be NULL. */
static bool load_part(struct entry_inputs *inputs, enum role role, const struct digest *expected) {
    if (inputs->parts[role]) return true;
    struct digest digest;
    int64_t blob = entry_table_part(inputs->db, inputs->row, role);
    struct block *part = blob_get(inputs->db, blob, &digest);
    if (part && expected && !digest_equals(&digest, expected))
        block_unref(part);
    else
        inputs->parts[role] = part;
    return inputs->parts[role];
}

bool entry_inputs_open(struct entry_inputs *inputs, struct db *db, int64_t row) {
    *inputs = (struct entry_inputs){.db = db, .row = row};
    if (!load_part(inputs, ROLE_REQUEST, NULL)) return false;
    struct reader in = reader_of(block_slice(inputs->parts[ROLE_REQUEST]));
    inputs->source_digest = digest_from(reader_take(&in, DIGEST_SIZE));
    inputs->headers_digest = digest_from(reader_take(&in, DIGEST_SIZE));
    return request_decode(reader_take(&in, in.left), &inputs->request);
}

bool entry_inputs_load_deps(struct entry_inputs *inputs) {
    if (inputs->deps.deps) return true;
    return load_part(inputs, ROLE_DEPS, NULL) &&
           deps_decode(block_slice(inputs->parts[ROLE_DEPS]), &inputs->deps);
}

bool entry_inputs_load_texts(struct entry_inputs *inputs) {
    if (inputs->source) return true;
    if (!load_part(inputs, ROLE_SOURCE, &inputs->source_digest) ||
        !load_part(inputs, ROLE_HEADERS, &inputs->headers_digest))
        return false;
    struct slice source = block_slice(inputs->parts[ROLE_SOURCE]);
    struct text_list headers = {.items = block_slice(inputs->parts[ROLE_HEADERS])};
    struct reader in = reader_of(headers.items);
    for (; in.left && !in.bad; headers.count++) reader_text(&in);
    bool is_link = !tool_of(&inputs->request)->takes_source;
    struct reader link_inputs = reader_of(is_link ? source : (struct slice){0});
    while (link_input_next(&link_inputs, &(struct link_input){0})) continue;
    if (in.bad || headers.count % 2 || link_inputs.bad) return false;

    inputs->source = must(strndup((const char *)source.at, is_link ? 0 : source.size));
    inputs->request.source = inputs->source;
    inputs->request.headers = headers;
    if (is_link) inputs->request.inputs = source;
    return true;
}

void entry_inputs_close(struct entry_inputs *inputs) {
    for (size_t i = 0; i < ROLE_COUNT; i++) block_unref(inputs->parts[i]);
    free(inputs->deps.deps);
    free(inputs->source);
    *inputs = (struct entry_inputs){0};
}

struct block *entry_inputs_file(const struct entry_inputs *inputs, const struct dep *dep) {
    return blob_get(inputs->db, blob_find(inputs->db, &dep->digest), &(struct digest){0});
}

const struct dep *entry_inputs_dep_at(const struct entry_inputs *inputs, const char *path) {
    /* No directory is longer than PATH_MAX, and trying every prefix would take quadratic time. */
    for (size_t length = strlen(path); length && inputs->deps.count;
         length = min_u64(length - 1, PATH_MAX)) {
        if (path[length] && path[length] != '/') continue;
        const struct dep *dep = deps_find(&inputs->deps, path, length);
        if (dep) return !path[length] || dep->kind == DEP_ABSENT ? dep : NULL;
    }
    return NULL;
}

/* A damaged blob takes all its users with it, or the next insert would find it and share it. */
static void delete_damaged(struct db *db, int64_t row) {
    struct buffer rows = BUFFER_UP_TO(GIB);
    for (enum role role = ROLE_OUTPUTS; role <= ROLE_DEPS; role++) {
        int64_t blob = entry_table_part(db, row, role);
        if (!blob_is_valid(db, blob)) entry_table_blob_users(db, blob, &rows);
    }
    entry_table_delete(db, row, REASON_DAMAGED, NULL, NULL);
    for (struct reader in = reader_of(buffer_slice(&rows)); in.left;)
        entry_table_delete(db, (int64_t)reader_u64(&in), REASON_DAMAGED, NULL, NULL);
    buffer_free(&rows);
}

static bool is_trusted(struct db *db, int64_t row, struct entry_table_filter *filter) {
    if (!filter->keyring || !filter->keyring->needs_signatures) return true;
    struct provenance provenance = signer_of_entry(db, row);
    if (keyring_trusts(filter->keyring, &provenance)) return true;
    filter->distrusted = provenance;
    return false;
}

size_t entry_table_load(struct db *db, const struct digest *key, struct entry_table_filter *filter,
                        struct entry_array *ret_entries) {
    int64_t rows[ENTRIES_PER_KEY];
    size_t count = 0, damaged = 0;
    sqlite3_stmt *query = db_query(
        db, "SELECT id, uid FROM entries WHERE key = ? ORDER BY used_us DESC", DB_DIGEST(key));
    while (db_next(db, query)) {
        struct digest id = db_column_digest(query, 1);
        int64_t row = sqlite3_column_int64(query, 0);
        if (count == ENTRIES_PER_KEY || ids_contain(filter->skipped_ids, &id)) continue;
        if (is_trusted(db, row, filter)) rows[count++] = row;
    }
    for (size_t i = 0; i < count; i++) {
        struct entry *entry = entry_table_load_one(db, rows[i]);
        /* The index may be what is damaged. */
        if (entry && digest_equals(&entry->key, key)) {
            ret_entries->entries[ret_entries->count++] = entry;
            continue;
        }
        entry_unref(entry);
        if (db->error != DB_FAILED) damaged++;
        if (db->writable) delete_damaged(db, rows[i]);
    }
    return damaged;
}

void entry_table_delete(struct db *db, int64_t row, enum reason reason, const char *detail,
                        struct buffer *deleted_ids) {
    sqlite3_stmt *query = db_query(db, "SELECT uid, key FROM entries WHERE id = ?", DB_INT(row));
    if (!db_next(db, query)) return;
    struct digest id = db_column_digest(query, 0);
    struct digest key = db_column_digest(query, 1);
    sqlite3_reset(query);
    db_run(db, "DELETE FROM entries WHERE id = ?", DB_INT(row));
    if (db->error) return;
    history_add_deletion(db, &key, &id, reason, detail);
    if (deleted_ids) buffer_append(deleted_ids, &id, sizeof id);
}

void entry_table_blob_users(struct db *db, int64_t blob, struct buffer *rows) {
    sqlite3_stmt *query =
        db_query(db,
                 "SELECT entry FROM parts WHERE blob = ?1 UNION SELECT entry FROM parts"
                 " WHERE blob IN (SELECT deps FROM headers WHERE blob = ?1)",
                 DB_INT(blob));
    while (db_next(db, query)) buffer_u64(rows, db_column_u64(query, 0));
}

/* Every miss pays for these queries, and the nearest entry is nearly always among the latest. */
#define LATEST " DESC LIMIT 12"
#define SIMILAR "SELECT id, uid, label, program FROM entries WHERE "

static void visit_rows(struct db *db, sqlite3_stmt *query, similar_visitor *visit, void *context) {
    while (db_next(db, query)) {
        struct digest id = db_column_digest(query, 1);
        visit(context, db, sqlite3_column_int64(query, 0), &id,
              label_kernels(db_column_text(query, 2), db_column_text(query, 3)));
    }
}

void entry_table_visit_similar(struct db *db, const struct label *label,
                               const struct digest *source, similar_visitor *visit, void *context) {
    static const char by_label[] = SIMILAR "label = ? ORDER BY id" LATEST;
    static const char by_program[] = SIMILAR "program = ? ORDER BY id" LATEST;
    static const char by_part[] =
        SIMILAR "id IN (SELECT entry FROM parts WHERE blob = ? AND +role = ? ORDER BY entry" LATEST
                ") ORDER BY id DESC";
    visit_rows(db, db_query(db, by_label, DB_STRING(label->text)), visit, context);
    int64_t blob = blob_find(db, source);
    visit_rows(db, db_query(db, by_part, DB_INT(blob), DB_INT(ROLE_SOURCE)), visit, context);
    if (*label->program)
        visit_rows(db, db_query(db, by_program, DB_STRING(label->program)), visit, context);
}

void entry_table_visit_unused(struct db *db, const struct digest *source, unused_visitor *visit,
                              void *context) {
    static const char sql[] =
        "SELECT id, uid, reason FROM entries WHERE hits = 0 AND +pinned = 0 AND id IN"
        " (SELECT entry FROM parts WHERE blob = ? AND +role = ? ORDER BY entry DESC LIMIT 256)"
        " ORDER BY id DESC";
    sqlite3_stmt *query = db_query(db, sql, DB_INT(blob_find(db, source)), DB_INT(ROLE_SOURCE));
    while (db_next(db, query)) {
        int64_t row = sqlite3_column_int64(query, 0);
        struct digest id = db_column_digest(query, 1);
        if (signer_of_entry(db, row).kind != PROVENANCE_LOCAL) continue;
        if (visit(context, db, row, &id, reason_named(db_column_text(query, 2)))) continue;
        sqlite3_reset(query);
        return;
    }
}

void entry_table_record_use(struct db *db, const struct entry_use *use) {
    db_run(db, "UPDATE entries SET used_us = ?, hits = hits + ? WHERE uid = ?",
           DB_INT(use->when_us), DB_INT(use->hits), DB_DIGEST(&use->id));
}

void entry_table_set_pinned(struct db *db, int64_t row, bool pinned) {
    db_run(db, "UPDATE entries SET pinned = ? WHERE id = ?", DB_INT(pinned), DB_INT(row));
}

/* Format 1 did not keep who had signed. */
#define SIGNER_BY_WHY "CASE WHEN why IN ('" WHY_FETCHED "', '" WHY_IMPORTED "') THEN x'' END"

struct provenance signer_of_entry(struct db *db, int64_t row) {
    if (db->is_bundle) return db->provenance;
    const char *sql = "SELECT coalesce(signer, " SIGNER_BY_WHY ") FROM entries WHERE id = ?";
    if (!db->has_signers) sql = "SELECT " SIGNER_BY_WHY " FROM entries WHERE id = ?";
    return db_read_signer(db, db_query(db, sql, DB_INT(row)));
}

void signer_set_entry(struct db *db, int64_t row, const struct provenance *provenance) {
    if (!db->has_signers || provenance->kind == PROVENANCE_LOCAL) return;
    db_run(db, "UPDATE entries SET signer = ? WHERE id = ?", db_signer_value(provenance),
           DB_INT(row));
}
