/* The remote cache: its state, a check of it, and collecting its garbage. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "cache/remote/remote_entry.h"
#include "daemon/inspect/inspect.h"

static const char *state_of(const struct remote_queue *queue) {
    if (!queue->config) return *queue->url ? "unusable" : "none";
    if (queue->reading.cause.code) return "down";
    return queue->was_reached ? "up" : "untried";
}

static void add_error(cJSON *object, const char *name, const struct error *err) {
    json_add_text(object, name, err->code ? err->text : NULL);
}

void describe_remote(cJSON *object, const struct query *query) {
    const struct profile *profile = query->profile;
    const struct remote_queue *queue = profile->remote;
    int64_t retry_ms = queue->reading.until_ms - clock_monotonic_ms();
    json_add_text(object, "url", *queue->url ? queue->url : NULL);
    json_add_text(object, "state", state_of(queue));
    add_error(object, "error", queue->config ? &queue->reading.cause : &queue->unusable);
    add_error(object, "write_error", &queue->writing.cause);
    add_error(object, "lease_error", &queue->leasing.cause);
    json_add_count(object, "retry_ms", retry_ms > 0 ? (uint64_t)retry_ms : 0);
    json_add_count(object, "failures", queue->failures);
    json_add_count(object, "uploading", queue->uploads);
    json_add_count(object, "unsent", outbox_count(query->tenant, profile));
    json_add_flag(object, "anonymous", queue->config && remote_config_is_anonymous(queue->config));
    json_add_flag(object, "read_only", queue->options.is_read_only);
    json_add_flag(object, "leases", queue->config && remote_config_has_leases(queue->config));
    json_add_flag(object, "signs", profile->keyring.can_sign);
    json_add_flag(object, "verifies", profile->keyring.needs_signatures);
    add_error(object, "key_error", &profile->key_error);
}

/* Each of the errors is ERROR_NONE if its step worked, or was not tried. */
struct remote_check {
    struct remote_op op;
    bool may_write, has_leases;
    bool was_denied; /* the probe was neither found nor said to be absent */
    struct error write_error, read_back_error, lease_error;
};

#define PROBE_SIZE 1024
#define PROBE_LEASE_MS 5000

/* Every byte value, with a NUL first, since some clients and proxies harm only what is not text. */
static struct slice make_probe(uint8_t out[PROBE_SIZE]) {
    for (size_t i = 0; i < PROBE_SIZE; i++) out[i] = (uint8_t)i;
    return (struct slice){out, PROBE_SIZE};
}

static bool read_back(struct remote *remote, const char *name, struct slice probe,
                      struct error *err) {
    struct block *object = NULL;
    if (!remote_get(remote, name, &object, err)) return false;
    bool is_equal = slice_equals(block_slice(object), probe);
    if (object && !is_equal)
        error_set(err, ERROR_IO, "what was written came back changed");
    else if (!object && remote_was_denied(remote))
        error_set(err, ERROR_IO, "the server denies reading what was just written");
    else if (!object)
        error_set(err, ERROR_IO, "what was just written is not there");
    block_unref(object);
    return is_equal;
}

/* Another check may hold the lease, which shows that leases work just as well. */
static bool try_lease(struct remote *remote, struct error *err) {
    struct object_name name = lease_name(&(struct remote_address){0});
    struct lease_holder self = lease_holder_new(), found;
    return remote_lease(remote, name.text, &self, PROBE_LEASE_MS, &found, err) &&
           remote_release(remote, name.text, &self, err);
}

/* The probe has an address that no request has, and each check overwrites it. */
static bool check(struct remote_op *op, struct remote *remote, struct error *err) {
    struct remote_check *query = CONTAINER_OF(op, struct remote_check, op);
    struct object_name name = slot_name(&(struct remote_address){0}, 1);
    struct block *object = NULL;
    if (!remote_get(remote, name.text, &object, err)) return false;
    block_unref(object);
    query->was_denied = remote_was_denied(remote);
    if (!query->may_write) return true;

    uint8_t bytes[PROBE_SIZE];
    struct slice probe = make_probe(bytes);
    struct error cause;
    if (!remote_put(remote, name.text, probe, &cause))
        query->write_error = cause;
    else if (!read_back(remote, name.text, probe, &cause))
        query->read_back_error = cause;
    else
        query->was_denied = false;
    if (query->has_leases && !try_lease(remote, &cause)) query->lease_error = cause;
    return true;
}

static void on_checked(struct remote_op *op, const struct error *failure) {
    const struct remote_check *query = CONTAINER_OF(op, struct remote_check, op);
    struct inspection *inspection = op->owner;
    cJSON *answer = inspection->answer;
    describe_remote(answer, &inspection->query);
    if (!failure) {
        add_error(answer, "write_error", &query->write_error);
        add_error(answer, "read_back_error", &query->read_back_error);
        add_error(answer, "lease_error", &query->lease_error);
        json_add_flag(answer, "read_denied", query->was_denied);
    }
    inspection->finish(inspection);
}

static void start_check(struct inspection *inspection) {
    struct remote_queue *queue = inspection->query.profile->remote;
    if (!queue->config || !inspection->is_privileged) {
        describe_remote(inspection->answer, &inspection->query);
        inspection->finish(inspection);
        return;
    }
    struct remote_check *query = must(malloc(sizeof *query));
    *query = (struct remote_check){.op = {REMOTE_CHECK, check, on_checked, .owner = inspection},
                                   .may_write = !queue->options.is_read_only,
                                   .has_leases = remote_config_has_leases(queue->config)};
    remote_queue_submit(queue, &query->op);
}

static void on_collected(struct remote_op *op, const struct error *failure) {
    struct inspection *inspection = op->owner;
    if (failure) {
        error_set(&inspection->err, ERROR_STORE, "cannot sweep the remote cache: %s",
                  failure->text);
    } else {
        json_add_count(inspection->answer, "count", op->gc.removed);
        json_add_count(inspection->answer, "size", op->gc.removed_bytes);
        json_add_count(inspection->answer, "kept", op->gc.kept);
        json_add_count(inspection->answer, "bytes", op->gc.kept_bytes);
    }
    inspection->finish(inspection);
}

static bool has_remote(struct inspection *inspection) {
    const struct remote_queue *queue = inspection->query.profile->remote;
    if (queue->config) return true;
    return fail(&inspection->err, ERROR_INVALID, "%s",
                *queue->url ? queue->unusable.text : "there is no remote cache; set KILN_REMOTE");
}

bool inspection_may_change_remote(struct inspection *inspection) {
    if (!has_remote(inspection)) return false;
    if (profile_uploads(inspection->query.profile)) return true;
    return fail(&inspection->err, ERROR_INVALID, "the remote cache is read-only here");
}

static bool may_collect(struct inspection *inspection, bool is_dry) {
    if (!inspection->is_privileged)
        return fail(&inspection->err, ERROR_INVALID,
                    "only root may sweep the service's remote cache");
    return is_dry ? has_remote(inspection) : inspection_may_change_remote(inspection);
}

static uint64_t asked_or(const cJSON *asked, const char *name, uint64_t fallback) {
    if (json_member(asked, name)) return json_count(asked, name);
    return fallback ? fallback : UINT64_MAX;
}

static void start_gc(struct inspection *inspection) {
    const struct profile *profile = inspection->query.profile;
    const cJSON *asked = inspection->asked;
    struct remote_gc limits = {asked_or(asked, "older_ms", profile->remote->options.expiry_ms),
                               asked_or(asked, "max_size", profile->dir_limits.max_bytes),
                               .is_dry = json_flag(asked, "dry_run")};
    if (!may_collect(inspection, limits.is_dry)) {
        inspection->finish(inspection);
        return;
    }
    struct remote_op *op = must(malloc(sizeof *op));
    *op = (struct remote_op){REMOTE_GC, remote_op_collect, on_collected, .owner = inspection,
                             .gc = limits};
    remote_queue_submit(profile->remote, op);
}

const struct action check_remote_action = {"check_remote", .start = start_check};
const struct action sweep_remote_action = {"sweep_remote", .start = start_gc};
