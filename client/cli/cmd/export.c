#include <signal.h>
#include <unistd.h>

#include "client/cli/query.h"
#include "proto/endpoint.h"

#define ENTRIES_PER_PAGE 200

static const struct flag flag_output = {
    "--output", "FILE", .help = "the bundle to write, or - for stdout", .short_name = "-o"};
static const struct flag flag_no_source = {"--no-source",
                                           .help = "leave out sources, headers and programs"};

static struct replacement output;

static void abandon_output(int number) {
    if (*output.temporary) unlink(output.temporary);
    signal(number, SIG_DFL);
    raise(number);
}

/* Whether the path is a store's database, write-ahead log or lock. */
static bool is_store(const char *path) {
    char real[PATH_MAX], lock[PATH_MAX];
    if (!realpath(path, real)) return false;
    const char *name = basename(real);
    return (text_after(name, STORE_FILE_NAME) || text_equals(name, STORE_LOCK_NAME)) &&
           path_beside(real, STORE_LOCK_NAME, lock) && access(lock, F_OK) == 0;
}

static bool open_output(const char *path, struct error *err) {
    if (is_store(path))
        return fail(err, ERROR_INVALID, "%s belongs to a cache's store; name another file", path);
    static const int ending[] = {SIGINT, SIGTERM, SIGHUP, SIGXFSZ};
    for (size_t i = 0; i < COUNT_OF(ending); i++)
        if (signal(ending[i], abandon_output) == SIG_IGN) signal(ending[i], SIG_IGN);
    if (!is_stdout(path)) return replacement_begin(&output, path, err);
    output = (struct replacement){.fd = dup(STDOUT_FILENO), .path = "stdout"};
    if (output.fd >= 0) return true;
    return fail_errno(err, ERROR_IO, "cannot write stdout");
}

static bool gather(const struct arguments *arguments, struct report *report) {
    bool is_whole = !picks_entries(arguments);
    uint64_t damaged = 0, untrusted = 0;
    struct entry_walk walk = walk_begin("export", arguments, report);
    walk.activity = "gathering";
    json_add_count(walk.query, "limit", ENTRIES_PER_PAGE);
    json_add_flag(walk.query, "no_source", has_flag(arguments, &flag_no_source));
    json_add_flag(walk.query, "programs", is_whole && !has_flag(arguments, &flag_no_source));
    while (walk_next(&walk, report)) {
        JSON_EACH (entry, WALK_ENTRIES(&walk)) {
            const char *skipped = json_string(entry, "skipped");
            if (text_equals(skipped, "untrusted"))
                untrusted++;
            else if (*skipped)
                damaged++;
        }
    }
    untrusted += json_count(walk.page.json, "programs_untrusted");
    uint64_t entries = json_count(walk.page.json, "exported");
    uint64_t programs = json_count(walk.page.json, "programs");
    json_add_count(report->root, "entries", entries);
    json_add_count(report->root, "programs", programs);
    json_add_flag(report->root, "signed", json_flag(walk.page.json, "signed"));
    json_add_count(report->root, "untrusted", untrusted);
    if (!walk_end(&walk)) return false;
    if (untrusted) {
        progress_hide(&report->progress);
        log_line("warning: left out %" PRIu64 " of the entries and programs, which no key in "
                 "KILN_TRUSTED_KEYS has signed",
                 untrusted);
    }
    if (damaged)
        return fail(&report->err, ERROR_STORE,
                    "%" PRIu64 " of the entries %s damaged; run `kiln verify --repair`", damaged,
                    damaged == 1 ? "is" : "are");
    if (entries || programs) return true;
    return fail(&report->err, ERROR_NOT_FOUND, "there is nothing to export");
}

static bool download(struct report *report) {
    uint64_t position = 0, size = 1;
    bool ok = true;
    while (ok && position < size) {
        cJSON *query = query_new("download");
        json_add_count(query, "position", position);
        cJSON *answer = query_send(query, NULL, report);
        ok = answer != NULL;
        if (ok && !fd_write_all(output.fd, report->answer.bytes))
            ok = fail_errno(&report->err, ERROR_IO, "cannot write %s", output.path);
        position += report->answer.bytes.size;
        size = json_count(answer, "size");
        progress_show_bytes(&report->progress, "writing", position, size);
    }
    json_add_count(report->root, "bytes", position);
    return ok;
}

static bool export(const struct arguments *arguments, struct report *report) {
    const char *path = flag_text(arguments, &flag_output);
    if (!path) return usage_error(report, "name the bundle with -o FILE");
    if (is_stdout(path) && (report->as_json || isatty(STDOUT_FILENO)))
        return usage_error(report, "stdout is %s; name a file",
                           report->as_json ? "for --json" : "a terminal");
    if (!open_output(path, &report->err)) return false;
    bool is_complete = gather(arguments, report) && download(report);
    if (!replacement_end(&output, is_complete, &report->err)) return false;
    json_add_text(report->root, "output", path);
    if (is_stdout(path) || !report_begin_text(report)) return true;
    printf("%s: ", escaped(path));
    print_bundle_contents(report->root, "entries");
    printf(", in %s%s%s\n", size_field(report->root, "bytes").text,
           has_flag(arguments, &flag_no_source) ? ", without source" : "",
           json_flag(report->root, "signed") ? ", signed" : "");
    return true;
}

const struct command export_command = {
    .name = "export",
    .summary = "write entries to a bundle, which is one file",
    .synopsis = "kiln export -o FILE [ID or PATTERN]... [OPTIONS]",
    .description =
        "Writes the entries that `kiln ls` lists for the same arguments. With no id, pattern or "
        "filter, it writes them all, and the registered programs. `kiln import` reads a bundle, "
        "and KILN_BUNDLES mounts one.",
    .example = "kiln export -o kernels.kiln --arch sm_90 --no-source",
    .flags = FLAGS(&flag_output, &flag_no_source, FILTERS, &flag_user, &flag_json),
    .report = export,
    .max_operands = SIZE_MAX};
