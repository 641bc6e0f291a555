/* Verifies the store and the mounted bundles, and saves what a damaged store still holds. */
#include <unistd.h>

#include "base/text.h"
#include "cache/db/copy.h"
#include "cache/db/eviction.h"
#include "cache/db/verify.h"
#include "daemon/inspect/inspect.h"

/* If the rows cannot be listed, their numbers are tried until this many in a row give nothing. */
#define MAX_UNREADABLE_ROWS 10000

static cJSON *add_problem(struct inspection *inspection, const char *bundle, const char *text,
                          bool repaired) {
    cJSON *problem = json_append_object(json_member(inspection->answer, "problems"));
    json_add_text(problem, "problem", text);
    json_add_text(problem, "id", NULL);
    json_add_text(problem, "label", NULL);
    json_add_text(problem, "bundle", bundle);
    json_add_flag(problem, "repaired", repaired);
    return problem;
}

struct verify_run {
    struct verifier verifier;
    struct inspection *inspection;
};

static void report(void *context, const struct entry_row *row, const char *text) {
    const struct verify_run *run = context;
    cJSON *problem =
        add_problem(run->inspection, run->verifier.db->mount_path, text, run->verifier.deleted_ids);
    if (!row) return;
    describe_id(problem, "id", &row->id);
    json_add_text(problem, "label", row->label);
}

static void count_rows(struct inspection *inspection, struct store *store) {
    const struct db_chain *db_chain = store_db_chain(store);
    const struct mounts *mounts = store_summarize(store).mounts;
    uint64_t total = 0;
    DB_CHAIN_EACH (db, db_chain) {
        total += verify_count_rows(db);
        db_recover(db);
    }
    json_add_count(inspection->answer, "total", total);
    for (size_t i = 0; i < mounts->count; i++)
        if (mounts->at[i]->refusal.code)
            add_problem(inspection, mounts->at[i]->path, mounts->at[i]->refusal.text, false);
}

/* Returns false if the file is damaged. A repair then sets the file aside. */
static bool check_some(struct verify_run *run, struct store *store, struct verify_cursor *cursor) {
    struct db *db = run->verifier.db;
    if (run->verifier.deleted_ids) db_begin(db);
    verify_step(&run->verifier, cursor);
    if (db->error != DB_DAMAGED) return true;
    char text[sizeof db->why + 32];
    text_format(text, sizeof text, "the file is damaged: %s", db->why);
    report(run, NULL, text);
    if (run->verifier.deleted_ids)
        store_finish(store, "write", NULL, &(struct error){0});
    else
        db_recover(db);
    return false;
}

static bool verify(struct inspection *inspection, struct store *store) {
    const cJSON *cursor_json = json_member(inspection->asked, "after");
    cJSON *answer = inspection->answer;
    if (!inspection_sees_all(inspection, store)) return false;
    json_add_array(answer, "problems");
    if (!cursor_json) count_rows(inspection, store);
    const struct db_chain *db_chain = store_db_chain(store);
    uint64_t db_index = json_count(cursor_json, "shelf");
    struct verify_cursor cursor = {(unsigned)min_u64(json_count(cursor_json, "phase"), VERIFY_DONE),
                                   (int64_t)json_count(cursor_json, "row")};
    json_add_text(answer, "damaged_store", store_summarize(store).damaged_path);
    if (db_index >= db_chain->count) return true;

    struct db *db = db_chain->at[db_index];
    bool repairs = db->writable && json_flag(inspection->asked, "repair");
    struct verify_run run = {
        .verifier = {db, repairs ? &inspection->removed_ids : NULL, report, .context = &run},
        .inspection = inspection};
    if (!check_some(&run, store, &cursor) || cursor.phase == VERIFY_DONE) {
        db_index++;
        cursor = (struct verify_cursor){0};
    }
    json_add_count(answer, "blobs", run.verifier.checked[VERIFY_BLOBS]);
    json_add_count(answer, "entries", run.verifier.checked[VERIFY_ENTRIES]);
    json_add_count(answer, "programs", run.verifier.checked[VERIFY_PROGRAMS]);
    cJSON *next = json_add_object(answer, "next");
    json_add_count(next, "shelf", db_index);
    json_add_count(next, "phase", cursor.phase);
    json_add_count(next, "row", (uint64_t)cursor.after);
    return true;
}

/* Returns whether every row was copied. */
static bool copy_valid_rows(struct copier *copier, struct db *from) {
    bool is_complete = true;
    int64_t row = 0;
    for (size_t failures = 0; failures < MAX_UNREADABLE_ROWS && !copier->to->error;
         db_recover(from)) {
        int64_t next = entry_table_next(from, row);
        if (!next && !from->error) break;
        if (from->error) is_complete = false;
        row = next > row ? next : row + 1;
        db_recover(from);
        failures = copy_entry(copier, from, row) ? 0 : failures + 1;
        if (failures) is_complete = false;
    }
    return copy_programs(copier, from) && !from->error && is_complete;
}

static bool salvage(struct inspection *inspection, struct store *store) {
    if (!inspection_may_write(inspection, store)) return false;
    const char *damaged_path = store_summarize(store).damaged_path;
    struct copier copier = {store_db_chain(store)->at[0], .with_texts = true};
    struct db from = {0};
    if (damaged_path) db_open(&from, damaged_path, DB_READ | DB_UNCHECKED);
    db_begin(copier.to);
    bool is_complete = damaged_path && !from.error && copy_valid_rows(&copier, &from);
    db_close(&from);
    evict_to_fit(copier.to, EVICT_ANY_ROW, &inspection->evicted_ids);
    if (!store_finish(store, "write", &inspection->evicted_ids, &inspection->err)) return false;
    if (is_complete) unlink(damaged_path);
    json_add_text(inspection->answer, "kept", is_complete ? NULL : damaged_path);
    json_add_count(inspection->answer, "entries", copier.copied);
    json_add_count(inspection->answer, "programs", copier.programs);
    return true;
}

const struct action verify_action = {"verify", .work = verify, .writes = true};
const struct action salvage_action = {"salvage", .work = salvage, .writes = true};
