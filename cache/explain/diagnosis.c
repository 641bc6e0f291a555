#include "cache/explain/diagnosis.h"

#include <string.h>

#include "base/text.h"
#include "cache/db/blobs.h"
#include "cache/db/history.h"
#include "cache/explain/compare.h"

/* Every miss pays for these, and the nearest entry is nearly always among the latest. */
#define LATEST " DESC LIMIT 12"
#define COLUMNS "SELECT id, uid, label, program FROM entries"

/* An entry of the same instantiation tells more than any of another. */
#define OTHER_KERNEL_DISTANCE 1000

struct nearest_search {
    struct entry_inputs new;
    const struct label *label;
    struct entry_inputs best;
    struct digest best_id;
    size_t best_distance;
};

/* One option that goes and one that comes are a single change. */
struct distance {
    size_t changed, removed, added;
};

static bool add_distance(void *context, const struct difference *difference) {
    struct distance *distance = context;
    bool is_option = difference->reason == REASON_OPTION_CHANGED;
    if (is_option && !*difference->after)
        distance->removed++;
    else if (is_option && !*difference->before)
        distance->added++;
    else
        distance->changed += difference->reason == REASON_NEW_KERNEL ? OTHER_KERNEL_DISTANCE : 1;
    return true;
}

/* Generated programs often share a name and nothing else, but that is seldom a file's name. */
static bool is_related(const struct nearest_search *search, const struct entry_inputs *old,
                       const char *kernels) {
    const struct compile_request *request = &search->new.request;
    const char *own = label_kernels(search->label->text, search->label->program);
    if (old->request.tool != request->tool) return false;
    if (digest_equals(&old->source_digest, &search->new.source_digest)) return true;
    if (kernels_overlap(own, kernels)) return true;
    return text_equals(old->request.name, request->name) &&
           (!*own || !*kernels ||
            (strchr(request->name, '.') && text_equals(old->request.cwd, request->cwd)));
}

static void consider_rows(struct nearest_search *search, struct db *db, sqlite3_stmt *query) {
    while (db_next(db, query)) {
        int64_t row = sqlite3_column_int64(query, 0);
        if (search->best_distance == 1 || (db == search->new.db &&row == search->new.row)) continue;
        struct entry_inputs old;
        struct distance counts = {0};
        const char *kernels = label_kernels(db_column_text(query, 2), db_column_text(query, 3));
        if (entry_inputs_open(&old, db, row) && is_related(search, &old, kernels))
            compare_requests(&(struct comparison){&old, &search->new, .is_shallow = true,
                                                  .visit = add_distance, .context = &counts});
        size_t distance =
            counts.changed + (counts.removed > counts.added ? counts.removed : counts.added);
        if (distance && distance < search->best_distance) {
            entry_inputs_close(&search->best);
            search->best = old;
            search->best_id = digest_from(db_column(query, 1));
            search->best_distance = distance;
        } else {
            entry_inputs_close(&old);
        }
    }
}

static void search_db(struct nearest_search *search, struct db *db) {
    const struct label *label = search->label;
    consider_rows(search, db,
                  db_query(db, COLUMNS " WHERE label = ? ORDER BY id" LATEST,
                           DB_VALUES(DB_STRING(label->text))));
    consider_rows(search, db,
                  db_query(db,
                           COLUMNS
                           " WHERE id IN (SELECT entry FROM parts WHERE blob = ? AND +role = ?"
                           " ORDER BY entry" LATEST ") ORDER BY id DESC",
                           DB_VALUES(DB_INT(blob_find(db, &search->new.source_digest)),
                                     DB_INT(ROLE_SOURCE))));
    if (*label->program)
        consider_rows(search, db,
                      db_query(db, COLUMNS " WHERE program = ? ORDER BY id" LATEST,
                               DB_VALUES(DB_STRING(label->program))));
}

static bool take_first(void *why, const struct difference *difference) {
    explain_difference(why, difference);
    return false;
}

static void find_nearest(const struct db_chain *chain, struct db *new_db, int64_t row,
                         struct entry_origin *origin) {
    struct nearest_search search = {.label = &origin->label, .best_distance = SIZE_MAX};
    if (entry_inputs_open(&search.new, new_db, row))
        DB_CHAIN_EACH (db, chain) search_db(&search, db);
    if (search.best.db) {
        origin->nearest = search.best_id;
        compare_requests(&(struct comparison){&search.best, &search.new, .visit = take_first,
                                              .context = &origin->why});
    }
    entry_inputs_close(&search.best);
    entry_inputs_close(&search.new);
}

void diagnose(const struct db_chain *chain, struct db *db, int64_t row, const struct entry *entry,
              struct entry_origin *origin) {
    bool key_is_unknown = origin->why.reason == REASON_NEW;
    if (origin->why.reason == REASON_DAMAGED) return;
    if (history_explain_deletion(db, &entry->key, &entry->id, !key_is_unknown, &origin->why))
        origin->nearest = (struct digest){0};
    else if (key_is_unknown)
        find_nearest(chain, db, row, origin);
}
