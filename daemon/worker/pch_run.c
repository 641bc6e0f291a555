#include "daemon/worker/pch_run.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/fs.h"
#include "base/text.h"
#include "daemon/worker/pch/diagnostics.h"
#include "daemon/worker/pch/plan.h"
#include "daemon/worker/pch/rewrite.h"
#include "proto/tools/options.h"

static void run(struct compile_task *task, const struct pch *pch, size_t count,
                struct pch_access *file) {
    struct rewritten rewritten;
    rewrite_request(&rewritten, &task->request, &task->prelude, count, pch);
    task_run(task, &rewritten.request, file);
    rewritten_free(&rewritten);
}

static bool refuse(struct compile_task *task, enum no_pch code, const char *subject) {
    return no_pch(&task->pch_reason, code, subject);
}

static bool needs_inodes(const struct compile_task *task) {
    struct dep_set set = vfs_dependencies(&task->vfs);
    bool needs = aliases_need_inodes(&set);
    free(set.deps);
    return needs;
}

static bool shows_rewriting(const struct outputs *outputs) {
    const char *log = outputs->log;
    return strstr(log, OWN_PREFIX) || strstr(log, VIRTUAL_TEMP_DIR) || strstr(log, "PCH heap") ||
           strstr(log, "precompiled header") || slice_contains(outputs->code[CODE_PTX], OWN_PREFIX);
}

/* Debug information names a lambda's type "... at line N", by a count of all the lines before it,
 * which the rewriting changes. PTX spells the name in decimal bytes, over several lines. */
static bool names_type_by_line(struct slice ptx) {
    static const char wanted[] = " at line ";
    size_t matched = 0;
    for (const char *at = (const char *)ptx.at; at && *at && wanted[matched];) {
        char *end;
        bool starts_number = isdigit((uint8_t)at[1]) && (*at == ',' || *at == ' ');
        long byte = starts_number ? strtol(at + 1, &end, 10) : 0;
        if (starts_number) matched = byte == wanted[matched] ? matched + 1 : byte == wanted[0];
        at = starts_number ? end : at + 1;
    }
    return !wanted[matched];
}

static bool passes_common_checks(struct compile_task *task) {
    const struct outputs *outputs = &task->result.outputs;
    if (task->vfs.unfit_path) return refuse(task, NO_PCH_UNFIT_TEXT, task->vfs.unfit_path);
    /* After making a PCH this result is right. But its entry would get the same id as one that an
     * older Kiln may have stored wrongly: see `is_suspect` in cache/entry.h. */
    if (needs_inodes(task)) return refuse(task, NO_PCH_LINKED_HEADER, NULL);
    struct tool_option debug;
    if (options_find(task->request.options, OPTION_DESCRIBES_TYPES, &debug) &&
        (outputs->code[CODE_LTOIR].size || outputs->code[CODE_OPTIXIR].size ||
         names_type_by_line(outputs->code[CODE_PTX])))
        return refuse(task, NO_PCH_UNFIT_OPTION, debug.text);
    bool is_about_source = outputs->status == NVRTC_OK || task_input_is_bad(task);
    if (!is_about_source || shows_rewriting(outputs)) return refuse(task, NO_PCH_UNPROVEN, NULL);
    return true;
}

/* A diagnostic about a deferred item belongs before those of the later headers. */
static bool may_be_out_of_order(const struct compile_task *task, size_t count) {
    return diagnostics_refer_to(slice_of_text(task->result.outputs.log), task->request.name,
                                &task->prelude, count, true);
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

static bool refers_to_kept_items(struct slice log, const struct pch *pch) {
    return diagnostics_refer_to(log, pch->files.program, &pch->kept, pch->kept.count, false);
}

bool pch_run_using(struct compile_task *task, struct pch *pch, size_t count, int fd) {
    struct pch_access file = {.fd = fd};
    run(task, pch, count, &file);
    if (file.read_prelude) {
        pch_cache_call(&task->state->pchs, PCH_REMOVE, pch->name);
        return refuse(task, NO_PCH_UNPROVEN, NULL);
    }
    if (!passes_common_checks(task)) return false;
    if (task->vfs.bypass.reason == REASON_CLOCK) return refuse(task, NO_PCH_CLOCK, "a header");
    if (pch->log.size && may_be_out_of_order(task, count))
        return refuse(task, NO_PCH_UNPROVEN, NULL);
    if (has_symbols_of(task, pch->files.program)) {
        task->pch_has_failed = true;
        return refuse(task, NO_PCH_OTHER_PROGRAM, NULL);
    }
    if (!plan_is_in_place(pch, &task->prelude, task->request.name) &&
        refers_to_kept_items(slice_of_text(task->result.outputs.log), pch))
        return refuse(task, NO_PCH_OTHER_PROGRAM, NULL);
    diagnostics_join(&task->result.log, pch->log);
    compilation_point_to_log(&task->result);
    return true;
}

static bool defers_only_quiet_macros(const struct prelude *prelude, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (prelude->items[i].is_deferred && !(prelude->items[i].traits & ITEM_IS_QUIET))
            return false;
    return true;
}

/* Without a PCH file, the log does not show where the prelude's part ends. */
static bool is_right_without_file(const struct compile_task *task, const struct pch *pch,
                                  size_t count, bool reached_end) {
    const char *log = task->result.outputs.log;
    if (!reached_end && !strstr(log, "Compilation terminated")) return false;
    if (!reached_end && !defers_only_quiet_macros(&task->prelude, count)) return false;
    return !pch->trap_count || !(log_may_show_trap(log) || may_be_out_of_order(task, count));
}

static void on_written(struct pch_access *file) {
    pch_begin_checksum(CONTAINER_OF(file->files, struct pch, files), file->fd, file->size);
}

bool pch_run_making(struct compile_task *task, struct pch *pch, size_t count,
                    struct pch_access *file, bool *ret_is_whole) {
    file->files = &pch->files;
    file->on_written = on_written;
    file->end_stage = rewrite_end_stage(pch);
    task->vfs.stage = STAGE_OF_OPTIONS;
    run(task, pch, count, file);
    task->vfs.stage = 0;
    if (!file->reached_end) snapshot_take(&pch->files, &task->vfs);
    bool was_written = diagnostics_split(&task->result.log, &pch->log.size) && file->reached_end;
    compilation_point_to_log(&task->result);
    pch->log.at = task->result.log.at;

    const struct trap *seen = plan_find_seen_trap(pch, task->request.headers);
    if (seen) {
        char name[128];
        text_format(name, sizeof name, "%.*s", (int)seen->name.size, seen->name.at);
        return refuse(task, NO_PCH_NAME_IS_READ, name);
    }
    if (!passes_common_checks(task)) return false;
    bool is_right = was_written ? !(pch->log.size && may_be_out_of_order(task, count))
                                : is_right_without_file(task, pch, count, file->reached_end);
    if (!is_right) return refuse(task, NO_PCH_UNPROVEN, NULL);
    pch->needs_program |= file->uses_macro || refers_to_kept_items(pch->log, pch);
    *ret_is_whole = was_written && task->result.pch_created && !file->is_incomplete;
    return true;
}
