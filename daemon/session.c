#include "daemon/session.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

#include "base/log.h"
#include "base/text.h"
#include "daemon/inspect/inspect.h"
#include "daemon/query.h"
#include "daemon/registry.h"
#include "daemon/server.h"
#include "proto/endpoint.h"
#include "proto/limits.h"

/* How long a drain waits for a client that neither reads nor answers. */
#define DRAIN_PATIENCE_MS 5000

static void close_session(struct session *session) {
    struct server *server = session->server;
    while (session->requests) request_abandon(session->requests);
    queries_disown(session);
    transfer_free(session->transfer);
    link_close(session->link);
    DL_DELETE(server->sessions, session);
    if (session->on_stdio) server_drain(server);
    free(session);
}

static bool take_hello(struct session *session, const struct frame *frame, struct error *err) {
    struct hello hello;
    if (!hello_decode(block_slice(frame->payload), &hello))
        return fail(err, ERROR_PROTOCOL,
                    "the hello is malformed; check that the client speaks Kiln's protocol");
    session->greeted = true;
    session->scope = text_hash(TEXT_HASH_START, hello.host);
    link_set_limit(session->link, LIMIT_REQUEST);
    struct buffer reply = BUFFER_UP_TO(LIMIT_HELLO);
    hello_encode(&reply, &(struct hello){(uint32_t)least(hello.version, PROTOCOL_VERSION),
                                         KILN_RELEASE, ""});
    link_send_buffer(session->link, OP_HELLO, frame->id, &reply);
    return true;
}

static struct request *find_request(const struct session *session, uint32_t id) {
    struct request *request;
    HASH_FIND(hh, session->requests, &id, sizeof id, request);
    return request;
}

static bool admit(struct session *session, const struct frame *frame) {
    struct error refusal;
    if (session->server->draining)
        error_set(&refusal, ERROR_DAEMON, "the daemon is stopping; connect again");
    else if (HASH_COUNT(session->requests) + queries_pending(session) >= LIMIT_IN_FLIGHT)
        error_set(&refusal, ERROR_LIMIT,
                  "%d requests are already in flight on this connection; wait for an answer",
                  LIMIT_IN_FLIGHT);
    else
        return true;
    link_send_error(session->link, frame->id, &refusal);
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
    (void)frame;
    uv_os_fd_t fd;
    if (uv_fileno((uv_handle_t *)link_pipe(session->link), &fd) < 0 ||
        (!session->on_stdio && fcntl(fd, F_DUPFD_CLOEXEC, 0) < 0))
        return fail_errno(err, ERROR_IO, "cannot keep the connection open");
    server_drain(session->server);
    return true;
}

static bool take_ping(struct session *session, const struct frame *frame, struct error *err) {
    (void)err;
    link_send_block(session->link, OP_PING, frame->id, NULL);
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
    {OP_HELLO, false, take_hello},
};

static void on_ended(void *owner, const struct error *why) {
    struct session *session = owner;
    if (why) {
        session->server->ledger.counters.errors++;
        log_line("dropped a client: %s", why->text);
        link_send_error(session->link, 0, why);
    }
    close_session(session);
}

static void on_frame(void *owner, const struct frame *frame) {
    struct session *session = owner;
    struct error err;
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
    link_send_error(session->link, frame->id, &err);
}

static struct session *session_new(struct server *server) {
    static const struct link_events events = {on_frame, on_ended};
    struct session *session = must(calloc(1, sizeof *session));
    session->server = server;
    session->link = link_new(&server->loop, &events, session);
    link_set_limit(session->link, LIMIT_HELLO);
    DL_APPEND(server->sessions, session);
    server_note_activity(server);
    return session;
}

void session_accept(struct server *server, uv_stream_t *listener) {
    struct session *session = session_new(server);
    uv_pipe_t *pipe = link_pipe(session->link);
    uv_os_fd_t fd;
    struct ucred peer;
    if (uv_accept(listener, (uv_stream_t *)pipe) < 0 || uv_fileno((uv_handle_t *)pipe, &fd) < 0) {
        close_session(session);
    } else if (!endpoint_peer(fd, &peer) || peer.uid != geteuid()) {
        /* A client names the library that a worker loads, which is to run code as this user. */
        struct error err;
        error_set(&err, ERROR_DAEMON, "this daemon serves only user %u; start your own",
                  (unsigned)geteuid());
        on_ended(session, &err);
    } else {
        link_start(session->link);
    }
}

void session_adopt_stdio(struct server *server, int fd) {
    struct session *session = session_new(server);
    session->on_stdio = true;
    uv_pipe_open(link_pipe(session->link), fd);
    link_start(session->link);
}

void session_drain(struct session *session) {
    uint64_t now_ms = uv_now(&session->server->loop);
    size_t unsent = link_unsent(session->link);
    if (unsent != session->last_unsent) session->progress_ms = now_ms;
    session->last_unsent = unsent;
    if (session->queries || (unsent && now_ms - session->progress_ms < DRAIN_PATIENCE_MS)) return;
    for (const struct request *request = session->requests; request; request = request->hh.next)
        if (!request->asking || now_ms - request->asked_at_ms < DRAIN_PATIENCE_MS) return;
    close_session(session);
}
