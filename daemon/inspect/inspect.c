#include "daemon/inspect/inspect.h"

#include <utlist.h>

void query_begin(struct query *query, struct queries *owner, const struct frame *frame) {
    const struct client *client = owner->client;
    *query = (struct query){.parts = owner->parts,
                            .owner = owner,
                            .tenant = client->tenant,
                            .payer = client->tenant,
                            .profile = profile_ref(client->profile),
                            .id = frame->id,
                            .payload = block_ref(frame->payload)};
    query->payer->queries++;
    query->payer->quota.used += query->payload->size;
    DL_APPEND(owner->pending, query);
    owner->count++;
}

void query_end(struct query *query) {
    query->payer->queries--;
    query->payer->quota.used -= query->payload->size;
    profile_unref(query->profile);
    block_unref(query->payload);
    if (!query->owner) return;
    DL_DELETE(query->owner->pending, query);
    query->owner->count--;
}

void query_submit(struct query *query, void (*work)(struct store_task *task, struct store *store),
                  void (*done)(struct store_task *task)) {
    query->task =
        (struct store_task){.work = work, .done = done, .access = &query->profile->access};
    store_queue_submit(&query->tenant->store_queue, &query->task);
}

void describe_id(cJSON *object, const char *name, const struct digest *id) {
    json_add_text(object, name,
                  digest_equals(id, &(struct digest){0}) ? NULL : digest_hex(id).text);
}

void describe_row(cJSON *object, const struct entry_row *row) {
    describe_id(object, "id", &row->id);
    json_add_text(object, "label", row->label);
    json_add_text(object, "program", row->program);
    json_add_text(object, "arch", row->arch);
    json_add_text(object, "compiler", row->compiler);
    json_add_count(object, "status", row->status);
    json_add_count(object, "size", row->size);
    json_add_count(object, "compile_ms", row->compile_ms);
    json_add_count(object, "hits", row->hits);
    json_add_count(object, "created_ms", (uint64_t)row->created_us / 1000);
    json_add_count(object, "used_ms", (uint64_t)row->used_us / 1000);
    json_add_text(object, "pch", pch_use_name(row->pch_flags));
    json_add_flag(object, "pinned", row->pinned);
    json_add_flag(object, "has_source", row->has_texts);
    json_add_text(object, "bundle", row->db->mount_path);
}

bool inspection_words(struct inspection *inspection, struct text_list *ret_words) {
    struct reader in = reader_of(inspection->given);
    *ret_words = in.left ? reader_list(&in) : (struct text_list){0};
    if (in.bad) return fail(&inspection->err, ERROR_INVALID, "the list of patterns is malformed");
    return true;
}

bool inspection_sees_all(struct inspection *inspection, struct store *store) {
    if (store_attach(store) != STORE_BUSY) return true;
    return fail(&inspection->err, ERROR_STORE, "%s; try again when it has gone",
                store_summarize(store).note.text);
}

bool inspection_may_write(struct inspection *inspection, struct store *store) {
    if (store_attach(store) == STORE_WRITABLE) return true;
    return fail(&inspection->err, ERROR_STORE, "the store cannot be changed: %s",
                store_summarize(store).note.text);
}
