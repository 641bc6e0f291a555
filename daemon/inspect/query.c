#include "daemon/inspect/query.h"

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
}

void query_refund(struct query *query) {
    query->payer->quota.used -= query->payload->size;
}

void query_end(struct query *query) {
    query->payer->queries--;
    if (query->owner) DL_DELETE(query->owner->pending, query);
    profile_unref(query->profile);
    block_unref(query->payload);
}

void query_submit(struct query *query, void (*work)(struct store_task *task, struct store *store),
                  void (*done)(struct store_task *task)) {
    query->task =
        (struct store_task){.work = work, .done = done, .access = &query->profile->access};
    store_queue_submit(&query->tenant->store_queue, &query->task);
}

size_t queries_count(const struct queries *queries) {
    size_t count = 0;
    for (const struct query *query = queries->pending; query; query = query->next) count++;
    return count;
}
