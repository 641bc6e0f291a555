#include "client/cli/cli.h"

static bool stop(const struct arguments *arguments, struct report *report) {
    (void)arguments;
    kiln_error err;
    if (kiln_stop(&err) == KILN_OK) return true;
    return fail(&report->err, (enum error_code)err.code, "cannot stop the daemon: %s", err.text);
}

const struct command stop_command = {
    .name = "stop",
    .summary = "stop the daemon, after the compiles in flight",
    .synopsis = "kiln stop [--json]",
    .description =
        "Has the daemon finish the compiles in flight and leave, and returns when it has gone. "
        "So do the cache directory's daemons for other containers and limits, if their sockets can "
        "be seen. "
        "The cache stays. The next request starts a new daemon, which reads its settings afresh. "
        "This command starts no daemon, and leaves the system service alone.",
    .example = "kiln stop && KILN_MAX_SIZE=20G kiln stats",
    .flags = FLAGS(&flag_json),
    .report = stop};
