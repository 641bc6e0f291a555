/* One compile or link of a command: its output file, and what is said about it. */
#pragma once

#include "client/cli/compile_args.h"

struct cli_task {
    const char *subject; /* what messages call the task */
    const char *file;    /* as typed; NULL for a registered program or a link */
    const char *arch;
    struct text_list kernels;
    const struct code_format *format; /* NULL for whichever the options give */

    char *output;         /* NULL for none; owned */
    bool needs_extension; /* the output is in a directory, and the code's kind ends its name */
    bool is_in_fatbin;    /* fatbin_write_all writes the output, which other tasks may share */
    bool lacks_output;    /* that fatbin was not written */

    kiln_result *result;
    struct error err;
    bool has_ended;
    enum exit_status status;
};

/* The commands report a daemon that cannot start, since their purpose is to use its cache. */
extern const kiln_settings task_settings;

/* Records the library's status. */
void task_end(struct cli_task *task, kiln_status status, const kiln_error *err);

/* The kind of code that was asked for, or else the first that the result has. */
const struct code_format *task_format(const struct cli_task *task);

/* Replaces the file, or writes to stdout for -. */
bool output_write(const char *path, struct slice bytes, struct error *err);

/* Says what went wrong, and sets the status. */
void task_report_error(struct cli_task *task);

/* Prints the log, and writes the output or says what went wrong. Sets the status. */
void task_write(struct cli_task *task);
void task_print(const struct cli_task *task);
cJSON *task_json(const struct cli_task *task);
void task_free(struct cli_task *task);

/* print_usage_error, after printing a task's JSON if that was asked for. */
enum exit_status task_usage_error(const struct arguments *arguments, const struct error *err);
