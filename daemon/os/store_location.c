#include "daemon/os/store_location.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/network_fs.h"
#include "base/text.h"
#include "cache/pch_dir.h"
#include "cache/store/lock.h"
#include "proto/endpoint.h"

/* Resolves the directory, or else the nearest one above it that exists. */
static bool find_existing(const char *dir, char ret_real[PATH_MAX]) {
    char path[PATH_MAX + 1];
    text_format(path, sizeof path, "%s/", dir);
    for (char *slash; (slash = strrchr(path, '/')); *slash = '\0') {
        slash[1] = '\0';
        if (realpath(path, ret_real)) return true;
    }
    return false;
}

static bool make_dir_under(const char *root, const char *original, char out[PATH_MAX]) {
    char own[PATH_MAX];
    return !path_is_on_network(root) &&
           text_format(own, sizeof own, "%s/kiln-%u", root, geteuid()) &&
           endpoint_make_private(own) &&
           text_format(out, PATH_MAX, "%s/%016" PRIx64, own, text_hash(TEXT_HASH_START, original));
}

/* TMPDIR is not used: on a cluster it belongs to one batch job, and a daemon outlives that job. */
static void choose_local_dir(const struct config *config, const char *original,
                             char out[PATH_MAX]) {
    const char *const roots[] = {config->local_dir, "/var/tmp", "/tmp", "/dev/shm"};
    if (*config->local_dir) dir_make(config->local_dir, &(struct error){0});
    for (size_t i = 0; i < COUNT_OF(roots); i++)
        if (*roots[i] && make_dir_under(roots[i], original, out)) return;
    *out = '\0';
}

static void move_to_local_disk(struct store_location *location, const struct config *config,
                               const char *why) {
    location->why = why;
    location->is_among_hosts = true;
    choose_local_dir(config, config->cache_dir, location->dir);
}

/* A store that nobody here can write is safe to read from anywhere. */
static bool is_read_only_store(const char *dir) {
    char path[PATH_MAX + 16];
    text_format(path, sizeof path, "%s/" STORE_FILE_NAME, dir);
    return access(dir, W_OK) < 0 && access(path, R_OK) == 0;
}

/* A store is private, so it belongs to the first user who makes the directory or the lock file. */
static bool store_is_another_users(const char *dir) {
    char path[PATH_MAX + 16];
    struct stat status;
    text_format(path, sizeof path, "%s/" STORE_LOCK_NAME, dir);
    if (access(dir, W_OK) < 0)
        return errno == EACCES && stat(dir, &status) == 0 && status.st_uid != geteuid();
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    bool is_refused = fd < 0 && errno == EACCES;
    fd_close(&fd);
    return is_refused && lstat(path, &status) == 0 && status.st_uid != geteuid();
}

static void move_to_own_subdir(struct store_location *location, const struct config *config) {
    location->why = "the cache directory's store is another user's";
    if (!text_format(location->dir, PATH_MAX, "%s/user-%u", config->cache_dir, geteuid()) ||
        !endpoint_make_private(location->dir))
        choose_local_dir(config, config->cache_dir, location->dir);
}

void store_location_choose(struct store_location *ret, const struct config *config) {
    const char *dir = config->cache_dir;
    char real[PATH_MAX];
    *ret = (struct store_location){0};
    text_format(ret->dir, PATH_MAX, "%s", dir);
    if (!*dir || !find_existing(dir, real) || is_read_only_store(dir)) return;
    if (path_is_on_network(real))
        move_to_local_disk(ret, config, "the cache directory is on a network file system");
    else if (!config->has_foreign_dir && store_is_another_users(dir))
        move_to_own_subdir(ret, config);
}

bool store_location_yield_to_other_host(struct store_location *location,
                                        const struct config *config) {
    char path[PATH_MAX + 16];
    text_format(path, sizeof path, "%s/" STORE_LOCK_NAME, location->dir);
    if (location->why || lock_holder_is_local(path)) return false;
    move_to_local_disk(location, config,
                       "another host or container holds the cache directory's lock");
    return true;
}

bool store_location_of_pchs(const struct config *config, const char *store_dir,
                            char out[PATH_MAX]) {
    bool fits = text_format(out, PATH_MAX, "%s/pch", store_dir);
    if (*store_dir && fits && !config->has_foreign_dir && pch_dir_is_usable(out)) return true;
    char original[PATH_MAX + 8];
    text_format(original, sizeof original, "%s/pch", *store_dir ? store_dir : config->cache_dir);
    choose_local_dir(config, original, out);
    if (*out && !pch_dir_is_usable(out)) *out = '\0';
    return false;
}
