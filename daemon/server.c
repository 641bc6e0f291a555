#include "daemon/server.h"

#include <utlist.h>

#include "daemon/disposal.h"
#include "daemon/session.h"

#define DRAIN_STEP_MS 10

void server_note_activity(struct server *server) {
    server->active_ms = uv_now(&server->loop);
}

void server_note_evictions(struct server *server, struct buffer *ids) {
    server->ledger.counters.evictions += ids->size / DIGEST_SIZE;
    memory_forget_all(&server->memory, buffer_slice(ids));
    buffer_free(ids);
}

static void on_drain_step(uv_timer_t *timer) {
    struct server *server = timer->data;
    struct session *session, *next;
    DL_FOREACH_SAFE (server->sessions, session, next) session_drain(session);
    if (server->sessions || server->disk.tasks) return;
    scheduler_close(&server->scheduler);
    ledger_close(&server->ledger);
    uv_close((uv_handle_t *)timer, NULL);
}

void server_drain(struct server *server) {
    if (server->draining) return;
    server->draining = true;
    claim_release_socket(server->claim);
    uv_close((uv_handle_t *)&server->listener, NULL);
    uv_timer_start(&server->timer, on_drain_step, 0, DRAIN_STEP_MS);
}

/* Open connections do not count: their clients start another daemon when they need one. */
static void on_idle_check(uv_timer_t *timer) {
    struct server *server = timer->data;
    uint64_t limit_ms = server->config->idle_ms;
    uint64_t idle_ms = server->in_flight ? 0 : uv_now(&server->loop) - server->active_ms;
    if (idle_ms >= limit_ms)
        server_drain(server);
    else
        uv_timer_start(timer, on_idle_check, limit_ms - idle_ms, 0);
}

static void on_signal(uv_signal_t *handle, int signal) {
    (void)signal;
    server_drain(handle->data);
}

/* They stay set until the process exits, so that a second signal cannot cut the last commit. */
static void catch_signals(struct server *server) {
    static const int stopping[COUNT_OF(server->signals)] = {SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(stopping); i++) {
        uv_signal_init(&server->loop, &server->signals[i]);
        server->signals[i].data = server;
        uv_signal_start(&server->signals[i], on_signal, stopping[i]);
        uv_unref((uv_handle_t *)&server->signals[i]);
    }
}

static void on_connection(uv_stream_t *listener, int status) {
    if (status == 0) session_accept(listener->data, listener);
}

static void trim(struct disk_task *task, struct store *store) {
    store_trim(store, &CONTAINER_OF(task, struct server, first_trim)->trimmed_ids);
}

static void on_trimmed(struct disk_task *task) {
    struct server *server = CONTAINER_OF(task, struct server, first_trim);
    server_note_evictions(server, &server->trimmed_ids);
}

static int start_listener(struct server *server) {
    uv_pipe_init(&server->loop, &server->listener, 0);
    server->listener.data = server;
    if (server->claim->listener < 0) return 0;
    int status = uv_pipe_open(&server->listener, server->claim->listener);
    if (status < 0) return status;
    server->claim->listener = -1;
    return uv_listen((uv_stream_t *)&server->listener, SOMAXCONN, on_connection);
}

bool server_start(struct server *server, const struct config *config, struct claim *claim,
                  int stdio_socket, struct error *err) {
    *server =
        (struct server){.config = config, .claim = claim, .memory.limit = config->memory_size};
    int status = uv_loop_init(&server->loop);
    if (status == 0) status = start_listener(server);
    if (status < 0) return fail(err, ERROR_DAEMON, "cannot start serving: %s", uv_strerror(status));

    catch_signals(server);
    server->disk = (struct disk){.store = claim->store, .loop = &server->loop};
    ledger_init(&server->ledger, &server->disk);
    steps_init(&server->steps, &server->loop);
    scheduler_init(&server->scheduler, server);
    uv_timer_init(&server->loop, &server->timer);
    server->timer.data = server;
    server_note_activity(server);
    if (config->idle_ms) uv_timer_start(&server->timer, on_idle_check, config->idle_ms, 0);
    server->trimmed_ids = BUFFER_UP_TO(GIB);
    server->first_trim = (struct disk_task){.work = trim, .done = on_trimmed};
    disk_submit(&server->disk, &server->first_trim);
    if (stdio_socket >= 0) session_adopt_stdio(server, stdio_socket);
    return true;
}

void server_run(struct server *server) {
    disposal_begin(&server->loop);
    uv_run(&server->loop, UV_RUN_DEFAULT);
    disposal_end();
    memory_clear(&server->memory);
    memo_clear(&server->memo);
}
