/* Calls about the daemon itself. */
#include <string.h>

#include "base/clock.h"
#include "base/process.h"
#include "client/lib/conn/call.h"
#include "client/lib/conn/conn_pool.h"
#include "client/lib/conn/conn_settings.h"
#include "client/lib/public.h"
#include "proto/endpoint.h"
#include "proto/limits.h"
#include "proto/message.h"

/* A process closes its descriptors a moment before it is gone. */
#define EXIT_WAIT_MS 1000

kiln_status kiln_stats(char **ret_json, kiln_error *err) {
    if (!ret_json) return public_misuse("kiln_stats needs a place for its text", err);
    *ret_json = NULL;
    struct error cause;
    struct daemon_call call = {OP_STATS, OP_JSON, .payload = &BUFFER_UP_TO(0)};
    struct block *reply = daemon_call(&call, &cause);
    if (!reply) return public_status(false, &cause, err);
    struct reader in = reader_of(block_slice(reply));
    const char *json = reader_text(&in);
    if (in.bad)
        error_set(&cause, ERROR_PROTOCOL, "the daemon's figures are malformed");
    else if (!(*ret_json = strdup(json)))
        (void)fail_memory(&cause);
    block_unref(reply);
    return public_status(*ret_json, &cause, err);
}

/* The daemon keeps this connection open until it exits. */
static bool stop(struct daemon_conn *conn, struct error *err) {
    struct stream *stream = &conn->stream;
    stream->timeout_ms = 0;
    struct ucred peer = {0};
    struct frame refusal;
    if (!conn->is_activated) endpoint_peer(stream->in, &peer); /* else the peer is systemd */
    if (stream_send(stream, OP_STOP, 1, (struct slice){0}, err) &&
        stream_receive(stream, LIMIT_HELLO, &refusal, err)) {
        error_decode(block_slice(refusal.payload), err);
        block_unref(refusal.payload);
        return false;
    }
    for (int ms = 0; ms < EXIT_WAIT_MS && process_is_running(peer.pid); ms++) clock_sleep_ms(1);
    return true;
}

/* The first failure is kept in `context`, which is an error. */
static void stop_daemon_at(const char *socket_path, void *context) {
    struct daemon_conn conn;
    struct error cause, *failure = context;
    bool ok = daemon_connect_at(socket_path, &conn, &cause) ? stop(&conn, &cause) : !cause.code;
    daemon_conn_close(&conn);
    if (ok)
        endpoint_await_drained(socket_path);
    else if (!failure->code)
        error_set(failure, cause.code, "%s: %s", socket_path, cause.text);
}

/* Stops the cache directory's daemons for other execution contexts too. */
static bool stop_user_daemons(struct error *err) {
    char dir[PATH_MAX];
    endpoint_cache_dir(dir);
    err->code = ERROR_NONE;
    endpoint_visit_sockets(dir, stop_daemon_at, err);
    return !err->code;
}

kiln_status kiln_stop(kiln_error *err) {
    struct daemon_conn conn;
    struct error cause;
    conn_pool_close_idle();
    bool ok = daemon_connect_running(&conn, &cause) ? stop(&conn, &cause) : !cause.code;
    bool is_server = conn.candidate == CANDIDATE_SERVER;
    daemon_conn_close(&conn);
    if (ok && !is_server) ok = stop_user_daemons(&cause);
    return public_status(ok, &cause, err);
}

const char *kiln_warning(void) {
    const char *text = connect_notice();
    connect_clear_notice();
    return text ? text : settings_take_notice();
}

void kiln_disconnect(void) {
    conn_pool_close_idle();
}
