/* Listing entries and registered programs. */
#include "cache/db/programs.h"
#include "daemon/inspect/walk.h"

static bool list_entries(struct inspection *inspection, struct store *store) {
    struct walk walk;
    if (!walk_begin(&walk, inspection, store, json_flag(inspection->asked, "strict"))) return false;
    walk_page(&walk, NULL);
    return true;
}

static bool list_programs(struct inspection *inspection, struct store *store) {
    const struct db_chain *db_chain = store_db_chain(store);
    cJSON *programs = json_add_array(inspection->answer, "programs");
    DB_CHAIN_EACH (db, db_chain) {
        for (struct program_row each = {0}; programs_read(db, each.number + 1, &each);) {
            cJSON *program = json_append_object(programs);
            json_add_text(program, "name", each.name);
            json_add_count(program, "size", each.size);
            json_add_count(program, "registered_ms", (uint64_t)each.registered_us / 1000);
            json_add_text(program, "bundle", db->mount_path);
        }
    }
    return true;
}

const struct action list_action = {"list", .work = list_entries};
const struct action programs_action = {"programs", .work = list_programs};
