#include <stdlib.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/text.h"
#include "client/cli/cli.h"
#include "client/cli/preload.h"
#include "client/cli/summary.h"
#include "client/cli/supervise.h"
#include "client/lib/conn/connect.h"

/* The command and its children may each be in another directory. */
static void anchor_log_path(void) {
    const char *target = setting_text(SETTING_LOG);
    char path[PATH_MAX];
    if (target && setting_names_file(target) && *target != '/' && path_make_absolute(target, path))
        setenv(setting_table[SETTING_LOG].variable, path, 1);
}

/* For the same reason. A path from kiln.conf is absolute already. */
static void anchor_client_settings(void) {
    char dir[PATH_MAX];
    if (!path_make_absolute("", dir) || strchr(dir, ':')) return;
    for (enum setting each = FIRST_CLIENT_SETTING; each < SETTING_COUNT; each++) {
        if (!setting_has_relative_path(each)) continue;
        struct buffer paths = BUFFER_UP_TO(MIB);
        setting_append_anchored(each, dir, &paths);
        const char *text = buffer_string(&paths);
        if (*text) setenv(setting_table[each].variable, text, 1);
        buffer_free(&paths);
    }
}

/* The drop-in never prints, so this is the one chance to warn. */
static void warn_of_daemon(void) {
    settings_compare_with_daemon();
    warn_of_fallback();
    warn_of_daemon_settings();
}

static bool set_variables(struct error *err) {
    struct preload preload;
    bool ok = preload_plan(&preload, err);
    for (size_t i = 0; ok && i < preload.count; i++)
        setenv(preload.variables[i].name, buffer_string(&preload.variables[i].value), 1);
    preload_free(&preload);
    anchor_log_path();
    anchor_client_settings();
    return ok;
}

/* Nothing that goes wrong with Kiln keeps the command from running. */
static _Noreturn void launch(char **command, bool with_summary, bool as_json) {
    struct error err;
    warn_of_daemon();
    if (!set_variables(&err)) {
        log_line("warning: running without the cache: %s", err.text);
    } else if (with_summary && !summary_begin(&err)) {
        log_line("warning: there will be no summary: %s", err.text);
    } else if (with_summary) {
        bool started;
        int status = supervise(command, summary_abandon, &started);
        if (started)
            summary_print(as_json);
        else
            summary_abandon();
        exit_like(status);
    }
    exec_command(command);
}

static enum exit_status run(int argc, char **argv) {
    bool with_summary = false, as_json = false;
    int first = 1;
    while (first < argc && *argv[first] == '-') {
        const char *flag = argv[first++];
        if (text_equals(flag, "--")) break;
        as_json |= text_equals(flag, "--json");
        if (!text_equals(flag, "--summary") && !text_equals(flag, "--json"))
            return print_usage_error(&run_command,
                                     "run takes only --summary or --json before its command");
        with_summary = true;
    }
    if (first == argc) return print_usage_error(&run_command, "there is no command to run");
    launch(argv + first, with_summary, as_json);
}

const struct command run_command = {
    .name = "run",
    .summary = "run an unmodified program, and its children, with the cache",
    .help = "Usage: kiln run [--summary | --json] [--] COMMAND [ARGUMENTS]\n"
            "\n"
            "Runs the command with its NVRTC calls going through Kiln, and exits as it does. The "
            "compiler\n"
            "is the one that the program loads. KILN_LOG=1 shows each compile, and why it missed.\n"
            "\n"
            "  --summary  end with one line on stderr: hits, compiles and time saved\n"
            "  --json     the same line, as a JSON object\n",
    .example = "  kiln run --summary -- python train.py\n",
    .run = run,
    .takes_command = true};
