/* Loading and storing entries and registered programs. */
#include <sys/stat.h>

#include "base/text.h"
#include "cache/db/eviction.h"
#include "cache/db/programs.h"
#include "cache/explain/explain.h"
#include "cache/key.h"
#include "cache/store/internal.h"
#include "proto/limits.h"

static void load_from_next_db(struct store *store, const struct digest *key,
                              struct slice skipped_ids, struct store_search *search,
                              struct entry_array *ret_entries) {
    struct db *db = store->chain.at[search->next_db];
    struct entry_table_filter filter = {skipped_ids, &store->keyring, search->distrusted};
    if (entry_table_load(db, key, &filter, ret_entries)) search->found_damage = true;
    search->distrusted = filter.distrusted;
    for (size_t i = 0; db->mount_path && i < ret_entries->count; i++)
        ret_entries->entries[i]->bundles_tag = text_tag(store->bundles);
    /* Pins and imports can give a key more entries than one array holds. */
    if (ret_entries->count < ENTRIES_PER_KEY) search->next_db++;
}

void store_load(struct store *store, const struct digest *key, struct slice skipped_ids,
                struct store_search *search, struct entry_array *ret_entries) {
    store_list_own_dbs(store);
    /* A bundle is read whole before its first use, which a hit in the store need not wait for. */
    for (bool mounted = false; !ret_entries->count && !search->has_ended;) {
        if (search->next_db < store->chain.count) {
            load_from_next_db(store, key, skipped_ids, search, ret_entries);
        } else if (mounted) {
            search->has_ended = true;
        } else {
            store_list_mounts(store);
            mounted = true;
        }
    }
    store_finish(store, "read", NULL, &(struct error){0});
    search->found_damage |= store->damage_unreported;
    store->damage_unreported = false;
}

bool store_has_key(struct store *store, const struct digest *key) {
    const struct db_chain *chain = store_db_chain(store);
    bool has_key = false;
    DB_CHAIN_EACH (db, chain) has_key = has_key || entry_table_find_key(db, key);
    store_finish(store, "read", NULL, &(struct error){0});
    return has_key;
}

bool store_has_entry_since(struct store *store, const struct digest *key, int64_t since_us) {
    if (store_attach(store) != STORE_WRITABLE) return false;
    bool has_entry = entry_table_has_key_since(&store->db, key, since_us);
    store_finish_own(store, "read", &(struct error){0});
    return has_entry;
}

/* The key is made again, since a bundle's request need not be that of its entry. */
static struct block *load_request(struct db *db, const struct digest *key) {
    int64_t row = entry_table_find_key(db, key);
    if (!row) return NULL;
    struct entry_inputs inputs;
    struct buffer request = BUFFER_UP_TO(LIMIT_REQUEST);
    if (entry_inputs_open(&inputs, db, row) && entry_inputs_load_texts(&inputs)) {
        struct digest real_key = key_of(&inputs.request);
        if (digest_equals(&real_key, key)) request_encode(&request, &inputs.request);
    }
    struct block *block =
        request.size && !request.error ? block_copy(buffer_slice(&request)) : NULL;
    buffer_free(&request);
    entry_inputs_close(&inputs);
    return block;
}

struct block *store_load_request(struct store *store, const struct digest *key) {
    const struct db_chain *chain = store_db_chain(store);
    struct block *request = NULL;
    DB_CHAIN_EACH (db, chain)
        if (!request) request = load_request(db, key);
    store_finish(store, "read", NULL, &(struct error){0});
    return request;
}

static bool encode_files(struct buffer *out, const struct entry_inputs *inputs) {
    const struct dep_set *set = &inputs->deps;
    uint32_t count = 0;
    for (uint32_t i = 0; i < set->count; i++)
        if (set->deps[i].kind == DEP_CONTENT) count++;
    buffer_u32(out, count);
    for (const struct dep *dep = set->deps; dep < set->deps + set->count; dep++) {
        if (dep->kind != DEP_CONTENT) continue;
        struct block *content = entry_inputs_file(inputs, dep);
        if (!content) return false;
        file_answer_encode(out,
                           &(struct file_answer){.status = {.size = dep->size, .mode = S_IFREG},
                                                 .content = block_slice(content)});
        block_unref(content);
    }
    return !out->error;
}

static void load_source(struct db *db, int64_t row, struct stored_upload *upload) {
    struct entry_inputs inputs;
    struct buffer request = BUFFER_UP_TO(LIMIT_RESULT), files = BUFFER_UP_TO(LIMIT_RESULT);
    if (entry_inputs_open(&inputs, db, row) && entry_inputs_load_texts(&inputs) &&
        entry_inputs_load_deps(&inputs) && encode_files(&files, &inputs)) {
        request_encode(&request, &inputs.request);
        upload->files = request.error ? NULL : block_copy(buffer_slice(&files));
        upload->request = upload->files ? block_copy(buffer_slice(&request)) : NULL;
    }
    entry_inputs_close(&inputs);
    buffer_free(&request);
    buffer_free(&files);
}

bool store_load_upload(struct store *store, const struct digest *id, bool with_source,
                       struct stored_upload *ret) {
    const struct db_chain *chain = store_db_chain(store);
    *ret = (struct stored_upload){0};
    DB_CHAIN_EACH (db, chain) {
        int64_t row = ret->entry ? 0 : entry_table_find(db, id);
        if (!row) continue;
        ret->entry = entry_table_load_one(db, row);
        if (ret->entry && with_source) load_source(db, row, ret);
    }
    if (ret->entry && ret->entry->is_suspect) stored_upload_free(ret);
    bool was_read = store_finish(store, "read", NULL, &(struct error){0});
    return ret->entry || (was_read && store->state != STORE_BUSY);
}

void stored_upload_free(struct stored_upload *upload) {
    entry_unref(upload->entry);
    block_unref(upload->request);
    block_unref(upload->files);
    *upload = (struct stored_upload){0};
}

static void write_entry(struct db *db, const struct insertion *new) {
    /* Another client may have compiled the entry during the fetch, and every client trusts that
     * one. */
    int64_t old = new->origin->is_fetched ? entry_table_find(db, &new->entry->id) : 0;
    if (old && signer_of_entry(db, old).kind == PROVENANCE_LOCAL) return;
    int64_t row = entry_table_insert(db, new->entry, new->origin);
    if (!new->origin->is_fetched) {
        diagnose(new->chain, db, row, new->entry, new->origin);
        replace_temporary_entry(db, row, new->origin);
    }
    entry_table_set_reason(db, row, new->origin);
    evict_excess_versions(db, &new->entry->key, row, new->evicted_ids);
    /* The error rolls back, which restores the entries that were evicted in vain. */
    if (!evict_to_fit(db, row, new->evicted_ids))
        db_set_error(db, DB_FAILED, "an entry is larger than KILN_MAX_SIZE leaves room for");
}

void store_pack(struct store *store, struct slice content, struct packed_blob *packed) {
    blob_pack(store_target_db(store), content, packed);
    store_finish_own(store, "read", &(struct error){0});
}

/* The entry may be in that bundle. No command would show this of a library's own bundle. */
static void remark_on_refused_bundle(const struct mounts *mounts, struct explanation *why) {
    for (size_t i = 0; i < mounts->count; i++) {
        if (!mounts->at[i]->refusal.code) continue;
        char remark[sizeof why->text / 2];
        text_format(remark, sizeof remark, "%s is not mounted: %s", mounts->at[i]->path,
                    mounts->at[i]->refusal.text);
        explanation_add_remark(why, remark);
        return;
    }
}

bool store_put(struct store *store, const struct entry *entry, struct entry_origin *origin,
               struct buffer *evicted_ids) {
    struct insertion new = {write_entry, evicted_ids, store_db_chain(store), .entry = entry,
                            .origin = origin};
    struct db *db = store_target_db(store);
    store_insert(store, db, &new);
    char cause[sizeof db->why];
    text_format(cause, sizeof cause, "%s", db->why);
    bool failed = db->error == DB_FAILED;
    /* Bundles were read only to explain the miss, so an error in one says nothing of the entry. */
    store_finish_mounts(store, &(struct error){0});
    bool stored = store_finish_own(store, "write", &(struct error){0});
    /* The memory cache may keep what was evicted only from the fallback. */
    if (db == &store->fallback) evicted_ids->size = 0;
    if (failed) store_record_not_stored(store, db, entry, cause);
    remark_on_refused_bundle(&store->mounts, &origin->why);
    if (store->is_newer)
        explanation_add_remark(&origin->why,
                               "a newer Kiln wrote the store, so it is not used; " NEWER_ADVICE);
    if (store->state == STORE_BUSY)
        explanation_add_remark(&origin->why, "another daemon holds the store, so it is not used");
    struct error too_old;
    if (!db_check_version(&too_old)) explanation_add_remark(&origin->why, too_old.text);
    return stored;
}

void store_trim(struct store *store, struct buffer *evicted_ids) {
    if (store_attach(store) != STORE_WRITABLE) return;
    db_begin(&store->db);
    evict_to_fit(&store->db, EVICT_ANY_ROW, evicted_ids);
    store_finish(store, "write", evicted_ids, &(struct error){0});
}

static bool fail_with_note(const struct store *store, struct error *err) {
    return fail(err, ERROR_STORE, "registered programs need the store: %s", store->note.text);
}

static bool fail_unknown(const char *name, struct error *err) {
    return fail(err, ERROR_NOT_FOUND, "no program is registered as \"%s\"; register it first",
                name);
}

static void write_program(struct db *db, const struct insertion *new) {
    programs_put(db, new->program_name, new->definition);
    signer_set_program(db, new->program_name, &(struct provenance){.kind = PROVENANCE_LOCAL});
    if (!evict_to_fit(db, EVICT_ANY_ROW, new->evicted_ids))
        db_set_error(db, DB_FAILED, "the programs come to more than KILN_MAX_SIZE");
}

bool store_register(struct store *store, const char *name, struct slice definition,
                    struct buffer *evicted_ids, struct error *err) {
    if (store_attach(store) != STORE_WRITABLE) return fail_with_note(store, err);
    struct db *db = &store->db;
    struct insertion new = {write_program, evicted_ids, .program_name = name,
                            .definition = definition};
    bool known = true;
    if (definition.size) {
        store_insert(store, db, &new);
    } else {
        db_begin(db);
        known = programs_delete(db, name);
    }
    if (!store_finish(store, "write", NULL, err)) return fail_with_note(store, err);
    return known || fail_unknown(name, err);
}

/* NULL if the program is missing, damaged or untrusted. An untrusted one sets `distrust`. */
static struct block *get_trusted_program(struct store *store, struct db *db, const char *name,
                                         bool *ret_damaged, struct error *distrust) {
    struct block *definition = programs_get(db, name, ret_damaged);
    if (!definition || !store->keyring.needs_signatures) return definition;
    struct provenance provenance = signer_of_program(db, name);
    if (keyring_check_trust(&store->keyring, &provenance, distrust)) return definition;
    block_unref(definition);
    return NULL;
}

struct block *store_open_program(struct store *store, const char *name, struct error *err) {
    bool damaged = false;
    struct error distrust = {0};
    struct block *definition = NULL;
    const struct db_chain *chain = store_db_chain(store);
    DB_CHAIN_EACH (db, chain)
        if (!definition && !damaged && !store->db.error)
            definition = get_trusted_program(store, db, name, &damaged, &distrust);
    if (!store_finish(store, "read", NULL, err) || definition) return definition;
    if (damaged)
        error_set(err, ERROR_STORE, "the program \"%s\" is damaged; register it again", name);
    else if (distrust.code)
        error_set(err, ERROR_NOT_FOUND,
                  "the program \"%s\" came in a bundle that is not trusted: %s; register it again",
                  name, distrust.text);
    else if (store->state < STORE_READ_ONLY)
        fail_with_note(store, err);
    else
        fail_unknown(name, err);
    return NULL;
}
