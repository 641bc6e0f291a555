#include "daemon/inspect/dispatch.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/text.h"
#include "daemon/inspect/inspect.h"
#include "proto/limits.h"

/* A query's JSON is parsed on the loop, so it must be small. */
#define LIMIT_QUESTION (64 * KIB)

static const struct action *const actions[] = {
    &stats_action,  &activity_action, &steps_action,   &list_action,         &programs_action,
    &remove_action, &pin_action,      &gc_action,      &tidy_action,         &entry_action,
    &why_action,    &verify_action,   &salvage_action, &export_action,       &download_action,
    &upload_action, &import_action,   &users_action,   &check_remote_action, &sweep_remote_action,
    &push_action,   &flush_action};

/* Tells the client which entries the answer may lack, and why. */
static void add_notices(cJSON *answer, struct store_summary store) {
    cJSON *notices = json_add_array(answer, "notices");
    char text[2 * PATH_MAX];
    text_format(text, sizeof text, "new results stay in memory: %s", store.note.text);
    if (store.state != STORE_WRITABLE) cJSON_AddItemToArray(notices, json_new_text(text));
    if (store.damaged_path &&
        text_format(text, sizeof text,
                    "a damaged store is set aside as %s; `kiln verify --repair` saves what "
                    "is sound in it",
                    store.damaged_path))
        cJSON_AddItemToArray(notices, json_new_text(text));
    for (size_t i = 0; i < store.mounts->count; i++) {
        const struct mount *mount = store.mounts->at[i];
        text_format(text, sizeof text, "%s is not mounted: %s", mount->path, mount->refusal.text);
        if (mount->refusal.code) cJSON_AddItemToArray(notices, json_new_text(text));
    }
}

static void run_action(struct store_task *task, struct store *store) {
    struct inspection *inspection = CONTAINER_OF(task, struct inspection, query.task);
    const struct action *action = inspection->action;
    struct error store_error;
    bool ok = action->work(inspection, store);
    bool store_is_ok = store_finish(store, action->writes ? "write" : "read",
                                    &inspection->evicted_ids, &store_error);
    /* The store's error explains a failure better. But the counts are right even with no store. */
    if (!store_is_ok && action != &stats_action)
        inspection->err = store_error;
    else if (ok)
        inspection->err.code = ERROR_NONE;
    if (action != &stats_action && action != &salvage_action)
        add_notices(inspection->answer, store_summarize(store));
}

static void reply(struct inspection *inspection, const struct client *client) {
    struct buffer payload = BUFFER_UP_TO(LIMIT_RESULT);
    if (!inspection->err.code) tenant_admit_reply(client->tenant, client->conn, &inspection->err);
    if (!inspection->err.code && inspection->action->after) inspection->action->after(inspection);
    json_message_encode(&payload, inspection->answer, buffer_slice(&inspection->attached));
    if (payload.error || inspection->attached.error)
        error_set(&inspection->err, ERROR_LIMIT, "the answer is too large to send");
    if (inspection->err.code)
        conn_send_error(client->conn, inspection->query.id, &inspection->err);
    else
        conn_send_buffer(client->conn, OP_JSON, inspection->query.id, &payload);
    buffer_free(&payload);
}

static void finish(struct inspection *inspection) {
    struct query *query = &inspection->query;
    struct queries *owner = query->owner;
    memory_cache_remove_ids(&query->tenant->memory, buffer_slice(&inspection->removed_ids));
    tenant_note_evictions(query->tenant, &inspection->evicted_ids);
    /* The query must not count against its own reply. Its profile lasts out this turn of the loop.
     */
    query_end(query);
    if (owner) reply(inspection, owner->client);
    if (owner && !owner->transfer && !inspection->err.code)
        owner->transfer = inspection->transfer;
    else
        transfer_free(inspection->transfer);
    buffer_free(&inspection->removed_ids);
    buffer_free(&inspection->chosen_ids);
    buffer_free(&inspection->attached);
    cJSON_Delete(inspection->asked);
    cJSON_Delete(inspection->answer);
    free(inspection);
}

static void on_action_done(struct store_task *task) {
    struct inspection *inspection = CONTAINER_OF(task, struct inspection, query.task);
    if (inspection->action->then && !inspection->err.code)
        inspection->action->then(inspection);
    else
        finish(inspection);
}

static bool choose_action(struct inspection *inspection) {
    struct reader in = reader_of(block_slice(inspection->query.payload));
    if (reader_bytes(&in).size > LIMIT_QUESTION)
        return fail(&inspection->err, ERROR_LIMIT, "the request's JSON is over the limit of %s",
                    text_of_size(LIMIT_QUESTION).text);
    inspection->asked =
        json_message_decode(block_slice(inspection->query.payload), &inspection->given);
    if (!inspection->asked)
        return fail(&inspection->err, ERROR_PROTOCOL, "the request is not a JSON object and bytes");
    const char *name = json_string(inspection->asked, "do");
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        inspection->action = actions[i];
        if (text_equals(actions[i]->name, name)) return true;
    }
    return fail(&inspection->err, ERROR_PROTOCOL,
                "kilnd " KILN_RELEASE
                " cannot do \"%.80s\"; if the client is newer, run `kiln stop`",
                name);
}

/* Root may ask the system service about another user's entries. */
static bool choose_tenant(struct inspection *inspection) {
    struct query *query = &inspection->query;
    if (!json_member(inspection->asked, "user")) return true;
    uint64_t user = json_count(inspection->asked, "user");
    inspection->sees_everyone = false;
    if (user == query->tenant->user) return true;
    if (!query->parts->config->is_service)
        return fail(&inspection->err, ERROR_INVALID,
                    "this daemon has only its own user's entries; the system service has others'");
    if (!inspection->is_privileged)
        return fail(&inspection->err, ERROR_INVALID, "only root may see another user's entries");
    struct tenants *tenants = &query->parts->tenants;
    bool is_uid = user == (uid_t)user;
    if (is_uid && !tenants_find(tenants, (uid_t)user)) tenants_discover(tenants);
    struct tenant *tenant = is_uid ? tenants_find(tenants, (uid_t)user) : NULL;
    if (!tenant)
        return fail(&inspection->err, ERROR_NOT_FOUND, "user %" PRIu64 " has not used the service",
                    user);
    tenant_resume(tenant);
    query->tenant = tenant;
    return true;
}

static void start_action(struct inspection *inspection) {
    const struct action *action = inspection->action;
    struct tenant *tenant = inspection->query.tenant;
    if (action->start) {
        action->start(inspection);
    } else if (!action->work) {
        finish(inspection);
    } else {
        /* Watching the counts does not keep a daemon alive. */
        if (action != &stats_action) tenant_note_activity(tenant);
        stats_flush(&tenant->stats);
        if (action->before) action->before(inspection);
        query_submit(&inspection->query, run_action, on_action_done);
    }
}

void inspect_begin(struct queries *queries, const struct frame *frame) {
    if (frame->opcode == OP_REGISTER || frame->opcode == OP_OPEN) {
        registry_begin(queries, frame);
        return;
    }
    bool is_privileged = tenant_is_privileged(queries->client->tenant);
    struct inspection *inspection = must(malloc(sizeof *inspection));
    *inspection = (struct inspection){.action = &stats_action,
                                      .finish = finish,
                                      .is_privileged = is_privileged,
                                      .sees_everyone = is_privileged,
                                      .pch_size = queries->parts->config->pch_size,
                                      .answer = json_new_object(),
                                      .attached = BUFFER_UP_TO(LIMIT_RESULT),
                                      .removed_ids = BUFFER_UP_TO(GIB),
                                      .evicted_ids = BUFFER_UP_TO(GIB),
                                      .chosen_ids = BUFFER_UP_TO(GIB),
                                      .transfer = queries->transfer};
    queries->transfer = NULL;
    query_begin(&inspection->query, queries, frame);
    if (frame->opcode == OP_STATS || (choose_action(inspection) && choose_tenant(inspection)))
        start_action(inspection);
    else
        finish(inspection);
}

void inspect_close(struct queries *queries) {
    for (struct query *each = queries->pending; each; each = each->next) each->owner = NULL;
    transfer_free(queries->transfer);
}
