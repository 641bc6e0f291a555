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

void describe_remote(cJSON *object, const struct profile *profile) {
    const struct remote_queue *queue = profile->remote;
    int64_t retry_ms = queue->reading.until_ms - clock_monotonic_ms();
    json_add_text(object, "url", *queue->url ? queue->url : NULL);
    json_add_text(object, "state", state_of(queue));
    add_error(object, "error", queue->config ? &queue->reading.cause : &queue->unusable);
    add_error(object, "write_error", &queue->writing.cause);
    json_add_count(object, "retry_ms", retry_ms > 0 ? (uint64_t)retry_ms : 0);
    json_add_count(object, "failures", queue->failures);
    json_add_count(object, "uploading", queue->uploads);
    json_add_flag(object, "read_only", queue->options.is_read_only);
    json_add_flag(object, "leases", queue->config && remote_config_has_leases(queue->config));
    json_add_flag(object, "signs", profile->keyring.can_sign);
    json_add_flag(object, "verifies", profile->keyring.needs_signatures);
    add_error(object, "key_error", &profile->key_error);
}

struct remote_check {
    struct remote_op op;
    bool may_write;
    struct error write_error;
};

/* The test object has an address that no request has, and each check overwrites it. */
static bool check(struct remote_op *op, struct remote *remote, struct error *err) {
    struct remote_check *query = CONTAINER_OF(op, struct remote_check, op);
    struct object_name name = slot_name(&(struct remote_address){0}, 1);
    struct block *object = NULL;
    bool ok = remote_get(remote, name.text, &object, err);
    if (ok && query->may_write &&
        remote_put(remote, name.text, slice_of_text("kiln doctor"), &query->write_error))
        query->write_error.code = ERROR_NONE;
    block_unref(object);
    return ok;
}

static void end_check(struct inspection *inspection, const struct error *write_error) {
    describe_remote(inspection->answer, inspection->query.profile);
    add_error(inspection->answer, "write_error", write_error);
    inspection->finish(inspection);
}

static void on_checked(struct remote_op *op, const struct error *failure) {
    struct remote_check *query = CONTAINER_OF(op, struct remote_check, op);
    end_check(op->owner, failure ? &(struct error){0} : &query->write_error);
}

static void start_check(struct inspection *inspection) {
    struct remote_queue *queue = inspection->query.profile->remote;
    if (!queue->config || !inspection->is_privileged) {
        end_check(inspection, &queue->writing.cause);
        return;
    }
    struct remote_check *query = must(malloc(sizeof *query));
    *query = (struct remote_check){.op = {REMOTE_CHECK, check, on_checked, .owner = inspection},
                                   .may_write = !queue->options.is_read_only};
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

static bool may_collect(struct inspection *inspection, const struct remote_queue *queue,
                        bool is_dry) {
    struct error *err = &inspection->err;
    if (!inspection->is_privileged)
        return fail(err, ERROR_INVALID, "only root may sweep the service's remote cache");
    if (!queue->config)
        return fail(err, ERROR_INVALID, "%s",
                    *queue->url ? queue->unusable.text
                                : "there is no remote cache; set KILN_REMOTE");
    if (!is_dry && queue->options.is_read_only)
        return fail(err, ERROR_INVALID, "the remote cache is read-only here");
    return true;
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
    if (!may_collect(inspection, profile->remote, limits.is_dry)) {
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
