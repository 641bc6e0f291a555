/* What the daemon is doing now, what it has done, and what its store holds. */
#include <unistd.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/process.h"
#include "base/settings.h"
#include "cache/db/programs.h"
#include "daemon/inspect/inspect.h"
#include "daemon/sched/fairness.h"

#define QUEUE_SHOWN 64

static void describe_counters(cJSON *object, const union counters *counters) {
    for (size_t i = 0; i < COUNTER_FIRST_REASON; i++)
        json_add_count(object, counter_name(i), counters->all[i]);
    cJSON *reasons = json_add_object(object, "reasons");
    for (size_t i = COUNTER_FIRST_REASON; i < COUNTER_COUNT; i++)
        if (counters->all[i]) json_add_count(reasons, counter_name(i), counters->all[i]);
}

static bool may_see(const struct inspection *inspection, const struct tenant *owner) {
    return inspection->sees_everyone || owner == inspection->query.tenant;
}

static void describe_job(cJSON *object, const struct job *job) {
    /* The request that began a queued job may have gone. */
    const struct compile_input *input = job->state == JOB_QUEUED ? job->waiters->input : job->input;
    const struct waiter *each;
    size_t waiters;
    struct label label;
    DL_COUNT(job->waiters, each, waiters);
    label_make(&input->args, NULL, &label);
    json_add_text(object, "label", label.text);
    json_add_text(object, "arch", label.arch);
    json_add_text(object, "compiler", input->args.compiler.version);
    if (job->tenant->config->is_service) json_add_count(object, "user", job->tenant->user);
    json_add_count(object, "waiters", waiters);
    json_add_flag(object, "prefetch", job_is_prefetch(job));
    json_add_count(object, "age_ms", (uint64_t)compile_input_age_us(input) / 1000);
}

static void describe_workers(const struct inspection *inspection) {
    struct daemon_parts *parts = inspection->query.parts;
    cJSON *root = inspection->answer;
    json_add_count(root, "pid", (uint64_t)getpid());
    json_add_text(root, "version", KILN_RELEASE);
    json_add_text(root, "socket", parts->lock->socket_path);
    json_add_flag(root, "service", parts->config->is_service);
    json_add_count(root, "in_flight", inspection->query.tenant->requests);
    json_add_count(root, "max_workers", parts->config->workers);
    json_add_count(root, "busy_workers", parts->scheduler.pool.busy);
    cJSON *workers = json_add_array(root, "workers");
    for (const struct worker *each = parts->scheduler.pool.workers; each; each = each->next) {
        if (!may_see(inspection, each->tenant)) continue;
        cJSON *worker = json_append_object(workers);
        json_add_count(worker, "pid", (uint64_t)each->pid);
        json_add_count(worker, "user", each->tenant->user);
        json_add_text(worker, "nvrtc", each->library);
        json_add_flag(worker, "busy", each->job);
        json_add_count(worker, "for_ms", uv_now(parts->loop) - each->since_ms);
        json_add_count(worker, "resident_bytes", process_resident_bytes(each->pid));
        if (each->job) describe_job(json_add_object(worker, "job"), each->job);
    }
}

void describe_recent(cJSON *object, const struct recent_request *recent) {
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
    for (const struct job *each = inspection->query.parts->scheduler.jobs.queue; each;
         each = each->next)
        if (may_see(inspection, each->tenant) && queued++ < QUEUE_SHOWN)
            describe_job(json_append_object(queue), each);
    json_add_count(root, "queued", queued);

    cJSON *recent = json_add_array(root, "recent");
    for (uint64_t back = 1; back <= min_u64(stats->recent_count, RECENT_COUNT); back++)
        describe_recent(json_append_object(recent),
                        &stats->recent[(stats->recent_count - back) % RECENT_COUNT]);
}

/* The CPU time of each turn of the loop, during which no client is served. It is measured only on
 * request, since reading that clock is a system call. */
static uv_prepare_t step_watcher;
static struct loop_latency {
    int64_t last_ns, longest_ns;
    uint64_t count, over_1_ms;
} latency;

static void on_step(uv_prepare_t *watcher) {
    (void)watcher;
    int64_t now_ns = clock_thread_cpu_ns(), took_ns = now_ns - latency.last_ns;
    latency.last_ns = now_ns;
    latency.count++;
    if (took_ns > NS_PER_SECOND / 1000) latency.over_1_ms++;
    if (took_ns > latency.longest_ns) latency.longest_ns = took_ns;
}

/* Reports the figures, zeroes them, and turns measuring on or off. */
static void describe_loop_latency(struct inspection *inspection) {
    if (!inspection->sees_everyone) {
        error_set(&inspection->err, ERROR_INVALID, "only root may time the service");
        return;
    }
    json_add_count(inspection->answer, "steps", latency.count);
    json_add_count(inspection->answer, "over_1_ms", latency.over_1_ms);
    json_add_count(inspection->answer, "longest_us", (uint64_t)latency.longest_ns / 1000);
    latency = (struct loop_latency){.last_ns = clock_thread_cpu_ns()};
    if (!step_watcher.loop) uv_prepare_init(inspection->query.parts->loop, &step_watcher);
    uv_unref((uv_handle_t *)&step_watcher);
    if (json_flag(inspection->asked, "on"))
        uv_prepare_start(&step_watcher, on_step);
    else
        uv_prepare_stop(&step_watcher);
}

const struct action steps_action = {"steps", .after = describe_loop_latency};
const struct action activity_action = {"activity", .after = describe_activity};

/* The service's users, for root. No store is opened for this. */
static void describe_users(struct inspection *inspection) {
    struct daemon_parts *parts = inspection->query.parts;
    cJSON *users = json_add_array(inspection->answer, "users");
    if (!parts->config->is_service || !inspection->sees_everyone) return;
    tenants_discover(&parts->tenants);
    TENANTS_EACH (tenant, &parts->tenants) {
        cJSON *user = json_append_object(users);
        json_add_count(user, "user", tenant->user);
        json_add_count(user, "bytes", store_size_on_disk(tenant->dir));
        json_add_count(user, "connections", tenant->connections);
        json_add_count(user, "in_flight", tenant->requests);
        json_add_count(user, "in_flight_bytes", tenant->quota.used);
        json_add_count(user, "busy_workers", tenant->busy_workers);
        describe_counters(user, &tenant->stats.counters);
    }
}

const struct action users_action = {"users", .after = describe_users};

static void add_cost(void *programs, const struct program_cost *cost) {
    cJSON *program = json_append_object(programs);
    json_add_text(program, "program", cost->name);
    json_add_count(program, "entries", cost->entries);
    json_add_count(program, "compile_ms", cost->compile_ms);
    json_add_count(program, "hits", cost->hits);
    json_add_count(program, "size", cost->size);
}

static void add_contents(cJSON *root, const struct db_chain *db_chain) {
    union counters totals = {0};
    uint64_t since_ms = 0, entries = 0, pinned = 0, programs = 0;
    DB_CHAIN_EACH (db, db_chain) {
        if (db->mount_path) continue;
        for (size_t i = 0; i < COUNTER_COUNT; i++) totals.all[i] += totals_get(db, counter_name(i));
        if (!since_ms) since_ms = totals_get(db, TOTAL_SINCE);
        entries += entry_table_count(db);
        pinned += entry_table_count_pinned(db);
        programs += programs_count(db);
    }
    cJSON *total = json_add_object(root, "total");
    json_add_count(total, TOTAL_SINCE, since_ms);
    describe_counters(total, &totals);
    json_add_count(root, "entries", entries);
    json_add_count(root, "pinned", pinned);
    json_add_count(root, "programs", programs);
    entry_list_costliest(db_chain->at[0], add_cost, json_add_array(root, "costliest"));
}

static void add_bundles(cJSON *root, const struct mounts *mounts) {
    cJSON *bundles = json_add_array(root, "bundles");
    for (size_t i = 0; i < mounts->count; i++) {
        struct mount *mount = mounts->at[i];
        cJSON *bundle = json_append_object(bundles);
        json_add_text(bundle, "path", mount->path);
        json_add_count(bundle, "entries", mount->refusal.code ? 0 : entry_table_count(&mount->db));
        json_add_text(bundle, "error", mount->refusal.code ? mount->refusal.text : NULL);
    }
}

static void zero_counters(struct inspection *inspection) {
    struct stats *stats = &inspection->query.tenant->stats;
    if (json_flag(inspection->asked, "zero"))
        stats->counters = stats->flushed = (union counters){0};
}

static bool describe_store(struct inspection *inspection, struct store *store) {
    static const char *const states[] = {[STORE_NONE] = "none",
                                         [STORE_BUSY] = "busy",
                                         [STORE_READ_ONLY] = "read-only",
                                         [STORE_WRITABLE] = "writable"};
    const struct db_chain *db_chain = store_db_chain(store);
    cJSON *root = inspection->answer;
    DB_CHAIN_EACH (db, db_chain)
        if (db->writable && json_flag(inspection->asked, "zero")) totals_clear(db);
    add_contents(root, db_chain);
    add_bundles(root, store_summarize(store).mounts);
    store_finish(store, "read", NULL, &(struct error){0});

    struct store_summary summary = store_summarize(store);
    if (summary.state >= STORE_READ_ONLY) json_add_count(root, "bytes", summary.bytes);
    json_add_text(root, "store", states[summary.state]);
    json_add_text(root, "store_note", summary.note.code ? summary.note.text : "");
    json_add_count(root, "store_failures", summary.failures);
    json_add_text(root, "damaged_store", summary.damaged_path);
    json_add_text(root, "sqlite", db_sqlite_version());
    json_add_flag(root, "sqlite_too_old", !db_check_version(&(struct error){0}));
    describe_pchs(inspection);
    return true;
}

/* The settings that apply to the client that asks. */
static void describe_settings(cJSON *object, struct daemon_parts *parts,
                              const struct profile *profile) {
    for (enum setting each = FIRST_DAEMON_SETTING; each < SETTING_COUNT; each++) {
        const char *text = parts->config->texts[each];
        struct redacted_text redacted;
        if (each >= FIRST_CLIENT_SETTING && profile != parts->profiles.own)
            text = setting_redact(each, profile_value(profile, each), &redacted);
        json_add_text(object, setting_table[each].name, text);
    }
}

static void describe_daemon(struct inspection *inspection) {
    const struct query *query = &inspection->query;
    const struct tenant *tenant = query->tenant;
    const struct config *config = tenant->config;
    cJSON *root = inspection->answer;
    describe_workers(inspection);
    describe_users(inspection);
    describe_counters(root, &tenant->stats.counters);
    if (!json_member(root, "bytes")) json_add_count(root, "bytes", tenant->memory.bytes);
    json_add_count(root, "max_bytes", config->max_size == UINT64_MAX ? 0 : config->max_size);
    json_add_text(root, "cache_path", config->is_service ? tenant->dir : config->cache_dir);
    json_add_text(root, "store_path", tenant->dir);
    json_add_text(root, "store_moved", query->parts->lock->location.why);
    json_add_flag(json_member(root, "pchs"), "shared", config->shares_pchs);
    describe_remote(json_add_object(root, "remote"), query);
    json_add_count(root, "memory_entries", tenant->memory.count);
    json_add_count(root, "memory_bytes", tenant->memory.bytes);
    cJSON *compilers = json_add_array(root, "compilers");
    for (size_t i = 0; i < config->compilers.count; i++)
        cJSON_AddItemToArray(compilers, json_new_text(config->compilers.at[i]->library));
    describe_settings(json_add_object(root, "settings"), query->parts, query->profile);
}

const struct action stats_action = {"stats", .before = zero_counters, .work = describe_store,
                                    .after = describe_daemon};
