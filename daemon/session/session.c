#include "daemon/session/session.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>
#include <utlist.h>

#include "base/log.h"
#include "base/text.h"
#include "daemon/request/lookup.h"
#include "proto/limits.h"

/* How long a drain waits for a client that neither reads nor answers. */
#define DRAIN_TIMEOUT_MS 5000

static void close_session(struct session *session) {
    struct sessions *sessions = session->sessions;
    struct client *client = &session->client;
    client->tenant->connections--;
    while (client->requests) lookup_end(client->requests);
    run_member_close(&session->member);
    inspect_close(&session->queries);
    profile_unref(client->profile);
    client_settings_free(&session->settings);
    conn_close(client->conn);
    DL_DELETE(sessions->all, session);
    if (session->is_on_stdio) sessions->stop();
    free(session);
}

static void send_hello_reply(struct session *session, uint32_t id, uint32_t version) {
    struct daemon_parts *parts = session->sessions->parts;
    const struct config *config = parts->config;
    uint8_t tags[LIMIT_COMPILERS * sizeof(uint64_t)], *end = tags;
    uint32_t flags = parts->lock->is_activated ? HELLO_ACTIVATED : 0;
    if (config->is_service) {
        flags |= HELLO_SERVICE;
        for (size_t i = 0; i < config->compilers.count; i++)
            end = store_u64(end, text_tag(config->compilers.at[i]->identity));
    }
    struct buffer reply = BUFFER_UP_TO(LIMIT_HELLO);
    hello_reply_encode(&reply,
                       &(struct hello_reply){{version, KILN_RELEASE, ""},
                                             .flags = flags,
                                             .dir_tag = text_tag(config->cache_dir),
                                             .compiler_tags = {tags, (size_t)(end - tags)},
                                             .mounts_tag = config->mounts_tag,
                                             .setting_tags = buffer_slice(&config->setting_tags)});
    conn_send_buffer(session->client.conn, OP_HELLO, id, &reply);
}

static bool take_hello(struct session *session, const struct frame *frame, struct error *err) {
    struct hello hello;
    if (frame->opcode != OP_HELLO)
        return fail(err, ERROR_PROTOCOL, "got opcode %u first; start with a hello", frame->opcode);
    if (!hello_decode(block_slice(frame->payload), &hello))
        return fail(err, ERROR_PROTOCOL,
                    "the hello is malformed; check that the client speaks Kiln's protocol");
    if (session->sessions->stop_if_upgraded())
        return fail(err, ERROR_DAEMON, "the daemon makes way for its upgrade; connect again");
    session->is_greeted = true;
    session->client.scope = text_hash(TEXT_HASH_START, hello.host);
    conn_set_limit(session->client.conn, LIMIT_REQUEST);
    send_hello_reply(session, frame->id, (uint32_t)min_u64(hello.version, PROTOCOL_VERSION));
    return true;
}

/* On failure the session keeps the profile that it has. */
static bool choose_profile(struct session *session, struct error *err) {
    struct profiles *profiles = &session->sessions->parts->profiles;
    struct client_settings sent;
    struct profile *profile;
    if (!session->settings.size)
        profile = profile_ref(profiles->own);
    else if (client_settings_decode(buffer_slice(&session->settings), &sent))
        profile = profiles_for_client(profiles, &sent, err);
    else
        return fail(err, ERROR_PROTOCOL,
                    "the settings are malformed; check the client against Kiln's protocol");
    if (!profile) return false;
    profile_unref(session->client.profile);
    session->client.profile = profile;
    return true;
}

void sessions_reconfigure(struct sessions *sessions) {
    for (struct session *each = sessions->all; each; each = each->next)
        choose_profile(each, &(struct error){0});
}

/* Any failure ends the connection, so that no request runs under other settings than were sent. */
static bool take_settings(struct session *session, const struct frame *frame, struct error *err) {
    struct block *payload = frame->payload;
    if (session->sessions->parts->config->is_service)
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

static bool admit_request(const struct session *session, size_t size, struct error *err) {
    if (session->sessions->is_draining)
        return fail(err, ERROR_DAEMON, "the daemon is stopping; connect again");
    if (HASH_COUNT(session->client.requests) + session->queries.count >= LIMIT_IN_FLIGHT)
        return fail(err, ERROR_LIMIT,
                    "%d requests are already in flight on this connection; wait for an answer",
                    LIMIT_IN_FLIGHT);
    return tenant_admit_request(session->client.tenant, size, err);
}

/* A refusal is the reply to that one message, and the connection goes on. */
static bool admit(struct session *session, const struct frame *frame) {
    struct error refusal;
    tenant_resume(session->client.tenant);
    outbox_resume(session->client.tenant, session->client.profile);
    if (admit_request(session, frame->payload->size, &refusal)) return true;
    if (refusal.code == ERROR_LIMIT) session->client.tenant->stats.counters.errors++;
    conn_send_error(session->client.conn, frame->id, &refusal);
    return false;
}

static bool take_compile(struct session *session, const struct frame *frame, struct error *err) {
    if (lookup_find(&session->client, frame->id))
        return fail(err, ERROR_PROTOCOL, "request id %u is in flight; give each request its own",
                    frame->id);
    if (admit(session, frame)) lookup_begin(&session->client, frame);
    return true;
}

static bool take_files(struct session *session, const struct frame *frame, struct error *err) {
    if (!frame->id && run_take_files(&session->member, block_slice(frame->payload))) return true;
    struct request *request = lookup_find(&session->client, frame->id);
    if (!request) return true; /* the request failed while this answer was on its way */
    if (!lookup_awaits_files(request))
        return fail(err, ERROR_PROTOCOL,
                    "request %u got an answer about files that it did not ask for", frame->id);
    run_note_files(&session->member, request, block_slice(frame->payload));
    lookup_take_files(request, frame->payload);
    return true;
}

static bool take_query(struct session *session, const struct frame *frame, struct error *err) {
    (void)err;
    if (admit(session, frame)) inspect_begin(&session->queries, frame);
    return true;
}

/* The request may have been answered meanwhile, and then there is nothing to do. */
static bool take_cancel(struct session *session, const struct frame *frame, struct error *err) {
    struct request *request = lookup_find(&session->client, frame->id);
    error_set(err, ERROR_CANCELLED, "the request was cancelled");
    if (request) lookup_fail(request, err);
    return true;
}

static bool take_hurry(struct session *session, const struct frame *frame, struct error *err) {
    (void)err;
    struct request *request = lookup_find(&session->client, frame->id);
    if (request) lookup_raise_priority(request);
    return true;
}

/* The client takes the end of the connection as the reply. So a copy of the descriptor stays open
 * until the process exits. */
static bool take_stop(struct session *session, const struct frame *frame, struct error *err) {
    if (!tenant_is_privileged(session->client.tenant)) {
        error_set(err, ERROR_INVALID, "only root may stop the service");
        conn_send_error(session->client.conn, frame->id, err);
        return true;
    }
    uv_os_fd_t fd;
    if (uv_fileno((uv_handle_t *)conn_pipe(session->client.conn), &fd) < 0 ||
        (!session->is_on_stdio && fcntl(fd, F_DUPFD_CLOEXEC, 0) < 0))
        return fail_errno(err, ERROR_IO, "cannot keep the connection open");
    session->sessions->stop();
    return true;
}

static bool take_ping(struct session *session, const struct frame *frame, struct error *err) {
    (void)err;
    conn_send_block(session->client.conn, OP_PING, frame->id, NULL);
    return true;
}

/* The messages that may follow the hello. A handler that fails ends the connection. */
typedef bool frame_handler(struct session *session, const struct frame *frame, struct error *err);
static frame_handler *const handlers[] = {
    [OP_COMPILE] = take_compile, [OP_FILES] = take_files,      [OP_STATS] = take_query,
    [OP_INSPECT] = take_query,   [OP_REGISTER] = take_query,   [OP_OPEN] = take_query,
    [OP_STOP] = take_stop,       [OP_PING] = take_ping,        [OP_HURRY] = take_hurry,
    [OP_CANCEL] = take_cancel,   [OP_SETTINGS] = take_settings};

static void on_ended(void *owner, const struct error *why) {
    struct session *session = owner;
    struct tenant *tenant = session->client.tenant;
    /* ERROR_DAEMON only asks the client to connect again. */
    if (why && why->code != ERROR_DAEMON) {
        tenant->stats.counters.errors++;
        if (tenant_may_log(tenant))
            log_event(LEVEL_WARNING, "dropped a client of user %u: %s", tenant->user, why->text);
    }
    if (why) conn_send_error(session->client.conn, 0, why);
    close_session(session);
}

static void on_frame(void *owner, const struct frame *frame) {
    struct session *session = owner;
    struct error err;
    if (frame->opcode != OP_PING) session->client.is_silent = false;
    frame_handler *take = frame->opcode < COUNT_OF(handlers) ? handlers[frame->opcode] : NULL;
    if (!session->is_greeted) take = take_hello;
    if (take) {
        if (!take(session, frame, &err)) on_ended(session, &err);
        return;
    }
    /* A newer client may try a message that this daemon lacks, and can carry on without it. */
    error_set(&err, ERROR_PROTOCOL,
              "kilnd " KILN_RELEASE " does not take opcode %u; if the client is newer, run `kiln "
              "stop`",
              frame->opcode);
    conn_send_error(session->client.conn, frame->id, &err);
}

static struct session *session_new(struct sessions *sessions) {
    static const struct conn_events events = {.frame = on_frame, .ended = on_ended};
    struct session *session = must(calloc(1, sizeof *session));
    session->sessions = sessions;
    session->client.conn = conn_new(sessions->parts->loop, &events, session);
    return session;
}

static void session_start(struct session *session, struct tenant *tenant, pid_t pid) {
    struct daemon_parts *parts = session->sessions->parts;
    struct client *client = &session->client;
    client->tenant = tenant;
    client->profile = profile_ref(parts->profiles.own);
    client->scheduler = &parts->scheduler;
    session->queries = (struct queries){.parts = parts, .client = client};
    run_member_init(&session->member, &session->sessions->runs, client, pid);
    tenant->connections++;
    tenant_note_activity(tenant);
    DL_APPEND(session->sessions->all, session);
    conn_start(client->conn, LIMIT_HELLO, &tenant->quota);
}

static bool may_connect(const struct sessions *sessions, uid_t user, struct error *err) {
    bool is_service = sessions->parts->config->is_service;
    if (sessions->is_draining)
        return fail(err, ERROR_IO,
                    "it is finishing its compiles before a restart; try again later");
    if (is_service && user == OVERFLOW_USER)
        return fail(err, ERROR_INVALID, "the service does not serve user %d, who may be anyone",
                    OVERFLOW_USER);
    /* A client names the library that a worker loads, and so can run code as the daemon's user. */
    if (!is_service && user != geteuid())
        return fail(err, ERROR_DAEMON, "this daemon serves only user %u; start your own",
                    geteuid());
    return true;
}

/* Returns the tenant of the peer of a connected socket, or NULL if the peer is refused. */
static struct tenant *admit_peer(const struct sessions *sessions, int fd, struct ucred *ret_peer,
                                 struct error *err) {
    if (!endpoint_peer(fd, ret_peer)) {
        error_set_errno(err, ERROR_IO, "cannot tell who is connecting");
        return NULL;
    }
    if (!may_connect(sessions, ret_peer->uid, err)) return NULL;
    struct tenant *tenant = tenants_find_or_add(&sessions->parts->tenants, ret_peer->uid, err);
    return tenant && tenant_admit_connection(tenant, err) ? tenant : NULL;
}

/* Some descriptors are reserved for workers, stores and bundles. */
static uint64_t max_connections(struct daemon_parts *parts) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0) return UINT64_MAX;
    uint64_t tenant_count = HASH_COUNT(parts->tenants.by_user);
    uint64_t reserved = 64 + 12 * parts->config->workers + 16 * tenant_count;
    return limit.rlim_cur - min_u64(reserved, limit.rlim_cur / 2);
}

/* If descriptors are running short, returns the session to close, and what to tell its client. The
 * user with the most connections loses one. An idle one is best: its client connects again. */
static struct session *find_surplus(const struct sessions *sessions, struct error *err) {
    const struct tenant *largest = sessions->parts->tenants.by_user;
    uint64_t count = 0;
    TENANTS_EACH (each, &sessions->parts->tenants) {
        count += each->connections;
        if (each->connections > largest->connections) largest = each;
    }
    if (count <= max_connections(sessions->parts)) return NULL;

    struct session *newest = NULL;
    for (struct session *each = sessions->all; each; each = each->next) {
        if (each->client.tenant != largest || each->is_on_stdio) continue;
        newest = each;
        bool is_busy = each->client.requests || each->queries.pending || each->queries.transfer ||
                       !conn_is_quiet(each->client.conn);
        /* The last session is the one that has just connected. */
        if (is_busy || !each->next) continue;
        error_set(err, ERROR_DAEMON, "the daemon needed this connection's place; connect again");
        return each;
    }
    error_set(err, ERROR_LIMIT,
              "the daemon has descriptors for only %" PRIu64 " connections; raise its limit",
              count - 1);
    return newest;
}

void sessions_accept(struct sessions *sessions, uv_stream_t *listener) {
    struct session *session = session_new(sessions);
    uv_pipe_t *pipe = conn_pipe(session->client.conn);
    uv_os_fd_t fd = -1;
    if (uv_accept(listener, (uv_stream_t *)pipe) == 0) uv_fileno((uv_handle_t *)pipe, &fd);
    struct error err;
    struct ucred peer;
    struct tenant *tenant = admit_peer(sessions, fd, &peer, &err);
    if (!tenant) {
        if (log_is_due(listener->loop, &sessions->refusal_logged_ms))
            log_event(LEVEL_WARNING, "refused a client: %s", err.text);
        conn_send_error(session->client.conn, 0, &err);
        conn_close(session->client.conn);
        free(session);
        return;
    }
    session_start(session, tenant, peer.pid);
    struct session *surplus = find_surplus(sessions, &err);
    if (surplus) on_ended(surplus, &err);
}

void sessions_add_stdio(struct sessions *sessions, int fd) {
    struct session *session = session_new(sessions);
    session->is_on_stdio = true;
    uv_pipe_open(conn_pipe(session->client.conn), fd);
    session_start(session, sessions->parts->tenants.by_user, 0);
}

static bool is_worth_waiting_for(struct session *session, uint64_t now_ms) {
    size_t unsent = conn_unsent(session->client.conn);
    if (unsent != session->last_unsent) session->progress_ms = now_ms;
    session->last_unsent = unsent;
    if (session->queries.pending) return true;
    if (unsent && now_ms - session->progress_ms < DRAIN_TIMEOUT_MS) return true;
    for (const struct request *each = session->client.requests; each; each = each->hh.next)
        if (!lookup_awaits_files(each) || now_ms - each->asked_ms < DRAIN_TIMEOUT_MS) return true;
    return false;
}

void sessions_drain(struct sessions *sessions) {
    struct session *session, *next;
    DL_FOREACH_SAFE (sessions->all, session, next)
        if (!is_worth_waiting_for(session, uv_now(sessions->parts->loop))) close_session(session);
}
