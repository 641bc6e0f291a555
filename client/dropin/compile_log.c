#include "client/dropin/compile_log.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/settings.h"
#include "base/text.h"
#include "client/dropin/process_log.h"

static void describe_pch(const kiln_result *result, char *text, size_t size) {
    const struct outputs *outputs = &result->outputs;
    if (*outputs->pch_reason)
        text_format(text, size, "; pch: none (%s): %s", outputs->pch_reason, outputs->pch_why);
    else
        text_format(text, size, "; pch: %s", pch_use_name(result->summary.flags));
}

/* `compiled` is NULL unless the daemon compiled for this request. */
static void write_line(const struct run_record *record, const kiln_result *compiled) {
    const char *target = setting_text(SETTING_LOG), *reason = record->reason, *note = record->note;
    if (!target || !env_switch_is_on(target)) return;
    char text[4096];
    text_format(text, sizeof text, "kiln[%d]: %s: %s in %d.%d ms%s%s%s%s%s", getpid(),
                record->label,
                record->kind == RECORD_DIRECT ? "direct" : outcome_name(record->outcome),
                (int)(record->waited_ns / 1000000), (int)(record->waited_ns / 100000 % 10),
                record->status ? ", failed" : "", *reason ? ": " : "", reason, note ? "; " : "",
                note ? note : "");
    if (compiled) describe_pch(compiled, text + strlen(text), sizeof text - strlen(text));
    for (char *newline = text; (newline = strchr(newline, '\n'));) *newline = ' ';
    struct buffer line = BUFFER_UP_TO(8 * sizeof text);
    text_append_escaped(&line, slice_of_text(text), false);
    buffer_append_string(&line, "\n");
    if (setting_names_file(target))
        file_append(target, O_CREAT, buffer_slice(&line));
    else
        fd_write_all(STDERR_FILENO, buffer_slice(&line));
    buffer_free(&line);
}

/* Only the daemon makes labels. Without one, the call goes by its name. */
static void log_call(const struct tool_call *call, struct run_record record,
                     const kiln_result *compiled) {
    char whole[2 * SHORT_LABEL_SIZE], name[SHORT_LABEL_SIZE];
    if (!run_records_are_wanted() && !setting_text(SETTING_LOG)) return;
    if (!record.label || !*record.label) {
        text_format(whole, sizeof whole, "%s%s", call->tool == TOOL_NVRTC ? "" : "link of ",
                    call->name ? basename(call->name) : "");
        text_shorten(name, sizeof name, whole);
        record.label = name;
    }
    record.tool = call->tool;
    record.start_ns = call->start_ns;
    record.waited_ns = call->waited_ns;
    record.tool_ns = call->tool_ns;
    process_log_append(record);
    if (record.kind != RECORD_LOST_TIME) write_line(&record, compiled);
}

int64_t result_tool_ns(const kiln_result *result) {
    return (int64_t)result->summary.compile_ms * 1000000;
}

void compile_log_served(const struct tool_call *call, const kiln_result *result, const char *note) {
    const struct compile_result *summary = &result->summary;
    bool tool_ran = summary->outcome == OUTCOME_MISS || summary->outcome == OUTCOME_BYPASS;
    const char *reason = summary->flags & RESULT_COMPILED_AHEAD ? COMPILED_AHEAD : summary->reason;
    log_call(call,
             (struct run_record){RECORD_SERVED, .outcome = summary->outcome,
                                 .status = result->outputs.status, .label = summary->label,
                                 .id = summary->id, .reason = reason, .note = note},
             tool_ran && call->tool == TOOL_NVRTC ? result : NULL);
}

void compile_log_direct(const struct tool_call *call, int status, const char *why) {
    log_call(call, (struct run_record){RECORD_DIRECT, .status = (uint32_t)status, .reason = why},
             NULL);
}

void compile_log_lost_time(const char *name, int64_t start_ns, const char *why) {
    struct tool_call call = {TOOL_NVRTC, name, start_ns, clock_monotonic_ns() - start_ns, 0};
    log_call(&call, (struct run_record){RECORD_LOST_TIME, .reason = why}, NULL);
}
