#include "client/dropin/compile_log.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/settings.h"
#include "base/text.h"

/* Files are opened each time, since a program may close or reuse any descriptor. */
static void append_summary(struct summary_record record) {
    const char *path = env_text(SUMMARY_FILE_VARIABLE);
    if (path)
        file_append(path, O_NOFOLLOW, (struct slice){(const uint8_t *)&record, sizeof record});
}

static void describe_pch(const kiln_result *result, char *text, size_t size) {
    const struct outputs *outputs = &result->outputs;
    if (*outputs->pch_reason)
        text_format(text, size, "; pch: none (%s): %s", outputs->pch_reason, outputs->pch_why);
    else
        text_format(text, size, "; pch: %s", pch_use_name(result->summary.flags));
}

/* `compiled` is NULL unless the daemon compiled for this request. */
static void log_compile(const char *name, const char *outcome, int64_t took_ns, int status,
                        const char *reason, const char *note, const kiln_result *compiled) {
    const char *target = setting_text(SETTING_LOG);
    if (!target || !env_switch_is_on(target)) return;
    char text[4096];
    text_format(text, sizeof text, "kiln[%d]: %.1000s: %s in %d.%d ms%s%s%s%s%s", getpid(), name,
                outcome, (int)(took_ns / 1000000), (int)(took_ns / 100000 % 10),
                status == NVRTC_OK ? "" : ", failed", *reason ? ": " : "", reason, note ? "; " : "",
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

int64_t result_tool_ns(const kiln_result *result) {
    return (int64_t)result->summary.compile_ms * 1000000;
}

void compile_log_served(const struct tool_call *call, const kiln_result *result, const char *note) {
    const struct compile_result *summary = &result->summary;
    int64_t saved_ns = call->tool_ns > call->waited_ns ? call->tool_ns - call->waited_ns : 0;
    bool compiled = summary->outcome == OUTCOME_MISS || summary->outcome == OUTCOME_BYPASS;
    append_summary(compiled ? (struct summary_record){SUMMARY_COMPILE, 0}
                            : (struct summary_record){SUMMARY_HIT, (uint32_t)(saved_ns / 1000000)});
    log_compile(call->name, kiln_outcome_name(kiln_result_outcome(result)), call->waited_ns,
                (int)result->outputs.status, summary->reason, note, compiled ? result : NULL);
}

void compile_log_direct(const struct tool_call *call, int status, const char *why) {
    append_summary((struct summary_record){SUMMARY_DIRECT, 0});
    log_compile(call->name, "direct", call->waited_ns, status, why, NULL, NULL);
}
