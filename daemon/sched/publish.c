#include "daemon/sched/publish.h"

#include "base/log.h"
#include "daemon/server.h"
#include "proto/limits.h"

static void commit(struct disk_task *task, struct store *store) {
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
    publication->entry->caption = caption_of(label->text, label->arch);
    publication->origin.omits_contents = work->omits_contents;
    publication->result =
        store_put(store, publication->entry, &publication->origin, &publication->evicted_ids);
    if (publication->result == PUT_FAILED) publication->trouble = store_summarize(store).note;
}

/* So that the first hit already needs only stats. */
static void learn_digests(struct memo *memo, struct memo_read read, const struct dep_set *set,
                          struct file_answers files) {
    struct file_answer file;
    for (const struct dep *dep = set->deps; dep < set->deps + set->count; dep++)
        if (dep->kind == DEP_CONTENT && file_answers_next(&files, &file))
            memo_learn(memo, &read, dep->path_hash, &file, &dep->digest);
}

static void on_committed(struct disk_task *task) {
    struct publication *publication = CONTAINER_OF(task, struct publication, task);
    const struct request *request = publication->request;
    struct account *account = request->account;
    struct entry *entry = publication->entry;
    account_note_evictions(account, &publication->evicted_ids);
    if (publication->trouble.code && account->server->config->is_service &&
        account_may_log(account))
        log_event(LEVEL_WARNING, "a result for user %u is not stored: %s", account->user,
                  publication->trouble.text);
    if (entry && publication->result != PUT_NEEDS_HEADERS) {
        memory_use(&account->memory, entry);
        entry->deps->has_headers_stored = publication->result == PUT_STORED;
    }
    if (entry)
        learn_digests(&account->memo, check_reads_of(request), &entry->deps->set,
                      publication->origin.files);
    struct block *payload = publication->payload;
    publication->done(publication, entry);
    block_drop(payload);
    entry_drop(entry);
}

void publish(struct publication *publication, const struct request *request, struct block *payload,
             const struct work_done *work, publication_done *done) {
    *publication = (struct publication){
        .task = {.work = commit, .done = on_committed, .profile = request->profile},
        .request = request,
        .payload = block_hold(payload),
        .work = *work,
        .origin = {&request->asked, .why = request->why, .nearest = request->nearest},
        .evicted_ids = BUFFER_UP_TO(LIMIT_RESULT),
        .done = done};
    ledger_flush(&request->account->ledger);
    disk_submit(&request->account->disk, &publication->task);
}
