#include "daemon/session/admission.h"

#include <inttypes.h>
#include <sys/resource.h>
#include <unistd.h>

#include "proto/limits.h"

static bool may_connect(const struct sessions *sessions, uid_t user, struct error *err) {
    bool is_service = sessions->parts->config->is_service;
    if (sessions->is_draining)
        return fail(err, ERROR_IO,
                    "it is finishing its compiles before a restart; try again later");
    if (is_service && user == OVERFLOW_USER)
        return fail(err, ERROR_INVALID, "the service does not serve user %d, who may be anyone",
                    OVERFLOW_USER);
    /* A client names the library that a worker loads, and so can run code as the daemon's user. */
    if (!is_service && user != geteuid())
        return fail(err, ERROR_DAEMON, "this daemon serves only user %u; start your own",
                    geteuid());
    return true;
}

struct tenant *admit_peer(const struct sessions *sessions, int fd, struct error *err) {
    struct ucred peer;
    if (!endpoint_peer(fd, &peer)) {
        error_set_errno(err, ERROR_IO, "cannot tell who is connecting");
        return NULL;
    }
    if (!may_connect(sessions, peer.uid, err)) return NULL;
    struct tenant *tenant = tenants_find_or_add(sessions->parts->tenants, peer.uid, err);
    return tenant && tenant_admit_connection(tenant, err) ? tenant : NULL;
}

/* Some descriptors are reserved for workers, stores and bundles. */
static uint64_t max_connections(const struct daemon_parts *parts) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0) return UINT64_MAX;
    uint64_t tenant_count = HASH_COUNT(parts->tenants->by_user);
    uint64_t reserved = 64 + 4 * parts->config->workers + 16 * tenant_count;
    return limit.rlim_cur - min_u64(reserved, limit.rlim_cur / 2);
}

static bool is_idle(const struct session *session) {
    return !session->client.requests && !session->queries.pending && !session->queries.transfer &&
           conn_is_quiet(session->client.conn);
}

/* The user with the most connections loses one. An idle one is best: its client connects again. */
struct session *admission_find_surplus(const struct sessions *sessions, struct error *err) {
    const struct tenant *largest = sessions->parts->tenants->by_user;
    uint64_t count = 0;
    TENANTS_EACH (each, sessions->parts->tenants) {
        count += each->connections;
        if (each->connections > largest->connections) largest = each;
    }
    if (count <= max_connections(sessions->parts)) return NULL;

    struct session *newest = NULL;
    for (struct session *each = sessions->all; each; each = each->next) {
        if (each->client.tenant != largest || each->is_on_stdio) continue;
        newest = each;
        /* The last session is the one that has just connected. */
        if (!is_idle(each) || !each->next) continue;
        error_set(err, ERROR_DAEMON, "the daemon needed this connection's place; connect again");
        return each;
    }
    error_set(err, ERROR_LIMIT,
              "the daemon has descriptors for only %" PRIu64 " connections; raise its limit",
              count - 1);
    return newest;
}

bool admit_request(const struct session *session, size_t size, struct error *err) {
    if (session->sessions->is_draining)
        return fail(err, ERROR_DAEMON, "the daemon is stopping; connect again");
    if (HASH_COUNT(session->client.requests) + queries_count(&session->queries) >= LIMIT_IN_FLIGHT)
        return fail(err, ERROR_LIMIT,
                    "%d requests are already in flight on this connection; wait for an answer",
                    LIMIT_IN_FLIGHT);
    return tenant_admit_request(session->client.tenant, size, err);
}
