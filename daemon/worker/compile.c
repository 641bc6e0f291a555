#include "daemon/worker/compile.h"

#include <ctype.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"
#include "cache/deps.h"
#include "cache/key.h"
#include "cache/preamble.h"
#include "daemon/worker/protocol.h"
#include "daemon/worker/vfs/intercept.h"
#include "proto/limits.h"

struct compile_task {
    struct compile_request request;
    struct vfs vfs;
    struct worker_state *state;
    struct compilation result;
    bool real_cwd;
    bool ended_in_preamble; /* its one error came before the precompiled header was written */
    uint32_t pch_flags;
    enum std_headers_use std_headers;
    struct list_builder std_headers_options;
};

/* `pch` and `pch_option` are NULL for a run without a precompiled header. */
static void run_tool(struct compile_task *task, struct pch *pch, const char *pch_option) {
    intercept_set((struct interception){.vfs = &task->vfs,
                                        .pch_fd = pch ? pch->fd : -1,
                                        .pch_files = pch ? &pch->files : NULL,
                                        .real_cwd = task->real_cwd});
    runner_run(task->state->runner, &task->request, pch_option, &task->result);
    intercept_set((struct interception){0});
}

static bool input_is_bad(const struct compile_task *task) {
    return task->result.outputs.status == tool_of(&task->request)->bad_input_status;
}

/* The standard headers are added only when the source fails for want of one of them. So
 * a source that compiles without it cannot tell that it is there, even by __has_include. */
static bool needs_std_headers(struct compile_task *task) {
    static const char missing_header[] = " open source file \"";
    const char *dir = task->request.std_headers_dir;
    const char *name = strstr(task->result.outputs.log, missing_header);
    if (task->std_headers || !*dir || !input_is_bad(task) || !name) return false;
    name += strlen(missing_header);
    char path[PATH_MAX];
    return text_format(path, sizeof path, "%s/%.*s", dir, (int)strcspn(name, "\""), name) &&
           S_ISREG(vfs_open(&task->vfs, path)->status.mode);
}

static void add_std_headers(struct compile_task *task, enum std_headers_use std_headers) {
    char option[PATH_MAX + 2];
    text_format(option, sizeof option, "-I%s", task->request.std_headers_dir);
    task->std_headers_options = LIST_BUILDER_UP_TO(LIMIT_RESULT);
    list_add_all(&task->std_headers_options, task->request.options);
    list_add(&task->std_headers_options, option);
    must_fit(&task->std_headers_options.items);
    task->request.options = list_built(&task->std_headers_options);
    task->std_headers = std_headers;
    vfs_keep_uses(&task->vfs);
}

static bool log_mentions_pch(const char *log) {
    return strstr(log, "PCH") || strstr(log, "precompiled header");
}

/* A compile with a PCH is repeated without it if it fails, or cannot be cached, as when it has read
 * the clock. */
static bool result_is_usable(const struct compile_task *task) {
    const struct outputs *outputs = &task->result.outputs;
    return outputs->status == 0 && !log_mentions_pch(outputs->log) && !task->vfs.bypass.reason &&
           !task->vfs.unfit_for_pch;
}

static bool is_about_body(const struct compile_task *task, const char *line) {
    const char *place = text_after(line, task->request.name);
    return place && *place == '(' &&
           strtoul(place + 1, NULL, 10) > preamble_of(task->request.source).lines;
}

/* Warnings from inside a precompiled header are not repeated when it is used. A warning about a
 * pragma can come after the first one about the body, so every line is looked at. */
static bool preamble_was_quiet(const struct compile_task *task) {
    const char *log = task->result.outputs.log;
    if (*log && !text_after(log, "ptxas ") && !is_about_body(task, log)) return false;
    for (const char *line = log, *end; *line; line = end + (*end == '\n')) {
        end = strchrnul(line, '\n');
        struct slice text = {(const uint8_t *)line, (size_t)(end - line)};
        bool warns = slice_contains(text, "): warning") || slice_contains(text, "): remark");
        if (warns && !is_about_body(task, line)) return false;
    }
    return true;
}

static bool needs_inodes(const struct compile_task *task) {
    struct dep_set set = vfs_dependencies(&task->vfs);
    bool needs = aliases_need_inodes(&set);
    free(set.deps);
    return needs;
}

/* Internal symbols are named after the program, as in _INTERNAL_00000000_4_a_cu_kernel. If the
 * headers needed that name, the precompiled header keeps its maker's. */
static bool has_symbols_of(const struct compile_task *task, const char *maker) {
    const struct outputs *outputs = &task->result.outputs;
    const char *file = basename(maker), *own = task->request.name;
    if (text_equals(file, basename(own))) return false;
    char mark[PATH_MAX];
    if (!text_format(mark, sizeof mark, "_%zu_%s_", strlen(file), file)) return true;
    for (char *letter = mark; *letter; letter++)
        if (!isalnum((uint8_t)*letter)) *letter = '_';
    return slice_contains(outputs->code[CODE_PTX], mark) ||
           slice_contains(outputs->lowered.items, mark) || strstr(outputs->log, mark);
}

static bool use_pch(struct compile_task *task, struct pch_cache *cache, struct pch *pch) {
    run_tool(task, pch, "--use-pch=" PCH_PATH);
    const char *log = task->result.outputs.log;
    /* Macros from the leading directives remember the program that made the header. */
    bool names_maker =
        !text_equals(pch->files.program, task->request.name) && strstr(log, pch->files.program);
    if (has_symbols_of(task, pch->files.program)) {
        pch->embeds_name = true;
        return false;
    }
    if (log_mentions_pch(log) || needs_inodes(task)) {
        pch_discard(cache, pch, true);
        return false;
    }
    if (names_maker || !result_is_usable(task)) return false;
    task->pch_flags = RESULT_PCH_USED;
    return true;
}

static bool has_one_error(const char *log) {
    const char *first = strstr(log, "error: ");
    return first && !strstr(first + 1, "error: ") && !strstr(log, "error #");
}

/* The compile that makes the header also gives this request its result. */
static bool make_pch(struct compile_task *task, struct pch_cache *cache, struct pch *pch) {
    run_tool(task, pch, "--create-pch=" PCH_PATH);
    /* If file aliases need inodes, this result is right. But its entry would get the same id as
     * one that an older Kiln may have stored wrongly: see `is_suspect` in cache/entry.h. */
    bool is_usable = result_is_usable(task) && !needs_inodes(task);
    task->ended_in_preamble = !pch->files.dir && has_one_error(task->result.outputs.log);
    pch->std_headers = task->std_headers;
    if (is_usable && task->result.pch_created && pch->files.dir && preamble_was_quiet(task) &&
        !snapshot_names_program(&pch->files, task->request.name))
        pch_keep(cache, pch);
    else /* An error in the source says nothing about the next try. */
        pch_discard(cache, pch, !input_is_bad(task));
    if (is_usable) task->pch_flags = RESULT_PCH_MADE;
    return is_usable;
}

/* As snapshot_names_program, for the text that is not in files. */
static bool names_itself(const struct compile_request *request) {
    for (struct text_list options = request->options; options.count;)
        if (text_ends_with(list_next(&options), request->name)) return true; /* --pre-include */
    return quotes_file(preamble_of(request->source).text, request->name) ||
           quotes_file(request->headers.items, request->name) ||
           quotes_file(request->options.items, request->name);
}

static bool suits_pch(const struct compile_task *task) {
    /* Debug information names a lambda's type by a count of all the lines before it, which a
     * precompiled header changes. */
    unsigned unfit = OPTION_UNKNOWN | OPTION_REPORT | OPTION_DESCRIBES_TYPES;
    return task->state->runner->has_pch && !(task->vfs.option_traits & unfit) &&
           !names_itself(&task->request) && !request_mentions(&task->request, mentions_clock) &&
           !request_mentions(&task->request, is_unfit_for_pch) &&
           !is_unfit_for_pch(preamble_of(task->request.source).text);
}

static void compile_without_pch(struct compile_task *task) {
    task->pch_flags = 0;
    vfs_rewind(&task->vfs);
    run_tool(task, NULL, NULL);
}

static void compile_after_preamble(struct compile_task *task, const struct digest *preamble,
                                   bool with_pch) {
    struct pch_cache *cache = &task->state->pchs;
    struct pch *pch = with_pch ? pch_find(cache, preamble, task->std_headers, &task->vfs) : NULL;
    if (!pch && with_pch && !task->std_headers) {
        pch = pch_find(cache, preamble, STD_HEADERS_NEEDED, &task->vfs);
        if (pch) add_std_headers(task, STD_HEADERS_NEEDED);
    }
    if (pch) {
        if (!use_pch(task, cache, pch)) compile_without_pch(task);
        return;
    }
    /* Reading ahead must come before any use. */
    if (!task->std_headers) vfs_read_ahead(&task->vfs, &task->state->reads, preamble);
    pch = with_pch ? pch_begin(cache, preamble) : NULL;
    if (!pch || (!make_pch(task, cache, pch) && !needs_std_headers(task)))
        compile_without_pch(task);
    vfs_remember_reads(&task->vfs, &task->state->reads, preamble);
}

static void compile_adding_std_headers(struct compile_task *task, bool pch_allowed) {
    struct digest preamble;
    bool has_preamble = key_of_preamble(&task->request, &preamble);
    for (;;) {
        if (has_preamble)
            compile_after_preamble(task, &preamble, pch_allowed && suits_pch(task));
        else
            compile_without_pch(task);
        if (!needs_std_headers(task)) return;
        add_std_headers(task,
                        task->ended_in_preamble ? STD_HEADERS_NEEDED : STD_HEADERS_NEEDED_LATER);
        vfs_rewind(&task->vfs);
    }
}

static bool shows_placeholder_cwd(const struct outputs *outputs) {
    static const char mark[] = PLACEHOLDER_STEP PLACEHOLDER_STEP PLACEHOLDER_STEP;
    return strstr(outputs->log, mark) || slice_contains(outputs->code[CODE_CUBIN], mark);
}

/* A failure is cached only if it is about the request, and not about the tool or the machine. */
static void forbid_caching_tool_failure(struct compile_task *task) {
    const struct outputs *outputs = &task->result.outputs;
    if (outputs->status == 0) return;
    if (!input_is_bad(task) && outputs->status != tool_of(&task->request)->bad_option_status)
        vfs_forbid_caching(&task->vfs, REASON_COMPILER_FAILURE, outputs->advice);
    /* Running out of memory can also come as an error in the source. */
    if (strcasestr(outputs->log, "out of memory") ||
        strstr(outputs->log, "Memory allocation failure"))
        vfs_forbid_caching(&task->vfs, REASON_COMPILER_FAILURE, NULL);
}

static void compile(struct compile_task *task, bool pch_allowed) {
    task->real_cwd = tool_of(&task->request)->takes_source &&
                     (task->vfs.option_traits & (OPTION_EMBEDS_PATHS | OPTION_UNKNOWN));
    compile_adding_std_headers(task, pch_allowed);

    /* A release may embed the working directory where the option table says that it does not. */
    if (!task->real_cwd && shows_placeholder_cwd(&task->result.outputs)) {
        vfs_forbid_caching(&task->vfs, REASON_UNSTATED_INPUT, NULL);
        task->real_cwd = true;
        compile_without_pch(task);
    }
    forbid_caching_tool_failure(task);
    if (task->result.tile_ir_size) vfs_forbid_caching(&task->vfs, REASON_TILE_IR, NULL);
}

static bool encode_answer(struct compile_task *task, uint32_t compile_ms, struct buffer *done,
                          struct error *err) {
    enum { PREAMBLES, REPORTS, OUTPUTS, DEPS, FILES, PART_COUNT };
    struct buffer parts[PART_COUNT];
    for (int i = 0; i < PART_COUNT; i++) parts[i] = BUFFER_UP_TO(LIMIT_RESULT);
    pch_list_keys(&task->state->pchs, &parts[PREAMBLES]);
    intercept_take_reports(&parts[REPORTS]);
    task->result.outputs.reports = buffer_slice(&parts[REPORTS]);
    outputs_encode(&parts[OUTPUTS], &task->result.outputs);
    bool will_be_stored = !task->vfs.bypass.reason && !(task->request.flags & REQUEST_NO_CACHE);
    vfs_encode(&task->vfs, will_be_stored, &parts[DEPS], &parts[FILES]);
    work_done_encode(done, &(struct work_done){.bypass = task->vfs.bypass.reason,
                                               .bypass_text = task->vfs.bypass.text,
                                               .pch_flags = task->pch_flags,
                                               .compile_ms = compile_ms,
                                               .preambles = buffer_slice(&parts[PREAMBLES]),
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
    bool pch_allowed = reader_u32(&in);
    if (!request_decode(reader_take(&in, in.left), &task.request) ||
        task.request.tool != state->tool)
        return fail(err, ERROR_PROTOCOL, "the worker got a malformed request");

    int64_t start_ms = clock_monotonic_ms();
    task.vfs = (struct vfs){.daemon = daemon,
                            .request = &task.request,
                            .option_traits = tool_path_traits(&task.request)};
    compile(&task, pch_allowed);
    bool ok = encode_answer(&task, (uint32_t)(clock_monotonic_ms() - start_ms), done, err);
    if (task.vfs.failure.code) {
        *err = task.vfs.failure;
        ok = false;
    }
    compilation_free(&task.result);
    list_builder_free(&task.std_headers_options);
    vfs_free(&task.vfs);
    return ok;
}
