#include "daemon/tenant/tenant.h"

#include <dirent.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/text.h"
#include "cache/pch_dir.h"
#include "cache/side_file.h"
#include "daemon/os/store_location.h"
#include "proto/limits.h"

/* Without a limit, one person with 65,536 subordinate ids could make as many tenants. */
#define MAX_TENANTS 4096
#define USERS_DIR "users"
#define LOG_INTERVAL_MS 1000

struct maintenance {
    struct store_task task;
    struct tenant *tenant;
    struct store_options options; /* a copy, since a reload may come before the task runs */
    uint64_t pch_size;
    struct buffer evicted_ids;
};

static void configure_and_trim(struct store_task *task, struct store *store) {
    struct maintenance *maintenance = CONTAINER_OF(task, struct maintenance, task);
    store_configure(store, &maintenance->options);
    store_trim(store, &maintenance->evicted_ids);
    char pch_path[PATH_MAX];
    store_location_of_pchs(maintenance->tenant->config, maintenance->tenant->dir, pch_path);
    pch_dir_trim(pch_path, &(struct pch_trim){.budget = maintenance->pch_size});
}

static void close_files(struct store_task *task, struct store *store) {
    (void)task;
    store_close_files(store);
}

static void on_maintained(struct store_task *task) {
    struct maintenance *maintenance = CONTAINER_OF(task, struct maintenance, task);
    tenant_note_evictions(maintenance->tenant, &maintenance->evicted_ids);
    free(maintenance);
}

static void maintain(struct tenant *tenant, void (*work)(struct store_task *, struct store *)) {
    struct maintenance *maintenance = must(malloc(sizeof *maintenance));
    *maintenance =
        (struct maintenance){.task = {.work = work, .done = on_maintained},
                             .tenant = tenant,
                             .options = config_store_options(tenant->config, tenant->dir, ""),
                             .pch_size = tenant->config->pch_size,
                             .evicted_ids = BUFFER_UP_TO(GIB)};
    stats_flush(&tenant->stats);
    store_queue_submit(&tenant->store_queue, &maintenance->task);
}

struct saved_statuses {
    struct store_task task;
    struct tenant *tenant;
    struct buffer bytes;
};

static struct saved_statuses *saved_statuses_of(struct store_task *task) {
    return CONTAINER_OF(task, struct saved_statuses, task);
}

static struct saved_statuses *saved_statuses_new(struct tenant *tenant, struct store_task task) {
    struct saved_statuses *saved = must(malloc(sizeof *saved));
    *saved = (struct saved_statuses){task, tenant, BUFFER_UP_TO(2 * STAT_CACHE_MAX_SAVED_BYTES)};
    return saved;
}

static void saved_statuses_free(struct store_task *task) {
    buffer_free(&saved_statuses_of(task)->bytes);
    free(saved_statuses_of(task));
}

static void read_statuses(struct store_task *task, struct store *store) {
    (void)store;
    struct saved_statuses *saved = saved_statuses_of(task);
    side_file_read(tenant_side_dir(saved->tenant), STAT_CACHE_FILE_NAME, &saved->bytes);
}

static void on_statuses_read(struct store_task *task) {
    struct saved_statuses *saved = saved_statuses_of(task);
    stat_cache_decode(&saved->tenant->stat_cache, buffer_slice(&saved->bytes));
    saved_statuses_free(task);
}

static void write_statuses(struct store_task *task, struct store *store) {
    (void)store;
    struct saved_statuses *saved = saved_statuses_of(task);
    side_file_write(tenant_side_dir(saved->tenant), STAT_CACHE_FILE_NAME, &saved->bytes);
}

static void load_statuses(struct tenant *tenant) {
    struct store_task task = {.work = read_statuses, .done = on_statuses_read};
    store_queue_submit(&tenant->store_queue, &saved_statuses_new(tenant, task)->task);
}

void tenant_save_statuses(struct tenant *tenant) {
    if (!tenant->stat_cache.has_unsaved_files) return;
    struct store_task task = {.work = write_statuses, .done = saved_statuses_free};
    struct saved_statuses *saved = saved_statuses_new(tenant, task);
    stat_cache_encode(&tenant->stat_cache, &saved->bytes);
    store_queue_submit(&tenant->store_queue, &saved->task);
}

void tenant_reconfigure(struct tenant *tenant) {
    tenant->quota.limit = tenant->config->user_bytes;
    tenant->memory.limit = tenant->config->memory_size;
    if (tenant->memory.bytes > tenant->memory.limit) memory_cache_clear(&tenant->memory);
    if (tenant->is_resumed) maintain(tenant, configure_and_trim);
}

void tenant_resume(struct tenant *tenant) {
    if (tenant->is_resumed) return;
    tenant->is_resumed = true;
    tenant_note_activity(tenant);
    load_statuses(tenant);
    tenant_reconfigure(tenant);
}

void tenant_suspend(struct tenant *tenant) {
    if (!tenant->is_resumed) return;
    tenant->is_resumed = false;
    memory_cache_clear(&tenant->memory);
    tenant_save_statuses(tenant);
    stat_cache_clear(&tenant->stat_cache);
    maintain(tenant, close_files);
}

struct tenant *tenants_add(struct tenants *tenants, uid_t user, const char *dir,
                           struct store *store) {
    struct tenant *tenant = must(calloc(1, sizeof *tenant));
    tenant->loop = tenants->loop;
    tenant->config = tenants->config;
    tenant->user = user;
    text_format(tenant->dir, sizeof tenant->dir, "%s", dir);
    tenant->store_queue = (struct store_queue){.store = store, .loop = tenants->loop};
    peers_init(&tenant->store_queue.peers, "");
    stats_init(&tenant->stats, &tenant->store_queue);
    tenant_reconfigure(tenant);
    HASH_ADD(hh, tenants->by_user, user, sizeof user, tenant);
    return tenant;
}

void tenants_free(struct tenants *tenants) {
    struct tenant *tenant = tenants->by_user;
    HASH_CLEAR(hh, tenants->by_user);
    while (tenant) {
        struct tenant *next = tenant->hh.next;
        store_free(tenant->store_queue.store);
        peers_close(&tenant->store_queue.peers);
        memory_cache_clear(&tenant->memory);
        stat_cache_clear(&tenant->stat_cache);
        free(tenant);
        tenant = next;
    }
}

struct tenant *tenants_find(const struct tenants *tenants, uid_t user) {
    struct tenant *tenant;
    HASH_FIND(hh, tenants->by_user, &user, sizeof user, tenant);
    return tenant;
}

struct tenant *tenants_find_or_add(struct tenants *tenants, uid_t user, struct error *err) {
    struct tenant *tenant = tenants_find(tenants, user);
    if (tenant) return tenant;
    if (HASH_COUNT(tenants->by_user) >= MAX_TENANTS) {
        error_set(err, ERROR_LIMIT, "the service has met %d users since it started", MAX_TENANTS);
        return NULL;
    }
    char dir[PATH_MAX];
    text_format(dir, sizeof dir, "%s/" USERS_DIR "/%u", tenants->config->cache_dir, user);
    struct store_options options = config_store_options(tenants->config, dir, tenants->socket_path);
    return tenants_add(tenants, user, dir, store_new(&options));
}

static int compare_users(const struct tenant *a, const struct tenant *b) {
    if (a->user == b->user) return 0;
    return a->user < b->user ? -1 : 1;
}

void tenants_discover(struct tenants *tenants) {
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/" USERS_DIR, tenants->config->cache_dir);
    DIR *dir = opendir(path);
    uint64_t user;
    for (const struct dirent *each; dir && (each = readdir(dir));)
        if (text_parse_count(each->d_name, &user) && user == (uid_t)user)
            tenants_find_or_add(tenants, (uid_t)user, &(struct error){0});
    if (dir) closedir(dir);
    HASH_SORT(tenants->by_user, compare_users);
}

const char *tenant_side_dir(const struct tenant *tenant) {
    return tenant->config->has_foreign_dir ? "" : tenant->dir;
}

bool tenant_is_busy(const struct tenant *tenant) {
    return tenant->requests || tenant->queries || tenant->transfers || tenant->busy_workers;
}

void tenant_note_activity(struct tenant *tenant) {
    tenant->active_ms = uv_now(tenant->loop);
}

void tenant_note_evictions(struct tenant *tenant, struct buffer *ids) {
    tenant->stats.counters.evictions += ids->size / DIGEST_SIZE;
    memory_cache_remove_ids(&tenant->memory, buffer_slice(ids));
    buffer_free(ids);
}

bool tenant_is_privileged(const struct tenant *tenant) {
    return !tenant->config->is_service || tenant->user == 0;
}

static bool fail_over_limit(const struct tenant *tenant, enum setting setting, const char *what,
                            struct error *err) {
    return fail(err, ERROR_LIMIT, "a user may have only %s %s; wait, or %s",
                tenant->config->texts[setting], what,
                config_advise_raising(tenant->config, setting).text);
}

bool tenant_admit_connection(const struct tenant *tenant, struct error *err) {
    if (tenant->connections < tenant->config->user_connections) return true;
    return fail_over_limit(tenant, SETTING_USER_CONNECTIONS, "connections", err);
}

bool tenant_admit_request(const struct tenant *tenant, size_t size, struct error *err) {
    if (tenant->requests + tenant->queries >= tenant->config->user_queue)
        return fail_over_limit(tenant, SETTING_USER_QUEUE, "requests in flight", err);
    return tenant_admit_bytes(tenant, size, err);
}

bool tenant_admit_bytes(const struct tenant *tenant, uint64_t size, struct error *err) {
    if (mem_quota_covers(&tenant->quota, size)) return true;
    return fail_over_limit(tenant, SETTING_USER_BYTES, "in flight", err);
}

bool tenant_admit_reply(const struct tenant *tenant, const struct conn *conn, struct error *err) {
    if (conn_unsent(conn) < LIMIT_UNSENT) return tenant_admit_bytes(tenant, 0, err);
    return fail(err, ERROR_LIMIT, "%s of answers are unread on this connection; read them first",
                text_of_size(LIMIT_UNSENT).text);
}

bool log_is_due(const uv_loop_t *loop, uint64_t *logged_ms) {
    if (*logged_ms && uv_now(loop) - *logged_ms < LOG_INTERVAL_MS) return false;
    *logged_ms = uv_now(loop);
    return true;
}

bool tenant_may_log(struct tenant *tenant) {
    return log_is_due(tenant->loop, &tenant->logged_ms);
}
