#include "daemon/stats.h"

#include <cjson/cJSON.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "daemon/query.h"
#include "daemon/server.h"

struct stats_query {
    struct query query;
    struct store_summary store;
};

static void add_number(cJSON *object, const char *name, uint64_t value) {
    cJSON_AddNumberToObject(object, name, (double)value);
}

/* cJSON passes on bytes that are not UTF-8, which paths may hold. */
static void add_text(cJSON *object, const char *name, const char *text) {
    struct buffer valid = BUFFER_UP_TO(MIB);
    text_append_utf8(&valid, text);
    cJSON_AddStringToObject(object, name, buffer_string(&valid));
    buffer_free(&valid);
}

static void add_counters(cJSON *root, const struct counters *counters) {
    add_number(root, "requests", counters->requests);
    add_number(root, "hits", counters->outcomes[OUTCOME_HIT]);
    add_number(root, "joined", counters->outcomes[OUTCOME_JOINED]);
    add_number(root, "misses", counters->outcomes[OUTCOME_MISS]);
    add_number(root, "bypasses", counters->outcomes[OUTCOME_BYPASS]);
    add_number(root, "errors", counters->errors);
    add_number(root, "compiles", counters->compiles);
    add_number(root, "crashes", counters->crashes);
    add_number(root, "pch_made", counters->pch_made);
    add_number(root, "pch_used", counters->pch_used);
    add_number(root, "saved_ms", counters->saved_ms);
    cJSON *reasons = cJSON_AddObjectToObject(root, "reasons");
    for (enum reason reason = REASON_NEW; reason < REASON_COUNT; reason++)
        if (counters->reasons[reason])
            add_number(reasons, reason_name(reason), counters->reasons[reason]);
}

static void add_store(cJSON *root, const struct server *server, const struct store_summary *store) {
    static const char *const states[] = {[STORE_NONE] = "none",
                                         [STORE_BUSY] = "busy",
                                         [STORE_READ_ONLY] = "read-only",
                                         [STORE_WRITABLE] = "writable"};
    bool on_disk = store->state >= STORE_READ_ONLY;
    add_number(root, "entries", on_disk ? store->entries : server->memory.count);
    add_number(root, "bytes", on_disk ? store->bytes : server->memory.bytes);
    add_number(root, "max_bytes",
               server->config->max_size == UINT64_MAX ? 0 : server->config->max_size);
    add_number(root, "evictions", store->evictions);
    add_text(root, "cache_path", server->config->cache_folder);
    add_text(root, "store", states[store->state]);
    add_text(root, "store_note", store->note.code ? store->note.text : "");
    add_number(root, "store_failures", store->failures);
    add_number(root, "memory_entries", server->memory.count);
    add_number(root, "memory_bytes", server->memory.bytes);
}

static cJSON *describe(const struct server *server, const struct store_summary *store) {
    cJSON *root = cJSON_CreateObject();
    add_number(root, "pid", (uint64_t)getpid());
    add_text(root, "version", KILN_RELEASE);
    add_text(root, "socket", server->claim->socket_path);
    add_counters(root, &server->counters);
    add_store(root, server, store);
    add_number(root, "in_flight", server->in_flight);
    add_number(root, "max_workers", server->config->workers);
    cJSON *workers = cJSON_AddArrayToObject(root, "workers");
    for (const struct worker *each = server->scheduler.pool.workers; each; each = each->next) {
        cJSON *worker = cJSON_CreateObject();
        add_number(worker, "pid", (uint64_t)each->process.pid);
        add_text(worker, "nvrtc", each->library);
        cJSON_AddBoolToObject(worker, "busy", each->job != NULL);
        cJSON_AddItemToArray(workers, worker);
    }
    return root;
}

static void summarize(struct disk_task *task, struct store *store) {
    store_summarize(store, &CONTAINER_OF(task, struct stats_query, query.task)->store);
}

static void on_summarized(struct disk_task *task) {
    struct stats_query *own = CONTAINER_OF(task, struct stats_query, query.task);
    struct session *session = own->query.session;
    if (session) {
        cJSON *root = describe(session->server, &own->store);
        char *json = must(cJSON_PrintUnformatted(root));
        struct buffer payload = BUFFER_UP_TO(16 * MIB);
        buffer_text(&payload, json);
        link_send_buffer(session->link, OP_JSON, own->query.id, &payload);
        cJSON_free(json);
        cJSON_Delete(root);
    }
    query_end(&own->query);
    free(own);
}

void stats_begin(struct session *session, uint32_t id) {
    struct stats_query *own = must(calloc(1, sizeof *own));
    own->query.task = (struct disk_task){.work = summarize, .done = on_summarized};
    query_begin(&own->query, session, id);
}
