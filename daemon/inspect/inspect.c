#include "daemon/inspect/inspect.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/text.h"
#include "daemon/server.h"
#include "daemon/session/admission.h"
#include "proto/limits.h"

/* Questions are parsed on the loop. */
#define LIMIT_QUESTION (64 * KIB)

static const struct action *const actions[] = {
    &stats_action,  &activity_action, &steps_action,   &list_action,         &programs_action,
    &remove_action, &pin_action,      &gc_action,      &tidy_action,         &entry_action,
    &why_action,    &verify_action,   &salvage_action, &export_action,       &download_action,
    &upload_action, &import_action,   &users_action,   &check_remote_action, &sweep_remote_action};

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
    json_add_text(object, "pch",
                  row->pch_flags & RESULT_PCH_USED ? "used"
                  : row->pch_flags                 ? "made"
                                                   : "none");
    json_add_flag(object, "pinned", row->pinned);
    json_add_flag(object, "has_source", row->has_texts);
    json_add_text(object, "bundle", row->db->mount_path);
}

bool inspection_words(struct inspection *inspection, struct text_list *ret_words) {
    struct reader in = reader_of(inspection->given);
    *ret_words = in.left ? reader_list(&in) : (struct text_list){0};
    return !in.bad || fail(&inspection->err, ERROR_INVALID, "the list of patterns is malformed");
}

bool inspection_sees_all(struct inspection *inspection, struct store *store) {
    return store_attach(store) != STORE_BUSY ||
           fail(&inspection->err, ERROR_STORE, "%s; try again when it has gone",
                store_summarize(store).note.text);
}

bool inspection_may_write(struct inspection *inspection, struct store *store) {
    return store_attach(store) == STORE_WRITABLE ||
           fail(&inspection->err, ERROR_STORE, "the store cannot be changed: %s",
                store_summarize(store).note.text);
}

/* What the answer may lack, and why. */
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

static void work(struct store_task *task, struct store *store) {
    struct inspection *inspection = CONTAINER_OF(task, struct inspection, query.task);
    const struct action *action = inspection->action;
    struct error fault;
    bool ok = action->work(inspection, store);
    /* A fault is the better explanation of a failure. The counts still stand without the store. */
    if (!store_finish(store, action->writes ? "write" : "read", &inspection->evicted_ids, &fault) &&
        action != &stats_action)
        inspection->err = fault;
    else if (ok)
        inspection->err.code = ERROR_NONE;
    if (action != &stats_action && action != &salvage_action)
        add_notices(inspection->answer, store_summarize(store));
}

static void reply(struct inspection *inspection, struct session *session) {
    struct buffer payload = BUFFER_UP_TO(LIMIT_RESULT);
    if (!inspection->err.code) admit_answer(session, &inspection->err);
    if (!inspection->err.code && inspection->action->after) inspection->action->after(inspection);
    json_message_encode(&payload, inspection->answer, buffer_slice(&inspection->attached));
    if (payload.error || inspection->attached.error)
        error_set(&inspection->err, ERROR_LIMIT, "the answer is too large to send");
    if (inspection->err.code)
        conn_send_error(session->conn, inspection->query.id, &inspection->err);
    else
        conn_send_buffer(session->conn, OP_JSON, inspection->query.id, &payload);
    buffer_free(&payload);
}

static void conclude(struct inspection *inspection, struct session *session) {
    struct tenant *tenant = inspection->query.tenant;
    memory_cache_remove_ids(&tenant->memory, buffer_slice(&inspection->removed_ids));
    tenant_note_evictions(tenant, &inspection->evicted_ids);
    if (session) reply(inspection, session);
    if (session && !session->transfer && !inspection->err.code)
        session->transfer = inspection->transfer;
    else
        transfer_free(inspection->transfer);
    buffer_free(&inspection->removed_ids);
    buffer_free(&inspection->attached);
    cJSON_Delete(inspection->asked);
    cJSON_Delete(inspection->answer);
    block_unref(inspection->payload);
    free(inspection);
}

void inspection_end(struct inspection *inspection) {
    query_end(&inspection->query);
    conclude(inspection, inspection->query.session);
}

static void on_done(struct store_task *task) {
    inspection_end(CONTAINER_OF(task, struct inspection, query.task));
}

static bool choose_action(struct inspection *inspection) {
    struct reader in = reader_of(block_slice(inspection->payload));
    if (reader_bytes(&in).size > LIMIT_QUESTION)
        return fail(&inspection->err, ERROR_LIMIT, "the request's JSON is over the limit of %s",
                    text_of_size(LIMIT_QUESTION).text);
    inspection->asked = json_message_decode(block_slice(inspection->payload), &inspection->given);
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

static bool choose_tenant(struct inspection *inspection, const struct session *session) {
    struct server *server = session->tenant->server;
    if (!json_member(inspection->asked, "user")) return true;
    uint64_t user = json_count(inspection->asked, "user");
    inspection->sees_everyone = false;
    if (user == session->tenant->user) return true;
    if (!server->config->is_service)
        return fail(&inspection->err, ERROR_INVALID,
                    "this daemon has only its own user's entries; the system service has others'");
    if (!session_is_privileged(session))
        return fail(&inspection->err, ERROR_INVALID, "only root may see another user's entries");
    struct tenant *tenant = user == (uid_t)user ? tenant_find(server, (uid_t)user) : NULL;
    if (!tenant && user == (uid_t)user) {
        tenants_discover(server);
        tenant = tenant_find(server, (uid_t)user);
    }
    if (!tenant)
        return fail(&inspection->err, ERROR_NOT_FOUND, "user %" PRIu64 " has not used the service",
                    user);
    tenant_resume(tenant);
    inspection->query.tenant = tenant;
    return true;
}

void inspect_begin(struct session *session, const struct frame *frame) {
    struct inspection *inspection = must(malloc(sizeof *inspection));
    *inspection = (struct inspection){.query = {{.work = work, .done = on_done},
                                                session->tenant,
                                                .profile = session->profile,
                                                .id = frame->id},
                                      .is_privileged = session_is_privileged(session),
                                      .sees_everyone = session_is_privileged(session),
                                      .action = &stats_action,
                                      .payload = block_ref(frame->payload),
                                      .answer = json_new_object(),
                                      .attached = BUFFER_UP_TO(LIMIT_RESULT),
                                      .removed_ids = BUFFER_UP_TO(GIB),
                                      .evicted_ids = BUFFER_UP_TO(GIB),
                                      .transfer = session->transfer};
    session->transfer = NULL;
    bool is_clear = frame->opcode == OP_STATS ||
                    (choose_action(inspection) && choose_tenant(inspection, session));
    if (is_clear && inspection->action->start) {
        inspection->query.task.work = NULL;
        query_begin(&inspection->query, session, frame);
        inspection->action->start(inspection);
        return;
    }
    if (!is_clear || !inspection->action->work) {
        conclude(inspection, session);
        return;
    }
    /* Watching the counts does not keep a daemon alive. */
    if (inspection->action != &stats_action) tenant_note_activity(inspection->query.tenant);
    stats_flush(&inspection->query.tenant->stats);
    if (inspection->action->before) inspection->action->before(inspection);
    query_begin(&inspection->query, session, frame);
}
