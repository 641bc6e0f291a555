/* Checking the shelves one after another, and saving what a damaged store still holds. */
#include <unistd.h>

#include "base/text.h"
#include "cache/db/copy.h"
#include "cache/db/eviction.h"
#include "cache/db/verify.h"
#include "daemon/inspect/inspect.h"

/* Where rows cannot be listed, their numbers are tried until this many in a row give nothing. */
#define BLIND_TRIES 10000

static cJSON *add_problem(struct inspection *inspection, const char *bundle, const char *flaw,
                          bool repaired) {
    cJSON *problem = json_append_object(json_member(inspection->answer, "problems"));
    json_add_text(problem, "problem", flaw);
    json_add_text(problem, "id", NULL);
    json_add_text(problem, "label", NULL);
    json_add_text(problem, "bundle", bundle);
    json_add_flag(problem, "repaired", repaired);
    return problem;
}

struct step {
    struct verifier verifier;
    struct inspection *inspection;
};

static void report(void *context, const struct entry_row *row, const char *flaw) {
    const struct step *step = context;
    cJSON *problem = add_problem(step->inspection, step->verifier.db->mount_path, flaw,
                                 step->verifier.deleted_ids);
    if (!row) return;
    describe_id(problem, "id", &row->id);
    json_add_text(problem, "label", row->label);
}

static void survey(struct inspection *inspection, struct store *store) {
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

/* Returns whether the file is sound. One that is not is set aside, if it may be repaired. */
static bool check_some(struct step *step, struct store *store, struct verify_cursor *state) {
    struct db *db = step->verifier.db;
    if (step->verifier.deleted_ids) db_begin(db);
    verify_step(&step->verifier, state);
    if (db->error != DB_DAMAGED) return true;
    char flaw[sizeof db->why + 32];
    text_format(flaw, sizeof flaw, "the file is damaged: %s", db->why);
    report(step, NULL, flaw);
    if (step->verifier.deleted_ids)
        store_finish(store, "write", NULL, &(struct error){0});
    else
        db_recover(db);
    return false;
}

static bool verify(struct inspection *inspection, struct store *store) {
    const cJSON *place = json_member(inspection->asked, "after");
    cJSON *answer = inspection->answer;
    if (!inspection_sees_all(inspection, store)) return false;
    json_add_array(answer, "problems");
    if (!place) survey(inspection, store);
    const struct db_chain *db_chain = store_db_chain(store);
    uint64_t shelf = json_count(place, "shelf");
    struct verify_cursor state = {(unsigned)min_u64(json_count(place, "phase"), VERIFY_DONE),
                                  (int64_t)json_count(place, "row")};
    json_add_text(answer, "damaged_store", store_summarize(store).damaged_path);
    if (shelf >= db_chain->count) return true;

    struct db *db = db_chain->at[shelf];
    bool repairs = db->writable && json_flag(inspection->asked, "repair");
    struct step step = {{db, repairs ? &inspection->removed_ids : NULL, report, &step, {0}},
                        inspection};
    if (!check_some(&step, store, &state) || state.phase == VERIFY_DONE) {
        shelf++;
        state = (struct verify_cursor){0};
    }
    json_add_count(answer, "blobs", step.verifier.checked[VERIFY_BLOBS]);
    json_add_count(answer, "entries", step.verifier.checked[VERIFY_ENTRIES]);
    json_add_count(answer, "programs", step.verifier.checked[VERIFY_PROGRAMS]);
    cJSON *next = json_add_object(answer, "next");
    json_add_count(next, "shelf", shelf);
    json_add_count(next, "phase", state.phase);
    json_add_count(next, "row", (uint64_t)state.after);
    return true;
}

/* Returns whether that was all of it. */
static bool copy_what_is_sound(struct copier *copier, struct db *from) {
    bool whole = true;
    int64_t row = 0;
    for (size_t failures = 0; failures < BLIND_TRIES && !copier->to->error; db_recover(from)) {
        int64_t next = entry_table_next(from, row);
        if (!next && !from->error) break;
        whole &= !from->error;
        row = next > row ? next : row + 1;
        db_recover(from);
        failures = copy_entry(copier, from, row) ? 0 : failures + 1;
        whole &= !failures;
    }
    return copy_programs(copier, from) && !from->error && whole;
}

static bool salvage(struct inspection *inspection, struct store *store) {
    if (!inspection_may_write(inspection, store)) return false;
    const char *aside = store_summarize(store).damaged_path;
    struct copier copier = {store_db_chain(store)->at[0], .with_texts = true};
    struct db from = {0};
    if (aside) db_open(&from, aside, DB_READ | DB_UNCHECKED);
    db_begin(copier.to);
    bool whole = aside && !from.error && copy_what_is_sound(&copier, &from);
    db_close(&from);
    evict_to_fit(copier.to, EVICT_ANY_ROW, &inspection->evicted_ids);
    if (!store_finish(store, "write", &inspection->evicted_ids, &inspection->err)) return false;
    if (whole) unlink(aside);
    json_add_text(inspection->answer, "kept", whole ? NULL : aside);
    json_add_count(inspection->answer, "entries", copier.copied);
    json_add_count(inspection->answer, "programs", copier.programs);
    return true;
}

const struct action verify_action = {"verify", .work = verify, .writes = true};
const struct action salvage_action = {"salvage", .work = salvage, .writes = true};
