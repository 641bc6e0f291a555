#include "client/cli/parallel.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "base/clock.h"
#include "base/log.h"

#define MAX_THREADS 256

struct chore {
    cJSON *result;
    size_t variant;
    atomic_bool is_done;
};

/* The chores of one page. */
struct shift {
    const struct crew *crew;
    struct chore *chores;
    size_t count;
    atomic_size_t next, done;
    sem_t progressed;
};

void result_set(cJSON *result, const char *outcome, const char *detail) {
    json_add_text(result, "outcome", outcome);
    json_add_text(result, "detail", detail);
}

static void do_chore(const struct crew *crew, struct chore *chore) {
    struct stored stored;
    struct error err;
    if (!stored_fetch(json_string(chore->result, "id"), STORED_FILES, &stored, &err))
        result_set(chore->result, err.code == ERROR_NOT_FOUND ? "skipped" : "error", err.text);
    else if (!json_flag(stored.answer.json, "has_source"))
        result_set(chore->result, "skipped",
                   "it came from a bundle or the remote cache without source");
    else
        crew->chore(crew, &stored, chore->variant, chore->result);
    stored_free(&stored);
}

static void *work(void *context) {
    struct shift *shift = context;
    for (size_t i; (i = shift->next++) < shift->count;) {
        do_chore(shift->crew, &shift->chores[i]);
        shift->chores[i].is_done = true;
        shift->done++;
        sem_post(&shift->progressed);
    }
    return NULL;
}

/* An architecture at a time, so that neighbours share precompiled headers. */
static void list_chores(struct shift *shift, const cJSON *entries) {
    static const char *const fields[] = {"id", "label", "arch"};
    size_t room = (size_t)cJSON_GetArraySize(entries) * shift->crew->variants + 1;
    shift->chores = must(calloc(room, sizeof *shift->chores));
    for (size_t variant = 0; variant < shift->crew->variants; variant++) {
        JSON_EACH (entry, entries) {
            struct chore *chore = &shift->chores[shift->count++];
            chore->result = json_new_object();
            chore->variant = variant;
            for (size_t i = 0; i < COUNT_OF(fields); i++)
                json_add_text(chore->result, fields[i], json_string(entry, fields[i]));
        }
    }
}

static void await_progress(struct shift *shift) {
    int64_t until_ms = clock_monotonic_ms() + PROGRESS_TICK_MS;
    sem_clockwait(&shift->progressed, CLOCK_MONOTONIC,
                  &(struct timespec){until_ms / 1000, until_ms % 1000 * 1000000});
}

static void run_shift(struct crew *crew, const struct walk *walk, size_t thread_count,
                      struct report *report) {
    struct shift shift = {.crew = crew};
    pthread_t threads[MAX_THREADS];
    size_t started = 0;
    list_chores(&shift, WALK_ENTRIES(walk));
    sem_init(&shift.progressed, 0, 0);
    while (started < min_u64(thread_count, shift.count) &&
           pthread_create(&threads[started], NULL, work, &shift) == 0)
        started++;
    if (!started) work(&shift);
    for (size_t i = 0; i < shift.count; i++) {
        while (!shift.chores[i].is_done) {
            progress_show(&report->progress, crew->doing,
                          walk->seen * crew->variants - shift.count + shift.done,
                          walk->total * crew->variants);
            await_progress(&shift);
        }
        crew->take(crew, shift.chores[i].result, report);
        cJSON_Delete(shift.chores[i].result);
    }
    while (started) pthread_join(threads[--started], NULL);
    sem_destroy(&shift.progressed);
    free(shift.chores);
}

bool parallel_run(struct crew *crew, const struct arguments *arguments, struct report *report) {
    cJSON *daemon = ask_once(question_new("activity"), report);
    if (!daemon) return false;
    /* One more, so that no worker waits while an entry is fetched. */
    size_t thread_count = min_u64(json_count(daemon, "max_workers") + 1, MAX_THREADS);
    cJSON_Delete(daemon);
    struct walk walk;
    walk_begin(&walk, "list", arguments, report);
    json_add_flag(walk.question, "strict", true);
    json_add_flag(walk.question, "count", true);
    while (walk_next(&walk, report)) run_shift(crew, &walk, thread_count, report);
    return walk_end(&walk);
}
