#include "daemon/worker/compile.h"

#include <sys/stat.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"
#include "daemon/worker/pch_choice.h"
#include "daemon/worker/protocol.h"
#include "proto/limits.h"
#include "proto/placeholder_cwd.h"
#include "runner/std_retry.h"

static void compile_without_pch(struct compile_task *task) {
    task->pch_flags = 0;
    vfs_rewind(&task->vfs);
    task_run(task, &task->request, NULL);
}

static void compile_once(struct compile_task *task, bool pch_allowed) {
    task->graph = (struct include_graph){.vfs = &task->vfs};
    task->pch_has_failed = false;
    vfs_rewind(&task->vfs);
    if (!pch_allowed)
        no_pch(&task->pch_reason, task->request.flags & REQUEST_PCH ? NO_PCH_RETRY : NO_PCH_OFF,
               NULL);
    if (!pch_allowed || !compile_with_pch(task)) {
        task_read_ahead(task);
        compile_without_pch(task);
        task_remember_reads(task);
    }
    /* A mistake in the request says nothing about the next one. */
    if (task->pch_has_failed && task->result.outputs.status == NVRTC_OK)
        history_note_failure(task->record, &task->pch_reason, &task->prelude);
    include_graph_free(&task->graph);
}

/* `extra_option` may be NULL. */
static void compile_offering_std_headers(struct compile_task *task, bool pch_allowed,
                                         const char *extra_option) {
    struct text_list own_options = task->request.options;
    struct list_builder options = LIST_BUILDER_UP_TO(LIMIT_RESULT);
    char option[PATH_MAX + 2];
    text_format(option, sizeof option, "-I%s", task->request.std_headers_dir);
    list_add_all(&options, own_options);
    list_add(&options, option);
    if (extra_option) list_add(&options, extra_option);
    must_fit(&options.items);
    task->request.options = list_built(&options);
    task->offers_std_headers = true;
    compile_once(task, pch_allowed);
    task->offers_std_headers = false;
    task->request.options = own_options;
    list_builder_free(&options);
}

static bool lacks_std_header(struct compile_task *task) {
    const char *dir = task->request.std_headers_dir;
    char path[PATH_MAX];
    return *dir && compilation_lacks_header(&task->result, dir, path) &&
           S_ISREG(vfs_open(&task->vfs, path)->answer.status.mode);
}

/* A source gets the standard headers only if it fails for want of one. So a source that compiles
 * without them cannot tell that they are there, even by __has_include. One compile with them
 * settles that, unless the first thing that it does with one is to test for it. */
static void compile_with_needed_headers(struct compile_task *task, bool pch_allowed) {
    bool may_offer =
        *task->request.std_headers_dir && !(task->vfs.option_traits & OPTION_LACKS_VALUE);
    if (may_offer && !task->record->probes_std_headers) {
        compile_offering_std_headers(task, pch_allowed, NULL);
        task->record->probes_std_headers = task->vfs.std_use == STD_PROBED;
        /* NVRTC gives the cause of a failure to open a header only for the last place that it
         * tries. */
        bool may_hide_cause = task->vfs.met_unreadable && task_input_is_bad(task);
        if (!task->record->probes_std_headers && !may_hide_cause) return;
    }
    compile_once(task, pch_allowed);
    if (!lacks_std_header(task)) return;
    vfs_keep_uses(&task->vfs);
    compile_offering_std_headers(task, pch_allowed, NULL);
}

static void retry_for_std_name(struct compile_task *task, struct std_retry retry) {
    struct compilation first = task->result;
    task->result = (struct compilation){0};
    vfs_keep_uses(&task->vfs);
    compile_offering_std_headers(task, false, retry.option);
    no_pch(&task->pch_reason, NO_PCH_MISSING_INCLUDE, NULL);
    std_retry_choose(retry, &first, &task->result);
}

static void compile_source(struct compile_task *task, bool pch_allowed) {
    compile_with_needed_headers(task, pch_allowed);
    struct std_retry retry = std_retry_after(&task->request, &task->result, task->vfs.std_use);
    if (retry.option) retry_for_std_name(task, retry);
}

static bool shows_placeholder_cwd(const struct outputs *outputs) {
    return strstr(outputs->log, PLACEHOLDER_CWD_MARK) ||
           slice_contains(outputs->code[CODE_CUBIN], PLACEHOLDER_CWD_MARK);
}

/* Whether a line of the log is the tool's own, and ends with these words. Lines that quote the
 * source are indented. */
static bool tool_says(const char *log, const char *words) {
    size_t length = strlen(words);
    for (struct slice line; (line = text_next_item(&log, "\n")).size;) {
        if (line.size < length || *line.at == ' ' || slice_contains(line, "#error directive"))
            continue;
        if (slice_is(slice_from(line, line.size - length), words)) return true;
    }
    return false;
}

/* NVRTC gives most of these the status of a source that does not compile. */
static bool ran_out_of_memory(const struct compile_task *task) {
    const struct outputs *outputs = &task->result.outputs;
    if (outputs->status == NVRTC_OK) return false;
    if (task->request.tool == TOOL_NVRTC && outputs->status == NVRTC_OUT_OF_MEMORY) return true;
    return tool_says(outputs->log, " error: out of memory") ||
           tool_says(outputs->log, "LLVM ERROR: out of memory") ||
           tool_says(outputs->log, ": Memory allocation failure");
}

/* A failure is cached only if it is about the request, and not about the tool or the machine. */
static void forbid_caching_tool_failure(struct compile_task *task) {
    const struct outputs *outputs = &task->result.outputs;
    if (outputs->status == 0) return;
    if (!task_input_is_bad(task) && outputs->status != tool_of(&task->request)->bad_option_status)
        vfs_forbid_caching(&task->vfs, REASON_COMPILER_FAILURE, outputs->advice);
    /* A lack of memory may also come in words that ran_out_of_memory does not know. */
    if (strcasestr(outputs->log, "out of memory") ||
        strstr(outputs->log, "Memory allocation failure"))
        vfs_forbid_caching(&task->vfs, REASON_COMPILER_FAILURE, NULL);
}

static void compile_with_right_cwd(struct compile_task *task, bool pch_allowed) {
    task->prelude = prelude_of(&task->request, true);
    task->keys = pch_keys_of(&task->request, &task->prelude);
    task->record = history_find(&task->state->history, &task->keys.includes);
    history_note_request(task->record);
    task->real_cwd = task->vfs.option_traits & (OPTION_EMBEDS_PATHS | OPTION_UNKNOWN);
    compile_source(task, pch_allowed);

    /* A release may embed the working directory where the option table says that it does not. */
    if (!task->real_cwd && shows_placeholder_cwd(&task->result.outputs)) {
        vfs_forbid_caching(&task->vfs, REASON_UNSTATED_INPUT, NULL);
        task->real_cwd = true;
        compile_source(task, false);
        no_pch(&task->pch_reason, NO_PCH_UNPROVEN, NULL);
    }
    prelude_free(&task->prelude);
    if (task->pch_flags & (RESULT_PCH_USED | RESULT_PCH_MADE)) return;
    task->result.outputs.pch_reason = no_pch_name(task->pch_reason.code);
    task->result.outputs.pch_why = task->pch_reason.text;
}

static void compile(struct compile_task *task, bool pch_allowed) {
    if (tool_of(&task->request)->takes_source)
        compile_with_right_cwd(task, pch_allowed);
    else
        compile_without_pch(task);
    forbid_caching_tool_failure(task);
    /* A run that went on from this one would not know what files this one depended on. */
    struct runner *runner = task->state->loaded.runner;
    if (runner->forget && (task->vfs.nodes || task->vfs.bypass.reason)) runner->forget(runner);
}

static bool encode_answer(struct compile_task *task, struct buffer *done, struct error *err) {
    enum { PCH_KEYS, REPORTS, OUTPUTS, DEPS, FILES, PART_COUNT };
    struct buffer parts[PART_COUNT];
    for (int i = 0; i < PART_COUNT; i++) parts[i] = BUFFER_UP_TO(LIMIT_RESULT);
    pch_cache_list_keys(&task->state->pchs, &parts[PCH_KEYS]);
    intercept_take_reports(&parts[REPORTS]);
    task->result.outputs.reports = buffer_slice(&parts[REPORTS]);
    outputs_encode(&parts[OUTPUTS], &task->result.outputs);
    bool will_be_stored = !task->vfs.bypass.reason && !(task->request.flags & REQUEST_NO_CACHE);
    vfs_encode(&task->vfs, will_be_stored, &parts[DEPS], &parts[FILES]);
    work_done_encode(done, &(struct work_done){.bypass = task->vfs.bypass.reason,
                                               .bypass_text = task->vfs.bypass.text,
                                               .pch_flags = task->pch_flags,
                                               .compile_ms = task->compile_ms,
                                               .is_last = task->result.spoils_tool,
                                               .pch_keys = buffer_slice(&parts[PCH_KEYS]),
                                               .outputs = buffer_slice(&parts[OUTPUTS]),
                                               .deps = buffer_slice(&parts[DEPS]),
                                               .files = buffer_slice(&parts[FILES])});
    for (int i = 0; i < PART_COUNT; i++) {
        if (parts[i].error) done->error = parts[i].error;
        buffer_free(&parts[i]);
    }
    if (done->error == BUFFER_OVER_LIMIT)
        return fail(err, ERROR_LIMIT, "the result is over the limit of %s; split the program",
                    text_of_size(LIMIT_RESULT).text);
    if (!done->error) return true;
    return fail_memory(err);
}

bool compile_handle(const struct stream *daemon, struct worker_state *state, struct slice work,
                    struct buffer *done, struct error *err) {
    struct compile_task task = {.state = state};
    struct reader in = reader_of(work);
    uint32_t flags = reader_u32(&in);
    task.is_first_lto = flags & WORK_IS_FIRST_LTO;
    if (!request_decode(reader_take(&in, in.left), &task.request) ||
        task.request.tool != state->tool)
        return fail(err, ERROR_PROTOCOL, "the worker got a malformed request");

    task.vfs = (struct vfs){.daemon = daemon,
                            .request = &task.request,
                            .option_traits = tool_path_traits(&task.request)};
    /* nvJitLink embeds the times of the files that an input's line information names, whatever the
     * link's own options. */
    if (!tool_of(&task.request)->takes_source) task.vfs.option_traits |= OPTION_EMBEDS_TIMES;
    compile(&task, flags & WORK_ALLOWS_PCH);
    bool ok = ran_out_of_memory(&task)
                  ? fail(err, ERROR_MEMORY, "%s ran out of memory", tool_of(&task.request)->name)
                  : encode_answer(&task, done, err);
    if (task.vfs.failure.code) {
        *err = task.vfs.failure;
        ok = false;
    }
    compilation_free(&task.result);
    vfs_free(&task.vfs);
    return ok;
}
