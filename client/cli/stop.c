#include "base/log.h"
#include "client/cli/cli.h"

static enum exit_status run(int argc, char **argv) {
    (void)argv;
    if (argc > 1) return cli_misuse(&stop_command, "stop takes no arguments");
    kiln_error err;
    if (kiln_stop(&err) == KILN_OK) return EXIT_DONE;
    log_line("cannot stop the daemon: %s", err.text);
    return EXIT_OTHER;
}

const struct command stop_command = {
    .name = "stop",
    .summary = "stop the daemon, after the compiles in flight",
    .help =
        "Usage: kiln stop\n"
        "\n"
        "Has the daemon finish the compiles in flight and leave, and returns when it has gone.\n"
        "The cache stays. The next request starts a new daemon, which reads its settings afresh.\n",
    .run = run};
