#include "cache/db/verify.h"

#include <assert.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "cache/db/blobs.h"
#include "cache/db/entry_table.h"
#include "cache/db/programs.h"
#include "cache/key.h"

/* A step is short because misses wait for it to end. */
#define STEP_MS 50

static bool row_describes(const struct entry_row *row, const struct entry_inputs *inputs,
                          const struct entry *entry) {
    struct outputs outputs;
    outputs_decode(block_slice(entry->outputs), &outputs);
    return label_describes(row->label, row->program, row->arch, &inputs->request, &outputs) &&
           text_equals(row->compiler, inputs->request.compiler.version) &&
           row->status == outputs.status && row->size == entry->outputs->size;
}

static bool gives_key(const struct entry_inputs *inputs, const struct entry *entry) {
    struct digest key = key_of(&inputs->request);
    return digest_equals(&key, &entry->key);
}

const char *verify_entry(struct db *db, int64_t number) {
    struct entry_row *row = entry_list_row(db, number);
    struct entry *entry = entry_table_load_one(db, number);
    struct entry_inputs inputs;
    const char *problem = NULL;
    if (!entry_inputs_open(&inputs, db, number))
        problem = "its request is missing or damaged";
    else if (!row || !entry)
        problem = "its code or dependency set does not match its checksum";
    else if (!row_describes(row, &inputs, entry))
        problem = "its row does not describe its request and result";
    else if (row->has_texts && !entry_inputs_load_texts(&inputs))
        problem = "its source is missing or damaged";
    else if (row->has_texts && !gives_key(&inputs, entry))
        problem = "its request does not give its key";
    entry_inputs_close(&inputs);
    entry_unref(entry);
    free(row);
    return problem;
}

static void reject_entry(struct verifier *verifier, int64_t number, const char *problem) {
    struct entry_row *row = entry_list_row(verifier->db, number);
    if (row) verifier->report(verifier->context, row, problem);
    if (row && verifier->deleted_ids)
        entry_table_delete(verifier->db, number, REASON_DAMAGED, NULL, verifier->deleted_ids);
    free(row);
}

static void check_blob(struct verifier *verifier, int64_t blob) {
    struct db *db = verifier->db;
    static const char is_used[] =
        "SELECT EXISTS (SELECT 1 FROM parts JOIN entries ON entry = id WHERE blob = ?1) OR EXISTS"
        " (SELECT 1 FROM headers JOIN parts ON parts.blob = deps WHERE headers.blob = ?1)";
    bool used = db_run(db, is_used, DB_INT(blob));
    if ((used && blob_is_valid(db, blob)) || db->error) return;
    struct buffer rows = BUFFER_UP_TO(GIB);
    entry_table_blob_users(db, blob, &rows);
    for (struct reader in = reader_of(buffer_slice(&rows)); in.left;)
        reject_entry(verifier, (int64_t)reader_u64(&in),
                     "one of its blobs does not match its digest");
    buffer_free(&rows);
    if (!used) verifier->report(verifier->context, NULL, "a blob belongs to no entry");
    if (!verifier->deleted_ids) return;
    db_run(db, "DELETE FROM parts WHERE blob = ?", DB_INT(blob));
    db_run(db, "DELETE FROM headers WHERE blob = ?", DB_INT(blob));
    db_run(db, "DELETE FROM blobs WHERE id = ?", DB_INT(blob));
}

/* An entry with a damaged blob has already been reported by check_blob. */
static bool has_damaged_blob(struct db *db, int64_t row) {
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        int64_t blob = entry_table_part(db, row, role);
        if (db_run(db, "SELECT 1 FROM blobs WHERE id = ?", DB_INT(blob)) &&
            !blob_is_valid(db, blob))
            return true;
    }
    return false;
}

/* A dependency set's headers are checked once, with the first entry that should have them. */
static bool lacks_headers(struct db *db, int64_t row) {
    int64_t set = entry_table_part(db, row, ROLE_DEPS);
    static const char first_user[] =
        "SELECT entry FROM parts AS own WHERE blob = ? AND EXISTS (SELECT 1 FROM parts"
        " WHERE entry = own.entry AND role = ?) ORDER BY entry LIMIT 1";
    if (row != db_run(db, first_user, DB_INT(set), DB_INT(ROLE_SOURCE))) return false;
    struct entry_inputs inputs;
    bool whole = entry_inputs_open(&inputs, db, row) && entry_inputs_load_deps(&inputs);
    for (uint32_t i = 0; whole && i < inputs.deps.count; i++) {
        if (inputs.deps.deps[i].kind != DEP_CONTENT) continue;
        whole = db_run(db, "SELECT 1 FROM headers WHERE deps = ? AND blob = ?", DB_INT(set),
                       DB_INT(blob_find(db, &inputs.deps.deps[i].digest)));
    }
    entry_inputs_close(&inputs);
    return !whole;
}

static void check_entry(struct verifier *verifier, int64_t row) {
    const char *problem = verify_entry(verifier->db, row);
    if (problem && has_damaged_blob(verifier->db, row)) return;
    if (!problem && lacks_headers(verifier->db, row)) problem = "a header that it read is not kept";
    if (problem) reject_entry(verifier, row, problem);
}

static void check_program(struct verifier *verifier, int64_t row) {
    struct program_row program;
    char problem[sizeof program.name + 64];
    if (!programs_read(verifier->db, row, &program) || !program.is_damaged) return;
    text_format(problem, sizeof problem, "the program \"%s\" is damaged; register it again",
                program.name);
    verifier->report(verifier->context, NULL, problem);
    if (verifier->deleted_ids)
        db_run(verifier->db, "DELETE FROM programs WHERE rowid = ?", DB_INT(row));
}

uint64_t verify_count_rows(struct db *db) {
    return db_count(db, "SELECT (SELECT count(*) FROM blobs) + (SELECT count(*) FROM entries)");
}

void verify_step(struct verifier *verifier, struct verify_cursor *state) {
    static const struct {
        const char *next;
        void (*check)(struct verifier *verifier, int64_t row);
    } phases[VERIFY_DONE] = {
        [VERIFY_BLOBS] = {"SELECT min(id) FROM blobs WHERE id > ?", check_blob},
        [VERIFY_ENTRIES] = {"SELECT min(id) FROM entries WHERE id > ?", check_entry},
        [VERIFY_PROGRAMS] = {"SELECT min(rowid) FROM programs WHERE rowid > ?", check_program},
    };
    int64_t deadline_ms = clock_monotonic_ms() + STEP_MS;
    if (state->phase == VERIFY_FILE) {
        db_check_integrity(verifier->db);
        state->phase++;
        return;
    }
    while (state->phase < VERIFY_DONE && !verifier->db->error &&
           clock_monotonic_ms() < deadline_ms) {
        assert(phases[state->phase].check);
        int64_t row = db_run(verifier->db, phases[state->phase].next, DB_INT(state->after));
        if (row) {
            phases[state->phase].check(verifier, row);
            verifier->checked[state->phase]++;
        } else {
            state->phase++;
        }
        state->after = row;
    }
}
