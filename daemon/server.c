#include "daemon/server.h"

#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

#include "base/log.h"
#include "daemon/os/lazy_free.h"
#include "daemon/os/systemd.h"
#include "daemon/remote/choice.h"
#include "daemon/session/session.h"

#define DRAIN_STEP_MS 10

/* A supervisor keeps connections for the next daemon, and most drains end within this. */
#define SHORT_DRAIN_MS 1000

/* Less than a successor waits for the store. */
#define ROUND_MS 500

static void on_connection(uv_stream_t *listener, int status) {
    if (status == 0) session_accept(listener->data, listener);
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
    server->listener->data = server;
    int status = uv_pipe_open(server->listener, server->instance_lock->listener);
    if (status < 0) return status;
    server->instance_lock->listener = -1;
    return uv_listen((uv_stream_t *)server->listener, SOMAXCONN, on_connection);
}

static void on_drain_step(uv_timer_t *timer) {
    struct server *server = timer->data;
    struct session *session, *next;
    DL_FOREACH_SAFE (server->sessions, session, next) session_drain(session);
    if (server->sessions || profiles_are_busy(&server->profiles)) {
        /* Only to turn newcomers away, who would otherwise wait for all of it. */
        if (uv_now(&server->loop) - server->drain_began_ms >= SHORT_DRAIN_MS)
            start_listener(server);
        return;
    }
    stop_listener(server);
    TENANTS_EACH(tenant, server)
    if (tenant->store_queue.tasks) return;
    scheduler_close(&server->scheduler);
    TENANTS_EACH(tenant, server) stats_close(&tenant->stats);
    uv_close((uv_handle_t *)timer, NULL);
}

void server_drain(struct server *server) {
    if (server->draining) return;
    server->draining = true;
    systemd_notify("STOPPING=1");
    server->drain_began_ms = uv_now(&server->loop);
    instance_lock_release_socket(server->instance_lock);
    uv_os_fd_t fd;
    if (server->instance_lock->is_activated && uv_fileno((uv_handle_t *)server->listener, &fd) == 0)
        server->instance_lock->listener = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    stop_listener(server);
    uv_timer_start(&server->timer, on_drain_step, 0, DRAIN_STEP_MS);
}

bool server_yields_to_upgrade(struct server *server) {
    if (!server->instance_lock->is_replaceable || !self_exe_is_replaced(&server->self_exe))
        return false;
    TENANTS_EACH(tenant, server)
    if (tenant_is_busy(tenant) || tenant->busy_workers) return false;
    log_event(LEVEL_INFO, "leaving, since %s has been replaced", server->self_exe.daemon.path);
    server_drain(server);
    return true;
}

/* A personal daemon that cannot be reached would only keep the store from its successor. */
static void replace_lost_socket(struct server *server) {
    struct error err;
    if (!server->config->is_service) {
        log_event(LEVEL_WARNING, "leaving, since %s is gone", server->instance_lock->socket_path);
        server_drain(server);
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
static void on_round(uv_timer_t *timer) {
    struct server *server = timer->data;
    uint64_t limit_ms = server->config->idle_ms;
    TENANTS_EACH(tenant, server) {
        if (!limit_ms || tenant_idle_ms(tenant) < limit_ms) continue;
        if (!server->config->is_service)
            server_drain(server);
        else if (!tenant_is_busy(tenant) && !tenant->busy_workers && !tenant->store_queue.tasks)
            tenant_suspend(tenant);
    }
    if (server->draining) return;
    profiles_trim(&server->profiles);
    for (struct profile *each = server->profiles.all; each; each = each->next)
        tier_choose(server, each);
    if (instance_lock_has_lost_socket(server->instance_lock)) replace_lost_socket(server);
}

static void reload(struct server *server) {
    struct error err;
    systemd_notify_reloading();
    if (config_reload(server->config, &err)) {
        TENANTS_EACH(tenant, server) tenant_reconfigure(tenant);
        profiles_load_own(server);
        for (struct session *each = server->sessions; each; each = each->next)
            session_reconfigure(each);
        log_event(LEVEL_INFO, "reloaded the settings");
    } else {
        log_event(LEVEL_ERROR, "keeping the old settings: %s", err.text);
    }
    systemd_notify("READY=1");
}

static void on_signal(uv_signal_t *handle, int signal) {
    struct server *server = handle->data;
    if (signal != SIGHUP)
        server_drain(server);
    else if (!server->draining)
        reload(server);
}

/* They stay set until the process exits, so that a second signal cannot cut the last commit. */
static void catch_signals(struct server *server) {
    static const int caught[COUNT_OF(server->signals)] = {SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(caught); i++) {
        uv_signal_init(&server->loop, &server->signals[i]);
        server->signals[i].data = server;
        uv_signal_start(&server->signals[i], on_signal, caught[i]);
        uv_unref((uv_handle_t *)&server->signals[i]);
    }
}

bool server_start(struct server *server, struct config *config, struct instance_lock *instance_lock,
                  int stdio_socket, struct error *err) {
    *server = (struct server){.config = config, .instance_lock = instance_lock};
    if (!self_exe_open(&server->self_exe, err)) return false;
    int status = uv_loop_init(&server->loop);
    if (status == 0) status = start_listener(server);
    if (status < 0) return fail(err, ERROR_DAEMON, "cannot start serving: %s", uv_strerror(status));

    catch_signals(server);
    loop_latency_init(&server->loop_latency, &server->loop);
    scheduler_init(&server->scheduler, server);
    profiles_load_own(server);
    uv_timer_init(&server->loop, &server->timer);
    server->timer.data = server;
    uv_timer_start(&server->timer, on_round, ROUND_MS, ROUND_MS);
    if (instance_lock->store)
        tenant_resume(
            tenant_add(server, geteuid(), instance_lock->location.dir, instance_lock->store));
    instance_lock->store = NULL;
    if (stdio_socket >= 0) session_adopt_stdio(server, stdio_socket);
    return true;
}

void server_run(struct server *server) {
    systemd_notify("READY=1");
    systemd_feed_watchdog(&server->loop, &server->watchdog);
    lazy_free_begin(&server->loop);
    uv_run(&server->loop, UV_RUN_DEFAULT);
    lazy_free_end();
    tenants_free(server);
}
