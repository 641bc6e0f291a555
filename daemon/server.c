#include "daemon/server.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "daemon/os/systemd.h"

#define DRAIN_STEP_MS 10

/* systemd keeps new connections for the next daemon, which is best while a drain is this short. */
#define SHORT_DRAIN_MS 1000

/* Shorter than the time that a new daemon waits for the store. */
#define CHECK_INTERVAL_MS 500

static void on_connection(uv_stream_t *listener, int status) {
    if (status == 0) sessions_accept(listener->data, listener);
}

static void on_listener_closed(uv_handle_t *listener) {
    free(listener);
}

static void stop_listener(struct server *server) {
    if (server->listener) uv_close((uv_handle_t *)server->listener, on_listener_closed);
    server->listener = NULL;
}

static int start_listener(struct server *server) {
    if (server->instance_lock->listener < 0) return 0;
    server->listener = must(malloc(sizeof *server->listener));
    uv_pipe_init(&server->loop, server->listener, 0);
    server->listener->data = &server->sessions;
    int status = uv_pipe_open(server->listener, server->instance_lock->listener);
    if (status < 0) return status;
    server->instance_lock->listener = -1;
    return uv_listen((uv_stream_t *)server->listener, SOMAXCONN, on_connection);
}

static void on_drain_step(uv_timer_t *timer) {
    struct server *server = timer->data;
    sessions_drain(&server->sessions);
    if (server->sessions.all || profiles_are_busy(&server->profiles)) {
        /* Listen again only to refuse new clients, who would otherwise wait for the whole drain. */
        if (uv_now(&server->loop) - server->drain_began_ms >= SHORT_DRAIN_MS)
            start_listener(server);
        return;
    }
    stop_listener(server);
    TENANTS_EACH (tenant, &server->tenants)
        if (tenant->store_queue.tasks) return;
    scheduler_close(&server->scheduler);
    TENANTS_EACH (tenant, &server->tenants) stats_close(&tenant->stats);
    uv_close((uv_handle_t *)timer, NULL);
}

static void start_drain(struct server *server) {
    if (server->sessions.is_draining) return;
    server->sessions.is_draining = true;
    systemd_notify("STOPPING=1");
    server->drain_began_ms = uv_now(&server->loop);
    instance_lock_release_socket(server->instance_lock);
    uv_os_fd_t fd;
    if (server->instance_lock->is_activated && uv_fileno((uv_handle_t *)server->listener, &fd) == 0)
        server->instance_lock->listener = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    stop_listener(server);
    uv_timer_start(&server->timer, on_drain_step, 0, DRAIN_STEP_MS);
}

static void on_stop(struct sessions *sessions) {
    start_drain(CONTAINER_OF(sessions, struct server, sessions));
}

/* Drains if Kiln has been installed anew, nothing is in flight, and a client that connects again
 * will start the new daemon. */
static bool stop_if_upgraded(struct sessions *sessions) {
    struct server *server = CONTAINER_OF(sessions, struct server, sessions);
    if (!server->instance_lock->is_replaceable || !self_exe_is_replaced(&server->self_exe))
        return false;
    TENANTS_EACH (tenant, &server->tenants)
        if (tenant_is_busy(tenant)) return false;
    log_event(LEVEL_INFO, "leaving, since %s has been replaced", server->self_exe.daemon.path);
    start_drain(server);
    return true;
}

/* A user's daemon that cannot be reached would only keep the store from its successor. */
static void replace_lost_socket(struct server *server) {
    struct error err;
    if (!server->config->is_service) {
        log_event(LEVEL_WARNING, "leaving, since %s is gone", server->instance_lock->socket_path);
        start_drain(server);
        return;
    }
    bool restored = instance_lock_restore_socket(server->instance_lock, server->config, &err);
    if (restored) {
        stop_listener(server);
        start_listener(server);
        log_event(LEVEL_WARNING, "made %s again, since it was gone",
                  server->instance_lock->socket_path);
    } else if (!server->has_lost_socket) {
        log_event(LEVEL_ERROR, "%s is gone: %s", server->instance_lock->socket_path, err.text);
    }
    server->has_lost_socket = !restored;
}

/* Open connections do not count as work: their clients start another daemon when they need one. */
static void on_periodic_check(uv_timer_t *timer) {
    struct server *server = timer->data;
    uint64_t limit_ms = server->config->idle_ms;
    TENANTS_EACH (tenant, &server->tenants) {
        uint64_t idle_ms = tenant->requests ? 0 : uv_now(&server->loop) - tenant->active_ms;
        if (!limit_ms || idle_ms < limit_ms) continue;
        if (!server->config->is_service)
            start_drain(server);
        else if (!tenant_is_busy(tenant) && !tenant->store_queue.tasks)
            tenant_suspend(tenant);
    }
    if (server->sessions.is_draining) return;
    profiles_maintain(&server->profiles);
    if (instance_lock_has_lost_socket(server->instance_lock)) replace_lost_socket(server);
}

static void reload(struct server *server) {
    struct error err;
    systemd_notify_reloading();
    if (config_reload(server->config, &err)) {
        TENANTS_EACH (tenant, &server->tenants) tenant_reconfigure(tenant);
        profiles_load_own(&server->profiles);
        sessions_reconfigure(&server->sessions);
        log_event(LEVEL_INFO, "reloaded the settings");
    } else {
        log_event(LEVEL_ERROR, "keeping the old settings: %s", err.text);
    }
    systemd_notify("READY=1");
}

static void on_signal(uv_signal_t *handle, int signal) {
    struct server *server = handle->data;
    if (signal != SIGHUP)
        start_drain(server);
    else if (!server->sessions.is_draining)
        reload(server);
}

/* The handlers stay set until the process exits, so that a second signal cannot cut the last
 * commit. */
static void catch_signals(struct server *server) {
    static const int caught[COUNT_OF(server->signals)] = {SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(caught); i++) {
        uv_signal_init(&server->loop, &server->signals[i]);
        server->signals[i].data = server;
        uv_signal_start(&server->signals[i], on_signal, caught[i]);
        uv_unref((uv_handle_t *)&server->signals[i]);
    }
}

static void init_parts(struct server *server) {
    static const struct session_events events = {.stop = on_stop,
                                                 .stop_if_upgraded = stop_if_upgraded};
    uv_loop_t *loop = &server->loop;
    const struct instance_lock *lock = server->instance_lock;
    server->tenants =
        (struct tenants){.loop = loop, .config = server->config, .socket_path = lock->socket_path};
    server->profiles = (struct profiles){
        .loop = loop, .config = server->config, .store_is_elsewhere = lock->location.why};
    profiles_load_own(&server->profiles);
    scheduler_init(&server->scheduler, loop, server->config, &server->self_exe);
    server->parts = (struct daemon_parts){.loop = loop,
                                          .config = server->config,
                                          .instance_lock = lock,
                                          .tenants = &server->tenants,
                                          .profiles = &server->profiles,
                                          .scheduler = &server->scheduler};
    server->sessions = (struct sessions){.events = &events, .parts = &server->parts};
}

bool server_start(struct server *server, struct config *config, struct instance_lock *instance_lock,
                  int stdio_socket, struct error *err) {
    *server = (struct server){.config = config, .instance_lock = instance_lock};
    if (!self_exe_open(&server->self_exe, err)) return false;
    int status = uv_loop_init(&server->loop);
    if (status == 0) status = start_listener(server);
    if (status < 0) return fail(err, ERROR_DAEMON, "cannot start serving: %s", uv_strerror(status));

    catch_signals(server);
    init_parts(server);
    uv_timer_init(&server->loop, &server->timer);
    server->timer.data = server;
    uv_timer_start(&server->timer, on_periodic_check, CHECK_INTERVAL_MS, CHECK_INTERVAL_MS);
    if (instance_lock->store)
        tenant_resume(tenants_add(&server->tenants, geteuid(), instance_lock->location.dir,
                                  instance_lock->store));
    instance_lock->store = NULL;
    if (stdio_socket >= 0) sessions_add_stdio(&server->sessions, stdio_socket);
    return true;
}

/* Set only on the loop's thread, and only while the loop runs. */
static _Thread_local uv_loop_t *running_loop;

static void free_block(uv_work_t *work) {
    free(work->data);
}

static void on_block_freed(uv_work_t *work, int status) {
    (void)status;
    free(work);
}

/* Unmapping a large block takes a millisecond, so the loop leaves that to libuv's thread pool. */
static void free_lazily(struct block *block) {
    uv_work_t *work = running_loop ? malloc(sizeof *work) : NULL;
    if (!work) {
        free(block);
        return;
    }
    work->data = block;
    uv_queue_work(running_loop, work, free_block, on_block_freed);
}

void server_run(struct server *server) {
    systemd_notify("READY=1");
    systemd_start_watchdog(&server->loop, &server->watchdog);
    running_loop = &server->loop;
    block_disposer = free_lazily;
    uv_run(&server->loop, UV_RUN_DEFAULT);
    running_loop = NULL;
    tenants_free(&server->tenants);
}
