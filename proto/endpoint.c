#include "proto/endpoint.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/settings.h"
#include "base/text.h"

#define CONNECT_TIMEOUT_S 5
#define LOCK_SUFFIX ".lock"

/* The XDG specification says to ignore relative values. */
static const char *absolute_env(const char *variable) {
    const char *value = env_text(variable);
    return value && value[0] == '/' ? value : NULL;
}

static const char *named_dir(void) {
    const char *named = setting_text(SETTING_CACHE_PATH);
#ifdef KILN_CACHE_PATH
    if (!named) named = KILN_CACHE_PATH;
#endif
    return named;
}

void endpoint_cache_dir(char out[PATH_MAX]) {
    const char *named = named_dir(), *root;
    bool ok = false;
    if (named)
        ok = path_make_absolute(named, out);
    else if ((root = absolute_env("XDG_CACHE_HOME")))
        ok = text_format(out, PATH_MAX, "%s/kiln", root);
    else if ((root = absolute_env("HOME")))
        ok = text_format(out, PATH_MAX, "%s/.cache/kiln", root);
    if (!ok) out[0] = '\0';
}

static bool is_ours_or_roots(const struct stat *status) {
    return status->st_uid == geteuid() || status->st_uid == 0;
}

bool endpoint_dir_is_foreign(const char *cache_dir) {
    struct stat status;
    return !named_dir() && stat(cache_dir, &status) == 0 && !is_ours_or_roots(&status);
}

static bool is_private(const char *dir) {
    struct stat status;
    return lstat(dir, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           (status.st_mode & 0777) == 0700;
}

bool endpoint_make_private(const char *dir) {
    mkdir(dir, 0700);
    return is_private(dir);
}

static bool runtime_dir(char out[SOCKET_PATH_MAX]) {
    const char *runtime = absolute_env("XDG_RUNTIME_DIR");
    return runtime && text_format(out, SOCKET_PATH_MAX, "%s/kiln", runtime);
}

bool endpoint_unit_socket_path(char out[SOCKET_PATH_MAX]) {
    char dir[SOCKET_PATH_MAX];
    return runtime_dir(dir) && is_private(dir) &&
           text_format(out, SOCKET_PATH_MAX, "%s/kiln.sock", dir);
}

/* The service could not give the entries, or the signatures, that these settings need. */
static bool has_own_cache(void) {
    return setting_text(SETTING_CACHE_PATH) || setting_is_personal(SETTING_BUNDLES) ||
           setting_is_personal(SETTING_REMOTE) || setting_is_personal(SETTING_SIGNING_KEY) ||
           setting_is_personal(SETTING_TRUSTED_KEYS);
}

const char *endpoint_service_path(void) {
    const char *value = setting_text(SETTING_SERVICE);
    if (!env_switch_is_on(value) || has_own_cache()) return NULL;
    return setting_names_file(value) ? value : SERVICE_SOCKET;
}

/* The longest name in a socket's directory. */
#define SOCKET_NAME_LENGTH (sizeof "/0123456789abcdef-01234567.sock" - 1)

static bool can_hold_sockets(const char *dir) {
    return strlen(dir) + SOCKET_NAME_LENGTH < SOCKET_PATH_MAX && endpoint_make_private(dir) &&
           faccessat(AT_FDCWD, dir, W_OK, AT_EACCESS) == 0;
}

static bool socket_dir_under(const char *root, char out[SOCKET_PATH_MAX]) {
    return root && text_format(out, SOCKET_PATH_MAX, "%s/kiln-%u", root, (unsigned)geteuid()) &&
           can_hold_sockets(out);
}

/* The last three are for a container whose root is read-only. */
static bool find_socket_dir(const char *cache_dir, char out[SOCKET_PATH_MAX]) {
    if (runtime_dir(out) && can_hold_sockets(out)) return true;
    const char *const roots[] = {"/tmp", "/dev/shm", absolute_env("TMPDIR")};
    for (size_t i = 0; i < COUNT_OF(roots); i++)
        if (socket_dir_under(roots[i], out)) return true;
    return *cache_dir && dir_make(cache_dir, &(struct error){0}) &&
           socket_dir_under(cache_dir, out);
}

/* What the paths of all of a cache directory's sockets start with. */
static bool find_socket_stem(const char *cache_dir, char out[SOCKET_PATH_MAX], struct error *err) {
    char dir[SOCKET_PATH_MAX];
    if (find_socket_dir(cache_dir, dir))
        return text_format(out, SOCKET_PATH_MAX, "%s/%016" PRIx64, dir,
                           text_hash(TEXT_HASH_START, cache_dir));
    return fail(err, ERROR_DAEMON,
                "there is no place for a socket: /tmp/kiln-%u is not a private directory that this "
                "user can write; set XDG_RUNTIME_DIR to a short path that you can write",
                (unsigned)geteuid());
}

bool endpoint_socket_path(const char *cache_dir, uint32_t context, char out[SOCKET_PATH_MAX],
                          struct error *err) {
    char stem[SOCKET_PATH_MAX];
    if (!find_socket_stem(cache_dir, stem, err)) return false;
    if (context == ANY_CONTEXT) return text_format(out, SOCKET_PATH_MAX, "%s.sock", stem);
    return text_format(out, SOCKET_PATH_MAX, "%s-%08" PRIx32 ".sock", stem, context);
}

uint32_t endpoint_context_of(const char *socket_path) {
    const char *name = socket_path + path_dir_length(socket_path);
    const char *tag = text_after(name + strspn(name, HEX_DIGITS), "-");
    bool has_tag = tag && strlen(name) == SOCKET_NAME_LENGTH - 1;
    return has_tag ? (uint32_t)strtoul(tag, NULL, 16) : ANY_CONTEXT;
}

void endpoint_visit_sockets(const char *cache_dir, socket_visitor *visit, void *context) {
    char stem[SOCKET_PATH_MAX], dir[SOCKET_PATH_MAX], path[SOCKET_PATH_MAX];
    if (!find_socket_stem(cache_dir, stem, &(struct error){0})) return;
    size_t dir_length = path_dir_length(stem);
    text_format(dir, sizeof dir, "%.*s", (int)dir_length, stem);
    DIR *listing = opendir(dir);
    if (!listing) return;
    for (const struct dirent *file; (file = readdir(listing));) {
        const char *name = file->d_name;
        if (!text_after(name, stem + dir_length) || !text_ends_with(name, LOCK_SUFFIX)) continue;
        int length = (int)(strlen(name) - strlen(LOCK_SUFFIX));
        if (text_format(path, sizeof path, "%s%.*s", dir, length, name)) visit(path, context);
    }
    closedir(listing);
}

struct lock_path endpoint_lock_path(const char *socket_path) {
    struct lock_path path;
    text_format(path.text, sizeof path.text, "%s" LOCK_SUFFIX, socket_path);
    return path;
}

bool endpoint_address(const char *path, struct sockaddr_un *ret_address, struct error *err) {
    *ret_address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (text_format(ret_address->sun_path, SOCKET_PATH_MAX, "%s", path)) return true;
    return fail(err, ERROR_DAEMON, "the socket path %s is over %zu bytes; use a shorter one", path,
                SOCKET_PATH_MAX - 1);
}

static bool set_send_timeout(int fd, time_t seconds) {
    struct timeval timeout = {.tv_sec = seconds};
    return setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) == 0;
}

int endpoint_connect(const char *path, struct error *err) {
    struct sockaddr_un address;
    if (!endpoint_address(path, &address, err)) return -1;
    int fd = fd_above_stdio(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    /* Without a time-out, connecting to a stopped daemon with a full backlog never returns. */
    if (fd >= 0 && set_send_timeout(fd, CONNECT_TIMEOUT_S) &&
        TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof address)) == 0 &&
        set_send_timeout(fd, 0))
        return fd;
    error_set_errno(err, ERROR_DAEMON, "cannot connect to %s", path);
    fd_close(&fd);
    return -1;
}

bool endpoint_peer(int fd, struct ucred *ret_peer) {
    socklen_t size = sizeof *ret_peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, ret_peer, &size) == 0;
}

int endpoint_connect_own(const char *path, struct error *err) {
    struct ucred peer;
    int fd = endpoint_connect(path, err);
    if (fd < 0 || (endpoint_peer(fd, &peer) && peer.uid == geteuid())) return fd;
    error_set(err, ERROR_DAEMON, "%s belongs to another user", path);
    fd_close(&fd);
    return -1;
}

static bool stat_protected_dir(const char *socket_path, const char *step, struct stat *ret_status) {
    char dir[SOCKET_PATH_MAX + 8];
    text_format(dir, sizeof dir, "%.*s%s", (int)path_dir_length(socket_path), socket_path, step);
    return stat(dir, ret_status) == 0 && !(ret_status->st_mode & (S_IWGRP | S_IWOTH));
}

/* The listener may be any user, and seen from a container has no name. What counts is who could
 * have made its directory. */
int endpoint_connect_service(const char *path, struct error *err) {
    struct stat dir, parent;
    int fd = endpoint_connect(path, err);
    if (fd < 0 || (stat_protected_dir(path, ".", &dir) &&
                   (is_ours_or_roots(&dir) || stat_protected_dir(path, "..", &parent))))
        return fd;
    error_set(err, ERROR_DAEMON, "another user could have made %s; close its directory to them",
              path);
    fd_close(&fd);
    errno = EPERM;
    return -1;
}

/* The path in a lock file outlives its writer, and connecting to systemd's socket would start a
 * daemon. */
static bool is_locked(const char *path) {
    struct flock *range = OWNER_RANGE(F_RDLCK);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool locked = fd >= 0 && fcntl(fd, F_OFD_GETLK, range) == 0 && range->l_type != F_UNLCK;
    fd_close(&fd);
    return locked;
}

bool endpoint_find_holder(const char *store_dir, const char *cache_dir,
                          char ret_path[SOCKET_PATH_MAX]) {
    char lock[PATH_MAX];
    if (!*store_dir || !text_format(lock, sizeof lock, "%s/" STORE_LOCK_NAME, store_dir) ||
        !is_locked(lock) || !file_first_line(lock, ret_path, SOCKET_PATH_MAX))
        return false;
    /* A copied cache directory brings a lock file that names the original's daemon. */
    char served[PATH_MAX];
    struct stat ours, theirs;
    return file_first_line(endpoint_lock_path(ret_path).text, served, sizeof served) &&
           stat(served, &theirs) == 0 && stat(cache_dir, &ours) == 0 &&
           ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

void endpoint_await_drained(const char *socket_path) {
    int fd = open(endpoint_lock_path(socket_path).text, O_RDWR | O_CLOEXEC);
    if (fd >= 0) TEMP_FAILURE_RETRY(fcntl(fd, F_OFD_SETLKW, DRAINING_RANGE(F_WRLCK)));
    fd_close(&fd);
}
