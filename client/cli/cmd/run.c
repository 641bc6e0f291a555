#include <fcntl.h>
#include <unistd.h>

#include "client/cli/cli.h"
#include "client/cli/preload.h"
#include "client/cli/supervise.h"
#include "client/dropin/compile_log.h"
#include "client/lib/conn/connect.h"

static const struct flag flag_summary = {
    "--summary", .help = "end with one line on stderr: hits, compiles and time saved"};
static const struct flag flag_json_summary = {"--json",
                                              .help = "end with that line as a JSON object"};

/* The file to which the drop-in appends a record of each compile. */
static char summary_path[PATH_MAX];
static const char *outer_summary_path; /* that of a `kiln run --summary` around this one */

static bool make_summary_in(const char *dir) {
    if (!dir || *dir != '/' || !text_format(summary_path, PATH_MAX, "%s/kiln-run-XXXXXX", dir))
        return false;
    int fd = mkstemp(summary_path);
    if (fd >= 0) close(fd);
    return fd >= 0;
}

static bool summary_begin(struct error *err) {
    outer_summary_path = env_text(SUMMARY_FILE_VARIABLE);
    if (!make_summary_in(env_text("TMPDIR")) && !make_summary_in(P_tmpdir) &&
        !make_summary_in("/dev/shm"))
        return fail_errno(err, ERROR_IO, "cannot make a temporary file");
    setenv(SUMMARY_FILE_VARIABLE, summary_path, 1);
    return true;
}

static void summary_abandon(void) {
    unlink(summary_path);
}

static void print_totals(struct slice records, bool as_json) {
    size_t counts[SUMMARY_KIND_COUNT] = {0};
    uint64_t saved_ms = 0;
    struct summary_record record;
    for (size_t at = 0; at + sizeof record <= records.size; at += sizeof record) {
        memcpy(&record, records.at + at, sizeof record);
        if (record.kind < SUMMARY_KIND_COUNT) counts[record.kind]++;
        saved_ms += record.saved_ms;
    }
    size_t hits = counts[SUMMARY_HIT], compiles = counts[SUMMARY_COMPILE] + counts[SUMMARY_DIRECT];
    char direct[96] = "";
    if (counts[SUMMARY_DIRECT])
        text_format(direct, sizeof direct, " (%zu without the cache: KILN_LOG=1 tells why)",
                    counts[SUMMARY_DIRECT]);
    if (as_json) {
        cJSON *root = json_new_object();
        json_add_count(root, "hits", hits);
        json_add_count(root, "compiles", compiles);
        json_add_count(root, "direct", counts[SUMMARY_DIRECT]);
        json_add_count(root, "saved_ms", saved_ms);
        json_print(stderr, root);
        return;
    }
    if (hits || compiles)
        log_line("%s, %s%s, %.2f s saved", counted(hits, "hit"), counted(compiles, "compile"),
                 direct, (double)saved_ms / 1000);
    else
        log_line("NVRTC was never reached; if the program does compile with it, static linking "
                 "is the likely cause");
}

static void summary_print(bool as_json) {
    struct buffer records = BUFFER_UP_TO(GIB);
    struct error err;
    if (!file_read(summary_path, &records, &err))
        log_line("no summary: %s", err.text);
    else
        print_totals(buffer_slice(&records), as_json);
    unlink(summary_path);
    if (outer_summary_path) file_append(outer_summary_path, O_NOFOLLOW, buffer_slice(&records));
    buffer_free(&records);
}

/* The command and its children may each be in another directory. */
static void anchor_log_path(void) {
    const char *target = setting_text(SETTING_LOG);
    char path[PATH_MAX];
    if (target && setting_names_file(target) && *target != '/' && path_make_absolute(target, path))
        setenv(setting_table[SETTING_LOG].variable, path, 1);
}

/* Relative paths are made absolute, as for the log. A path from kiln.conf is absolute already. */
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

/* Nothing that goes wrong with Kiln keeps the command from running. */
static _Noreturn void launch(char **command, bool with_summary, bool as_json) {
    struct error err;
    /* The drop-in never prints, so this is the one chance to warn. */
    settings_compare_with_daemon();
    warn_of_fallback();
    warn_of_daemon_settings();
    anchor_log_path();
    anchor_client_settings();
    if (!preload_set_variables(&err)) {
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

static enum exit_status run(const struct arguments *arguments) {
    if (arguments->error.code || arguments->operand_count)
        return print_usage_error(arguments,
                                 "run takes only --summary or --json before its command");
    if (!*arguments->rest) return print_usage_error(arguments, "there is no command to run");
    bool as_json = has_flag(arguments, &flag_json_summary);
    launch(arguments->rest, as_json || has_flag(arguments, &flag_summary), as_json);
}

const struct command run_command = {
    .name = "run",
    .summary = "run an unmodified program, and its children, with the cache",
    .synopsis = "kiln run [--summary | --json] [--] COMMAND [ARGUMENTS]",
    .description =
        "Runs the command, and its children, with their NVRTC calls going through Kiln. The "
        "compiler is the one that each program loads; an NVRTC that is linked statically is out "
        "of reach. KILN_LOG=1 shows each compile, and why it missed.\n"
        "It exits as the command does, with 127 if that is not found, and with 126 if it cannot "
        "be run.",
    .example = "kiln run --summary -- python train.py",
    .flags = FLAGS(&flag_summary, &flag_json_summary),
    .style = STYLE_WRAPPER,
    .run = run};
