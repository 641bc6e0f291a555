#include "client/lib/in_process/in_process.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/float_mode.h"
#include "base/text.h"
#include "client/lib/in_process/imports.h"
#include "client/lib/in_process/tool_copy.h"
#include "proto/limits.h"
#include "runner/std_retry.h"

struct in_process_task {
    const struct compile_request *request;
    struct runner *runner;
    struct served_files files;
    struct compilation result;
};

/* `extra_option` may be NULL. */
static void compile_once(struct in_process_task *task, bool offers_std_headers,
                         const char *extra_option) {
    struct compile_request request = *task->request;
    struct list_builder options = LIST_BUILDER_UP_TO(2 * LIMIT_REQUEST);
    list_add_all(&options, request.options);
    if (offers_std_headers) list_add(&options, "-I" DEVICE_DIR);
    if (extra_option) list_add(&options, extra_option);
    if (!options.items.error) request.options = list_built(&options);
    task->files.is_out_of_memory |= options.items.error;

    struct served_files *outer = imports_serve(&task->files);
    runner_run(task->runner, &request, NULL, &task->result);
    imports_serve(outer);
    list_builder_free(&options);
}

static bool lacks_std_header(const struct in_process_task *task) {
    char path[PATH_MAX];
    return compilation_lacks_header(&task->result, DEVICE_DIR, path) &&
           S_ISREG(file_source_answer(task->files.source, path, NULL).status.mode);
}

/* As in a worker, a source gets the standard headers only if it fails for want of one. */
static void compile_with_needed_headers(struct in_process_task *task) {
    const struct served_files *files = &task->files;
    bool may_offer = *task->request->std_headers_dir;
    compile_once(task, may_offer, NULL);
    bool tested_first =
        files->first_std_header == STD_JUST_OPENED || files->first_std_header == STD_TESTED_FOR;
    /* NVRTC gives the cause of a failure to open a header only for the last place that it tries. */
    bool may_hide_cause = files->met_unreadable && task->result.outputs.status == NVRTC_BAD_SOURCE;
    if (!may_offer || (!tested_first && !may_hide_cause)) return;
    compile_once(task, false, NULL);
    if (lacks_std_header(task)) compile_once(task, true, NULL);
}

static void compile(struct in_process_task *task) {
    compile_with_needed_headers(task);
    struct std_retry retry =
        std_retry_after(task->request, &task->result, task->files.first_std_header != STD_UNOPENED);
    if (!retry.option) return;
    struct compilation first = task->result;
    task->result = (struct compilation){0};
    compile_once(task, true, retry.option);
    std_retry_choose(retry, &first, &task->result);
}

static struct block *encode_reply(const struct in_process_task *task, const char *cause,
                                  int64_t took_ms) {
    char reason[sizeof(struct error) + 64];
    text_format(reason, sizeof reason, "%s ran in this process: %s", tool_of(task->request)->name,
                cause);
    struct buffer outputs = BUFFER_UP_TO(SIZE_MAX / 2), reply = outputs;
    outputs_encode(&outputs, &task->result.outputs);
    bool lists_files = task->request->flags & REQUEST_LIST_FILES;
    result_encode_head(&reply,
                       &(struct compile_result){.outcome = OUTCOME_BYPASS,
                                                .flags = lists_files ? RESULT_LISTS_FILES : 0,
                                                .compile_ms = (uint32_t)took_ms,
                                                .id = "",
                                                .reason = reason,
                                                .outputs = buffer_slice(&outputs)});
    buffer_append(&reply, outputs.at, outputs.size);
    if (lists_files) buffer_sorted_set(&reply, &task->files.opened);
    struct block *block = reply.error || outputs.error ? NULL : block_copy(buffer_slice(&reply));
    buffer_free(&reply);
    buffer_free(&outputs);
    return block;
}

static struct block *run_task(struct in_process_task *task, const char *cause, struct error *err) {
    int64_t start_ms = clock_monotonic_ms();
    const struct tool *tool = tool_of(task->request);
    if (tool->takes_source) {
        compile(task);
        task->result.outputs.pch_reason = "in_process";
        task->result.outputs.pch_why = "only a daemon keeps precompiled headers";
    } else {
        runner_run(task->runner, task->request, NULL, &task->result);
    }
    bool is_out_of_memory =
        task->files.is_out_of_memory || task->result.outputs.status == tool->out_of_memory_status;
    struct block *reply =
        is_out_of_memory ? NULL : encode_reply(task, cause, clock_monotonic_ms() - start_ms);
    if (!reply) (void)fail_memory(err);
    return reply;
}

/* NVRTC writes a report itself, so it must know the real working directory for that too. */
static bool needs_real_cwd(const struct compile_request *request) {
    return tool_path_traits(request) & (OPTION_EMBEDS_PATHS | OPTION_UNKNOWN | OPTION_REPORT);
}

struct block *in_process_run(const struct compile_request *request, const struct file_source *files,
                             const char *cause, struct error *err) {
    /* A thread cancelled in here would leave the tool's locks held. */
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    /* The tools fold constants with this thread's own arithmetic. */
    uint64_t float_mode = float_mode_reset();
    /* NVRTC holds a lock while it reads a header, and a callback may compile, or wait for a thread
     * that does. */
    bool is_exclusive = files->find;
    struct tool_copy *copy = tool_copy_take(request, is_exclusive, err);
    struct in_process_task task = {
        .request = request,
        .runner = copy ? tool_copy_new_runner(copy, request, err) : NULL,
        .files = {files, request, needs_real_cwd(request), LIST_BUILDER_UP_TO(LIMIT_RESULT)}};
    struct block *reply = task.runner ? run_task(&task, cause, err) : NULL;
    runner_free(task.runner);
    if (copy) tool_copy_return(copy, task.result.spoils_tool || task.files.is_out_of_memory);
    compilation_free(&task.result);
    list_builder_free(&task.files.opened);
    float_mode_restore(float_mode);
    pthread_setcancelstate(cancel_state, NULL);
    return reply;
}
