#include "daemon/worker/task.h"

#include "base/clock.h"

/* Instantiated early, a template would miss overloads that the source declares later. */
#define NO_EARLY_TEMPLATES "--instantiate-templates-in-pch=false"

/* The message about making a PCH shows where the headers' part of the log ends. */
static const char *const options_to_make_pch[PCH_OPTION_COUNT] = {
    ("--create-pch=" PCH_PATH), "--pch-messages=true", NO_EARLY_TEMPLATES};
static const char *const options_to_use_pch[PCH_OPTION_COUNT] = {
    ("--use-pch=" PCH_PATH), "--pch-messages=false", NO_EARLY_TEMPLATES};

void task_run(struct compile_task *task, const struct compile_request *request,
              struct pch_access *pch) {
    bool makes_pch = pch && pch->files;
    const char *const *pch_options = makes_pch ? options_to_make_pch : options_to_use_pch;
    intercept_set((struct interception){.vfs = &task->vfs, .pch = pch, .real_cwd = task->real_cwd});
    /* While a PCH is made, another thread takes its checksum. */
    int64_t (*cpu_clock)(void) = makes_pch ? clock_thread_cpu_ns : clock_process_cpu_ns;
    int64_t start_ns = clock_monotonic_ns(), cpu_start_ns = cpu_clock();
    runner_run(task->state->loaded.runner, request, pch ? pch_options : NULL, &task->result);
    uint64_t took_ns = min_u64((uint64_t)(clock_monotonic_ns() - start_ns),
                               (uint64_t)(cpu_clock() - cpu_start_ns));
    if (pch) took_ns -= min_u64((uint64_t)pch->writing_ns, took_ns);
    if (task->result.continues_last_run) took_ns += task->state->last_run_ns;
    task->state->last_run_ns = took_ns;
    task->compile_ms = (uint32_t)(took_ns / 1000000);
    intercept_set((struct interception){0});
}

bool task_input_is_bad(const struct compile_task *task) {
    return task->result.outputs.status == tool_of(&task->request)->bad_input_status;
}

static void read_graph(void *context) {
    struct compile_task *task = context;
    const struct prelude *prelude = &task->prelude;
    for (size_t i = 0; i < prelude->count; i++)
        if (prelude->items[i].kind == ITEM_INCLUDE)
            include_graph_walk(&task->graph, &prelude->items[i].text, NULL, NULL);
}

/* The graph also has the headers in dead branches, which can be fifty times as many. So it is read
 * only for a compile that turns out to need many, and not if the history says what was needed. */
void task_read_ahead(struct compile_task *task) {
    vfs_read_many(&task->vfs, list_built(&task->record->read_paths));
    task->graph.fetches_nothing = task->record->read_paths.count;
    task->vfs.on_many_trips = read_graph;
    task->vfs.context = task;
    task->vfs.trips = 0;
}

void task_remember_reads(struct compile_task *task) {
    task->vfs.on_many_trips = NULL;
    if (prelude_last_stage(&task->prelude, task->prelude.count) == STAGE_OF_OPTIONS) return;
    list_builder_free(&task->record->read_paths);
    for (const struct vfs_node *each = task->vfs.nodes; each; each = each->hh.next)
        if (each->was_read && each->use > USE_PROBED)
            list_add(&task->record->read_paths, each->path);
}
