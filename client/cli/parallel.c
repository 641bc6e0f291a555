#include "client/cli/parallel.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <time.h>

#include "base/clock.h"

#define MAX_THREADS 256

struct parallel_task {
    cJSON *result;
    size_t variant;
    atomic_bool is_done;
};

/* The tasks for one page of entries. */
struct parallel_batch {
    const struct parallel_runner *runner;
    struct parallel_task *tasks;
    size_t count;
    atomic_size_t next, done;
    sem_t progressed;
};

void set_outcome(cJSON *result, const char *outcome, const char *detail) {
    json_add_text(result, "outcome", outcome);
    json_add_text(result, "detail", detail);
}

static void run_task(const struct parallel_runner *runner, struct parallel_task *task) {
    struct stored_entry stored;
    struct error err;
    if (!stored_entry_fetch(json_string(task->result, "id"), STORED_FILES, &stored, &err))
        set_outcome(task->result, err.code == ERROR_NOT_FOUND ? "skipped" : "error", err.text);
    else if (!json_flag(stored.answer.json, "has_source"))
        set_outcome(
            task->result, "skipped",
            "it is an unfinished link, or came from a bundle or the remote cache without source");
    else
        runner->task(runner, &stored, task->variant, task->result);
    stored_entry_free(&stored);
}

static void *thread_main(void *context) {
    struct parallel_batch *batch = context;
    for (size_t i; (i = batch->next++) < batch->count;) {
        run_task(batch->runner, &batch->tasks[i]);
        batch->tasks[i].is_done = true;
        batch->done++;
        sem_post(&batch->progressed);
    }
    return NULL;
}

/* Lists one variant at a time, so that neighbours share precompiled headers. */
static void list_tasks(struct parallel_batch *batch, const cJSON *entries) {
    static const char *const fields[] = {"id", "label", "arch"};
    size_t capacity = (size_t)cJSON_GetArraySize(entries) * batch->runner->variants + 1;
    batch->tasks = must(calloc(capacity, sizeof *batch->tasks));
    for (size_t variant = 0; variant < batch->runner->variants; variant++) {
        JSON_EACH (entry, entries) {
            struct parallel_task *task = &batch->tasks[batch->count++];
            task->result = json_new_object();
            task->variant = variant;
            for (size_t i = 0; i < COUNT_OF(fields); i++)
                json_add_text(task->result, fields[i], json_string(entry, fields[i]));
        }
    }
}

static void await_progress(struct parallel_batch *batch) {
    int64_t until_ms = clock_wall_us() / 1000 + PROGRESS_TICK_MS;
    sem_timedwait(&batch->progressed,
                  &(struct timespec){until_ms / 1000, until_ms % 1000 * 1000000});
}

static void run_batch(struct parallel_runner *runner, const struct entry_walk *walk,
                      size_t thread_count, struct report *report) {
    struct parallel_batch batch = {.runner = runner};
    pthread_t threads[MAX_THREADS];
    size_t started = 0;
    list_tasks(&batch, WALK_ENTRIES(walk));
    sem_init(&batch.progressed, 0, 0);
    while (started < min_u64(thread_count, batch.count) &&
           pthread_create(&threads[started], NULL, thread_main, &batch) == 0)
        started++;
    if (!started) thread_main(&batch);
    for (size_t i = 0; i < batch.count; i++) {
        while (!batch.tasks[i].is_done) {
            progress_show(&report->progress, runner->activity,
                          walk->seen * runner->variants - batch.count + batch.done,
                          walk->total * runner->variants);
            await_progress(&batch);
        }
        cJSON *result = batch.tasks[i].result;
        size_t outcome = 0;
        while (!text_equals(runner->outcomes[outcome], json_string(result, "outcome"))) outcome++;
        runner->on_result(runner, result, outcome, report);
        cJSON_Delete(result);
    }
    while (started) pthread_join(threads[--started], NULL);
    sem_destroy(&batch.progressed);
    free(batch.tasks);
}

bool parallel_run(struct parallel_runner *runner, const struct arguments *arguments,
                  struct report *report) {
    cJSON *daemon = query_send(query_new("activity"), NULL, report);
    if (!daemon) return false;
    /* One thread more than workers, so that no worker waits while an entry is fetched. */
    size_t thread_count = min_u64(json_count(daemon, "max_workers") + 1, MAX_THREADS);
    struct entry_walk walk = walk_begin("list", arguments, report);
    json_add_flag(walk.query, "strict", true);
    json_add_flag(walk.query, "count", true);
    while (walk_next(&walk, report)) run_batch(runner, &walk, thread_count, report);
    return walk_end(&walk);
}
