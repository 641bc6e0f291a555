/* What the daemon is doing now. This never waits for the store. */
#include <unistd.h>
#include <utlist.h>

#include "base/process.h"
#include "daemon/inspect/inspect.h"
#include "daemon/sched/fairness.h"
#include "daemon/server.h"

#define QUEUE_SHOWN 64

static bool may_see(const struct inspection *inspection, const struct tenant *owner) {
    return inspection->sees_everyone || owner == inspection->query.tenant;
}

static void describe_job(cJSON *object, const struct job *job) {
    const struct request *request = job->leader ? job->leader : job->waiters, *each;
    size_t waiters;
    struct label label;
    DL_COUNT(job->waiters, each, waiters);
    label_make(&request->asked, NULL, &label);
    json_add_text(object, "label", label.text);
    json_add_text(object, "arch", label.arch);
    json_add_text(object, "compiler", request->asked.compiler.version);
    if (job->tenant->server->config->is_service) json_add_count(object, "user", job->tenant->user);
    json_add_count(object, "waiters", waiters);
    json_add_flag(object, "prefetch", job_urgency(job) == URGENCY_PREFETCH);
    json_add_count(object, "age_ms", (uint64_t)request_age_us(request) / 1000);
}

void describe_workers(const struct inspection *inspection) {
    const struct server *server = inspection->query.tenant->server;
    cJSON *root = inspection->answer;
    json_add_count(root, "pid", (uint64_t)getpid());
    json_add_text(root, "version", KILN_RELEASE);
    json_add_text(root, "socket", server->instance_lock->socket_path);
    json_add_flag(root, "service", server->config->is_service);
    json_add_count(root, "in_flight", inspection->query.tenant->requests);
    json_add_count(root, "max_workers", server->config->workers);
    json_add_count(root, "busy_workers", server->scheduler.pool.busy);
    cJSON *workers = json_add_array(root, "workers");
    for (const struct worker *each = server->scheduler.pool.workers; each; each = each->next) {
        if (!may_see(inspection, each->tenant)) continue;
        cJSON *worker = json_append_object(workers);
        json_add_count(worker, "pid", (uint64_t)each->pid);
        json_add_count(worker, "user", each->tenant->user);
        json_add_text(worker, "nvrtc", each->library);
        json_add_flag(worker, "busy", each->job);
        json_add_count(worker, "for_ms", uv_now(&server->loop) - each->since_ms);
        json_add_count(worker, "resident_bytes", process_resident_bytes(each->pid));
        if (each->job) describe_job(json_add_object(worker, "job"), each->job);
    }
}

void describe_recent(cJSON *object, const struct recent *recent) {
    json_add_count(object, "when_ms", (uint64_t)recent->when_us / 1000);
    json_add_text(object, "outcome", recent->outcome);
    json_add_text(object, "reason", recent->reason);
    describe_id(object, "id", &recent->id);
    json_add_text(object, "label", recent->short_label.label);
    json_add_text(object, "arch", recent->short_label.arch);
    json_add_count(object, "took_us", (uint64_t)recent->took_us);
}

static void describe_activity(struct inspection *inspection) {
    struct tenant *tenant = inspection->query.tenant;
    const struct stats *stats = &tenant->stats;
    cJSON *root = inspection->answer;
    tenant_note_activity(tenant);
    describe_workers(inspection);
    describe_counters(root, &stats->counters);

    cJSON *queue = json_add_array(root, "queue");
    uint64_t queued = 0;
    for (const struct job *each = tenant->server->scheduler.queue; each; each = each->next)
        if (may_see(inspection, each->tenant) && queued++ < QUEUE_SHOWN)
            describe_job(json_append_object(queue), each);
    json_add_count(root, "queued", queued);

    cJSON *recent = json_add_array(root, "recent");
    for (uint64_t back = 1; back <= min_u64(stats->recent_count, RECENT_COUNT); back++)
        describe_recent(json_append_object(recent),
                        &stats->recent[(stats->recent_count - back) % RECENT_COUNT]);
}

static void describe_loop_latency(struct inspection *inspection) {
    struct loop_latency *loop_latency = &inspection->query.tenant->server->loop_latency;
    if (!inspection->sees_everyone) {
        error_set(&inspection->err, ERROR_INVALID, "only root may time the service");
        return;
    }
    json_add_count(inspection->answer, "steps", loop_latency->count);
    json_add_count(inspection->answer, "over_1_ms", loop_latency->over_1_ms);
    json_add_count(inspection->answer, "longest_us", (uint64_t)loop_latency->longest_ns / 1000);
    loop_latency_watch(loop_latency, json_flag(inspection->asked, "on"));
}

const struct action steps_action = {"steps", .after = describe_loop_latency};
const struct action activity_action = {"activity", .after = describe_activity};
