#include "daemon/sched/publish.h"

#include "base/log.h"
#include "daemon/server.h"
#include "proto/limits.h"

static void commit(struct store_task *task, struct store *store) {
    struct publication *publication = CONTAINER_OF(task, struct publication, task);
    const struct work_done *work = &publication->work;
    if (!file_answers_decode(work->files, &publication->origin.files)) return;
    publication->entry = entry_new(&publication->request->key, work->pch_flags, work->compile_ms,
                                   block_copy(work->deps), block_copy(work->outputs));
    if (!publication->entry) return;
    struct outputs outputs;
    struct label *label = &publication->origin.label;
    outputs_decode(work->outputs, &outputs);
    label_make(publication->origin.request, &outputs, label);
    publication->entry->short_label = short_label_of(label->text, label->arch);
    if (!store_put(store, publication->entry, &publication->origin, &publication->evicted_ids))
        publication->trouble = store_summarize(store).note;
}

/* So that the first hit already needs only stats. */
static void learn_digests(struct stat_cache *stat_cache, struct stat_cache_read read,
                          const struct dep_set *set, struct file_answers files) {
    struct file_answer file;
    for (const struct dep *dep = set->deps; dep < set->deps + set->count; dep++)
        if (dep->kind == DEP_CONTENT && file_answers_next(&files, &file))
            stat_cache_put(stat_cache, &read, dep->path_hash, &file, &dep->digest);
}

static void on_committed(struct store_task *task) {
    struct publication *publication = CONTAINER_OF(task, struct publication, task);
    const struct request *request = publication->request;
    struct tenant *tenant = request->tenant;
    struct entry *entry = publication->entry;
    tenant_note_evictions(tenant, &publication->evicted_ids);
    if (publication->trouble.code && tenant->server->config->is_service && tenant_may_log(tenant))
        log_event(LEVEL_WARNING, "a result for user %u is not stored: %s", tenant->user,
                  publication->trouble.text);
    if (entry) {
        memory_cache_put(&tenant->memory, entry);
        learn_digests(&tenant->stat_cache, check_reads_of(request), &entry->deps->set,
                      publication->origin.files);
    }
    struct block *payload = publication->payload;
    publication->done(publication, entry);
    block_unref(payload);
    entry_unref(entry);
}

void publish(struct publication *publication, const struct request *request, struct block *payload,
             const struct work_done *work, publication_done *done) {
    *publication = (struct publication){
        .task = {.work = commit, .done = on_committed, .profile = request->profile},
        .request = request,
        .payload = block_ref(payload),
        .work = *work,
        .origin = {&request->asked, .why = request->why, .nearest = request->nearest},
        .evicted_ids = BUFFER_UP_TO(LIMIT_RESULT),
        .done = done};
    stats_flush(&request->tenant->stats);
    store_queue_submit(&request->tenant->store_queue, &publication->task);
}
