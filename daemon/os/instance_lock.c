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

static enum lock_result try_socket_lock(struct claim *claim, const struct config *config,
                                        struct error *err) {
    return lock_take(endpoint_lock_path(claim->socket_path).text, config->cache_folder,
                     &claim->lock, err);
}

static bool take_socket_lock(struct claim *claim, const struct config *config, struct error *err) {
    for (int64_t deadline_ms = clock_monotonic_ms() + SOCKET_WAIT_MS;; clock_sleep_ms(RETRY_MS)) {
        enum lock_result result = try_socket_lock(claim, config, err);
        if (result != LOCK_BUSY) return result == LOCK_TAKEN;
        claim->rival = endpoint_connect_own(claim->socket_path, err);
        if (claim->rival >= 0) return true;
        if (clock_poll_timeout(deadline_ms) == 0) return false;
    }
}

/* Returns whether the store is ours, or its holder has been reached. */
static bool wait_for_store(struct claim *claim, const struct config *config, bool yield_to_holder) {
    struct store_options options =
        config_store_options(config, claim->place.folder, claim->socket_path);
    store_free(claim->store);
    claim->store = store_new(&options);
    int64_t deadline_ms = clock_monotonic_ms() + STORE_WAIT_MS;
    for (; store_attach(claim->store) == STORE_BUSY; clock_sleep_ms(RETRY_MS)) {
        char path[SOCKET_PATH_MAX];
        if (clock_poll_timeout(deadline_ms) == 0) return false;
        if (yield_to_holder)
            claim->rival = endpoint_connect_holder(claim->place.folder, config->cache_folder, path);
        if (claim->rival < 0) continue;
        fd_close(&claim->lock);
        text_format(claim->socket_path, SOCKET_PATH_MAX, "%s", path);
        break;
    }
    return true;
}

/* If a holder on this machine never answers, we run without the store until it comes free. */
static void take_store(struct claim *claim, const struct config *config, bool yield_to_holder) {
    if (config->is_service) return;
    place_choose(&claim->place, config);
    if (!wait_for_store(claim, config, yield_to_holder) &&
        place_yield_to_stranger(&claim->place, config))
        wait_for_store(claim, config, yield_to_holder);
}

static uint64_t inode_at(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0 ? status.st_ino : 0;
}

static bool start_listening(struct claim *claim, const struct config *config, struct error *err) {
    struct sockaddr_un address;
    struct stat leftover;
    if (!endpoint_address(claim->socket_path, &address, err)) return false;
    if (lstat(claim->socket_path, &leftover) == 0 && S_ISSOCK(leftover.st_mode))
        unlink(claim->socket_path);
    claim->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (claim->listener >= 0 &&
        bind(claim->listener, (struct sockaddr *)&address, sizeof address) == 0 &&
        (!config->is_service || chmod(claim->socket_path, 0666) == 0) &&
        listen(claim->listener, SOMAXCONN) == 0) {
        claim->socket_inode = inode_at(claim->socket_path);
        return true;
    }
    fd_close(&claim->listener);
    /* Without the lock, releasing the claim leaves whatever is at the path alone. */
    fd_close(&claim->lock);
    return fail_errno(err, ERROR_DAEMON, "cannot listen on %s", claim->socket_path);
}

/* Every user must be able to reach the service's socket. */
static void make_open_folder(const char *socket_path) {
    char folder[SOCKET_PATH_MAX];
    text_format(folder, sizeof folder, "%.*s", (int)path_folder_length(socket_path), socket_path);
    if (mkdir(folder, 0755) == 0) chmod(folder, 0755);
}

static bool choose_socket(struct claim *claim, const struct config *config, const char *named,
                          struct error *err) {
    if (!named && config->is_service) named = SERVICE_SOCKET;
    if (!named) return endpoint_socket_path(config->cache_folder, claim->socket_path, err);
    char cwd[PATH_MAX] = "";
    bool relative = named[0] != '/';
    if (relative && !getcwd(cwd, sizeof cwd))
        return fail_errno(err, ERROR_IO, "cannot tell the working directory");
    return text_format(claim->socket_path, SOCKET_PATH_MAX, "%s%s%s", cwd, relative ? "/" : "",
                       named) ||
           fail(err, ERROR_INVALID, "the full path of %s is over %zu bytes; use a shorter one",
                named, SOCKET_PATH_MAX - 1);
}

bool claim_socket(struct claim *claim, const struct config *config, const char *socket_path,
                  struct error *err) {
    if (!choose_socket(claim, config, socket_path, err)) return false;
    if (config->is_service) make_open_folder(claim->socket_path);
    if (!take_socket_lock(claim, config, err)) return false;
    if (claim->rival < 0) take_store(claim, config, true);
    return claim->rival >= 0 || start_listening(claim, config, err);
}

void claim_activated(struct claim *claim, const struct config *config, int listener) {
    struct sockaddr_un address = {0};
    socklen_t size = sizeof address;
    getsockname(listener, (struct sockaddr *)&address, &size);
    text_format(claim->socket_path, SOCKET_PATH_MAX, "%.*s", (int)SOCKET_PATH_MAX - 1,
                address.sun_path);
    claim->listener = listener;
    claim->socket_inode = inode_at(claim->socket_path);
    claim->is_activated = claim->is_replaceable = true;
    /* Only so that those who come by the store's lock find us. */
    if (!config->is_service && claim->socket_inode)
        try_socket_lock(claim, config, &(struct error){0});
    take_store(claim, config, false);
}

bool claim_has_lost_socket(const struct claim *claim) {
    return claim->socket_inode && inode_at(claim->socket_path) != claim->socket_inode;
}

bool claim_restore_socket(struct claim *claim, const struct config *config, struct error *err) {
    if (claim->is_activated) return fail(err, ERROR_DAEMON, "restart the socket's unit");
    make_open_folder(claim->socket_path);
    fd_close(&claim->lock);
    return try_socket_lock(claim, config, err) == LOCK_TAKEN && start_listening(claim, config, err);
}

void claim_store_only(struct claim *claim, const struct config *config) {
    claim_release(claim);
    take_store(claim, config, false);
}

void claim_release_socket(struct claim *claim) {
    if (claim->lock < 0 || claim->leaving) return;
    claim->leaving = true;
    fcntl(claim->lock, F_OFD_SETLK, LEAVER_RANGE(F_RDLCK));
    /* If our files were deleted, what is there now belongs to a successor. */
    if (!claim->is_activated &&
        lock_is_in_place(claim->lock, endpoint_lock_path(claim->socket_path).text))
        unlink(claim->socket_path);
    fcntl(claim->lock, F_OFD_SETLK, OWNER_RANGE(F_UNLCK));
}

void claim_release(struct claim *claim) {
    store_free(claim->store);
    claim_release_socket(claim);
    fd_close(&claim->lock);
    fd_close(&claim->listener);
    fd_close(&claim->rival);
    *claim = CLAIM_EMPTY;
}
