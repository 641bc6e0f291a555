#include "client/cli/depfile.h"

#include <string.h>

#include "base/text.h"

static bool append_path(struct buffer *rules, const char *path, struct error *err) {
    /* Make and Ninja agree on no way to write these, and with them a build stops or goes stale. */
    if (strpbrk(path, "\n;|"))
        return fail(err, ERROR_INVALID, "a depfile cannot name %s; rename it", path);
    for (const char *at = path; *at; at++) {
        const char *next = at + strspn(at, "\\");
        if (strchr(" \t#:", *next) && *next) buffer_append_string(rules, "\\");
        if (*at == '$') buffer_append_string(rules, "$");
        buffer_append(rules, at, 1);
    }
    return true;
}

/* Each header is also a target with no recipe, so that Make goes on when one is deleted. */
static bool append_rules(struct buffer *rules, struct buffer *headers, const char *target,
                         const struct cli_task *task, struct error *err) {
    bool ok = append_path(rules, target ? target : task->output, err);
    buffer_append_string(rules, ":");
    if (task->file && !text_equals(task->file, "-")) {
        buffer_append_string(rules, " ");
        ok = ok && append_path(rules, task->file, err);
    }
    const char *header;
    for (size_t i = 0; ok && (header = kiln_result_file(task->result, i)); i++) {
        buffer_append_string(rules, " \\\n  ");
        ok = append_path(rules, header, err) && append_path(headers, header, err);
        buffer_append_string(headers, ":\n");
    }
    buffer_append_string(rules, "\n");
    return ok;
}

bool depfile_write(const char *path, const char *target, const struct cli_task *tasks, size_t count,
                   struct error *err) {
    struct buffer rules = BUFFER_UP_TO(4 * GIB), headers = BUFFER_UP_TO(4 * GIB);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = append_rules(&rules, &headers, target, &tasks[i], err);
    buffer_append(&rules, headers.at, headers.size);
    ok = ok && (rules.error || headers.error ? fail_memory(err)
                                             : file_replace(is_stdout(path) ? "/dev/stdout" : path,
                                                            buffer_slice(&rules), err));
    buffer_free(&rules);
    buffer_free(&headers);
    return ok;
}
