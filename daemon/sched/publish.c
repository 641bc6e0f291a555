#include "daemon/sched/publish.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "proto/fingerprint.h"
#include "proto/limits.h"

static void label_entry(struct entry *entry, struct entry_origin *origin) {
    struct outputs outputs;
    outputs_decode(block_slice(entry->outputs), &outputs);
    label_make(origin->request, &outputs, &origin->label);
    entry->short_label = short_label_of(origin->label.text, origin->label.arch);
}

struct packing {
    struct store_task task;
    struct compile_input *input;
};

static void pack_headers(struct store_task *task, struct store *store) {
    struct compile_input *input = CONTAINER_OF(task, struct packing, task)->input;
    store_pack(store, input->args.headers.items, &input->packed_headers);
}

static void on_headers_packed(struct store_task *task) {
    struct packing *packing = CONTAINER_OF(task, struct packing, task);
    compile_input_unref(packing->input);
    free(packing);
}

void publish_prepare(struct compile_input *input) {
    if (input->bypasses_cache || !headers_are_large(input->args.headers)) return;
    struct packing *packing = must(malloc(sizeof *packing));
    *packing = (struct packing){{.work = pack_headers, .done = on_headers_packed},
                                compile_input_ref(input)};
    store_queue_submit(&input->tenant->store_queue, &packing->task);
}

static void commit_compiled(struct store_task *task, struct store *store) {
    struct publication *publication = CONTAINER_OF(task, struct publication, task);
    const struct work_done *work = &publication->work;
    if (!file_answers_decode(work->files, &publication->origin.files)) return;
    publication->entry = entry_new(&publication->input->key, work->pch_flags, work->compile_ms,
                                   block_copy(work->deps), block_copy(work->outputs));
    if (!publication->entry) return;
    label_entry(publication->entry, &publication->origin);
    if (!store_put(store, publication->entry, &publication->origin, &publication->evicted_ids))
        publication->store_error = store_summarize(store).note;
    packed_blob_free(publication->origin.packed_headers); /* which would hold up the loop */
}

/* With the digests of the compile's files in the stat cache, the first hit needs only stats. */
static void fill_stat_cache(const struct compile_input *input, const struct dep_set *set,
                            struct file_answers files) {
    struct stat_cache_read read = {input->scope, input->arrived_ns / 1000000, clock_monotonic_ms()};
    struct file_answer file;
    for (const struct dep *dep = set->deps; dep < set->deps + set->count; dep++)
        if (dep->kind == DEP_CONTENT && file_answers_next(&files, &file))
            stat_cache_put(&input->tenant->stat_cache, &read, dep->path_hash, &file, &dep->digest);
}

static void on_compiled_committed(struct store_task *task) {
    struct publication *publication = CONTAINER_OF(task, struct publication, task);
    struct tenant *tenant = publication->input->tenant;
    struct entry *entry = publication->entry;
    struct block *payload = publication->payload;
    tenant_note_evictions(tenant, &publication->evicted_ids);
    if (publication_is_temporary(publication))
        memory_cache_remove_ids(&tenant->memory, digest_slice(&publication->origin.replaced));
    if (publication->store_error.code && tenant->config->is_service && tenant_may_log(tenant))
        log_event(LEVEL_WARNING, "a result for user %u is not stored: %s", tenant->user,
                  publication->store_error.text);
    if (entry) {
        memory_cache_put(&tenant->memory, entry);
        fill_stat_cache(publication->input, &entry->deps->set, publication->origin.files);
    }
    publication->done(publication);
    block_unref(payload);
    entry_unref(entry);
}

void publish_compiled(struct publication *publication, struct compile_input *input,
                      const struct miss *miss, struct block *payload, const struct work_done *work,
                      void (*done)(struct publication *publication)) {
    *publication = (struct publication){.task = {.work = commit_compiled,
                                                 .done = on_compiled_committed,
                                                 .access = &input->profile->access},
                                        .input = input,
                                        .origin = {.request = &input->args,
                                                   .packed_headers = &input->packed_headers,
                                                   .why = miss->why,
                                                   .nearest = miss->nearest},
                                        .evicted_ids = BUFFER_UP_TO(LIMIT_RESULT),
                                        .payload = block_ref(payload),
                                        .work = *work,
                                        .done = done};
    stats_flush(&input->tenant->stats);
    store_queue_submit(&input->tenant->store_queue, &publication->task);
}

/* The store gets a copy of the entry, since the loop goes on using the original. */
static void commit_fetched(struct store_task *task, struct store *store) {
    struct publication *publication = CONTAINER_OF(task, struct publication, task);
    struct slice files = publication->fetch->slot.remote_entry.files;
    struct entry *entry = fetch_copy_entry(publication->fetch);
    if (files.size) file_answers_decode(files, &publication->origin.files);
    if (entry) store_put(store, entry, &publication->origin, &publication->evicted_ids);
    entry_unref(entry);
}

static void on_fetched_committed(struct store_task *task) {
    struct publication *publication = CONTAINER_OF(task, struct publication, task);
    tenant_note_evictions(publication->input->tenant, &publication->evicted_ids);
    compile_input_unref(publication->input);
    fetch_unref(publication->fetch);
    free(publication);
}

struct store_task *publish_fetched(struct compile_input *input, struct fetch *fetch) {
    if (fetch->is_stored) return NULL;
    fetch->is_stored = true;
    struct publication *publication = must(malloc(sizeof *publication));
    *publication = (struct publication){
        .task = {.work = commit_fetched,
                 .done = on_fetched_committed,
                 .access = &input->profile->access},
        .input = compile_input_ref(input),
        .origin = {.request = &input->args, .is_fetched = true, .why = {REASON_NEW, WHY_FETCHED}},
        .evicted_ids = BUFFER_UP_TO(LIMIT_RESULT),
        .fetch = fetch_ref(fetch)};
    label_entry(fetch->entry, &publication->origin);
    return &publication->task;
}
