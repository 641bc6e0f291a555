#include "cache/db/copy.h"

#include "base/clock.h"
#include "cache/db/blobs.h"
#include "cache/db/entry_table.h"
#include "cache/db/programs.h"
#include "cache/db/verify.h"

#define COLUMN_COUNT 18

/* Whether a copy with the provenance `theirs` should replace an entry or program with `ours`, so
 * that more clients, or at least the copier's client, can use it. */
static bool is_better(const struct copier *copier, const struct provenance *theirs,
                      const struct provenance *ours) {
    if (ours->kind == PROVENANCE_UNSIGNED) return theirs->kind != PROVENANCE_UNSIGNED;
    return !keyring_trusts(copier->keyring, ours);
}

/* Returns whether it deleted the entry. Changing only the signer would be wrong, since an equal id
 * does not show that the code is equal. */
static bool delete_if_worse(struct copier *copier, int64_t row, const struct provenance *theirs,
                            bool *ret_was_pinned) {
    struct db *to = copier->to;
    struct provenance ours = signer_of_entry(to, row);
    if (!is_better(copier, theirs, &ours)) return false;
    *ret_was_pinned = db_run(to, "SELECT pinned FROM entries WHERE id = ?", DB_INT(row));
    db_run(to, "DELETE FROM entries WHERE id = ?", DB_INT(row));
    return true;
}

/* Returns the row's number in the copier's database. */
static int64_t copy_row(struct copier *copier, struct db *from, int64_t row, bool *ret_is_new) {
    enum { UID, HITS = 13, PINNED, REASON, WHY, NEAREST };
    struct provenance provenance = signer_of_entry(from, row);
    sqlite3_stmt *query =
        db_query(from, "SELECT " ENTRY_COLUMNS " FROM entries WHERE id = ?", DB_INT(row));
    if (!db_next(from, query)) return 0;
    struct db_value values[COLUMN_COUNT + 1] = {0};
    for (int i = 0; i < COLUMN_COUNT; i++) {
        int type = sqlite3_column_type(query, i);
        if (type == SQLITE_INTEGER)
            values[i] = DB_INT(sqlite3_column_int64(query, i));
        else
            values[i] = type == SQLITE_TEXT ? DB_STRING(db_column_text(query, i))
                                            : DB_BYTES(db_column(query, i));
    }
    struct entry_use use = {digest_from(values[UID].bytes), clock_wall_us(), 0};
    if (copier->resets_usage) {
        values[HITS] = values[PINNED] = DB_INT(0);
        /* The original reason may quote an entry that is not copied. */
        values[REASON] = DB_STRING(reason_name(REASON_NEW));
        values[WHY] = DB_STRING(WHY_IMPORTED);
        values[NEAREST] = DB_BYTES((struct slice){0});
    }
    int64_t copy = entry_table_find(copier->to, &use.id);
    bool was_pinned = false;
    *ret_is_new = !copy || delete_if_worse(copier, copy, &provenance, &was_pinned);
    if (*ret_is_new) {
        copy = db_insert_values(copier->to,
                                "INSERT INTO entries (" ENTRY_COLUMNS ")"
                                " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                                values);
        signer_set_entry(copier->to, copy, &provenance);
    }
    if (copier->resets_usage) entry_table_record_use(copier->to, &use);
    if (copier->pins || was_pinned) entry_table_set_pinned(copier->to, copy, true);
    sqlite3_reset(query);
    return copy;
}

static bool copy_headers(struct db *from, int64_t row, struct db *to, int64_t set) {
    if (entry_table_has_headers(to, set)) return true;
    struct entry_inputs inputs;
    bool whole = entry_inputs_open(&inputs, from, row) && entry_inputs_load_deps(&inputs);
    for (uint32_t i = 0; whole && i < inputs.deps.count; i++) {
        if (inputs.deps.deps[i].kind != DEP_CONTENT) continue;
        int64_t blob = blob_copy(from, blob_find(from, &inputs.deps.deps[i].digest), to);
        if (blob) entry_table_add_header(to, set, blob);
        whole = blob;
    }
    entry_inputs_close(&inputs);
    return whole;
}

static bool copy_parts(const struct copier *copier, struct db *from, int64_t row, int64_t copy) {
    struct db *to = copier->to;
    bool with_texts = copier->with_texts && entry_table_part(from, row, ROLE_SOURCE);
    for (enum role role = 0; role < (with_texts ? ROLE_COUNT : ROLE_SOURCE); role++) {
        if (entry_table_part(to, copy, role)) continue;
        int64_t blob = blob_copy(from, entry_table_part(from, row, role), to);
        if (!blob) return false;
        entry_table_add_part(to, copy, role, blob);
    }
    return !with_texts || copy_headers(from, row, to, entry_table_part(to, copy, ROLE_DEPS));
}

bool copy_entry(struct copier *copier, struct db *from, int64_t row) {
    const char *problem = verify_entry(from, row);
    bool is_new = false;
    db_run(copier->to, "SAVEPOINT entry");
    int64_t copy = problem ? 0 : copy_row(copier, from, row, &is_new);
    bool whole = copy && copy_parts(copier, from, row, copy);
    if (!whole) db_run(copier->to, "ROLLBACK TO entry");
    db_run(copier->to, "RELEASE entry");
    if (!whole)
        copier->problem = problem ? problem : "a header that it read is missing or damaged";
    else if (is_new)
        copier->copied++;
    else
        copier->present++;
    return whole;
}

static void copy_program(struct copier *copier, const char *name, struct slice definition,
                         const struct provenance *provenance) {
    bool damaged;
    struct block *present = programs_get(copier->to, name, &damaged);
    if (!present) {
        programs_put(copier->to, name, definition);
        signer_set_program(copier->to, name, provenance);
        copier->programs++;
    } else if (!slice_equals(definition, block_slice(present))) {
        copier->programs_kept++;
    } else {
        struct provenance ours = signer_of_program(copier->to, name);
        if (is_better(copier, provenance, &ours)) signer_set_program(copier->to, name, provenance);
    }
    block_unref(present);
}

bool copy_programs(struct copier *copier, struct db *from) {
    bool all_valid = true, damaged;
    for (struct program_row each = {0}; programs_read(from, each.number + 1, &each);) {
        struct provenance provenance = signer_of_program(from, each.name);
        if (!keyring_trusts(copier->keyring, &provenance)) {
            copier->programs_untrusted++;
            continue;
        }
        struct block *definition = programs_get(from, each.name, &damaged);
        if (definition) copy_program(copier, each.name, block_slice(definition), &provenance);
        all_valid = all_valid && definition;
        block_unref(definition);
    }
    return all_valid;
}
