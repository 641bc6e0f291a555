#include "daemon/os/config.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/settings_file.h"
#include "base/text.h"
#include "proto/client_settings.h"
#include "proto/endpoint.h"
#include "proto/exec_context.h"
#include "proto/tools/tool.h"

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
    cores = min_u64(cores, quota_in_cores("/sys/fs/cgroup/cpu/cpu.cfs_quota_us",
                                          "/sys/fs/cgroup/cpu/cpu.cfs_period_us"));
    char line[PATH_MAX], path[PATH_MAX + 32];
    if (!file_first_line("/proc/self/cgroup", line, sizeof line) || !text_after(line, "0::"))
        return cores;
    /* The limit may be on any ancestor. */
    for (char *group = line + 3, *cut = group + strlen(group); cut; cut = strrchr(group, '/')) {
        *cut = '\0';
        text_format(path, sizeof path, "/sys/fs/cgroup%s/cpu.max", group);
        cores = min_u64(cores, quota_in_cores(path, NULL));
    }
    return cores;
}

/* Relative paths are resolved now, since the daemon leaves its working directory. */
static char *absolute_paths(const struct config *config, enum setting setting) {
    struct buffer paths = BUFFER_UP_TO(MIB);
    setting_append_anchored(setting, config->start_dir, &paths);
    char *copy = must(strdup(buffer_string(&paths)));
    buffer_free(&paths);
    return copy;
}

static bool read_numbers(struct config *config, struct error *err) {
    const struct {
        uint64_t *value;
        uint64_t for_zero;
    } numbers[SETTING_COUNT] = {
        /* Some tools read 0 as "no limit", and here it would empty the store. */
        [SETTING_MAX_SIZE] = {&config->max_size, UINT64_MAX},
        [SETTING_MEMORY_SIZE] = {&config->memory_size, 0},
        [SETTING_WORKER_MEMORY] = {&config->worker_memory, 0},
        [SETTING_PCH_SIZE] = {&config->pch_size, 0},
        [SETTING_WORKERS] = {&config->workers, 0},
        [SETTING_TIMEOUT] = {&config->timeout_ms, 0},
        [SETTING_IDLE_TIMEOUT] = {&config->idle_ms, 0},
        [SETTING_USER_CONNECTIONS] = {&config->user_connections, UINT64_MAX},
        [SETTING_USER_QUEUE] = {&config->user_queue, UINT64_MAX},
        [SETTING_USER_BYTES] = {&config->user_bytes, UINT64_MAX},
    };
    uint64_t values[SETTING_COUNT] = {0};
    enum setting end = config->is_service ? FIRST_FIXED_SETTING : FIRST_SERVICE_SETTING;
    for (enum setting each = FIRST_DAEMON_SETTING; each < end; each++)
        if (!setting_number(each, &values[each], err)) return false;
    for (enum setting each = 0; each < SETTING_COUNT; each++)
        if (numbers[each].value)
            *numbers[each].value = values[each] ? values[each] : numbers[each].for_zero;
    config->shares_pchs = setting_is_on(SETTING_PCH_SHARE);
    if (config->workers == 0) config->workers = usable_cores();
    return true;
}

/* Ignoring a bad line could put a size limit back to its default, and evict entries. */
static bool file_is_valid(struct error *err) {
    struct buffer warnings = settings_file()->warnings;
    const char *line = buffer_string(&warnings);
    if (*line) return fail(err, ERROR_INVALID, "%.*s", (int)strcspn(line, "\n"), line);
    return true;
}

static void copy_texts(struct config *config, enum setting first, enum setting end) {
    for (enum setting each = first; each < end; each++) {
        struct redacted_text redacted;
        const char *text = setting_redacted(each, &redacted);
        free(config->texts[each]);
        config->texts[each] = text ? must(strdup(text)) : NULL;
        config->tags[each] = setting_tag(each, config->start_dir);
    }
}

static void encode_tags(struct config *config) {
    buffer_free(&config->setting_tags);
    config->setting_tags = BUFFER_UP_TO(LIMIT_HELLO);
    for (enum setting each = FIRST_DAEMON_SETTING; each < SETTING_COUNT; each++) {
        buffer_text(&config->setting_tags, setting_table[each].name);
        buffer_u64(&config->setting_tags, config->tags[each]);
    }
    must_fit(&config->setting_tags);
}

static const struct compiler *with_identity(const struct compilers *compilers,
                                            const char *identity) {
    for (size_t i = 0; i < compilers->count; i++)
        if (text_equals(compilers->at[i]->identity, identity)) return compilers->at[i];
    return NULL;
}

static void add_library(struct compilers *compilers, const char *path) {
    struct compiler found;
    struct error err;
    if (!tool_of_library(path)->identify(&found, path, &err)) {
        log_event(LEVEL_WARNING, "a compiler is left out: %s", err.text);
    } else if (with_identity(compilers, found.identity)) {
        return;
    } else if (compilers->count == LIMIT_COMPILERS) {
        log_event(LEVEL_WARNING, "%s is left out: list at most %d", path, LIMIT_COMPILERS);
    } else {
        compilers->at[compilers->count++] =
            memcpy(must(malloc(sizeof found)), &found, sizeof found);
    }
}

static void add_path(struct compilers *compilers, const char *path) {
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISDIR(status.st_mode)) {
        add_library(compilers, path);
        return;
    }
    bool any = false;
    for (size_t id = 0; id < TOOL_COUNT; id++) {
        glob_t found;
        if (compiler_glob(slice_of_text(path), "/" UNDER_ROOT, tools[id]->stem, &found)) {
            any = true;
            for (size_t i = 0; i < found.gl_pathc; i++) add_library(compilers, found.gl_pathv[i]);
        }
        globfree(&found);
    }
    if (!any) log_event(LEVEL_WARNING, "%s holds no compiler that the daemon can read", path);
}

const struct compilers *config_compilers(struct config *config) {
    struct compilers *compilers = &config->compilers;
    char *paths = config->compiler_paths;
    if (!paths) return compilers;
    while (compilers->count) free(compilers->at[--compilers->count]);
    for (const char *path; (path = strsep(&paths, ":"));)
        if (*path) add_path(compilers, path);
    free(config->compiler_paths);
    config->compiler_paths = NULL;
    return compilers;
}

const struct compiler *compilers_match(const struct compilers *compilers,
                                       const struct compiler_name *wanted, struct error *err) {
    const struct compiler *match = with_identity(compilers, wanted->identity);
    if (!match)
        error_set(err, ERROR_NO_COMPILER,
                  "the service does not offer %.600s; its administrator can list it in `compilers`",
                  wanted->library);
    return match;
}

static void announce_compilers(const struct compilers *compilers) {
    for (size_t i = 0; i < compilers->count; i++)
        log_event(LEVEL_INFO, "offering %s", compilers->at[i]->library);
    if (!compilers->count)
        log_event(LEVEL_WARNING, "no compiler is offered, so each user's own daemon will compile; "
                                 "set `compilers` in kiln.conf, and reload");
}

static bool read_settings(struct config *config, struct error *err) {
    enum log_level level;
    if (!log_level_parse(setting_text(SETTING_LOG_LEVEL), &level))
        return fail(err, ERROR_INVALID, "%s must be error, warning, info or debug",
                    setting_value(SETTING_LOG_LEVEL).location);
    if (!read_numbers(config, err)) return false;
    log_threshold = level;
    copy_texts(config, FIRST_DAEMON_SETTING, FIRST_FIXED_SETTING);
    copy_texts(config, SETTING_BUNDLES, SETTING_BUNDLES + 1);
    encode_tags(config);
    free(config->bundles);
    config->bundles = absolute_paths(config, SETTING_BUNDLES);
    free(config->compiler_paths);
    config->compiler_paths = absolute_paths(config, SETTING_COMPILERS);
    if (config->is_service) announce_compilers(config_compilers(config));
    return true;
}

/* Otherwise `ps e` would show them. A proxy's URL may hold a password too. */
static void overwrite_secrets(void) {
    static const char *const variables[] = {"KILN_REMOTE",
                                            "AWS_SECRET_ACCESS_KEY",
                                            "AWS_SESSION_TOKEN",
                                            "http_proxy",
                                            "https_proxy",
                                            "HTTPS_PROXY",
                                            "all_proxy",
                                            "ALL_PROXY",
                                            "AWS_CONTAINER_AUTHORIZATION_TOKEN"};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        char *value = getenv(variables[i]);
        if (value) memset(value, '*', strlen(value));
    }
}

static bool read_fixed_settings(struct config *config, struct error *err) {
    const char *local = setting_text(SETTING_LOCAL_PATH);
    if (local) path_make_absolute(local, config->local_dir);
    copy_texts(config, FIRST_FIXED_SETTING, SETTING_COUNT);
    for (enum setting each = FIRST_CLIENT_SETTING; each < SETTING_COUNT; each++)
        if (!setting_number(each, &(uint64_t){0}, err)) return false;
    config->client_settings = BUFFER_UP_TO(LIMIT_SETTINGS);
    client_settings_read(&config->client_settings, 0, NULL, false);
    overwrite_secrets();
    if (!config->client_settings.error) return true;
    return fail(err, ERROR_LIMIT, "the settings and their files of keys are over %s",
                text_of_size(LIMIT_SETTINGS).text);
}

bool config_reload(struct config *config, struct error *err) {
    settings_file_forget();
    return file_is_valid(err) && read_settings(config, err);
}

bool config_load(struct config *ret_config, bool is_service, struct error *err) {
    ret_config->is_service = is_service;
    ret_config->mounts_tag = exec_context_mounts_tag();
    if (is_service && !setting_text(SETTING_CACHE_PATH))
        text_format(ret_config->cache_dir, PATH_MAX, SERVICE_DIR);
    else
        endpoint_cache_dir(ret_config->cache_dir);
    ret_config->has_foreign_dir = !is_service && endpoint_dir_is_foreign(ret_config->cache_dir);

    const char *temp = env_text("TMPDIR"), *file = env_text(CONFIG_VARIABLE);
    if (!temp || !realpath(temp, ret_config->temp_dir))
        text_format(ret_config->temp_dir, PATH_MAX, "/tmp");
    path_make_absolute("", ret_config->start_dir);
    char absolute[PATH_MAX];
    if (file && path_make_absolute(file, absolute)) setenv(CONFIG_VARIABLE, absolute, 1);
    if (is_service && !file_is_valid(err)) return false;
    return read_fixed_settings(ret_config, err) && read_settings(ret_config, err);
}

struct store_options config_store_options(const struct config *config, const char *dir,
                                          const char *socket_path) {
    return (struct store_options){.dir = dir,
                                  .socket_path = socket_path,
                                  .max_size = config->max_size,
                                  .fallback_max_size = config->memory_size,
                                  .is_foreign = config->has_foreign_dir};
}

struct advice config_advise_raising(const struct config *config, enum setting setting) {
    struct advice advice;
    if (config->is_service)
        text_format(advice.text, sizeof advice.text,
                    "have the service's %s raised, or set KILN_SERVICE=off",
                    setting_table[setting].name);
    else
        text_format(advice.text, sizeof advice.text, "raise %s and run `kiln stop`",
                    setting_table[setting].variable);
    return advice;
}
