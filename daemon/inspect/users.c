/* The service's users, for root. No store is opened for this. */
#include <sys/stat.h>

#include "base/text.h"
#include "daemon/inspect/inspect.h"
#include "daemon/server.h"

static uint64_t size_of(const struct tenant *tenant, const char *name) {
    char path[PATH_MAX];
    struct stat status;
    return text_format(path, sizeof path, "%s/%s", tenant->dir, name) && stat(path, &status) == 0
               ? (uint64_t)status.st_size
               : 0;
}

void describe_users(struct inspection *inspection) {
    struct server *server = inspection->query.tenant->server;
    cJSON *users = json_add_array(inspection->answer, "users");
    if (!server->config->is_service || !inspection->sees_everyone) return;
    tenants_discover(server);
    TENANTS_EACH(tenant, server) {
        cJSON *user = json_append_object(users);
        json_add_count(user, "user", tenant->user);
        json_add_count(user, "bytes",
                       size_of(tenant, STORE_FILE_NAME) +
                           size_of(tenant, STORE_FILE_NAME DB_LOG_SUFFIX));
        json_add_count(user, "connections", tenant->connections);
        json_add_count(user, "in_flight", tenant->requests);
        json_add_count(user, "in_flight_bytes", tenant->bytes.used);
        json_add_count(user, "busy_workers", tenant->busy_workers);
        describe_counters(user, &tenant->stats.counters);
    }
}

const struct action users_action = {"users", .after = describe_users};
