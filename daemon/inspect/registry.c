/* Programs by name: registering, opening and listing them. */
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "cache/db/programs.h"
#include "daemon/inspect/inspect.h"
#include "proto/limits.h"

struct registry_query {
    struct query query;
    const char *name; /* this and the definition point into the query's payload */
    struct slice definition;
    struct block *program;
    struct buffer evicted_ids;
    struct error err;
};

static void register_program(struct store_task *task, struct store *store) {
    struct registry_query *self = CONTAINER_OF(task, struct registry_query, query.task);
    if (self->definition.size &&
        !registered_program_decode(self->definition, &(struct registered_program){0}))
        error_set(&self->err, ERROR_PROTOCOL, "the program to register is malformed");
    else
        store_register(store, self->name, self->definition, &self->evicted_ids, &self->err);
}

static void open_program(struct store_task *task, struct store *store) {
    struct registry_query *self = CONTAINER_OF(task, struct registry_query, query.task);
    self->program = store_open_program(store, self->name, &self->err);
}

static void on_done(struct store_task *task) {
    struct registry_query *self = CONTAINER_OF(task, struct registry_query, query.task);
    tenant_note_evictions(self->query.tenant, &self->evicted_ids);
    if (self->query.owner) {
        struct conn *conn = self->query.owner->client->conn;
        if (self->program) tenant_admit_reply(self->query.payer, conn, &self->err);
        if (self->err.code)
            conn_send_error(conn, self->query.id, &self->err);
        else
            conn_send_block(conn, OP_PROGRAM, self->query.id, self->program);
    }
    query_end(&self->query);
    block_unref(self->program);
    free(self);
}

void registry_begin(struct queries *queries, const struct frame *frame) {
    bool registers = frame->opcode == OP_REGISTER;
    struct reader in = reader_of(block_slice(frame->payload));
    const char *name = reader_text(&in);
    struct slice definition = registers ? reader_bytes(&in) : (struct slice){0};
    if (in.bad || !*name || strlen(name) > LIMIT_PROGRAM_NAME) {
        struct error err;
        error_set(&err, ERROR_INVALID, "a program's name must have from 1 to %d bytes",
                  LIMIT_PROGRAM_NAME);
        conn_send_error(queries->client->conn, frame->id, &err);
        return;
    }
    struct registry_query *self = must(malloc(sizeof *self));
    *self = (struct registry_query){
        .name = name, .definition = definition, .evicted_ids = BUFFER_UP_TO(LIMIT_RESULT)};
    query_begin(&self->query, queries, frame);
    tenant_note_activity(self->query.tenant);
    query_submit(&self->query, registers ? register_program : open_program, on_done);
}

static bool list_programs(struct inspection *inspection, struct store *store) {
    const struct db_chain *db_chain = store_db_chain(store);
    cJSON *programs = json_add_array(inspection->answer, "programs");
    DB_CHAIN_EACH (db, db_chain) {
        for (struct program_row each = {0}; programs_read(db, each.number + 1, &each);) {
            cJSON *program = json_append_object(programs);
            json_add_text(program, "name", each.name);
            json_add_count(program, "size", each.size);
            json_add_count(program, "registered_ms", (uint64_t)each.registered_us / 1000);
            json_add_text(program, "bundle", db->mount_path);
        }
    }
    return true;
}

const struct action programs_action = {"programs", .work = list_programs};
