#include "client/cli/trace.h"

#include <sys/wait.h>

#include "client/cli/cli.h"
#include "proto/tools/tool.h"

struct trace {
    struct buffer text;
    int64_t start_ns;
    size_t event_count;
};

static cJSON *event_new(const char *phase, const char *name, uint32_t pid, uint32_t thread) {
    cJSON *event = json_new_object();
    json_add_text(event, "ph", phase);
    json_add_text(event, "name", name);
    json_add_count(event, "pid", pid);
    json_add_count(event, "tid", thread);
    return event;
}

/* Takes the event. */
static void append_event(struct trace *trace, cJSON *event) {
    char *line = json_format(event);
    buffer_append_string(&trace->text, trace->event_count++ ? ",\n" : "\n");
    buffer_append_string(&trace->text, line);
    free(line);
    cJSON_Delete(event);
}

static void append_name(struct trace *trace, const char *what, const char *name, uint32_t pid,
                        uint32_t thread) {
    cJSON *event = event_new("M", what, pid, thread);
    json_add_text(json_add_object(event, "args"), "name", name);
    append_event(trace, event);
}

/* Both ends are rounded alike, so that slices still nest. Returns the object for its details. */
static cJSON *make_slice(const struct trace *trace, cJSON *event, const char *category,
                         int64_t start_ns, int64_t end_ns) {
    uint64_t start_us = (uint64_t)(start_ns - trace->start_ns) / 1000;
    json_add_text(event, "cat", category);
    json_add_count(event, "ts", start_us);
    json_add_count(event, "dur", (uint64_t)(end_ns - trace->start_ns) / 1000 - start_us);
    return json_add_object(event, "args");
}

static void add_ms(cJSON *object, const char *name, int64_t ns) {
    int64_t us = ns / 1000;
    must(cJSON_AddNumberToObject(object, name, (double)us / 1000));
}

static const char *outcome_of(const struct run_record *record) {
    if (record->kind == RECORD_SERVED) return outcome_name(record->outcome);
    return record->kind == RECORD_DIRECT ? "direct" : "unused";
}

/* The slices of a thread must not overlap. A link's wait comes in parts, with other calls between
 * them, so it is drawn as one part that ends with the link, and starts no earlier than `free_ns`.
 */
static void append_wait(struct trace *trace, const struct run_record *record, int64_t free_ns) {
    int64_t start_ns = record->end_ns - record->waited_ns;
    if (start_ns < free_ns) start_ns = free_ns < record->end_ns ? free_ns : record->end_ns;
    cJSON *event = event_new("X", record->label, record->pid, record->thread);
    cJSON *details = make_slice(trace, event, tools[record->tool]->verb, start_ns, record->end_ns);
    json_add_text(details, "outcome", outcome_of(record));
    if (*record->reason) json_add_text(details, "reason", record->reason);
    if (*record->note) json_add_text(details, "note", record->note);
    if (*record->id) json_add_text(details, "id", record->id);
    json_add_count(details, "status", record->status);
    add_ms(details, "wait_ms", record->waited_ns);
    add_ms(details, "compile_ms", record->tool_ns);
    append_event(trace, event);
}

static void append_lifetime(struct trace *trace, const struct run_process *process) {
    static const char *const ends[] = {
        [END_NOT_SEEN] = "not seen", [END_EXIT] = "exit", [END_EXEC] = "exec"};
    cJSON *event = event_new("X", process->command, process->pid, process->pid);
    cJSON *details = make_slice(trace, event, "process", process->start_ns, process->end_ns);
    int status = process->reaped ? (int)process->reaped->status : 0;
    json_add_count(details, "parent", process->parent);
    json_add_text(details, "end", WIFSIGNALED(status) ? "signal" : ends[process->end]);
    if (WIFSIGNALED(status))
        json_add_count(details, "signal", (uint64_t)WTERMSIG(status));
    else if (process->reaped)
        json_add_count(details, "status", (uint64_t)WEXITSTATUS(status));
    append_event(trace, event);
}

static void append_process(struct trace *trace, const struct run_process *process) {
    append_lifetime(trace, process);
    const struct run_record *last = NULL;
    for (size_t i = 0; i < process->record_count; i++) {
        const struct run_record *record = &process->records[i];
        if (!record_is_wait(record) || record->end_ns < process->start_ns) continue;
        bool is_first = !last || last->thread != record->thread;
        if (is_first)
            append_name(trace, "thread_name", record->thread_name, record->pid, record->thread);
        append_wait(trace, record, is_first ? process->start_ns : last->end_ns);
        last = record;
    }
}

static void format_trace(struct trace *trace, const struct timeline *timeline) {
    buffer_append_string(&trace->text, "{\"displayTimeUnit\":\"ms\",\"traceEvents\":[");
    for (size_t i = 0; i < timeline->process_count; i++) {
        const struct run_process *process = &timeline->processes[i];
        bool is_last_of_pid = i + 1 == timeline->process_count || process[1].pid != process->pid;
        if (is_last_of_pid)
            append_name(trace, "process_name", process->command, process->pid, process->pid);
        append_process(trace, process);
    }
    buffer_append_string(&trace->text, "\n]}\n");
}

bool trace_file_prepare(const char *path, struct trace_file *ret_file, struct error *err) {
    struct replacement trial;
    *ret_file = (struct trace_file){path, .fd = -1};
    if (!replacement_begin(&trial, path, err)) return false;
    if (*trial.temporary)
        replacement_end(&trial, false, err);
    else
        ret_file->fd = fd_above_stdio(trial.fd);
    return true;
}

bool trace_file_write(const struct trace_file *file, const struct timeline *timeline,
                      struct error *err) {
    struct trace trace = {BUFFER_UP_TO(SIZE_MAX / 2), .start_ns = timeline->start_ns};
    format_trace(&trace, timeline);
    struct slice text = buffer_slice(&trace.text);
    bool ok;
    if (trace.text.error)
        ok = fail_memory(err);
    else if (file->fd < 0)
        ok = file_replace(file->path, text, err);
    else
        ok = fd_write_all(file->fd, text) ||
             fail_errno(err, ERROR_IO, "cannot write %s", file->path);
    buffer_free(&trace.text);
    return ok;
}
