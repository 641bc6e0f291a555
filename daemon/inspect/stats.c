/* The counts, and the state of the store. */
#include "base/settings.h"
#include "cache/db/programs.h"
#include "daemon/inspect/inspect.h"
#include "daemon/server.h"

void describe_counters(cJSON *object, const union counters *counters) {
    for (size_t i = 0; i < COUNTER_FIRST_REASON; i++)
        json_add_count(object, counter_name(i), counters->all[i]);
    cJSON *reasons = json_add_object(object, "reasons");
    for (size_t i = COUNTER_FIRST_REASON; i < COUNTER_COUNT; i++)
        if (counters->all[i]) json_add_count(reasons, counter_name(i), counters->all[i]);
}

static void add_totals(cJSON *root, const struct db_chain *db_chain) {
    union counters totals = {0};
    uint64_t since_ms = 0;
    DB_CHAIN_EACH (db, db_chain) {
        if (db->mount_path) continue;
        for (size_t i = 0; i < COUNTER_COUNT; i++) totals.all[i] += totals_get(db, counter_name(i));
        if (!since_ms) since_ms = totals_get(db, TOTAL_SINCE);
    }
    cJSON *object = json_add_object(root, "total");
    json_add_count(object, TOTAL_SINCE, since_ms);
    describe_counters(object, &totals);
}

static void add_cost(void *programs, const struct program_cost *cost) {
    cJSON *program = json_append_object(programs);
    json_add_text(program, "program", cost->name);
    json_add_count(program, "entries", cost->entries);
    json_add_count(program, "compile_ms", cost->compile_ms);
    json_add_count(program, "hits", cost->hits);
    json_add_count(program, "size", cost->size);
}

static void add_contents(cJSON *root, const struct db_chain *db_chain) {
    uint64_t entries = 0, pinned = 0, programs = 0;
    DB_CHAIN_EACH (db, db_chain) {
        if (db->mount_path) continue;
        entries += entry_table_count(db);
        pinned += entry_table_count_pinned(db);
        programs += programs_count(db);
    }
    json_add_count(root, "entries", entries);
    json_add_count(root, "pinned", pinned);
    json_add_count(root, "programs", programs);
    entry_list_costliest(db_chain->at[0], add_cost, json_add_array(root, "costliest"));
}

static void add_bundles(cJSON *root, const struct mounts *mounts) {
    cJSON *bundles = json_add_array(root, "bundles");
    for (size_t i = 0; i < mounts->count; i++) {
        struct mount *mount = mounts->at[i];
        cJSON *bundle = json_append_object(bundles);
        json_add_text(bundle, "path", mount->path);
        json_add_count(bundle, "entries", mount->refusal.code ? 0 : entry_table_count(&mount->db));
        json_add_text(bundle, "error", mount->refusal.code ? mount->refusal.text : NULL);
    }
}

static void zero_counters(struct inspection *inspection) {
    if (json_flag(inspection->asked, "zero")) stats_zero(&inspection->query.tenant->stats);
}

static bool describe_store(struct inspection *inspection, struct store *store) {
    static const char *const states[] = {[STORE_NONE] = "none",
                                         [STORE_BUSY] = "busy",
                                         [STORE_READ_ONLY] = "read-only",
                                         [STORE_WRITABLE] = "writable"};
    const struct db_chain *db_chain = store_db_chain(store);
    cJSON *root = inspection->answer;
    DB_CHAIN_EACH (db, db_chain)
        if (db->writable && json_flag(inspection->asked, "zero")) totals_clear(db);
    add_totals(root, db_chain);
    add_contents(root, db_chain);
    add_bundles(root, store_summarize(store).mounts);
    store_finish(store, "read", NULL, &(struct error){0});

    struct store_summary summary = store_summarize(store);
    if (summary.state >= STORE_READ_ONLY) json_add_count(root, "bytes", summary.bytes);
    json_add_text(root, "store", states[summary.state]);
    json_add_text(root, "store_note", summary.note.code ? summary.note.text : "");
    json_add_count(root, "store_failures", summary.failures);
    json_add_text(root, "damaged_store", summary.damaged_path);
    json_add_text(root, "sqlite", db_sqlite_version());
    json_add_flag(root, "sqlite_too_old", !db_check_version(&(struct error){0}));
    return true;
}

/* Those that hold for the client that asks. */
static void describe_settings(cJSON *object, const struct server *server,
                              const struct profile *profile) {
    for (enum setting each = FIRST_DAEMON_SETTING; each < SETTING_COUNT; each++) {
        const char *text = server->config->texts[each];
        struct redacted_text room;
        if (each >= FIRST_CLIENT_SETTING && profile != server->profiles.own)
            text = setting_redact(each, profile_value(profile, each), &room);
        json_add_text(object, setting_table[each].name, text);
    }
}

static void describe_daemon(struct inspection *inspection) {
    const struct tenant *tenant = inspection->query.tenant;
    const struct config *config = tenant->server->config;
    cJSON *root = inspection->answer;
    describe_workers(inspection);
    describe_users(inspection);
    describe_counters(root, &tenant->stats.counters);
    if (!json_member(root, "bytes")) json_add_count(root, "bytes", tenant->memory.bytes);
    json_add_count(root, "max_bytes", config->max_size == UINT64_MAX ? 0 : config->max_size);
    json_add_text(root, "cache_path", config->is_service ? tenant->dir : config->cache_dir);
    json_add_text(root, "store_path", tenant->dir);
    json_add_text(root, "store_moved", tenant->server->instance_lock->location.why);
    describe_remote(json_add_object(root, "remote"), inspection->query.profile);
    json_add_count(root, "memory_entries", tenant->memory.count);
    json_add_count(root, "memory_bytes", tenant->memory.bytes);
    cJSON *compilers = json_add_array(root, "compilers");
    for (size_t i = 0; i < config->compilers.count; i++)
        cJSON_AddItemToArray(compilers, json_new_text(config->compilers.at[i]->library));
    describe_settings(json_add_object(root, "settings"), tenant->server, inspection->query.profile);
}

const struct action stats_action = {"stats", zero_counters, describe_store,
                                    .after = describe_daemon};
