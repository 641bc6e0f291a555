#include "daemon/server.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "daemon/os/systemd.h"
#include "daemon/session/session.h"

#define OWN_PROGRAM "/proc/self/exe"
#define DRAIN_STEP_MS 10

/* systemd keeps new connections for the next daemon, which is best while a drain is this short. */
#define SHORT_DRAIN_MS 1000

/* A drain retries uploads for this long, and leaves the rest to the next daemon. */
#define DRAIN_RETRIES_MS 10000

/* A new daemon may wait this long until an idle one lets it have the store. */
#define CHECK_INTERVAL_MS 100

/* Each container or batch job may leave a daemon behind, and only the last of them stays longer. */
#define MAX_IDLE_WITH_PEERS_MS 30000

/* A daemon may be killed before it can drain, so it saves its stat cache in a pause too. */
#define SAVE_WHEN_IDLE_MS 1000

/* Longer than the time for which an upgrade by pip leaves no kilnd to start. */
#define UNINSTALLED_AFTER_MS 5000

static struct daemon_parts parts;
static struct {
    uv_loop_t loop;
    struct executable daemon_file, worker_file;
    struct sessions sessions;
    bool has_lost_socket;
    uint64_t drain_began_ms;
    uint64_t own_file_seen_ms;

    uv_pipe_t *listener; /* may be NULL */
    uv_signal_t signals[3];
    uv_timer_t timer; /* for the periodic checks, and then for the steps of the drain */
} server;

static void on_connection(uv_stream_t *listener, int status) {
    if (status == 0) sessions_accept(&server.sessions, listener);
}

static void on_listener_closed(uv_handle_t *listener) {
    free(listener);
}

static void stop_listener(void) {
    if (server.listener) uv_close((uv_handle_t *)server.listener, on_listener_closed);
    server.listener = NULL;
}

static int start_listener(void) {
    if (parts.lock->listener < 0) return 0;
    server.listener = must(malloc(sizeof *server.listener));
    uv_pipe_init(&server.loop, server.listener, 0);
    int status = uv_pipe_open(server.listener, parts.lock->listener);
    if (status < 0) return status;
    parts.lock->listener = -1;
    return uv_listen((uv_stream_t *)server.listener, SOMAXCONN, on_connection);
}

static void maintain(struct tenant *tenant) {
    store_queue_yield_to_peers(&tenant->store_queue);
    outboxes_maintain(tenant);
}

static void on_drain_step(uv_timer_t *timer) {
    sessions_drain(&server.sessions);
    bool is_uploading = false;
    TENANTS_EACH (tenant, &parts.tenants) {
        if (uv_now(&server.loop) - server.drain_began_ms >= DRAIN_RETRIES_MS)
            outboxes_stop_retries(tenant);
        maintain(tenant);
        tenant_save_statuses(tenant);
        is_uploading |= outboxes_are_busy(tenant);
    }
    if (server.sessions.all || is_uploading || profiles_are_busy(&parts.profiles)) {
        /* Listen again only to refuse new clients, who would otherwise wait for the whole drain. */
        if (uv_now(&server.loop) - server.drain_began_ms >= SHORT_DRAIN_MS) start_listener();
        return;
    }
    stop_listener();
    TENANTS_EACH (tenant, &parts.tenants)
        if (tenant->store_queue.tasks) return;
    scheduler_close(&parts.scheduler);
    TENANTS_EACH (tenant, &parts.tenants) stats_close(&tenant->stats);
    uv_close((uv_handle_t *)timer, NULL);
}

static void start_drain(void) {
    if (server.sessions.is_draining) return;
    server.sessions.is_draining = true;
    systemd_notify("STOPPING=1");
    server.drain_began_ms = uv_now(&server.loop);
    instance_lock_release_socket(parts.lock);
    uv_os_fd_t fd;
    if (parts.lock->is_activated && uv_fileno((uv_handle_t *)server.listener, &fd) == 0)
        parts.lock->listener = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    stop_listener();
    uv_timer_start(&server.timer, on_drain_step, 0, DRAIN_STEP_MS);
}

/* An upgrade may replace the daemon's files, and its workers must still be of its own build. */
static void keep_open(struct executable *file) {
    int fd = open(file->path, O_PATH | O_CLOEXEC);
    /* The descriptor must not be among those that a worker is given. */
    file->fd = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, WORKER_FD_COUNT);
    fd_close(&fd);
}

/* Installers make a file executable only once it is whole. */
static bool is_replaced(const struct executable *file) {
    struct stat opened, named;
    return fstat(file->fd, &opened) == 0 && stat(file->path, &named) == 0 &&
           (opened.st_dev != named.st_dev || opened.st_ino != named.st_ino) &&
           access(file->path, X_OK) == 0;
}

static bool stop_unless_busy(const char *what_happened) {
    TENANTS_EACH (tenant, &parts.tenants)
        if (tenant_is_busy(tenant)) return false;
    log_event(LEVEL_INFO, "leaving, since %s has been %s", server.daemon_file.path, what_happened);
    start_drain();
    return true;
}

/* Drains if Kiln has been installed anew, nothing is in flight, and a client that connects again
 * will start the new daemon. */
static bool stop_if_upgraded(void) {
    return parts.lock->is_replaceable && is_replaced(&server.daemon_file) &&
           is_replaced(&server.worker_file) && stop_unless_busy("replaced");
}

static void stop_if_uninstalled(void) {
    uint64_t now_ms = uv_now(&server.loop);
    if (access(server.daemon_file.path, F_OK) == 0 || errno != ENOENT)
        server.own_file_seen_ms = now_ms;
    else if (now_ms - server.own_file_seen_ms >= UNINSTALLED_AFTER_MS)
        stop_unless_busy("removed");
}

/* A user's daemon that cannot be reached would only keep the store from its successor. */
static void replace_lost_socket(void) {
    struct error err;
    if (!parts.config->is_service) {
        log_event(LEVEL_WARNING, "leaving, since %s is gone", parts.lock->socket_path);
        start_drain();
        return;
    }
    bool restored = instance_lock_restore_socket(parts.lock, parts.config, &err);
    if (restored) {
        stop_listener();
        start_listener();
        log_event(LEVEL_WARNING, "made %s again, since it was gone", parts.lock->socket_path);
    } else if (!server.has_lost_socket) {
        log_event(LEVEL_ERROR, "%s is gone: %s", parts.lock->socket_path, err.text);
    }
    server.has_lost_socket = !restored;
}

/* 0 for none. */
static uint64_t idle_limit_ms(struct tenant *tenant) {
    bool is_surplus = parts.config->is_on_demand && !tenant->connections &&
                      peers_are_present(&tenant->store_queue.peers);
    uint64_t limit_ms = parts.config->idle_ms;
    return is_surplus ? min_u64(limit_ms, MAX_IDLE_WITH_PEERS_MS) : limit_ms;
}

/* Open connections do not count as work: their clients start another daemon when they need one. */
static void on_periodic_check(uv_timer_t *timer) {
    (void)timer;
    TENANTS_EACH (tenant, &parts.tenants) {
        maintain(tenant);
        uint64_t limit_ms = idle_limit_ms(tenant);
        uint64_t idle_ms = tenant->requests ? 0 : uv_now(&server.loop) - tenant->active_ms;
        if (idle_ms >= SAVE_WHEN_IDLE_MS) tenant_save_statuses(tenant);
        if (!limit_ms || idle_ms < limit_ms) continue;
        if (!parts.config->is_service)
            start_drain();
        else if (!tenant_is_busy(tenant) && !tenant->store_queue.tasks)
            tenant_suspend(tenant);
    }
    if (server.sessions.is_draining) return;
    profiles_maintain(&parts.profiles);
    if (instance_lock_has_lost_socket(parts.lock)) replace_lost_socket();
    if (parts.lock->is_replaceable) stop_if_uninstalled();
}

static void reload(void) {
    struct error err;
    systemd_notify_reloading();
    if (config_reload(parts.config, &err)) {
        TENANTS_EACH (tenant, &parts.tenants) tenant_reconfigure(tenant);
        profiles_load_own(&parts.profiles);
        sessions_reconfigure(&server.sessions);
        log_event(LEVEL_INFO, "reloaded the settings");
    } else {
        log_event(LEVEL_ERROR, "keeping the old settings: %s", err.text);
    }
    systemd_notify("READY=1");
}

static void on_signal(uv_signal_t *handle, int signal) {
    (void)handle;
    if (signal != SIGHUP)
        start_drain();
    else if (!server.sessions.is_draining)
        reload();
}

/* The handlers stay set until the process exits, so that a second signal cannot cut the last
 * commit. */
static void catch_signals(void) {
    static const int caught[COUNT_OF(server.signals)] = {SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(caught); i++) {
        uv_signal_init(&server.loop, &server.signals[i]);
        uv_signal_start(&server.signals[i], on_signal, caught[i]);
        uv_unref((uv_handle_t *)&server.signals[i]);
    }
}

/* The tenant takes the lock's store and peers. */
static void add_own_tenant(struct instance_lock *lock) {
    struct tenant *tenant = tenants_add(&parts.tenants, geteuid(), lock->location.dir, lock->store);
    tenant->store_queue.peers = lock->peers;
    lock->store = NULL;
    lock->peers.fd = -1;
    tenant_resume(tenant);
}

bool server_start(struct config *config, struct instance_lock *lock, int stdio_socket,
                  struct error *err) {
    uv_loop_t *loop = &server.loop;
    parts = (struct daemon_parts){.loop = loop, .config = config, .lock = lock};
    if (!realpath(OWN_PROGRAM, server.daemon_file.path) ||
        !path_beside(OWN_PROGRAM, "../lib/kiln/kiln-worker", server.worker_file.path))
        return fail_errno(err, ERROR_DAEMON,
                          "cannot tell where kilnd is installed, for which /proc must be mounted");
    keep_open(&server.daemon_file);
    keep_open(&server.worker_file);
    int status = uv_loop_init(loop);
    if (status == 0) status = start_listener();
    if (status < 0) return fail(err, ERROR_DAEMON, "cannot start serving: %s", uv_strerror(status));

    catch_signals();
    parts.tenants =
        (struct tenants){.loop = loop, .config = config, .socket_path = lock->socket_path};
    parts.profiles = (struct profiles){
        .loop = loop, .config = config, .is_among_hosts = lock->location.is_among_hosts};
    profiles_load_own(&parts.profiles);
    scheduler_init(&parts.scheduler, loop, config, &server.worker_file);
    server.sessions = (struct sessions){
        .parts = &parts, .stop = start_drain, .stop_if_upgraded = stop_if_upgraded};

    server.own_file_seen_ms = uv_now(loop);
    uv_timer_init(loop, &server.timer);
    uv_timer_start(&server.timer, on_periodic_check, CHECK_INTERVAL_MS, CHECK_INTERVAL_MS);
    if (lock->store) add_own_tenant(lock);
    if (stdio_socket >= 0) sessions_add_stdio(&server.sessions, stdio_socket);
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

bool server_run(void) {
    systemd_notify("READY=1");
    systemd_start_watchdog(&server.loop);
    running_loop = &server.loop;
    block_disposer = free_lazily;
    uv_run(&server.loop, UV_RUN_DEFAULT);
    running_loop = NULL;
    TENANTS_EACH (tenant, &parts.tenants) outboxes_free(tenant);
    tenants_free(&parts.tenants);
    for (const struct profile *each = parts.profiles.all; each; each = each->next)
        if (each->remote->op_count) return false;
    return true;
}
