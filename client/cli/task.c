#include "client/cli/task.h"

#include "client/lib/result.h"

const kiln_settings task_settings = {.size = sizeof task_settings, .flags = KILN_NEVER_IN_PROCESS};

void task_end(struct cli_task *task, kiln_status status, const kiln_error *err) {
    if (status) error_set(&task->err, (enum error_code)status, "%s", err->text);
    task->has_ended = true;
}

const struct code_format *task_format(const struct cli_task *task) {
    for (size_t i = 0; !task->format && i < COUNT_OF(code_formats); i++)
        if (kiln_result_code(task->result, code_formats[i].code, NULL)) return &code_formats[i];
    return task->format ? task->format : &code_formats[0];
}

static struct slice code_of(const struct cli_task *task) {
    struct slice code;
    kiln_code kind = task_format(task)->code;
    code.at = kiln_result_code(task->result, kind, &code.size);
    if (kind == KILN_PTX && code.size) code.size--; /* a text file has no NUL */
    return code;
}

bool output_write(const char *path, struct slice bytes, struct error *err) {
    if (!is_stdout(path)) return file_replace(path, bytes, err);
    fwrite(bytes.at, 1, bytes.size, stdout);
    return true;
}

static bool write_code(struct cli_task *task) {
    struct slice code = code_of(task);
    if (!code.at && (task->format || task->output))
        return fail(&task->err, ERROR_OPTION,
                    "these options give no %s: a cubin needs an sm_ architecture, and -dlto, "
                    "--optix-ir, --tile-only and --simt-only give only their own code",
                    task_format(task)->name);
    char *stem = task->output;
    if (task->needs_extension) {
        const char *extension = task->is_in_fatbin ? "fatbin" : task_format(task)->name;
        if (asprintf(&task->output, "%s.%s", stem, extension) < 0) abort_for_lack_of("memory");
        free(stem);
    }
    if (!task->output || task->is_in_fatbin) return true;
    return output_write(task->output, code, &task->err);
}

void task_report_error(struct cli_task *task) {
    enum error_code code = task->err.code;
    if (code != ERROR_COMPILE || !*kiln_result_log(task->result)) log_line("%s", task->err.text);
    task->status = code == ERROR_OPTION ? EXIT_USAGE : EXIT_OTHER;
    if (code == ERROR_COMPILE || code == ERROR_LINK) task->status = EXIT_SOURCE;
}

void task_write(struct cli_task *task) {
    const char *log = kiln_result_log(task->result);
    log_printable(stderr, log);
    if (*log && !text_ends_with(log, "\n")) fputc('\n', stderr);
    if (task->err.code || !write_code(task)) task_report_error(task);
}

void task_print(const struct cli_task *task) {
    if (task->status || is_stdout(task->output)) return;
    const char *reason = kiln_result_reason(task->result);
    log_printable(stdout, task->subject);
    printf(": %s of %s for ", text_of_size(code_of(task).size).text, task_format(task)->name);
    log_printable(stdout, task->arch);
    printf(", %s%s", kiln_outcome_name(kiln_result_outcome(task->result)), *reason ? ": " : "");
    log_printable(stdout, reason);
    putchar('\n');
    struct text_list kernels = task->kernels;
    for (size_t i = 0; kernels.count && kiln_result_lowered(task->result, i); i++) {
        printf("  ");
        log_printable(stdout, list_next(&kernels));
        printf(" = ");
        log_printable(stdout, kiln_result_lowered(task->result, i));
        putchar('\n');
    }
    fflush(stdout);
}

cJSON *task_json(const struct cli_task *task) {
    const kiln_result *result = task->result;
    bool ok = task->status == EXIT_DONE;
    cJSON *root = json_new_object();
    json_add_flag(root, "ok", ok);
    json_add_text(root, "cache", result ? kiln_outcome_name(kiln_result_outcome(result)) : NULL);
    json_add_text(root, "id", kiln_result_id(result));
    json_add_text(root, "log", kiln_result_log(result));
    cJSON *lowered = json_add_object(root, "lowered");
    struct text_list kernels = task->kernels;
    for (size_t i = 0; kernels.count && kiln_result_lowered(result, i); i++)
        json_add_text(lowered, list_next(&kernels), kiln_result_lowered(result, i));
    json_add_text(root, "reason", kiln_result_reason(result));
    json_add_text(root, "name", task->subject);
    json_add_text(root, "arch", task->arch);
    json_add_text(root, "output", ok && !task->lacks_output ? task->output : NULL);
    json_add_text(root, "pch", pch_use_name(result ? result->summary.flags : 0));
    json_add_pch_reason(root, result ? &result->outputs : NULL);
    json_add_error(root, &task->err);
    return root;
}

enum exit_status task_usage_error(const struct arguments *arguments, const struct error *err) {
    if (arguments_mention(arguments, "--json"))
        json_print(stdout, task_json(&(struct cli_task){.err = *err, .status = EXIT_USAGE}));
    return print_usage_error(arguments, err->text);
}

void task_free(struct cli_task *task) {
    kiln_result_free(task->result);
    free(task->output);
}
