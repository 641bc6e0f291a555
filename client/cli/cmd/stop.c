#include "client/cli/report.h"

static bool stop(const struct arguments *arguments, struct report *report) {
    (void)arguments;
    kiln_error err;
    return kiln_stop(&err) == KILN_OK ||
           fail(&report->err, (enum error_code)err.code, "cannot stop the daemon: %s", err.text);
}

const struct command stop_command = {
    .name = "stop",
    .summary = "stop the daemon, after the compiles in flight",
    .help =
        "Usage: kiln stop [--json]\n"
        "\n"
        "Has the daemon finish the compiles in flight and leave, and returns when it has gone.\n"
        "The cache stays. The next request starts a new daemon, which reads its settings afresh.\n",
    .example = "  kiln stop && KILN_MAX_SIZE=20G kiln stats\n",
    .report = stop};
