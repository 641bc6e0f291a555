/* Exporting and importing bundles. The daemon opens no client's file, so their bytes cross the
 * connection. */
#include <stdlib.h>

#include "base/log.h"
#include "base/text.h"
#include "cache/bundle/bundle.h"
#include "cache/db/copy.h"
#include "cache/db/eviction.h"
#include "daemon/inspect/inspect.h"

/* Each transfer takes space on the disk that the service's users share. */
#define MAX_TRANSFERS_PER_USER 4

struct transfer {
    struct temp_bundle temp;
    struct tenant *tenant;
    struct keyring keyring; /* a copy, since only the loop may use a profile */
    struct copier copier;
    enum { TRANSFER_FILLING, TRANSFER_SENDING, TRANSFER_RECEIVING } stage;
};

void transfer_free(struct transfer *transfer) {
    if (!transfer) return;
    transfer->tenant->transfers--;
    temp_bundle_close(&transfer->temp);
    sodium_memzero(&transfer->keyring, sizeof transfer->keyring);
    free(transfer);
}

static void end_transfer(struct inspection *inspection) {
    transfer_free(inspection->transfer);
    inspection->transfer = NULL;
}

static bool begin_transfer(struct inspection *inspection, struct store *store, unsigned stage) {
    struct tenant *tenant = inspection->query.tenant;
    const struct config *config = tenant->config;
    end_transfer(inspection);
    if (config->is_service && tenant->transfers >= MAX_TRANSFERS_PER_USER)
        return fail(&inspection->err, ERROR_LIMIT,
                    "a user may have only %d imports and exports at once; wait for one to end",
                    MAX_TRANSFERS_PER_USER);
    tenant->transfers++;
    struct transfer *transfer = inspection->transfer = must(calloc(1, sizeof *transfer));
    transfer->tenant = tenant;
    transfer->keyring = inspection->query.profile->keyring;
    transfer->stage = stage;
    /* The temporary directory may be small, or in memory, so the store's directory is preferred. */
    const char *dir = store_attach(store) == STORE_WRITABLE ? tenant->dir : config->temp_dir;
    bool ok = temp_bundle_create(&transfer->temp, dir, &inspection->err);
    /* A user can put anything in their store, so the service's key must not sign their export. */
    if (stage == TRANSFER_RECEIVING || inspection->is_privileged)
        transfer->temp.keyring = &transfer->keyring;
    return ok;
}

/* The client says how far it has come, which shows whether it has had to connect again. */
static bool is_under_way(struct inspection *inspection, unsigned stage) {
    const struct transfer *transfer = inspection->transfer;
    if (transfer && transfer->tenant == inspection->query.tenant && transfer->stage == stage &&
        transfer->temp.position == json_count(inspection->asked, "position"))
        return true;
    return fail(&inspection->err, ERROR_STORE, "the daemon was stopped half way; try again");
}

static bool export_row(struct walk *walk, const struct entry_row *row, cJSON *description) {
    struct copier *copier = &walk->inspection->transfer->copier;
    struct provenance provenance = signer_of_entry(row->db, row->number);
    if (!keyring_trusts(copier->keyring, &provenance))
        json_add_text(description, "skipped", "untrusted");
    else if (!copy_entry(copier, row->db, row->number))
        json_add_text(description, "skipped", "damaged");
    return true;
}

static bool begin_export(struct walk *walk, struct store *store) {
    struct inspection *inspection = walk->inspection;
    const struct error *key_error = &inspection->query.profile->key_error;
    if (key_error->code) return fail(&inspection->err, ERROR_INVALID, "%s", key_error->text);
    if (!begin_transfer(inspection, store, TRANSFER_FILLING) ||
        !temp_bundle_open_new(&inspection->transfer->temp, &inspection->err))
        return false;
    struct copier *copier = &inspection->transfer->copier;
    *copier = (struct copier){&inspection->transfer->temp.db,
                              .with_texts = !json_flag(inspection->asked, "no_source"),
                              .resets_usage = true, .keyring = &inspection->transfer->keyring};
    if (json_flag(inspection->asked, "programs"))
        DB_CHAIN_EACH (db, walk->db_chain) copy_programs(copier, db);
    return true;
}

static bool export_page(struct inspection *inspection, struct store *store) {
    struct walk walk;
    if (!inspection_sees_all(inspection, store) || !walk_begin(&walk, inspection, store, true))
        return false;
    bool ok =
        walk.is_at_start ? begin_export(&walk, store) : is_under_way(inspection, TRANSFER_FILLING);
    if (!ok) return false;
    walk_page(&walk, export_row);
    struct transfer *transfer = inspection->transfer;
    if (!json_member(inspection->answer, "next")) transfer->stage = TRANSFER_SENDING;
    const struct keyring *keyring = transfer->temp.keyring;
    json_add_flag(inspection->answer, "signed", keyring && keyring->can_sign);
    json_add_count(inspection->answer, "exported", transfer->copier.copied);
    json_add_count(inspection->answer, "programs", transfer->copier.programs);
    json_add_count(inspection->answer, "programs_untrusted", transfer->copier.programs_untrusted);
    return temp_bundle_is_ok(&transfer->temp, &inspection->err);
}

static bool download(struct inspection *inspection, struct store *store) {
    (void)store;
    if (!is_under_way(inspection, TRANSFER_SENDING)) return false;
    struct temp_bundle *temp = &inspection->transfer->temp;
    if (!temp_bundle_read(temp, &inspection->attached, &inspection->err)) return false;
    json_add_count(inspection->answer, "size", temp_bundle_total_size(temp));
    if (temp->position == temp->size) end_transfer(inspection);
    return true;
}

static bool receive(struct inspection *inspection, struct store *store) {
    if (json_count(inspection->asked, "position")) {
        if (!is_under_way(inspection, TRANSFER_RECEIVING)) return false;
    } else if (!inspection_may_write(inspection, store) ||
               !begin_transfer(inspection, store, TRANSFER_RECEIVING)) {
        return false;
    }
    struct temp_bundle *temp = &inspection->transfer->temp;
    uint64_t max_size = store_db_chain(store)->at[0]->max_size;
    if (inspection->query.tenant->config->is_service &&
        temp->position + inspection->given.size > max_size)
        return fail(&inspection->err, ERROR_LIMIT, "it is larger than the %s that a user may store",
                    text_of_size(max_size).text);
    return temp_bundle_write(temp, inspection->given, &inspection->err);
}

static bool holds_any(struct db *db, struct slice ids) {
    for (struct reader in = reader_of(ids); in.left;) {
        struct digest id = digest_from(reader_take(&in, DIGEST_SIZE));
        if (entry_table_find(db, &id)) return true;
    }
    return false;
}

static bool copy_all(struct inspection *inspection, struct copier *copier, struct db *from) {
    struct db *to = copier->to;
    int64_t first_new = entry_table_last(to) + 1;
    bool is_valid = true;
    for (int64_t row = 0; is_valid && !to->error && (row = entry_table_next(from, row));)
        is_valid = copy_entry(copier, from, row);
    bool is_complete = is_valid && copy_programs(copier, from);
    if (from->error == DB_FAILED)
        return fail(&inspection->err, ERROR_STORE, "cannot read it: %s", from->why);
    if (from->error) return fail(&inspection->err, ERROR_INVALID, "it is damaged: %s", from->why);
    if (!is_valid)
        return fail(&inspection->err, ERROR_INVALID, "it is damaged: in one entry, %s",
                    copier->problem);
    if (!is_complete)
        return fail(&inspection->err, ERROR_INVALID,
                    "it is damaged: a program does not match its checksum");
    uint64_t needed = db_size_in_use(to);
    if (evict_to_fit(to, first_new, &inspection->evicted_ids) &&
        !holds_any(from, buffer_slice(&inspection->evicted_ids)))
        return true;
    return fail(
        &inspection->err, ERROR_LIMIT,
        "the store would need %s, and KILN_MAX_SIZE is %s; mount the bundle with KILN_BUNDLES, or "
        "%s",
        text_of_size(needed).text, text_of_size(to->max_size).text,
        config_advise_raising(inspection->query.tenant->config, SETTING_MAX_SIZE).text);
}

/* The import is one transaction, so that nothing is half imported. */
static bool import(struct inspection *inspection, struct store *store) {
    if (!is_under_way(inspection, TRANSFER_RECEIVING) || !inspection_may_write(inspection, store) ||
        !temp_bundle_open_written(&inspection->transfer->temp, &inspection->err))
        return false;
    struct copier copier = {store_db_chain(store)->at[0], .with_texts = true, .resets_usage = true,
                            .pins = json_flag(inspection->asked, "pin"),
                            .keyring = inspection->transfer->temp.keyring};
    db_begin(copier.to);
    bool is_complete = copy_all(inspection, &copier, &inspection->transfer->temp.db);
    if (!is_complete) {
        db_rollback(copier.to);
        inspection->evicted_ids.size = 0;
    }
    end_transfer(inspection);
    json_add_count(inspection->answer, "imported", copier.copied);
    json_add_count(inspection->answer, "present", copier.present);
    json_add_count(inspection->answer, "programs", copier.programs);
    json_add_count(inspection->answer, "programs_kept", copier.programs_kept);
    json_add_count(inspection->answer, "evicted", inspection->evicted_ids.size / DIGEST_SIZE);
    return is_complete;
}

const struct action export_action = {"export", .work = export_page};
const struct action download_action = {"download", .work = download};
const struct action upload_action = {"upload", .work = receive};
const struct action import_action = {"import", .work = import, .writes = true};
