/* The remote cache: its state, a check of it, and sweeping it. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "cache/remote/remote_entry.h"
#include "daemon/inspect/inspect.h"
#include "daemon/server.h"

static const char *state_of(const struct remote_queue *tier) {
    if (!tier->site) return *tier->url ? "unusable" : "none";
    return tier->reading.cause.code ? "down" : tier->was_reached ? "up" : "untried";
}

static void add_error(cJSON *object, const char *name, const struct error *err) {
    json_add_text(object, name, err->code ? err->text : NULL);
}

void describe_remote(cJSON *object, const struct profile *profile) {
    const struct remote_queue *tier = profile->remote;
    int64_t retry_ms = tier->reading.until_ms - clock_monotonic_ms();
    json_add_text(object, "url", *tier->url ? tier->url : NULL);
    json_add_text(object, "state", state_of(tier));
    add_error(object, "error", tier->site ? &tier->reading.cause : &tier->unusable);
    add_error(object, "write_error", &tier->writing.cause);
    json_add_count(object, "retry_ms", retry_ms > 0 ? (uint64_t)retry_ms : 0);
    json_add_count(object, "failures", tier->failures);
    json_add_count(object, "uploading", tier->uploads);
    json_add_flag(object, "read_only", tier->options.is_read_only);
    json_add_flag(object, "leases", tier->site && remote_config_has_leases(tier->site));
    json_add_flag(object, "signs", profile->keyring.can_sign);
    json_add_flag(object, "verifies", profile->keyring.needs_signatures);
    add_error(object, "key_error", &profile->key_error);
}

struct errand {
    struct remote_op op;
    struct inspection *inspection; /* the loop's */
    struct remote_gc sweep;
    bool may_write;
    struct error write_error;
};

/* At an address that no request has, so there is only ever the one object. */
static bool check(struct remote_op *op, struct remote *remote, struct error *err) {
    struct errand *errand = CONTAINER_OF(op, struct errand, op);
    struct object_name name = slot_name(&(struct remote_address){0}, 1);
    struct block *object = NULL;
    bool ok = remote_get(remote, name.text, &object, err);
    if (ok && errand->may_write &&
        remote_put(remote, name.text, slice_of_text("kiln doctor"), &errand->write_error))
        errand->write_error.code = ERROR_NONE;
    block_unref(object);
    return ok;
}

static void end_check(struct inspection *inspection, const struct error *write_error) {
    describe_remote(inspection->answer, inspection->query.profile);
    cJSON_DeleteItemFromObjectCaseSensitive(inspection->answer, "write_error");
    add_error(inspection->answer, "write_error", write_error);
    inspection_end(inspection);
}

static void on_checked(struct remote_op *op, const struct error *failure) {
    struct errand *errand = CONTAINER_OF(op, struct errand, op);
    end_check(errand->inspection, failure ? &(struct error){0} : &errand->write_error);
}

static void discard(struct remote_op *op) {
    free(CONTAINER_OF(op, struct errand, op));
}

static void submit(struct errand errand) {
    struct errand *own = must(malloc(sizeof *own));
    *own = errand;
    own->op.discard = discard;
    remote_queue_submit(errand.inspection->query.profile->remote, &own->op);
}

static void start_check(struct inspection *inspection) {
    const struct remote_queue *tier = inspection->query.profile->remote;
    if (tier->site && inspection->is_privileged)
        submit((struct errand){{REMOTE_CHECK, check, .done = on_checked},
                               inspection,
                               .may_write = !tier->options.is_read_only});
    else
        end_check(inspection, &tier->writing.cause);
}

static bool sweep(struct remote_op *op, struct remote *remote, struct error *err) {
    return remote_gc_run(remote, &CONTAINER_OF(op, struct errand, op)->sweep, err);
}

static void on_swept(struct remote_op *op, const struct error *failure) {
    struct errand *errand = CONTAINER_OF(op, struct errand, op);
    struct inspection *inspection = errand->inspection;
    if (failure) {
        error_set(&inspection->err, ERROR_STORE, "cannot sweep the remote cache: %s",
                  failure->text);
    } else {
        json_add_count(inspection->answer, "count", errand->sweep.removed);
        json_add_count(inspection->answer, "size", errand->sweep.removed_bytes);
        json_add_count(inspection->answer, "kept", errand->sweep.kept);
        json_add_count(inspection->answer, "bytes", errand->sweep.kept_bytes);
    }
    inspection_end(inspection);
}

static bool may_sweep(struct inspection *inspection, const struct remote_queue *tier, bool is_dry) {
    struct error *err = &inspection->err;
    if (!inspection->is_privileged)
        return fail(err, ERROR_INVALID, "only root may sweep the service's remote cache");
    if (!tier->site)
        return fail(err, ERROR_INVALID, "%s",
                    *tier->url ? tier->unusable.text : "there is no remote cache; set KILN_REMOTE");
    return is_dry || !tier->options.is_read_only ||
           fail(err, ERROR_INVALID, "the remote cache is read-only here");
}

static uint64_t asked_or(const cJSON *asked, const char *name, uint64_t fallback) {
    return json_member(asked, name) ? json_count(asked, name) : fallback ? fallback : UINT64_MAX;
}

static void start_sweep(struct inspection *inspection) {
    const struct profile *profile = inspection->query.profile;
    const cJSON *asked = inspection->asked;
    struct remote_gc bounds = {asked_or(asked, "older_ms", profile->remote->options.expiry_ms),
                               asked_or(asked, "max_size", profile->dir_bounds.max_bytes),
                               .is_dry = json_flag(asked, "dry_run")};
    if (may_sweep(inspection, profile->remote, bounds.is_dry))
        submit(
            (struct errand){{REMOTE_SWEEP, sweep, .done = on_swept}, inspection, .sweep = bounds});
    else
        inspection_end(inspection);
}

const struct action check_remote_action = {"check_remote", .start = start_check};
const struct action sweep_remote_action = {"sweep_remote", .start = start_sweep};
