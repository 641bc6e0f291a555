#include "daemon/session/admission.h"

#include <inttypes.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/text.h"
#include "daemon/inspect/query.h"
#include "daemon/server.h"

static bool fail_over_share(const struct config *config, enum setting setting, const char *what,
                            struct error *err) {
    return fail(err, ERROR_LIMIT, "a user may have only %s %s; wait, or %s", config->texts[setting],
                what, config_advise_raising(config, setting).text);
}

static bool is_welcome(const struct server *server, uid_t user, struct error *err) {
    if (server->draining)
        return fail(err, ERROR_IO,
                    "it is finishing its compiles before a restart; try again later");
    if (server->config->is_service)
        return user != OVERFLOW_USER ||
               fail(err, ERROR_INVALID, "the service does not serve user %d, who may be anyone",
                    OVERFLOW_USER);
    /* A client names the library that a worker loads, which is to run code as this user. */
    return user == geteuid() ||
           fail(err, ERROR_DAEMON, "this daemon serves only user %u; start your own", geteuid());
}

struct tenant *admit_peer(struct server *server, int fd, struct error *err) {
    struct ucred peer;
    if (!endpoint_peer(fd, &peer)) {
        error_set_errno(err, ERROR_IO, "cannot tell who is connecting");
        return NULL;
    }
    if (!is_welcome(server, peer.uid, err)) return NULL;
    struct tenant *tenant = tenant_of(server, peer.uid, err);
    if (!tenant || tenant->connections < server->config->user_connections) return tenant;
    fail_over_share(server->config, SETTING_USER_CONNECTIONS, "connections", err);
    return NULL;
}

/* The rest are kept for workers, stores and bundles. */
static uint64_t room_for_connections(const struct server *server) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0) return UINT64_MAX;
    uint64_t kept = 64 + 4 * server->config->workers + 16 * (uint64_t)HASH_COUNT(server->tenants);
    return limit.rlim_cur - min_u64(kept, limit.rlim_cur / 2);
}

static bool is_idle(const struct session *session) {
    return !session->requests && !session->queries && !session->transfer &&
           conn_is_quiet(session->conn);
}

/* The user who has the most gives one up. A client whose idle one is closed just connects again. */
struct session *admission_find_surplus(const struct server *server, struct error *err) {
    const struct tenant *heaviest = server->tenants;
    uint64_t count = 0;
    TENANTS_EACH(each, server) {
        count += each->connections;
        if (each->connections > heaviest->connections) heaviest = each;
    }
    if (count <= room_for_connections(server)) return NULL;

    struct session *newest = NULL;
    for (struct session *each = server->sessions; each; each = each->next) {
        if (each->tenant != heaviest || each->on_stdio) continue;
        newest = each;
        if (!is_idle(each) || !each->next) continue;
        error_set(err, ERROR_DAEMON, "the daemon needed this connection's place; connect again");
        return each;
    }
    error_set(err, ERROR_LIMIT,
              "the daemon has descriptors for only %" PRIu64 " connections; raise its limit",
              count - 1);
    return newest;
}

bool admit_bytes(const struct session *session, uint64_t size, struct error *err) {
    return mem_quota_covers(&session->tenant->bytes, size) ||
           fail_over_share(session->tenant->server->config, SETTING_USER_BYTES, "in flight", err);
}

bool admit_request(const struct session *session, size_t size, struct error *err) {
    const struct tenant *tenant = session->tenant;
    const struct config *config = tenant->server->config;
    if (tenant->server->draining)
        return fail(err, ERROR_DAEMON, "the daemon is stopping; connect again");
    if (HASH_COUNT(session->requests) + queries_pending(session) >= LIMIT_IN_FLIGHT)
        return fail(err, ERROR_LIMIT,
                    "%d requests are already in flight on this connection; wait for an answer",
                    LIMIT_IN_FLIGHT);
    if (tenant->requests + tenant->queries >= config->user_queue)
        return fail_over_share(config, SETTING_USER_QUEUE, "requests in flight", err);
    return admit_bytes(session, size, err);
}

bool admit_answer(const struct session *session, struct error *err) {
    if (conn_unsent(session->conn) < LIMIT_UNSENT) return admit_bytes(session, 0, err);
    return fail(err, ERROR_LIMIT, "%s of answers are unread on this connection; read them first",
                text_of_size(LIMIT_UNSENT).text);
}
