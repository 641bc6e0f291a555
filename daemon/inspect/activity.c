/* What the daemon is doing now. This never waits for the store. */
#include <unistd.h>

#include "daemon/inspect/inspect.h"
#include "daemon/server.h"

#define QUEUE_SHOWN 64

static void describe_job(cJSON *object, const struct job_summary *job) {
    struct label label;
    label_make(&job->request->asked, NULL, &label);
    json_add_text(object, "label", label.text);
    json_add_text(object, "arch", label.arch);
    json_add_text(object, "compiler", job->request->asked.compiler.version);
    json_add_count(object, "waiters", job->waiters);
    json_add_flag(object, "prefetch", job->is_prefetch);
    json_add_count(object, "age_ms", (uint64_t)request_age_us(job->request) / 1000);
}

void describe_workers(cJSON *object, const struct server *server) {
    json_add_count(object, "pid", (uint64_t)getpid());
    json_add_text(object, "version", KILN_RELEASE);
    json_add_text(object, "socket", server->claim->socket_path);
    json_add_count(object, "in_flight", server->in_flight);
    json_add_count(object, "max_workers", server->config->workers);
    cJSON *workers = json_add_array(object, "workers");
    for (const struct worker *each = server->scheduler.pool.workers; each; each = each->next) {
        cJSON *worker = json_append_object(workers);
        json_add_count(worker, "pid", (uint64_t)each->pid);
        json_add_text(worker, "nvrtc", each->library);
        json_add_flag(worker, "busy", each->job);
        json_add_count(worker, "for_ms", uv_now(&server->loop) - each->since_ms);
        json_add_count(worker, "resident_bytes", worker_resident_bytes(each));
        if (!each->job) continue;
        struct job_summary job = job_summarize(each->job);
        describe_job(json_add_object(worker, "job"), &job);
    }
}

void describe_recent(cJSON *object, const struct recent *recent) {
    json_add_count(object, "when_ms", (uint64_t)recent->when_us / 1000);
    json_add_text(object, "outcome", recent->outcome);
    json_add_text(object, "reason", recent->reason);
    describe_id(object, "id", &recent->id);
    json_add_text(object, "label", recent->caption.label);
    json_add_text(object, "arch", recent->caption.arch);
    json_add_count(object, "took_us", (uint64_t)recent->took_us);
}

static void describe_activity(struct inspection *inspection) {
    struct server *server = inspection->query.server;
    const struct ledger *ledger = &server->ledger;
    cJSON *root = inspection->answer;
    server_note_activity(server);
    describe_workers(root, server);
    for (size_t i = 0; i < COUNTER_FIRST_REASON; i++)
        json_add_count(root, counter_name(i), ledger->counters.all[i]);

    cJSON *queue = json_add_array(root, "queue");
    uint64_t queued = 0;
    for (const struct job *each = server->scheduler.queue; each;) {
        struct job_summary job = job_summarize(each);
        if (queued++ < QUEUE_SHOWN) describe_job(json_append_object(queue), &job);
        each = job.next_queued;
    }
    json_add_count(root, "queued", queued);

    cJSON *recent = json_add_array(root, "recent");
    for (uint64_t back = 1; back <= least(ledger->recent_count, RECENT_COUNT); back++)
        describe_recent(json_append_object(recent),
                        &ledger->recent[(ledger->recent_count - back) % RECENT_COUNT]);
}

static void describe_steps(struct inspection *inspection) {
    struct steps *steps = &inspection->query.server->steps;
    json_add_count(inspection->answer, "steps", steps->count);
    json_add_count(inspection->answer, "over_1_ms", steps->over_1_ms);
    json_add_count(inspection->answer, "longest_us", (uint64_t)steps->longest_ns / 1000);
    steps_watch(steps, json_flag(inspection->asked, "on"));
}

const struct action steps_action = {"steps", .after = describe_steps};
const struct action activity_action = {"activity", .after = describe_activity};
