
#include <string.h>

#include "base/text.h"
#include "cache/db/history.h"
#include "cache/explain/explain.h"

/* An entry of the same instantiation tells more than any of another. */
#define OTHER_KERNEL_DISTANCE 1000

struct nearest_search {
    struct entry_inputs new;
    const struct label *label;
    struct entry_inputs best;
    struct digest best_id;
    size_t best_distance;
};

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

/* A shared name is not enough, since generated programs often share a name and nothing else.
 * Such a name is seldom a file's name, with a dot in it. */
static bool is_related(const struct nearest_search *search, const struct entry_inputs *old,
                       const char *kernels) {
    const struct compile_request *request = &search->new.request;
    const char *own = label_kernels(search->label->text, search->label->program);
    if (old->request.tool != request->tool) return false;
    if (digest_equals(&old->source_digest, &search->new.source_digest)) return true;
    if (kernels_overlap(own, kernels)) return true;
    if (!text_equals(old->request.name, request->name)) return false;
    if (!*own || !*kernels) return true;
    return strchr(request->name, '.') && text_equals(old->request.cwd, request->cwd);
}

static void consider(void *context, struct db *db, int64_t row, const struct digest *id,
                     const char *kernels) {
    struct nearest_search *search = context;
    if (search->best_distance == 1 || (search->new.db == db && search->new.row == row)) return;
    struct entry_inputs old;
    struct distance counts = {0};
    if (entry_inputs_open(&old, db, row) && is_related(search, &old, kernels))
        compare_requests(&(struct comparison){&old, &search->new, .is_shallow = true,
                                              .visit = add_distance, .context = &counts});
    /* An option that is removed and one that is added count as a single change. */
    size_t distance =
        counts.changed + (counts.removed > counts.added ? counts.removed : counts.added);
    if (!distance || distance >= search->best_distance) {
        entry_inputs_close(&old);
        return;
    }
    entry_inputs_close(&search->best);
    search->best = old;
    search->best_id = *id;
    search->best_distance = distance;
}

static bool take_first(void *why, const struct difference *difference) {
    explain_difference(why, difference);
    return false;
}

static void find_nearest(const struct db_chain *chain, struct db *new_db, int64_t row,
                         struct entry_origin *origin) {
    struct nearest_search search = {.label = &origin->label, .best_distance = SIZE_MAX};
    if (entry_inputs_open(&search.new, new_db, row))
        DB_CHAIN_EACH (db, chain)
            entry_table_visit_similar(db, search.label, &search.new.source_digest, consider,
                                      &search);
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
