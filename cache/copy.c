#include "cache/copy.h"

#include "base/clock.h"
#include "cache/blobs.h"
#include "cache/programs.h"
#include "cache/record.h"
#include "cache/verify.h"

#define COLUMN_COUNT 18

/* Returns the row's number in the copier's database. */
static int64_t copy_row(struct copier *copier, struct db *from, int64_t row, bool *ret_is_new) {
    enum { UID, HITS = 13, PINNED, REASON, WHY, NEAREST };
    sqlite3_stmt *query = db_query(
        from,
        "SELECT uid, key, checksum, pch, status, label, program, arch, compiler, size, compile_ms,"
        " created_us, used_us, hits, pinned, reason, why, nearest FROM entries WHERE id = ?",
        DB_VALUES(DB_INT(row)));
    if (!db_next(from, query)) return 0;
    struct db_value values[COLUMN_COUNT + 1] = {0};
    for (int i = 0; i < COLUMN_COUNT; i++) {
        int type = sqlite3_column_type(query, i);
        values[i] = type == SQLITE_INTEGER ? DB_INT(sqlite3_column_int64(query, i))
                    : type == SQLITE_TEXT  ? DB_STRING(db_column_text(query, i))
                                           : DB_BYTES(db_column(query, i));
    }
    struct entry_use use = {digest_from(values[UID].bytes), clock_wall_us(), 0};
    if (copier->starts_afresh) {
        values[HITS] = values[PINNED] = DB_INT(0);
        /* Its reason may quote an entry that is not copied. */
        values[REASON] = DB_STRING(reason_name(REASON_NEW));
        values[WHY] = DB_STRING("it came in a bundle");
        values[NEAREST] = DB_BYTES((struct slice){0});
    }
    int64_t copy = rows_find(copier->to, &use.id);
    *ret_is_new = !copy;
    if (!copy)
        copy = db_insert(
            copier->to,
            "INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?,"
            " ?, ?, ?)",
            values);
    if (copier->starts_afresh) rows_note_use(copier->to, &use);
    if (copier->pins) rows_set_pinned(copier->to, copy, true);
    sqlite3_reset(query);
    return copy;
}

static bool copy_headers(struct db *from, int64_t row, struct db *to, int64_t set) {
    if (rows_has_headers(to, set)) return true;
    struct record record;
    bool whole = record_open(&record, from, row) && record_load_deps(&record);
    for (uint32_t i = 0; whole && i < record.deps.count; i++) {
        if (record.deps.deps[i].kind != DEP_CONTENT) continue;
        int64_t blob = blob_copy(from, blob_find(from, &record.deps.deps[i].digest), to);
        if (blob) rows_link_header(to, set, blob);
        whole = blob;
    }
    record_close(&record);
    return whole;
}

static bool copy_parts(const struct copier *copier, struct db *from, int64_t row, int64_t copy) {
    struct db *to = copier->to;
    bool with_texts = copier->with_texts && rows_part(from, row, ROLE_SOURCE);
    for (enum role role = 0; role < (with_texts ? ROLE_COUNT : ROLE_SOURCE); role++) {
        if (rows_part(to, copy, role)) continue;
        int64_t blob = blob_copy(from, rows_part(from, row, role), to);
        if (!blob) return false;
        rows_link_part(to, copy, role, blob);
    }
    return !with_texts || copy_headers(from, row, to, rows_part(to, copy, ROLE_DEPS));
}

bool copy_entry(struct copier *copier, struct db *from, int64_t row) {
    const char *flaw = verify_entry(from, row);
    bool is_new = false;
    db_run(copier->to, "SAVEPOINT entry", NULL);
    int64_t copy = flaw ? 0 : copy_row(copier, from, row, &is_new);
    bool whole = copy && copy_parts(copier, from, row, copy);
    if (!whole) db_run(copier->to, "ROLLBACK TO entry", NULL);
    db_run(copier->to, "RELEASE entry", NULL);
    if (whole)
        (*(is_new ? &copier->copied : &copier->present))++;
    else
        copier->flaw = flaw ? flaw : "a header that it read is missing or damaged";
    return whole;
}

bool copy_programs(struct copier *copier, struct db *from) {
    bool all_sound = true, damaged;
    for (struct program_row each = {0}; programs_read(from, each.number + 1, &each);) {
        struct block *theirs = programs_get(from, each.name, &damaged);
        struct block *ours = programs_get(copier->to, each.name, &damaged);
        all_sound &= theirs != NULL;
        if (theirs && !ours) programs_put(copier->to, each.name, block_slice(theirs));
        copier->programs += theirs && !ours;
        copier->programs_kept +=
            theirs && ours && !slice_equals(block_slice(theirs), block_slice(ours));
        block_drop(theirs);
        block_drop(ours);
    }
    return all_sound;
}
