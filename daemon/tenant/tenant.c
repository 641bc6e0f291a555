#include "daemon/tenant/tenant.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "daemon/server.h"

/* One person can have 65,536 subordinate ids. */
#define MAX_TENANTS 4096
#define USERS_DIR "users"
#define LOG_INTERVAL_MS 1000

/* It has its own copy of the options, since a reload may come before its turn. */
struct upkeep {
    struct store_task task;
    struct tenant *tenant;
    struct store_options options;
    struct buffer evicted_ids;
};

static void configure_and_trim(struct store_task *task, struct store *store) {
    struct upkeep *upkeep = CONTAINER_OF(task, struct upkeep, task);
    store_configure(store, &upkeep->options);
    store_trim(store, &upkeep->evicted_ids);
}

static void close_files(struct store_task *task, struct store *store) {
    (void)task;
    store_close_files(store);
}

static void on_kept_up(struct store_task *task) {
    struct upkeep *upkeep = CONTAINER_OF(task, struct upkeep, task);
    tenant_note_evictions(upkeep->tenant, &upkeep->evicted_ids);
    free(upkeep);
}

static void keep_up(struct tenant *tenant, void (*work)(struct store_task *, struct store *)) {
    const struct config *config = tenant->server->config;
    struct upkeep *upkeep = must(malloc(sizeof *upkeep));
    *upkeep = (struct upkeep){{.work = work, .done = on_kept_up},
                              tenant,
                              config_store_options(config, tenant->dir, ""),
                              BUFFER_UP_TO(GIB)};
    stats_flush(&tenant->stats);
    store_queue_submit(&tenant->store_queue, &upkeep->task);
}

void tenant_reconfigure(struct tenant *tenant) {
    const struct config *config = tenant->server->config;
    tenant->bytes.limit = config->user_bytes;
    tenant->memory.limit = config->memory_size;
    if (tenant->memory.bytes > tenant->memory.limit) memory_cache_clear(&tenant->memory);
    if (tenant->is_resumed) keep_up(tenant, configure_and_trim);
}

void tenant_resume(struct tenant *tenant) {
    if (tenant->is_resumed) return;
    tenant->is_resumed = true;
    tenant_note_activity(tenant);
    tenant_reconfigure(tenant);
}

void tenant_suspend(struct tenant *tenant) {
    if (!tenant->is_resumed) return;
    tenant->is_resumed = false;
    memory_cache_clear(&tenant->memory);
    stat_cache_clear(&tenant->stat_cache);
    keep_up(tenant, close_files);
}

struct tenant *tenant_add(struct server *server, uid_t user, const char *dir, struct store *store) {
    struct tenant *tenant = must(calloc(1, sizeof *tenant));
    tenant->server = server;
    tenant->user = user;
    text_format(tenant->dir, sizeof tenant->dir, "%s", dir);
    tenant->store_queue = (struct store_queue){.store = store, .loop = &server->loop};
    stats_init(&tenant->stats, &tenant->store_queue);
    tenant_reconfigure(tenant);
    HASH_ADD(hh, server->tenants, user, sizeof user, tenant);
    return tenant;
}

void tenants_free(struct server *server) {
    struct tenant *tenant = server->tenants;
    HASH_CLEAR(hh, server->tenants);
    while (tenant) {
        struct tenant *next = tenant->hh.next;
        store_free(tenant->store_queue.store);
        memory_cache_clear(&tenant->memory);
        stat_cache_clear(&tenant->stat_cache);
        free(tenant);
        tenant = next;
    }
}

struct tenant *tenant_find(const struct server *server, uid_t user) {
    struct tenant *tenant;
    HASH_FIND(hh, server->tenants, &user, sizeof user, tenant);
    return tenant;
}

struct tenant *tenant_of(struct server *server, uid_t user, struct error *err) {
    struct tenant *tenant = tenant_find(server, user);
    if (tenant) return tenant;
    if (HASH_COUNT(server->tenants) >= MAX_TENANTS) {
        error_set(err, ERROR_LIMIT, "the service has met %d users since it started", MAX_TENANTS);
        return NULL;
    }
    char dir[PATH_MAX];
    text_format(dir, sizeof dir, "%s/" USERS_DIR "/%u", server->config->cache_dir, user);
    struct store_options options =
        config_store_options(server->config, dir, server->instance_lock->socket_path);
    return tenant_add(server, user, dir, store_new(&options));
}

static int by_user(const struct tenant *a, const struct tenant *b) {
    return (a->user > b->user) - (a->user < b->user);
}

void tenants_discover(struct server *server) {
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/" USERS_DIR, server->config->cache_dir);
    DIR *dir = opendir(path);
    uint64_t user;
    for (const struct dirent *each; dir && (each = readdir(dir));)
        if (text_parse_count(each->d_name, &user) && user == (uid_t)user)
            tenant_of(server, (uid_t)user, &(struct error){0});
    if (dir) closedir(dir);
    HASH_SORT(server->tenants, by_user);
}

bool tenant_is_busy(const struct tenant *tenant) {
    return tenant->requests || tenant->queries || tenant->transfers;
}

uint64_t tenant_idle_ms(const struct tenant *tenant) {
    return tenant->requests ? 0 : uv_now(&tenant->server->loop) - tenant->active_ms;
}

void tenant_note_activity(struct tenant *tenant) {
    tenant->active_ms = uv_now(&tenant->server->loop);
}

void tenant_note_evictions(struct tenant *tenant, struct buffer *ids) {
    tenant->stats.counters.evictions += ids->size / DIGEST_SIZE;
    memory_cache_remove_ids(&tenant->memory, buffer_slice(ids));
    buffer_free(ids);
}

bool log_is_due(const struct server *server, uint64_t *logged_ms) {
    if (*logged_ms && uv_now(&server->loop) - *logged_ms < LOG_INTERVAL_MS) return false;
    *logged_ms = uv_now(&server->loop);
    return true;
}

bool tenant_may_log(struct tenant *tenant) {
    return log_is_due(tenant->server, &tenant->logged_ms);
}
