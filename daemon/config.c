#include "daemon/config.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/settings.h"
#include "base/text.h"
#include "proto/endpoint.h"

/* A cgroup's quota in whole cores, rounded up; UINT64_MAX if it has none. Version 2 keeps quota
 * and period in one file, and version 1 in two. */
static uint64_t quota_in_cores(const char *quota_path, const char *period_path) {
    char line[64], *rest;
    if (!file_first_line(quota_path, line, sizeof line)) return UINT64_MAX;
    long long quota = strtoll(line, &rest, 10);
    if (period_path && file_first_line(period_path, line, sizeof line)) rest = line;
    long long period = strtoll(rest, NULL, 10);
    return quota > 0 && period > 0 ? (uint64_t)((quota + period - 1) / period) : UINT64_MAX;
}

static uint64_t usable_cores(void) {
    cpu_set_t allowed;
    uint64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                         ? (uint64_t)CPU_COUNT(&allowed)
                         : (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
    cores = least(cores, quota_in_cores("/sys/fs/cgroup/cpu/cpu.cfs_quota_us",
                                        "/sys/fs/cgroup/cpu/cpu.cfs_period_us"));
    char line[PATH_MAX], path[PATH_MAX + 32];
    if (!file_first_line("/proc/self/cgroup", line, sizeof line) || !text_after(line, "0::"))
        return cores;
    /* The limit may be on any ancestor. */
    for (char *group = line + 3, *cut = group + strlen(group); cut; cut = strrchr(group, '/')) {
        *cut = '\0';
        text_format(path, sizeof path, "/sys/fs/cgroup%s/cpu.max", group);
        cores = least(cores, quota_in_cores(path, NULL));
    }
    return cores;
}

/* The daemon is about to leave its working directory. */
static const char *anchored_bundles(void) {
    static struct buffer paths = {.limit = MIB};
    const char *given = setting_text(SETTING_BUNDLES);
    char *copy = must(strdup(given ? given : "")), *rest = copy, whole[PATH_MAX];
    for (const char *path; (path = strsep(&rest, ":"));)
        if (*path) text_append(&paths, "%s:", path_make_absolute(path, whole) ? whole : path);
    free(copy);
    return buffer_string(&paths);
}

bool config_load(struct config *ret_config, struct error *err) {
    const struct {
        enum setting setting;
        uint64_t *value;
    } numbers[] = {
        {SETTING_MAX_SIZE, &ret_config->max_size},
        {SETTING_MEMORY_SIZE, &ret_config->memory_size},
        {SETTING_WORKER_MEMORY, &ret_config->worker_memory},
        {SETTING_PCH_SIZE, &ret_config->pch_size},
        {SETTING_WORKERS, &ret_config->workers},
        {SETTING_TIMEOUT, &ret_config->timeout_ms},
        {SETTING_IDLE_TIMEOUT, &ret_config->idle_ms},
    };
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (!setting_number(numbers[i].setting, numbers[i].value, err)) return false;
    if (ret_config->workers == 0) ret_config->workers = usable_cores();
    /* Some tools read 0 as "no limit", and here it would empty the store. */
    if (ret_config->max_size == 0) ret_config->max_size = UINT64_MAX;

    ret_config->bundles = anchored_bundles();
    endpoint_cache_folder(ret_config->cache_folder);
    const char *scratch = env_text("TMPDIR");
    if (!scratch || !realpath(scratch, ret_config->scratch_folder))
        text_format(ret_config->scratch_folder, PATH_MAX, "/tmp");
    return path_beside("/proc/self/exe", "../lib/kiln/kiln-worker", ret_config->worker_path) ||
           fail_errno(err, ERROR_DAEMON, "cannot tell where kilnd is installed");
}
