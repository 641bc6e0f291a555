/* One compile or link of a command: its output file, and what is said about it. */
#pragma once

#include "base/fs.h"
#include "client/cli/cli.h"
#include "client/cli/compile_args.h"

struct cli_task {
    const char *subject; /* what to call it */
    const char *file;    /* as typed; NULL for a registered program or a link */
    const char *arch;
    struct text_list kernels;
    const struct code_format *format; /* NULL for whichever the options give */

    char *output;         /* NULL for none; owned */
    bool needs_extension; /* the output is in a directory, and the code's kind ends its name */

    kiln_result *result;
    struct error err;
    bool has_ended;
    enum exit_status status;
};

bool is_stdout(const char *path);

/* Takes the library's verdict. */
void task_end(struct cli_task *task, kiln_status status, const kiln_error *err);

/* Prints the log, and writes the output or says what went wrong. Sets the status. */
void task_write(struct cli_task *task);
void task_print(const struct cli_task *task);
cJSON *task_json(const struct cli_task *task);
void task_free(struct cli_task *task);

/* print_usage_error, with a task's JSON if that was asked for. */
enum exit_status task_usage_error(const struct command *command, int argc, char **argv,
                                  const struct error *err);
