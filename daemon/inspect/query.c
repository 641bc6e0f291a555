#include "daemon/inspect/query.h"

#include <utlist.h>

#include "daemon/remote/profile.h"

void query_begin(struct query *query, struct session *session, const struct frame *frame) {
    query->session = session;
    query->profile = profile_ref(session->profile);
    query->task.profile = query->profile;
    query->id = frame->id;
    query->payer = session->tenant;
    query->size = frame->payload->size;
    query->payer->queries++;
    query->payer->bytes.used += query->size;
    DL_APPEND(session->queries, query);
    if (query->task.work) store_queue_submit(&query->tenant->store_queue, &query->task);
}

void query_end(struct query *query) {
    profile_unref(query->profile);
    query->payer->queries--;
    query->payer->bytes.used -= query->size;
    if (query->session) DL_DELETE(query->session->queries, query);
}

size_t queries_pending(const struct session *session) {
    size_t count = 0;
    for (const struct query *query = session->queries; query; query = query->next) count++;
    return count;
}

void queries_disown(struct session *session) {
    for (struct query *query = session->queries; query; query = query->next) query->session = NULL;
}
