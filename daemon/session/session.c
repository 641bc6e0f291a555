#include "daemon/session/session.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

#include "base/log.h"
#include "base/text.h"
#include "daemon/inspect/inspect.h"
#include "daemon/inspect/query.h"
#include "daemon/inspect/registry.h"
#include "daemon/server.h"
#include "daemon/session/admission.h"
#include "proto/endpoint.h"
#include "proto/limits.h"

/* How long a drain waits for a client that neither reads nor answers. */
#define DRAIN_TIMEOUT_MS 5000

bool session_is_privileged(const struct session *session) {
    return !session->tenant->server->config->is_service || session->tenant->user == 0;
}

static void close_session(struct session *session) {
    struct server *server = session->tenant->server;
    session->tenant->connections--;
    while (session->requests) request_abandon(session->requests);
    queries_disown(session);
    transfer_free(session->transfer);
    profile_unref(session->profile);
    client_settings_free(&session->settings);
    conn_close(session->conn);
    DL_DELETE(server->sessions, session);
    if (session->on_stdio) server_drain(server);
    free(session);
}

static void send_welcome(struct session *session, uint32_t id, uint32_t version) {
    const struct server *server = session->tenant->server;
    const struct compilers *compilers = &server->config->compilers;
    uint8_t tags[LIMIT_COMPILERS * sizeof(uint64_t)], *end = tags;
    for (size_t i = 0; server->config->is_service && i < compilers->count; i++)
        end = store_u64(end, hello_tag(compilers->at[i]->identity));
    struct buffer reply = BUFFER_UP_TO(LIMIT_HELLO);
    hello_reply_encode(
        &reply,
        &(struct hello_reply){{version, KILN_RELEASE, ""},
                              .flags = (server->config->is_service ? HELLO_SERVICE : 0) |
                                       (server->instance_lock->is_activated ? HELLO_ACTIVATED : 0),
                              .dir_tag = hello_tag(server->config->cache_dir),
                              .compiler_tags = {tags, (size_t)(end - tags)},
                              .mounts_tag = server->config->mounts_tag,
                              .setting_tags = buffer_slice(&server->config->setting_tags)});
    conn_send_buffer(session->conn, OP_HELLO, id, &reply);
}

static bool take_hello(struct session *session, const struct frame *frame, struct error *err) {
    struct hello hello;
    if (!hello_decode(block_slice(frame->payload), &hello))
        return fail(err, ERROR_PROTOCOL,
                    "the hello is malformed; check that the client speaks Kiln's protocol");
    if (server_yields_to_upgrade(session->tenant->server))
        return fail(err, ERROR_DAEMON, "the daemon makes way for its upgrade; connect again");
    session->greeted = true;
    session->scope = text_hash(TEXT_HASH_START, hello.host);
    conn_set_limit(session->conn, LIMIT_REQUEST);
    send_welcome(session, frame->id, (uint32_t)min_u64(hello.version, PROTOCOL_VERSION));
    return true;
}

/* On failure the session keeps the profile that it has. */
static bool choose_profile(struct session *session, struct error *err) {
    struct server *server = session->tenant->server;
    struct client_settings sent;
    struct profile *profile;
    if (!session->settings.size)
        profile = profile_ref(server->profiles.own);
    else if (client_settings_decode(buffer_slice(&session->settings), &sent))
        profile = profile_for_client(server, &sent, err);
    else
        return fail(err, ERROR_PROTOCOL,
                    "the settings are malformed; check the client against Kiln's protocol");
    if (!profile) return false;
    profile_unref(session->profile);
    session->profile = profile;
    return true;
}

void session_reconfigure(struct session *session) {
    choose_profile(session, &(struct error){0});
}

/* Any failure ends the connection, so that no request runs under other settings than were sent. */
static bool take_settings(struct session *session, const struct frame *frame, struct error *err) {
    struct block *payload = frame->payload;
    if (session->tenant->server->config->is_service)
        return fail(err, ERROR_PROTOCOL,
                    "the service takes no client's settings; use your own daemon for those");
    if (session->settings.size || !payload->size)
        return fail(err, ERROR_PROTOCOL, "the settings are empty, or were sent twice");
    if (payload->size > LIMIT_SETTINGS)
        return fail(err, ERROR_LIMIT, "the settings are over the limit of %s",
                    text_of_size(LIMIT_SETTINGS).text);
    session->settings = BUFFER_UP_TO(LIMIT_SETTINGS);
    buffer_append(&session->settings, payload->bytes, payload->size);
    explicit_bzero(payload->bytes, payload->size);
    if (session->settings.error) return fail_memory(err);
    return choose_profile(session, err);
}

static struct request *find_request(const struct session *session, uint32_t id) {
    struct request *request;
    HASH_FIND(hh, session->requests, &id, sizeof id, request);
    return request;
}

static bool admit(struct session *session, const struct frame *frame) {
    struct error refusal;
    tenant_resume(session->tenant);
    if (admit_request(session, frame->payload->size, &refusal)) return true;
    session->tenant->stats.counters.errors += refusal.code == ERROR_LIMIT;
    conn_send_error(session->conn, frame->id, &refusal);
    return false;
}

static bool take_compile(struct session *session, const struct frame *frame, struct error *err) {
    if (find_request(session, frame->id))
        return fail(err, ERROR_PROTOCOL, "request id %u is in flight; give each request its own",
                    frame->id);
    if (admit(session, frame)) request_begin(session, frame);
    return true;
}

static bool take_files(struct session *session, const struct frame *frame, struct error *err) {
    struct request *request = find_request(session, frame->id);
    if (!request) return true; /* it failed while the answer was on its way */
    if (!request->asking)
        return fail(err, ERROR_PROTOCOL,
                    "request %u got an answer about files that it did not ask for", frame->id);
    request_take_answer(request, frame->payload);
    return true;
}

static bool take_inspect(struct session *session, const struct frame *frame, struct error *err) {
    (void)err;
    if (admit(session, frame)) inspect_begin(session, frame);
    return true;
}

static bool take_registry(struct session *session, const struct frame *frame, struct error *err) {
    (void)err;
    if (admit(session, frame)) registry_begin(session, frame);
    return true;
}

/* A request that has been answered meanwhile needs no more. */
static bool take_cancel(struct session *session, const struct frame *frame, struct error *err) {
    struct request *request = find_request(session, frame->id);
    error_set(err, ERROR_CANCELLED, "the request was cancelled");
    if (request) request_fail(request, err);
    return true;
}

static bool take_hurry(struct session *session, const struct frame *frame, struct error *err) {
    (void)err;
    struct request *request = find_request(session, frame->id);
    if (request) scheduler_hurry(request);
    return true;
}

/* The answer is the end of the connection, so a copy of it stays open until the process exits. */
static bool take_stop(struct session *session, const struct frame *frame, struct error *err) {
    if (!session_is_privileged(session)) {
        error_set(err, ERROR_INVALID, "only root may stop the service");
        conn_send_error(session->conn, frame->id, err);
        return true;
    }
    uv_os_fd_t fd;
    if (uv_fileno((uv_handle_t *)conn_pipe(session->conn), &fd) < 0 ||
        (!session->on_stdio && fcntl(fd, F_DUPFD_CLOEXEC, 0) < 0))
        return fail_errno(err, ERROR_IO, "cannot keep the connection open");
    server_drain(session->tenant->server);
    return true;
}

static bool take_ping(struct session *session, const struct frame *frame, struct error *err) {
    (void)err;
    conn_send_block(session->conn, OP_PING, frame->id, NULL);
    return true;
}

/* A handler that fails ends the connection. */
static const struct {
    enum opcode opcode;
    bool after_hello;
    bool (*take)(struct session *session, const struct frame *frame, struct error *err);
} handlers[] = {
    {OP_COMPILE, true, take_compile},   {OP_FILES, true, take_files},
    {OP_STATS, true, take_inspect},     {OP_INSPECT, true, take_inspect},
    {OP_STOP, true, take_stop},         {OP_PING, true, take_ping},
    {OP_HURRY, true, take_hurry},       {OP_CANCEL, true, take_cancel},
    {OP_REGISTER, true, take_registry}, {OP_OPEN, true, take_registry},
    {OP_SETTINGS, true, take_settings}, {OP_HELLO, false, take_hello},
};

static void on_ended(void *owner, const struct error *why) {
    struct session *session = owner;
    /* The other kind asks a client to come again. */
    if (why && why->code != ERROR_DAEMON) {
        session->tenant->stats.counters.errors++;
        if (tenant_may_log(session->tenant))
            log_event(LEVEL_WARNING, "dropped a client of user %u: %s", session->tenant->user,
                      why->text);
    }
    if (why) conn_send_error(session->conn, 0, why);
    close_session(session);
}

static void on_frame(void *owner, const struct frame *frame) {
    struct session *session = owner;
    struct error err;
    if (frame->opcode != OP_PING) session->is_silent = false;
    for (size_t i = 0; i < COUNT_OF(handlers); i++) {
        if (handlers[i].opcode != frame->opcode || handlers[i].after_hello != session->greeted)
            continue;
        if (!handlers[i].take(session, frame, &err)) on_ended(session, &err);
        return;
    }
    if (!session->greeted) {
        error_set(&err, ERROR_PROTOCOL, "got opcode %u first; start with a hello", frame->opcode);
        on_ended(session, &err);
        return;
    }
    /* A newer client may be trying what this daemon lacks, and can carry on without it. */
    error_set(&err, ERROR_PROTOCOL,
              "kilnd " KILN_RELEASE " does not take opcode %u; if the client is newer, run `kiln "
              "stop`",
              frame->opcode);
    conn_send_error(session->conn, frame->id, &err);
}

static struct session *session_new(struct server *server) {
    static const struct conn_events events = {on_frame, on_ended};
    struct session *session = must(calloc(1, sizeof *session));
    session->conn = conn_new(&server->loop, &events, session);
    conn_set_limit(session->conn, LIMIT_HELLO);
    return session;
}

static void session_start(struct session *session, struct tenant *tenant) {
    session->tenant = tenant;
    session->profile = profile_ref(tenant->server->profiles.own);
    tenant->connections++;
    tenant_note_activity(tenant);
    DL_APPEND(tenant->server->sessions, session);
    conn_set_mem_quota(session->conn, &tenant->bytes);
    conn_start(session->conn);
}

void session_accept(struct server *server, uv_stream_t *listener) {
    struct session *session = session_new(server);
    uv_pipe_t *pipe = conn_pipe(session->conn);
    uv_os_fd_t fd = -1;
    if (uv_accept(listener, (uv_stream_t *)pipe) == 0) uv_fileno((uv_handle_t *)pipe, &fd);
    struct error err;
    struct tenant *tenant = admit_peer(server, fd, &err);
    if (!tenant) {
        if (log_is_due(server, &server->refusal_logged_ms))
            log_event(LEVEL_WARNING, "refused a client: %s", err.text);
        conn_send_error(session->conn, 0, &err);
        conn_close(session->conn);
        free(session);
        return;
    }
    session_start(session, tenant);
    struct session *surplus = admission_find_surplus(server, &err);
    if (surplus) on_ended(surplus, &err);
}

void session_adopt_stdio(struct server *server, int fd) {
    struct session *session = session_new(server);
    session->on_stdio = true;
    uv_pipe_open(conn_pipe(session->conn), fd);
    session_start(session, server->tenants);
}

void session_drain(struct session *session) {
    uint64_t now_ms = uv_now(&session->tenant->server->loop);
    size_t unsent = conn_unsent(session->conn);
    if (unsent != session->last_unsent) session->progress_ms = now_ms;
    session->last_unsent = unsent;
    if (session->queries || (unsent && now_ms - session->progress_ms < DRAIN_TIMEOUT_MS)) return;
    for (const struct request *request = session->requests; request; request = request->hh.next)
        if (!request->asking || now_ms - request->asked_at_ms < DRAIN_TIMEOUT_MS) return;
    close_session(session);
}
