#include "daemon/inspect/registry.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "daemon/inspect/query.h"
#include "daemon/session/admission.h"
#include "proto/limits.h"

struct registry_query {
    struct query query;
    struct block *payload, *answer;
    const char *name;
    struct slice definition;
    struct buffer evicted_ids;
    struct error err;
};

static void put(struct store_task *task, struct store *store) {
    struct registry_query *own = CONTAINER_OF(task, struct registry_query, query.task);
    if (own->definition.size && !definition_decode(own->definition, &(struct definition){0}))
        error_set(&own->err, ERROR_PROTOCOL, "the program to register is malformed");
    else
        store_register(store, own->name, own->definition, &own->evicted_ids, &own->err);
}

static void get(struct store_task *task, struct store *store) {
    struct registry_query *own = CONTAINER_OF(task, struct registry_query, query.task);
    own->answer = store_open_program(store, own->name, &own->err);
}

static void on_done(struct store_task *task) {
    struct registry_query *own = CONTAINER_OF(task, struct registry_query, query.task);
    const struct session *session = own->query.session;
    tenant_note_evictions(own->query.tenant, &own->evicted_ids);
    if (session && own->answer) admit_answer(session, &own->err);
    if (session && own->err.code)
        conn_send_error(session->conn, own->query.id, &own->err);
    else if (session)
        conn_send_block(session->conn, OP_PROGRAM, own->query.id, own->answer);
    query_end(&own->query);
    block_unref(own->answer);
    block_unref(own->payload);
    free(own);
}

void registry_begin(struct session *session, const struct frame *frame) {
    bool registers = frame->opcode == OP_REGISTER;
    struct reader in = reader_of(block_slice(frame->payload));
    const char *name = reader_text(&in);
    struct slice definition = registers ? reader_bytes(&in) : (struct slice){0};
    if (in.bad || !*name || strlen(name) > LIMIT_PROGRAM_NAME) {
        struct error err;
        error_set(&err, ERROR_INVALID, "a program's name must have from 1 to %d bytes",
                  LIMIT_PROGRAM_NAME);
        conn_send_error(session->conn, frame->id, &err);
        return;
    }
    struct registry_query *own = must(malloc(sizeof *own));
    *own = (struct registry_query){
        .query = {{.work = registers ? put : get, .done = on_done}, session->tenant},
        .payload = block_ref(frame->payload),
        .name = name,
        .definition = definition,
        .evicted_ids = BUFFER_UP_TO(LIMIT_RESULT)};
    tenant_note_activity(session->tenant);
    query_begin(&own->query, session, frame);
}
