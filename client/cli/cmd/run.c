#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/command.h"
#include "client/cli/cli.h"
#include "client/cli/client_caches.h"
#include "client/cli/preload.h"
#include "client/cli/summary.h"
#include "client/cli/supervise.h"
#include "client/cli/trace.h"
#include "client/lib/conn/connect.h"
#include "client/lib/conn/exit_wait.h"
#include "proto/endpoint.h"

static const struct flag flag_summary = {
    "--summary", .help = "end with totals on stderr: hits, compiles, links and time saved\n"
                         "If there were misses, bars show the five costliest."};
static const struct flag flag_json_summary = {"--json",
                                              .help = "end with that summary as a JSON object"};
static const struct flag flag_trace = {
    "--trace", "FILE",
    .help = "write a timeline of processes, compiles and links\n"
            "It is in Chrome's trace format, which https://ui.perfetto.dev opens."};

/* What is wanted when the command has ended. */
struct run_reports {
    bool has_summary, as_json;
    struct trace_file trace; /* its path is NULL for none */
};

/* The file to which the drop-in appends this run's records. */
static char records_path[PATH_MAX];

/* The nth directory to try for a temporary file; NULL after the last. With a read-only root, only
 * the cache directory may be writable. */
static const char *temporary_dir(size_t n) {
    static char cache_dir[PATH_MAX];
    endpoint_cache_dir(cache_dir);
    const char *own = env_text("TMPDIR");
    const char *const dirs[] = {own, P_tmpdir, "/dev/shm", cache_dir};
    if (!own || *own != '/' || strchr(own, '\n')) n++;
    if (n == COUNT_OF(dirs) - 1 && !dir_make(cache_dir, &(struct error){0})) return NULL;
    return n < COUNT_OF(dirs) ? dirs[n] : NULL;
}

static bool make_records_in(const char *dir) {
    if (!text_format(records_path, PATH_MAX, "%s/kiln-run-XXXXXX", dir)) return false;
    int fd = mkstemp(records_path);
    if (fd >= 0) close(fd);
    return fd >= 0;
}

static bool records_begin(struct error *err) {
    size_t n = 0;
    while (temporary_dir(n) && !make_records_in(temporary_dir(n))) n++;
    if (!temporary_dir(n)) return fail_errno(err, ERROR_IO, "cannot make a temporary file");
    const char *outer = env_text(RUN_RECORDS_VARIABLE);
    struct buffer paths = BUFFER_UP_TO(GIB);
    if (outer) text_append(&paths, "%s\n", outer);
    buffer_append_string(&paths, records_path);
    setenv(RUN_RECORDS_VARIABLE, buffer_string(&paths), 1);
    buffer_free(&paths);
    return true;
}

static void records_remove(void) {
    unlink(records_path);
}

/* Only the parent knows how a command ended, and a static program records nothing itself. */
static void record_end(char **command, int64_t start_ns, const struct ended_command *ended) {
    struct buffer words = BUFFER_UP_TO(GIB);
    for (; *command; command++) buffer_append(&words, *command, strlen(*command) + 1);
    struct short_command name = command_shorten(buffer_slice(&words));
    buffer_free(&words);
    int64_t now_ns = clock_monotonic_ns();
    run_record_append(&(struct run_record){
        RECORD_REAPED, .pid = (uint32_t)ended->pid, .parent = (uint32_t)getpid(),
        .process_start_ns = now_ns, .command = name.text, .start_ns = start_ns, .end_ns = now_ns,
        .status = (uint32_t)ended->wait_status});
}

static void write_reports(const struct run_reports *reports, bool has_started) {
    struct buffer records = BUFFER_UP_TO(GIB);
    struct error err;
    bool was_read = file_read(records_path, &records, &err);
    records_remove();
    if (was_read) {
        struct timeline timeline = timeline_read(buffer_slice(&records));
        if (reports->trace.path && !trace_file_write(&reports->trace, &timeline, &err))
            log_line("no trace: %s", err.text);
        if (reports->has_summary && has_started) summary_print(&timeline, reports->as_json);
        timeline_free(&timeline);
    } else {
        log_line("no %s: %s", reports->trace.path ? "trace" : "summary", err.text);
    }
    buffer_free(&records);
}

static bool has_remote_cache(void) {
    const char *url = setting_text(SETTING_REMOTE);
    return url && env_switch_is_on(url);
}

/* The command is about to replace this process, and so gets its pid. */
static void have_command_wait_for_uploads(void) {
    char pid[16];
    text_format(pid, sizeof pid, "%d", getpid());
    if (has_remote_cache()) setenv(RUN_COMMAND_VARIABLE, pid, 1);
}

static _Noreturn void run_and_report(char **command, const struct run_reports *reports) {
    int64_t start_ns = clock_monotonic_ns();
    struct ended_command ended = supervise(command, reports->trace.fd, records_remove);
    record_end(command, start_ns, &ended);
    write_reports(reports, ended.has_started);
    if (has_remote_cache()) exit_wait_run();
    exit_like(ended.wait_status);
}

/* A run inside another shares that one's warning. With stderr closed, its number may come to mean
 * one of the command's own files. */
static void allow_one_warning(void) {
    if (fcntl(STDERR_FILENO, F_GETFD) < 0) {
        unsetenv(RUN_WARNED_VARIABLE);
        return;
    }
    size_t n = 0;
    while (access(temporary_dir(n), W_OK | X_OK) < 0 && temporary_dir(n + 1)) n++;
    char path[PATH_MAX];
    if (text_format(path, sizeof path, "%s/" RUN_WARNED_PREFIX "%d-%" PRIx64, temporary_dir(n),
                    getpid(), (uint64_t)clock_wall_ns()))
        setenv(RUN_WARNED_VARIABLE, path, 0);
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
static _Noreturn void launch(char **command, const struct run_reports *reports) {
    const char *report = reports->trace.path ? "trace" : reports->has_summary ? "summary" : NULL;
    struct error err;
    /* The drop-in does not print these, so this is the one chance to warn. */
    settings_compare_with_daemon();
    warn_of_fallback();
    warn_of_daemon_settings();
    anchor_log_path();
    anchor_client_settings();
    allow_one_warning();
    struct list_builder variables = LIST_BUILDER_UP_TO(MIB);
    bool is_preloaded = preload_set_variables(&variables, &err);
    list_builder_free(&variables);
    if (!is_preloaded) {
        log_line("warning: running without the cache%s: %s",
                 reports->trace.path ? " and without a trace" : "", err.text);
    } else if (report && !records_begin(&err)) {
        log_line("warning: there will be no %s: %s", report, err.text);
    } else if (report) {
        run_and_report(command, reports);
    }
    have_command_wait_for_uploads();
    exec_command(command);
}

static enum exit_status run(const struct arguments *arguments) {
    if (arguments->error.code) return print_usage_error(arguments, arguments->error.text);
    if (!*arguments->rest) return print_usage_error(arguments, "there is no command to run");
    bool as_json = has_flag(arguments, &flag_json_summary);
    struct run_reports reports = {as_json || has_flag(arguments, &flag_summary), as_json,
                                  .trace.fd = -1};
    const char *trace_path = flag_text(arguments, &flag_trace);
    struct error err;
    if (trace_path && !trace_file_prepare(is_stdout(trace_path) ? "/dev/stdout" : trace_path,
                                          &reports.trace, &err)) {
        log_line("%s; give --trace another file", err.text);
        return EXIT_OTHER;
    }
    if (has_flag(arguments, &flag_keep_client_caches)) client_caches_keep();
    launch(arguments->rest, &reports);
}

const struct command run_command = {
    .name = "run",
    .summary = "run an unmodified program, and its children, with the cache",
    .synopsis = "kiln run [--summary | --json] [OPTIONS] [--] COMMAND [ARGUMENTS]",
    .description =
        "Runs the command, and its children, with their NVRTC and nvJitLink calls going through "
        "Kiln, and with CuPy's own disk cache off unless a CUPY_CACHE_ variable is set. The "
        "compiler is the one that each program loads; an NVRTC that is linked statically is out "
        "of reach. KILN_LOG=1 shows each compile and link, and why it missed. If nothing can be "
        "cached, as "
        "when no daemon starts, it says so once on stderr.\n"
        "It exits as the command does, with 127 if that is not found, and with 126 if it cannot "
        "be run. If the trace's file cannot be made, it exits with 3 and runs nothing.",
    .example = "kiln run --summary -- python train.py",
    .flags = FLAGS(&flag_summary, &flag_json_summary, &flag_trace, &flag_keep_client_caches),
    .style = STYLE_WRAPPER,
    .run = run};
