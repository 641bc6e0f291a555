#include "daemon/os/instance_lock.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "cache/store/lock.h"

/* How long a lock's holder gets to start listening, or to finish leaving. */
#define SOCKET_WAIT_MS 5000
#define STORE_WAIT_MS 1000
#define RETRY_MS 2

static enum lock_result try_socket_lock(struct instance_lock *instance_lock,
                                        const struct config *config, struct error *err) {
    return lock_take(endpoint_lock_path(instance_lock->socket_path).text, config->cache_dir,
                     &instance_lock->lock, err);
}

static bool take_socket_lock(struct instance_lock *instance_lock, const struct config *config,
                             struct error *err) {
    for (int64_t deadline_ms = clock_monotonic_ms() + SOCKET_WAIT_MS;; clock_sleep_ms(RETRY_MS)) {
        enum lock_result result = try_socket_lock(instance_lock, config, err);
        if (result != LOCK_BUSY) return result == LOCK_TAKEN;
        instance_lock->rival = endpoint_connect_own(instance_lock->socket_path, err);
        if (instance_lock->rival >= 0) return true;
        if (clock_poll_timeout(deadline_ms) == 0) return false;
    }
}

/* Returns whether the store is ours, or its holder has been reached. */
static bool wait_for_store(struct instance_lock *instance_lock, const struct config *config,
                           bool yield_to_holder) {
    struct store_options options =
        config_store_options(config, instance_lock->location.dir, instance_lock->socket_path);
    store_free(instance_lock->store);
    instance_lock->store = store_new(&options);
    int64_t deadline_ms = clock_monotonic_ms() + STORE_WAIT_MS;
    for (; store_attach(instance_lock->store) == STORE_BUSY; clock_sleep_ms(RETRY_MS)) {
        char path[SOCKET_PATH_MAX];
        if (clock_poll_timeout(deadline_ms) == 0) return false;
        if (yield_to_holder)
            instance_lock->rival =
                endpoint_connect_holder(instance_lock->location.dir, config->cache_dir, path);
        if (instance_lock->rival < 0) continue;
        fd_close(&instance_lock->lock);
        text_format(instance_lock->socket_path, SOCKET_PATH_MAX, "%s", path);
        break;
    }
    return true;
}

/* If a holder on this machine never answers, we run without the store until it comes free. */
static void take_store(struct instance_lock *instance_lock, const struct config *config,
                       bool yield_to_holder) {
    if (config->is_service) return;
    store_location_choose(&instance_lock->location, config);
    if (!wait_for_store(instance_lock, config, yield_to_holder) &&
        store_location_yield_to_other_host(&instance_lock->location, config))
        wait_for_store(instance_lock, config, yield_to_holder);
}

static uint64_t inode_at(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0 ? status.st_ino : 0;
}

static bool start_listening(struct instance_lock *instance_lock, const struct config *config,
                            struct error *err) {
    struct sockaddr_un address;
    struct stat leftover;
    if (!endpoint_address(instance_lock->socket_path, &address, err)) return false;
    if (lstat(instance_lock->socket_path, &leftover) == 0 && S_ISSOCK(leftover.st_mode))
        unlink(instance_lock->socket_path);
    instance_lock->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (instance_lock->listener >= 0 &&
        bind(instance_lock->listener, (struct sockaddr *)&address, sizeof address) == 0 &&
        (!config->is_service || chmod(instance_lock->socket_path, 0666) == 0) &&
        listen(instance_lock->listener, SOMAXCONN) == 0) {
        instance_lock->socket_inode = inode_at(instance_lock->socket_path);
        return true;
    }
    fd_close(&instance_lock->listener);
    /* Without the lock, releasing the claim leaves whatever is at the path alone. */
    fd_close(&instance_lock->lock);
    return fail_errno(err, ERROR_DAEMON, "cannot listen on %s", instance_lock->socket_path);
}

/* Every user must be able to reach the service's socket. */
static void make_open_dir(const char *socket_path) {
    char dir[SOCKET_PATH_MAX];
    text_format(dir, sizeof dir, "%.*s", (int)path_dir_length(socket_path), socket_path);
    if (mkdir(dir, 0755) == 0) chmod(dir, 0755);
}

static bool choose_socket(struct instance_lock *instance_lock, const struct config *config,
                          const char *named, struct error *err) {
    if (!named && config->is_service) named = SERVICE_SOCKET;
    if (!named) return endpoint_socket_path(config->cache_dir, instance_lock->socket_path, err);
    char cwd[PATH_MAX] = "";
    bool relative = named[0] != '/';
    if (relative && !getcwd(cwd, sizeof cwd))
        return fail_errno(err, ERROR_IO, "cannot tell the working directory");
    return text_format(instance_lock->socket_path, SOCKET_PATH_MAX, "%s%s%s", cwd,
                       relative ? "/" : "", named) ||
           fail(err, ERROR_INVALID, "the full path of %s is over %zu bytes; use a shorter one",
                named, SOCKET_PATH_MAX - 1);
}

bool instance_lock_socket(struct instance_lock *instance_lock, const struct config *config,
                          const char *socket_path, struct error *err) {
    if (!choose_socket(instance_lock, config, socket_path, err)) return false;
    if (config->is_service) make_open_dir(instance_lock->socket_path);
    if (!take_socket_lock(instance_lock, config, err)) return false;
    if (instance_lock->rival < 0) take_store(instance_lock, config, true);
    return instance_lock->rival >= 0 || start_listening(instance_lock, config, err);
}

void instance_lock_activated(struct instance_lock *instance_lock, const struct config *config,
                             int listener) {
    struct sockaddr_un address = {0};
    socklen_t size = sizeof address;
    getsockname(listener, (struct sockaddr *)&address, &size);
    text_format(instance_lock->socket_path, SOCKET_PATH_MAX, "%.*s", (int)SOCKET_PATH_MAX - 1,
                address.sun_path);
    instance_lock->listener = listener;
    instance_lock->socket_inode = inode_at(instance_lock->socket_path);
    instance_lock->is_activated = instance_lock->is_replaceable = true;
    /* Only so that those who come by the store's lock find us. */
    if (!config->is_service && instance_lock->socket_inode)
        try_socket_lock(instance_lock, config, &(struct error){0});
    take_store(instance_lock, config, false);
}

bool instance_lock_has_lost_socket(const struct instance_lock *instance_lock) {
    return instance_lock->socket_inode &&
           inode_at(instance_lock->socket_path) != instance_lock->socket_inode;
}

bool instance_lock_restore_socket(struct instance_lock *instance_lock, const struct config *config,
                                  struct error *err) {
    if (instance_lock->is_activated) return fail(err, ERROR_DAEMON, "restart the socket's unit");
    make_open_dir(instance_lock->socket_path);
    fd_close(&instance_lock->lock);
    return try_socket_lock(instance_lock, config, err) == LOCK_TAKEN &&
           start_listening(instance_lock, config, err);
}

void instance_lock_store_only(struct instance_lock *instance_lock, const struct config *config) {
    instance_lock_release(instance_lock);
    take_store(instance_lock, config, false);
}

void instance_lock_release_socket(struct instance_lock *instance_lock) {
    if (instance_lock->lock < 0 || instance_lock->leaving) return;
    instance_lock->leaving = true;
    fcntl(instance_lock->lock, F_OFD_SETLK, DRAINING_RANGE(F_RDLCK));
    /* If our files were deleted, what is there now belongs to a successor. */
    if (!instance_lock->is_activated &&
        lock_is_in_place(instance_lock->lock, endpoint_lock_path(instance_lock->socket_path).text))
        unlink(instance_lock->socket_path);
    fcntl(instance_lock->lock, F_OFD_SETLK, OWNER_RANGE(F_UNLCK));
}

void instance_lock_release(struct instance_lock *instance_lock) {
    store_free(instance_lock->store);
    instance_lock_release_socket(instance_lock);
    fd_close(&instance_lock->lock);
    fd_close(&instance_lock->listener);
    fd_close(&instance_lock->rival);
    *instance_lock = INSTANCE_LOCK_EMPTY;
}
