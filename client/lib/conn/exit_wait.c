#include "client/lib/conn/exit_wait.h"

#include <stdatomic.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "client/lib/conn/conn_settings.h"
#include "client/lib/conn/connect.h"
#include "proto/endpoint.h"
#include "proto/exec_context.h"

/* The daemon keeps to the limit itself, unless it is frozen. */
#define REPLY_GRACE_MS 1000
#define MAX_WAIT_MS (INT32_MAX - REPLY_GRACE_MS)

static _Atomic pid_t waiting_process;

void exit_wait_request(void) {
    waiting_process = getpid();
}

/* Any reply ends the wait, so it is not read. Closes the connection. */
static void await_uploads(struct daemon_conn *conn, int64_t deadline_ms) {
    char query[64];
    struct error ignored;
    struct buffer payload = BUFFER_UP_TO(KIB);
    int limit_ms = clock_poll_timeout(deadline_ms);
    text_format(query, sizeof query, "{\"do\":\"flush\",\"wait_ms\":%d}", limit_ms);
    buffer_text(&payload, query);
    buffer_bytes(&payload, (struct slice){0});
    if (daemon_conn_sees_same_files(conn) && daemon_conn_send_settings(conn, &ignored) &&
        daemon_conn_send(conn, OP_INSPECT, 1, &payload, &ignored))
        stream_wait(&conn->stream, limit_ms + REPLY_GRACE_MS);
    buffer_free(&payload);
    daemon_conn_close(conn);
}

static void await_daemon_at(const char *socket_path, void *deadline_ms) {
    struct daemon_conn conn;
    struct error ignored;
    if (clock_poll_timeout(*(int64_t *)deadline_ms) == 0) return;
    int fd = endpoint_connect_own(socket_path, &ignored);
    if (!daemon_conn_open_socket(fd, REPLY_GRACE_MS, &conn, &ignored)) return;
    conn.candidate = CANDIDATE_USER;
    await_uploads(&conn, *(int64_t *)deadline_ms);
}

/* This process or a child may have compiled under other limits or another priority. */
static void await_other_context(const char *socket_path, void *deadline_ms) {
    if (endpoint_context_of(socket_path) != exec_context_tag())
        await_daemon_at(socket_path, deadline_ms);
}

void exit_wait_run(void) {
    struct daemon_conn conn;
    struct error ignored;
    uint64_t limit_ms;
    if (!setting_number(SETTING_UPLOAD_WAIT, &limit_ms, &ignored) || !limit_ms) return;
    int64_t deadline_ms = clock_monotonic_ms() + (int64_t)min_u64(limit_ms, MAX_WAIT_MS);
    if (daemon_connect_running(&conn, &ignored)) await_uploads(&conn, deadline_ms);
    char dir[PATH_MAX];
    endpoint_cache_dir(dir);
    endpoint_visit_sockets(dir, await_other_context, &deadline_ms);
    for (const struct own_settings *own = own_settings_all(); own; own = own->next) {
        if (!own->cache_variable) continue;
        own_settings_cache_dir(own, dir);
        endpoint_visit_sockets(dir, await_daemon_at, &deadline_ms);
    }
}

__attribute__((destructor)) static void wait_at_exit(void) {
    if (waiting_process && waiting_process == getpid()) exit_wait_run();
}
