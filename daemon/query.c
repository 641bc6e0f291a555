#include "daemon/query.h"

#include <utlist.h>

#include "daemon/server.h"

void query_begin(struct query *query, struct session *session, uint32_t id) {
    query->server = session->server;
    query->session = session;
    query->id = id;
    DL_APPEND(session->queries, query);
    disk_submit(&query->server->disk, &query->task);
}

void query_end(struct query *query) {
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
