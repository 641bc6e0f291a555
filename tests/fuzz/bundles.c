/* Bundles, spoiled at three depths: the file's bytes, its rows, and the parts of an entry. The
 * checksums above each depth are right, as a forger's would be. */
#include "cache/bundle/bundle.h"
#include "cache/db/blobs.h"
#include "cache/db/copy.h"
#include "cache/db/history.h"
#include "cache/db/verify.h"
#include "cache/explain/explain.h"
#include "tests/fuzz/fuzz.h"

#define MAX_ENTRIES 1000 /* more than an input can make */

static bool explain_each(void *context, const struct difference *difference) {
    explain_difference(context, difference);
    return true;
}

static void show_and_compare(struct db *db, int64_t row) {
    struct entry_inputs old, new;
    bool opened = entry_inputs_open(&old, db, 1);
    opened &= entry_inputs_open(&new, db, row);
    for (int turn = 0; opened && turn < 2; turn++) {
        struct comparison comparison = {turn ? &old : &new, turn ? &new : &old,
                                        .visit = explain_each, .context = &(struct explanation){0}};
        compare_requests(&comparison);
        compare_files(&comparison);
    }
    entry_inputs_close(&old);
    entry_inputs_close(&new);
}

static void look_up(struct db *db, int64_t row) {
    struct entry *entry = entry_table_load_one(db, row);
    struct entry_array found = {0};
    if (entry) entry_table_load(db, &entry->key, &(struct entry_table_filter){0}, &found);
    entry_array_clear(&found);
    entry_unref(entry);
}

/* A row a page, so that each must serve as a cursor. All must come, once. */
static void list(struct db *db, enum entry_order order, bool descending) {
    static struct entry_page page;
    struct db_chain db_chain = {1, {db}};
    struct entry_selection selection = {.order = order, .descending = descending};
    struct entry_cursor cursor = {.began_us = INT64_MAX};
    struct entry_row *last = NULL;
    uint64_t count = 0;
    for (; entry_list_page(&db_chain, &selection, &cursor, 1, &page), page.count; count++) {
        REQUIRE(count < MAX_ENTRIES);
        free(last);
        last = page.rows[0];
        REQUIRE(strlen(last->label) < sizeof((struct label *)0)->text);
        cursor = (struct entry_cursor){INT64_MAX, last->rank, last->label, last->id};
        if (order != ORDER_NAME || descending) continue;
        free(entry_list_pick(&db_chain, digest_hex(&last->id).text, false, &(struct error){0}));
        look_up(db, last->number);
        show_and_compare(db, last->number);
    }
    free(last);
    REQUIRE(count == entry_list_count(&db_chain, &selection));
}

static void count_flaw(void *flaws, const struct entry_row *row, const char *flaw) {
    (void)row, (void)flaw;
    ++*(size_t *)flaws;
}

static bool verifies(struct db *db) {
    size_t flaws = 0;
    struct verifier verifier = {db, .report = count_flaw, .context = &flaws};
    for (struct verify_cursor state = {0}; state.phase != VERIFY_DONE && !db->error;)
        verify_step(&verifier, &state);
    return !flaws && !db->error;
}

/* Whatever gets in leaves the store sound. */
static void import(struct db *from) {
    struct db store;
    db_open(&store, ":memory:", DB_WRITE);
    struct copier copier = {&store, .with_texts = true, .resets_usage = true};
    sqlite3_stmt *rows = db_query(from, "SELECT id FROM entries ORDER BY id");
    while (db_next(from, rows)) copy_entry(&copier, from, sqlite3_column_int64(rows, 0));
    copy_programs(&copier, from);
    REQUIRE(verifies(&store));
    list(&store, ORDER_CREATED, false);
    db_close(&store);
}

static void use(struct db *db) {
    list(db, ORDER_NAME, false);
    list(db, ORDER_NAME, true);
    for (enum entry_order order = ORDER_SIZE; order <= ORDER_CREATED; order++)
        list(db, order, order % 2);
    entry_list_check_word(&(struct db_chain){1, {db}}, "abcd", &(struct error){0});
    history_find(db, (struct text_list){0}, &(struct history_event){0});
    verifies(db);
    import(db);
}

static void open_and_use(struct slice bytes) {
    struct db db;
    sample_write_with_digest(temp_path(), bytes);
    if (!bundle_open(&db, temp_path(), NULL, &(struct error){0})) return;
    bundle_check_expansion(&db, bytes.size, &(struct error){0});
    use(&db);
    db_close(&db);
}

static void bundle_bytes_seeds(void) {
    seed();
    for (uint32_t place = 0; place < 8000; place += 500) buffer_u32(seed(), place << 8 | 1);
}

/* The input is a list of changes, each a u8 to add and a u24 place. Most of the file is unused
 * room, so only the bytes that are near some content count as places. */
FUZZ(bundle_bytes, 600) {
    static struct buffer sound = {.limit = MIB}, places = {.limit = MIB};
    if (!sound.size) {
        sample_bundle(&sound, NULL, (struct slice){0});
        for (uint32_t at = 0; at + 4 <= sound.size; at++)
            if (memcmp(sound.at + at, "\0\0\0", 4) != 0) buffer_u32(&places, at);
    }
    size_t place_count = places.size / sizeof(uint32_t);
    REQUIRE(place_count);
    struct buffer *bytes = temp_buffer();
    buffer_append(bytes, sound.at, sound.size);
    for (struct reader in = reader_of(input); in.left >= 4;) {
        uint32_t change = reader_u32(&in);
        struct reader place = reader_of(buffer_slice(&places));
        reader_take(&place, (change >> 8) % place_count * sizeof(uint32_t));
        bytes->at[reader_u32(&place)] += (uint8_t)change;
    }
    open_and_use(buffer_slice(bytes));
}

static const char *const columns[][2] = {
    {"entries", "id"},          {"entries", "uid"},     {"entries", "key"},
    {"entries", "checksum"},    {"entries", "pch"},     {"entries", "status"},
    {"entries", "label"},       {"entries", "program"}, {"entries", "arch"},
    {"entries", "compiler"},    {"entries", "size"},    {"entries", "compile_ms"},
    {"entries", "created_us"},  {"entries", "used_us"}, {"entries", "hits"},
    {"entries", "pinned"},      {"entries", "reason"},  {"entries", "why"},
    {"entries", "nearest"},     {"blobs", "id"},        {"blobs", "digest"},
    {"blobs", "size"},          {"blobs", "data"},      {"parts", "entry"},
    {"parts", "role"},          {"parts", "blob"},      {"headers", "deps"},
    {"headers", "blob"},        {"programs", "rowid"},  {"programs", "name"},
    {"programs", "definition"},
};

/* What a cell may become: %s is what it held, ?1 a number, and ?2 some bytes. */
static const char *const values[] = {
    "?1",
    "?2",
    "%s + ?1",
    "?1 / 3.0",
    "CAST(?2 AS TEXT)",
    "CAST(%s AS TEXT)",
    "CAST(%s AS BLOB)",
    "%s || ?2",
    "hex(zeroblob(?1 & 4095))",
    "CAST(%s || ?2 AS BLOB)",
};

/* Each edit is a u8 column, a u8 value, a u8 row, a u8 size, the number, and the bytes. */
static void edit_cells(sqlite3 *db, struct slice edits) {
    struct reader in = reader_of(edits);
    for (const uint8_t *edit; (edit = reader_take(&in, 4).at);) {
        const char *const *column = columns[edit[0] % COUNT_OF(columns)];
        char *value = sqlite3_mprintf(values[edit[1] % COUNT_OF(values)], column[1]);
        char *sql = sqlite3_mprintf(
            "UPDATE %s SET %s = %s WHERE %s = (SELECT %s FROM %s LIMIT 1 OFFSET %d)", column[0],
            column[1], value, column[1], column[1], column[0], edit[2] % 16);
        sqlite3_stmt *update;
        REQUIRE(sqlite3_prepare_v2(db, sql, -1, &update, NULL) == SQLITE_OK);
        sqlite3_bind_int64(update, 1, (int64_t)reader_u64(&in));
        struct slice bytes = reader_take(&in, min_u64(edit[3], in.left));
        sqlite3_bind_blob64(update, 2, bytes.at, bytes.size, SQLITE_STATIC);
        sqlite3_step(update);
        sqlite3_finalize(update);
        sqlite3_free(sql);
        sqlite3_free(value);
    }
}

static void bundle_rows_seeds(void) {
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        struct buffer *out = seed();
        buffer_append(out, (uint8_t[]){(uint8_t)i, (uint8_t)(i % COUNT_OF(values)), 0, 2}, 4);
        buffer_u64(out, i % 2 ? 2000 : (uint64_t)-1);
        buffer_append(out, "\0x", 2);
    }
}

FUZZ(bundle_rows, 400) {
    struct buffer *bytes = temp_buffer();
    sample_bundle(bytes, edit_cells, input);
    open_and_use(buffer_slice(bytes));
}

static void append_part(struct buffer *out, void (*make)(struct buffer *, int), int which) {
    struct buffer *part = temp_buffer();
    make(part, which);
    buffer_bytes(out, buffer_slice(part));
}

static void encode_request(struct buffer *out, int which) {
    struct compile_request request = sample_request(which);
    request_encode(out, &request);
}

static void bundle_entry_seeds(void) {
    for (int which = 0; which < SAMPLES; which++) {
        struct buffer *out = seed();
        append_part(out, encode_request, which);
        append_part(out, sample_outputs, which);
        append_part(out, sample_deps, which);
        append_part(out, sample_files, which);
    }
}

/* One database serves all inputs, each in a transaction that is rolled back. */
static struct db *begin_with_samples(void) {
    static struct db db;
    if (!db.sqlite) {
        db_open(&db, ":memory:", DB_BUNDLE | DB_WRITE);
        sample_fill(&db);
    }
    db_begin(&db);
    return &db;
}

static void roll_back(struct db *db) {
    db_rollback(db);
    db_recover(db);
}

FUZZ(bundle_entry, 10000) {
    struct reader in = reader_of(input);
    struct slice encoded = reader_bytes(&in), outputs = reader_bytes(&in);
    struct slice deps = reader_bytes(&in), files = reader_bytes(&in);
    struct compile_request request;
    if (!request_decode(encoded, &request)) return;
    /* Only a link has inputs, and it has no source. */
    if (request.tool == TOOL_NVJITLINK ? *request.source : request.inputs.size != 0) return;
    struct db *db = begin_with_samples();
    int64_t row = sample_insert(db, &request, outputs, deps, files);
    if (row && !db->error) {
        REQUIRE(!verify_entry(db, row));
        show_and_compare(db, row);
    }
    roll_back(db);
}

static void record_seeds(void) {
    struct db *db = begin_with_samples();
    for (int64_t row = 2; row <= SAMPLES; row++) {
        struct buffer *out = seed();
        for (enum role role = ROLE_REQUEST; role < ROLE_COUNT; role++) {
            struct block *part = blob_get(db, entry_table_part(db, row, role), &(struct digest){0});
            buffer_bytes(out, block_slice(part));
            block_unref(part);
        }
    }
}

static void replace_part(struct db *db, enum role role, struct slice content, uint8_t *ret_digest) {
    struct digest digest;
    db_run(db, "UPDATE parts SET blob = ? WHERE entry = ? AND role = ?",
           DB_INT(blob_put(db, content, &digest)), DB_INT(SAMPLES), DB_INT(role));
    if (ret_digest) memcpy(ret_digest, digest.bytes, DIGEST_SIZE);
}

/* A stored request and its texts, which no encoder has seen. */
FUZZ(record, 5000) {
    struct reader in = reader_of(input);
    struct slice stored = reader_bytes(&in);
    if (stored.size < 2 * DIGEST_SIZE) return;
    struct buffer *request = temp_buffer();
    buffer_append(request, stored.at, stored.size);
    struct db *db = begin_with_samples();
    replace_part(db, ROLE_SOURCE, reader_bytes(&in), request->at);
    replace_part(db, ROLE_HEADERS, reader_bytes(&in), request->at + DIGEST_SIZE);
    replace_part(db, ROLE_REQUEST, buffer_slice(request), NULL);
    struct entry_inputs record;
    if (entry_inputs_open(&record, db, SAMPLES) && entry_inputs_load_texts(&record)) {
        struct buffer *sent = temp_buffer();
        request_encode(sent, &record.request);
        REQUIRE(request_decode(buffer_slice(sent), &(struct compile_request){0}));
    }
    entry_inputs_close(&record);
    verify_entry(db, SAMPLES);
    show_and_compare(db, SAMPLES);
    roll_back(db);
}
