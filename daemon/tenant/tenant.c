#include "daemon/tenant/tenant.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "daemon/server.h"

/* One person can have 65,536 subordinate ids. */
#define MOST_ACCOUNTS 4096
#define USERS_FOLDER "users"
#define LOG_INTERVAL_MS 1000

/* It has its own copy of the options, since a reload may come before its turn. */
struct upkeep {
    struct disk_task task;
    struct account *account;
    struct store_options options;
    struct buffer evicted_ids;
};

static void configure_and_trim(struct disk_task *task, struct store *store) {
    struct upkeep *upkeep = CONTAINER_OF(task, struct upkeep, task);
    store_configure(store, &upkeep->options);
    store_trim(store, &upkeep->evicted_ids);
}

static void close_files(struct disk_task *task, struct store *store) {
    (void)task;
    store_rest(store);
}

static void on_kept_up(struct disk_task *task) {
    struct upkeep *upkeep = CONTAINER_OF(task, struct upkeep, task);
    account_note_evictions(upkeep->account, &upkeep->evicted_ids);
    free(upkeep);
}

static void keep_up(struct account *account, void (*work)(struct disk_task *, struct store *)) {
    const struct config *config = account->server->config;
    struct upkeep *upkeep = must(malloc(sizeof *upkeep));
    *upkeep = (struct upkeep){{.work = work, .done = on_kept_up},
                              account,
                              config_store_options(config, account->folder, ""),
                              BUFFER_UP_TO(GIB)};
    ledger_flush(&account->ledger);
    disk_submit(&account->disk, &upkeep->task);
}

void account_reconfigure(struct account *account) {
    const struct config *config = account->server->config;
    account->bytes.limit = config->user_bytes;
    account->memory.limit = config->memory_size;
    if (account->memory.bytes > account->memory.limit) memory_clear(&account->memory);
    if (account->is_awake) keep_up(account, configure_and_trim);
}

void account_wake(struct account *account) {
    if (account->is_awake) return;
    account->is_awake = true;
    account_note_activity(account);
    account_reconfigure(account);
}

void account_rest(struct account *account) {
    if (!account->is_awake) return;
    account->is_awake = false;
    memory_clear(&account->memory);
    memo_clear(&account->memo);
    keep_up(account, close_files);
}

struct account *account_add(struct server *server, uid_t user, const char *folder,
                            struct store *store) {
    struct account *account = must(calloc(1, sizeof *account));
    account->server = server;
    account->user = user;
    text_format(account->folder, sizeof account->folder, "%s", folder);
    account->disk = (struct disk){.store = store, .loop = &server->loop};
    ledger_init(&account->ledger, &account->disk);
    account_reconfigure(account);
    HASH_ADD(hh, server->accounts, user, sizeof user, account);
    return account;
}

void accounts_free(struct server *server) {
    struct account *account = server->accounts;
    HASH_CLEAR(hh, server->accounts);
    while (account) {
        struct account *next = account->hh.next;
        store_free(account->disk.store);
        memory_clear(&account->memory);
        memo_clear(&account->memo);
        free(account);
        account = next;
    }
}

struct account *account_find(const struct server *server, uid_t user) {
    struct account *account;
    HASH_FIND(hh, server->accounts, &user, sizeof user, account);
    return account;
}

struct account *account_of(struct server *server, uid_t user, struct error *err) {
    struct account *account = account_find(server, user);
    if (account) return account;
    if (HASH_COUNT(server->accounts) >= MOST_ACCOUNTS) {
        error_set(err, ERROR_LIMIT, "the service has met %d users since it started", MOST_ACCOUNTS);
        return NULL;
    }
    char folder[PATH_MAX];
    text_format(folder, sizeof folder, "%s/" USERS_FOLDER "/%u", server->config->cache_folder,
                user);
    struct store_options options =
        config_store_options(server->config, folder, server->claim->socket_path);
    return account_add(server, user, folder, store_new(&options));
}

static int by_user(const struct account *a, const struct account *b) {
    return (a->user > b->user) - (a->user < b->user);
}

void accounts_discover(struct server *server) {
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/" USERS_FOLDER, server->config->cache_folder);
    DIR *folder = opendir(path);
    uint64_t user;
    for (const struct dirent *each; folder && (each = readdir(folder));)
        if (text_parse_count(each->d_name, &user) && user == (uid_t)user)
            account_of(server, (uid_t)user, &(struct error){0});
    if (folder) closedir(folder);
    HASH_SORT(server->accounts, by_user);
}

bool account_is_busy(const struct account *account) {
    return account->requests || account->queries || account->transfers;
}

uint64_t account_idle_ms(const struct account *account) {
    return account->requests ? 0 : uv_now(&account->server->loop) - account->active_ms;
}

void account_note_activity(struct account *account) {
    account->active_ms = uv_now(&account->server->loop);
}

void account_note_evictions(struct account *account, struct buffer *ids) {
    account->ledger.counters.evictions += ids->size / DIGEST_SIZE;
    memory_forget_all(&account->memory, buffer_slice(ids));
    buffer_free(ids);
}

bool log_is_due(const struct server *server, uint64_t *logged_ms) {
    if (*logged_ms && uv_now(&server->loop) - *logged_ms < LOG_INTERVAL_MS) return false;
    *logged_ms = uv_now(&server->loop);
    return true;
}

bool account_may_log(struct account *account) {
    return log_is_due(account->server, &account->logged_ms);
}
