#include "client/lib/conn/exit_wait.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/text.h"
#include "client/lib/conn/conn_settings.h"
#include "client/lib/conn/connect.h"

/* The daemon keeps to the limit itself, unless it is frozen. */
#define REPLY_GRACE_MS 1000
#define MAX_WAIT_MS (INT32_MAX - REPLY_GRACE_MS)

static _Atomic pid_t waiting_process;

void exit_wait_request(void) {
    waiting_process = getpid();
}

/* Any reply ends the wait, so it is not read. */
static void await_uploads(const struct daemon_conn *conn, uint64_t limit_ms) {
    char query[64];
    struct error ignored;
    struct buffer payload = BUFFER_UP_TO(KIB);
    text_format(query, sizeof query, "{\"do\":\"flush\",\"wait_ms\":%" PRIu64 "}", limit_ms);
    buffer_text(&payload, query);
    buffer_bytes(&payload, (struct slice){0});
    if (daemon_conn_send_settings(conn, &ignored) &&
        daemon_conn_send(conn, OP_INSPECT, 1, &payload, &ignored))
        stream_wait(&conn->stream, (int)limit_ms + REPLY_GRACE_MS);
    buffer_free(&payload);
}

void exit_wait_run(void) {
    struct daemon_conn conn;
    struct error ignored;
    uint64_t limit_ms;
    if (!setting_number(SETTING_UPLOAD_WAIT, &limit_ms, &ignored) || !limit_ms) return;
    if (!daemon_connect_running(&conn, &ignored)) return;
    await_uploads(&conn, min_u64(limit_ms, MAX_WAIT_MS));
    daemon_conn_close(&conn);
}

__attribute__((destructor)) static void wait_at_exit(void) {
    if (waiting_process && waiting_process == getpid()) exit_wait_run();
}
