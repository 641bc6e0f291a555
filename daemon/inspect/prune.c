/* Removing and pinning entries. The `skipped` field says why an entry is left alone. */
#include <unistd.h>

#include "cache/db/eviction.h"
#include "cache/db/programs.h"
#include "daemon/inspect/inspect.h"

static bool is_dry(const struct inspection *inspection) {
    return json_flag(inspection->asked, "dry_run");
}

static bool change_page(struct walk *walk, walk_visitor *visit) {
    DB_CHAIN_EACH (db, walk->db_chain)
        if (db->writable) db_begin(db);
    walk_page(walk, visit);
    return true;
}

static bool change_selected(struct inspection *inspection, struct store *store,
                            walk_visitor *visit) {
    struct walk walk;
    return inspection_sees_all(inspection, store) && walk_begin(&walk, inspection, store, true) &&
           change_page(&walk, visit);
}

static bool remove_row(struct walk *walk, const struct entry_row *row, cJSON *description) {
    struct inspection *inspection = walk->inspection;
    const char *how = json_flag(inspection->asked, "clear") ? "by kiln clear" : "by kiln rm";
    if (!row->db->writable)
        json_add_text(description, "skipped", "read-only");
    else if (row->pinned && !json_flag(inspection->asked, "force"))
        json_add_text(description, "skipped", "pinned");
    else if (!is_dry(inspection))
        entry_table_delete(row->db, row->number, REASON_REMOVED, how, &inspection->removed_ids);
    return true;
}

static bool remove_entries(struct inspection *inspection, struct store *store) {
    return change_selected(inspection, store, remove_row);
}

static bool pin_row(struct walk *walk, const struct entry_row *row, cJSON *description) {
    bool pinned = json_flag(walk->inspection->asked, "to");
    if (!row->db->writable)
        json_add_text(description, "skipped", "read-only");
    else if (row->pinned == pinned)
        json_add_text(description, "skipped", "unchanged");
    else if (!is_dry(walk->inspection))
        entry_table_set_pinned(row->db, row->number, pinned);
    return true;
}

static bool pin_entries(struct inspection *inspection, struct store *store) {
    return change_selected(inspection, store, pin_row);
}

struct gc_walk {
    struct walk walk;
    int64_t too_old_us;
    uint64_t target_size;
};

static bool collect_row(struct walk *walk, const struct entry_row *row, cJSON *description) {
    (void)description;
    const struct gc_walk *gc = CONTAINER_OF(walk, struct gc_walk, walk);
    if (row->used_us >= gc->too_old_us && db_size_in_use(row->db) <= gc->target_size) return false;
    entry_table_delete(row->db, row->number, REASON_REMOVED, REMOVED_BY_GC,
                       &walk->inspection->removed_ids);
    return true;
}

/* Both the age limit and the size limit remove the least recently used first, so a dry run only has
 * to list the entries last used before a cutoff. */
static bool collect(struct inspection *inspection, struct store *store) {
    struct gc_walk gc;
    struct walk *walk = &gc.walk;
    if (!inspection_may_write(inspection, store) || !walk_begin(walk, inspection, store, true))
        return false;
    struct db *db = walk->db_chain->at[0];
    bool has_target = json_member(inspection->asked, "max_size");
    gc.target_size = has_target ? json_count(inspection->asked, "max_size") : db->max_size;
    gc.too_old_us = walk_time_at_age(walk, "older_ms");
    walk->db_chain = &(struct db_chain){1, {db}};
    struct entry_selection *selection = &walk->selection;
    *selection = (struct entry_selection){.used_before_us =
                                              is_dry(inspection) ? selection->used_before_us : 0,
                                          .only_unpinned = true,
                                          .order = ORDER_USED};
    if (!is_dry(inspection)) return change_page(walk, collect_row);
    if (walk->is_at_start) {
        int64_t cutoff_us = eviction_cutoff_us(db, gc.target_size);
        if (cutoff_us > selection->used_before_us) selection->used_before_us = cutoff_us;
    }
    if (selection->used_before_us) walk_page(walk, NULL);
    return true;
}

/* After removals: gives the space back and, after a clear, leaves no other trace of the entries. */
static bool tidy(struct inspection *inspection, struct store *store) {
    bool clears = json_flag(inspection->asked, "clear");
    const struct db_chain *db_chain = store_db_chain(store);
    uint64_t programs = 0;
    DB_CHAIN_EACH (db, db_chain) {
        if (!db->writable || !clears) continue;
        db_begin(db); /* on a full disk, only a transaction gets the spare file's space */
        if (json_flag(inspection->asked, "force")) {
            programs += programs_count(db);
            if (!is_dry(inspection)) programs_clear(db);
        }
        if (!is_dry(inspection)) history_clear(db);
    }
    if (!store_finish(store, "write", NULL, &inspection->err)) return false;
    const char *damaged_path = store_summarize(store).damaged_path;
    if (clears && damaged_path && json_flag(inspection->asked, "force") && !is_dry(inspection))
        unlink(damaged_path);
    store_shrink(store);
    tidy_pchs(inspection);
    json_add_count(inspection->answer, "programs", programs);
    json_add_count(inspection->answer, "bytes", store_summarize(store).bytes);
    return true;
}

/* What was removed would come back from the remote cache, so the client is told of that. */
static void finish_tidying(struct inspection *inspection) {
    const struct profile *profile = inspection->query.profile;
    const struct remote_queue *remote = profile->remote;
    bool is_own = profile->remote_is_in_cache_dir && !remote->options.is_read_only;
    const char *owner = is_own ? "own" : "other";
    json_add_text(inspection->answer, "shared", remote->config ? owner : NULL);
    if (!json_flag(inspection->asked, "clear") || is_dry(inspection)) return;
    /* Memory may hold entries that the store could not. */
    memory_cache_clear(&inspection->query.tenant->memory);
    inspection->query.tenant->stats.recent_count = 0;
}

const struct action remove_action = {"remove", .work = remove_entries, .writes = true};
const struct action pin_action = {"pin", .work = pin_entries, .writes = true};
const struct action gc_action = {"gc", .work = collect, .writes = true};
const struct action tidy_action = {"tidy", .work = tidy, .after = finish_tidying, .writes = true};
