#include "daemon/os/instance_lock.h"

#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "cache/store/lock.h"
#include "proto/exec_context.h"

/* How long a lock's holder gets to start listening, or to finish leaving. */
#define SOCKET_WAIT_MS 5000
#define STORE_WAIT_MS 1000
#define RETRY_MS 2

#define ABANDONED_S 86400

static enum lock_result try_socket_lock(struct instance_lock *lock, const struct config *config,
                                        struct error *err) {
    return lock_take(endpoint_lock_path(lock->socket_path).text, config->cache_dir, &lock->lock_fd,
                     err);
}

static bool take_socket_lock(struct instance_lock *lock, const struct config *config,
                             struct error *err) {
    for (int64_t deadline_ms = clock_monotonic_ms() + SOCKET_WAIT_MS;; clock_sleep_ms(RETRY_MS)) {
        enum lock_result result = try_socket_lock(lock, config, err);
        if (result != LOCK_BUSY) return result == LOCK_TAKEN;
        lock->other_daemon = endpoint_connect_own(lock->socket_path, err);
        if (lock->other_daemon >= 0) return true;
        if (clock_poll_timeout(deadline_ms) == 0) return false;
    }
}

/* Whether the holder would serve the client that has started this daemon. For a daemon that was
 * started by hand, any holder counts. */
static bool can_serve_instead(const struct instance_lock *lock, const char *holders_socket) {
    uint32_t ours = endpoint_context_of(lock->socket_path);
    uint32_t theirs = endpoint_context_of(holders_socket);
    if (ours == ANY_CONTEXT || ours == theirs) return true;
    return theirs == ANY_CONTEXT && lock_holder_is_local(lock->peers.lock_path);
}

static bool give_way_to_holder(struct instance_lock *lock, const struct config *config) {
    char path[SOCKET_PATH_MAX];
    if (!endpoint_find_holder(lock->location.dir, config->cache_dir, path) ||
        !can_serve_instead(lock, path))
        return false;
    lock->other_daemon = endpoint_connect_own(path, &(struct error){0});
    if (lock->other_daemon < 0) return false;
    fd_close(&lock->lock_fd);
    peers_close(&lock->peers);
    text_format(lock->socket_path, SOCKET_PATH_MAX, "%s", path);
    return true;
}

/* Returns false if the store is held by a daemon that neither takes turns nor can be reached. */
static bool wait_for_store(struct instance_lock *lock, const struct config *config,
                           bool connect_to_holder) {
    struct store_options options =
        config_store_options(config, lock->location.dir, lock->socket_path);
    store_free(lock->store);
    lock->store = store_new(&options);
    peers_close(&lock->peers);
    peers_init(&lock->peers, config->has_foreign_dir ? "" : lock->location.dir);
    int64_t deadline_ms = clock_monotonic_ms() + STORE_WAIT_MS;
    for (; store_attach(lock->store) == STORE_BUSY; clock_sleep_ms(RETRY_MS)) {
        if (connect_to_holder && give_way_to_holder(lock, config)) return true;
        if (peers_are_present(&lock->peers)) {
            store_yield(lock->store); /* so that its first use waits for a turn */
            return true;
        }
        if (clock_poll_timeout(deadline_ms) == 0) return false;
    }
    return true;
}

/* If a holder on this machine never answers, this daemon runs without the store until it comes
 * free. */
static void take_store(struct instance_lock *lock, const struct config *config,
                       bool connect_to_holder) {
    if (config->is_service) return;
    store_location_choose(&lock->location, config);
    if (!wait_for_store(lock, config, connect_to_holder) &&
        store_location_yield_to_other_host(&lock->location, config))
        wait_for_store(lock, config, connect_to_holder);
}

static uint64_t inode_at(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0 ? status.st_ino : 0;
}

static bool start_listening(struct instance_lock *lock, const struct config *config,
                            struct error *err) {
    struct sockaddr_un address;
    struct stat old;
    if (!endpoint_address(lock->socket_path, &address, err)) return false;
    if (lstat(lock->socket_path, &old) == 0 && S_ISSOCK(old.st_mode)) unlink(lock->socket_path);
    lock->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (lock->listener >= 0 &&
        bind(lock->listener, (struct sockaddr *)&address, sizeof address) == 0 &&
        (!config->is_service || chmod(lock->socket_path, 0666) == 0) &&
        listen(lock->listener, SOMAXCONN) == 0) {
        lock->socket_inode = inode_at(lock->socket_path);
        return true;
    }
    fd_close(&lock->listener);
    /* Without the lock, instance_lock_release leaves whatever is at the path alone. */
    fd_close(&lock->lock_fd);
    return fail_errno(err, ERROR_DAEMON, "cannot listen on %s", lock->socket_path);
}

/* Every user must be able to reach the service's socket. */
static void make_public_dir(const char *socket_path) {
    char dir[SOCKET_PATH_MAX];
    text_format(dir, sizeof dir, "%.*s", (int)path_dir_length(socket_path), socket_path);
    if (mkdir(dir, 0755) == 0) chmod(dir, 0755);
}

static bool choose_socket(struct instance_lock *lock, const struct config *config,
                          const char *named, struct error *err) {
    if (!named && config->is_service) named = SERVICE_SOCKET;
    uint32_t context = config->is_on_demand ? exec_context_tag() : ANY_CONTEXT;
    if (!named) return endpoint_socket_path(config->cache_dir, context, lock->socket_path, err);
    char cwd[PATH_MAX] = "";
    bool relative = named[0] != '/';
    if (relative && !getcwd(cwd, sizeof cwd))
        return fail_errno(err, ERROR_IO, "cannot tell the working directory");
    if (text_format(lock->socket_path, SOCKET_PATH_MAX, "%s%s%s", cwd, relative ? "/" : "", named))
        return true;
    return fail(err, ERROR_INVALID, "the full path of %s is over %zu bytes; use a shorter one",
                named, SOCKET_PATH_MAX - 1);
}

/* Each batch job is a new context, so lock files would pile up. A daemon that has opened one as it
 * is removed may start beside another daemon of its context, which does no harm. */
static void remove_if_abandoned(const char *socket_path, void *unused) {
    (void)unused;
    struct lock_path path = endpoint_lock_path(socket_path);
    struct stat status;
    int fd = -1;
    if (stat(path.text, &status) < 0 || time(NULL) - status.st_mtime < ABANDONED_S ||
        lock_take(path.text, "", &fd, &(struct error){0}) != LOCK_TAKEN)
        return;
    unlink(socket_path);
    unlink(path.text);
    fd_close(&fd);
}

bool instance_lock_take(struct instance_lock *lock, const struct config *config,
                        const char *socket_path, struct error *err) {
    if (!choose_socket(lock, config, socket_path, err)) return false;
    if (config->is_service) make_public_dir(lock->socket_path);
    if (!take_socket_lock(lock, config, err)) return false;
    if (lock->other_daemon < 0) take_store(lock, config, true);
    if (lock->other_daemon >= 0) return true;
    if (config->is_on_demand) endpoint_visit_sockets(config->cache_dir, remove_if_abandoned, NULL);
    return start_listening(lock, config, err);
}

void instance_lock_take_activated(struct instance_lock *lock, const struct config *config,
                                  int listener) {
    struct sockaddr_un address = {0};
    socklen_t size = sizeof address;
    getsockname(listener, (struct sockaddr *)&address, &size);
    text_format(lock->socket_path, SOCKET_PATH_MAX, "%.*s", (int)SOCKET_PATH_MAX - 1,
                address.sun_path);
    lock->listener = listener;
    lock->socket_inode = inode_at(lock->socket_path);
    lock->is_activated = lock->is_replaceable = true;
    /* This lock only lets clients that find the store locked find this daemon. */
    if (!config->is_service && lock->socket_inode)
        try_socket_lock(lock, config, &(struct error){0});
    take_store(lock, config, false);
}

bool instance_lock_has_lost_socket(const struct instance_lock *lock) {
    return lock->socket_inode && inode_at(lock->socket_path) != lock->socket_inode;
}

bool instance_lock_restore_socket(struct instance_lock *lock, const struct config *config,
                                  struct error *err) {
    if (lock->is_activated) return fail(err, ERROR_DAEMON, "restart the socket's unit");
    make_public_dir(lock->socket_path);
    fd_close(&lock->lock_fd);
    return try_socket_lock(lock, config, err) == LOCK_TAKEN && start_listening(lock, config, err);
}

void instance_lock_take_store_only(struct instance_lock *lock, const struct config *config) {
    instance_lock_release(lock);
    take_store(lock, config, false);
}

void instance_lock_release_socket(struct instance_lock *lock) {
    if (lock->lock_fd < 0 || lock->socket_is_released) return;
    lock->socket_is_released = true;
    fcntl(lock->lock_fd, F_OFD_SETLK, DRAINING_RANGE(F_RDLCK));
    /* If this daemon's files were deleted, what is there now belongs to a successor. */
    if (!lock->is_activated &&
        lock_is_in_place(lock->lock_fd, endpoint_lock_path(lock->socket_path).text))
        unlink(lock->socket_path);
    fcntl(lock->lock_fd, F_OFD_SETLK, OWNER_RANGE(F_UNLCK));
}

void instance_lock_release(struct instance_lock *lock) {
    store_free(lock->store);
    peers_close(&lock->peers);
    instance_lock_release_socket(lock);
    fd_close(&lock->lock_fd);
    fd_close(&lock->listener);
    fd_close(&lock->other_daemon);
    *lock = INSTANCE_LOCK_EMPTY;
}
