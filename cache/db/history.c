#include "cache/db/history.h"

#include <string.h>

#include "base/text.h"

static uint64_t rows_allowed(const struct db *db, uint64_t cap_per_row, uint64_t max_rows) {
    return min_u64(16 + db->max_size / cap_per_row, max_rows);
}

void history_add(struct db *db, const struct history_event *event) {
    int64_t id = db_insert(db, "INSERT INTO history VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                           DB_INT(event->when_us), DB_STRING(event->outcome), DB_DIGEST(&event->id),
                           DB_STRING(event->label.text), DB_STRING(event->label.program),
                           DB_STRING(event->label.arch), DB_STRING(event->reason),
                           DB_STRING(event->why), DB_INT(event->compile_ms));
    db_run(db, "DELETE FROM history WHERE id <= ? - ?", DB_INT(id),
           DB_INT(rows_allowed(db, 64 * KIB, 1000)));
}

#define COPY_COLUMN(field, column) \
    text_format(field, sizeof field, "%s", db_column_text(query, column))

void history_find(struct db *db, struct text_list words, struct history_event *event) {
    sqlite3_stmt *query =
        db_query(db,
                 "SELECT when_us, outcome, uid, label, program, arch, reason, why, compile_ms"
                 " FROM history WHERE picks(?, uid, program, label) ORDER BY id DESC LIMIT 1",
                 DB_BYTES(words.items));
    while (db_next(db, query)) {
        if (sqlite3_column_int64(query, 0) <= event->when_us) continue;
        event->when_us = sqlite3_column_int64(query, 0);
        COPY_COLUMN(event->outcome, 1);
        event->id = db_column_digest(query, 2);
        COPY_COLUMN(event->label.text, 3);
        COPY_COLUMN(event->label.program, 4);
        COPY_COLUMN(event->label.arch, 5);
        COPY_COLUMN(event->reason, 6);
        COPY_COLUMN(event->why, 7);
        event->compile_ms = db_column_u32(query, 8);
    }
}

void history_add_deletion(struct db *db, const struct digest *key, const struct digest *id,
                          enum reason reason, const char *detail) {
    int64_t number =
        db_insert(db, "INSERT INTO gone VALUES (NULL, ?, ?, ?, ?)", DB_DIGEST(key), DB_DIGEST(id),
                  DB_STRING(reason_name(reason)), DB_STRING(detail ? detail : ""));
    db_run(db, "DELETE FROM gone WHERE id <= ? - ?", DB_INT(number),
           DB_INT(rows_allowed(db, 16 * KIB, 65536)));
}

static bool read_deletion(struct db *db, sqlite3_stmt *query, struct explanation *ret_why) {
    if (!db_next(db, query)) return false;
    enum reason reason = reason_named(db_column_text(query, 0));
    const char *detail = db_column_text(query, 1);
    if (reason) {
        explain(ret_why, reason, *detail ? detail : NULL);
        size_t length = strlen(ret_why->text);
        bool is_same_entry = sqlite3_column_int(query, 2);
        if (!is_same_entry)
            text_format(ret_why->text + length, sizeof ret_why->text - length,
                        "; it may also have been for other headers");
    }
    sqlite3_reset(query);
    return reason;
}

bool history_explain_deletion(struct db *db, const struct digest *key, const struct digest *id,
                              bool exactly, struct explanation *ret_why) {
    static const char sql[] =
        "SELECT reason, why, uid = ?2 FROM gone WHERE key = ?1 AND (uid = ?2 OR NOT ?3)"
        " ORDER BY uid = ?2 DESC, id DESC";
    return read_deletion(db, db_query(db, sql, DB_DIGEST(key), DB_DIGEST(id), DB_INT(exactly)),
                         ret_why);
}

bool history_find_deletion(struct db *db, const char *word, struct explanation *ret_why) {
    static const char sql[] = "SELECT reason, why, 1 FROM gone WHERE length(?1) >= ?2"
                              " AND substr(hex(uid), 1, length(?1)) = upper(?1) ORDER BY id DESC";
    return read_deletion(db, db_query(db, sql, DB_STRING(word), DB_INT(MIN_ID_DIGITS)), ret_why);
}

void history_clear(struct db *db) {
    db_run(db, "DELETE FROM history");
    db_run(db, "DELETE FROM gone WHERE id <= (SELECT max(id) FROM gone) - 1000");
}

void totals_add(struct db *db, const char *name, uint64_t value) {
    db_run(db,
           "INSERT INTO totals VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = value + ?2",
           DB_STRING(name), DB_INT(value));
}

uint64_t totals_get(struct db *db, const char *name) {
    return db_count(db, "SELECT value FROM totals WHERE name = ?", DB_STRING(name));
}

void totals_clear(struct db *db) {
    db_run(db, "DELETE FROM totals");
}
