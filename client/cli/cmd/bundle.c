/* export and import. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/log.h"
#include "client/cli/input.h"
#include "client/cli/query.h"
#include "client/cli/task.h"
#include "proto/endpoint.h"

#define ENTRIES_PER_PAGE 200
#define CHUNK_SIZE MIB

static struct replacement output;

static void abandon_output(int number) {
    if (*output.temporary) unlink(output.temporary);
    signal(number, SIG_DFL);
    raise(number);
}

/* The database, its log or its lock. */
static bool is_store(const char *path) {
    char real[PATH_MAX], lock[PATH_MAX];
    if (!realpath(path, real)) return false;
    const char *name = real + path_dir_length(real);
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
    return output.fd >= 0 || fail_errno(err, ERROR_IO, "cannot write stdout");
}

static bool gather(const struct arguments *arguments, struct report *report) {
    bool is_whole = !arguments->words.count && !(arguments->given & TAKES_FILTERS);
    uint64_t damaged = 0, untrusted = 0;
    struct entry_walk walk;
    walk_begin(&walk, "export", arguments, report);
    walk.activity = "gathering";
    json_add_count(walk.query, "limit", ENTRIES_PER_PAGE);
    json_add_flag(walk.query, "no_source", HAS(arguments, NO_SOURCE));
    json_add_flag(walk.query, "programs", is_whole && !HAS(arguments, NO_SOURCE));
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
    return entries || programs || fail(&report->err, ERROR_NOT_FOUND, "there is nothing to export");
}

static bool download(struct report *report) {
    uint64_t position = 0, size = 1;
    bool ok = true;
    while (ok && position < size) {
        cJSON *query = query_new("download");
        struct query_answer answer;
        json_add_count(query, "position", position);
        ok = query_send(query, (struct slice){0}, &answer, report) &&
             (fd_write_all(output.fd, answer.bytes) ||
              fail_errno(&report->err, ERROR_IO, "cannot write %s", output.path));
        position += answer.bytes.size;
        size = json_count(answer.json, "size");
        progress_show_bytes(&report->progress, "writing", position, size);
        answer_free(&answer);
        cJSON_Delete(query);
    }
    json_add_count(report->root, "bytes", position);
    return ok;
}

static void print_contents(const cJSON *counts, const char *entries_field) {
    uint64_t entries = json_count(counts, entries_field), programs = json_count(counts, "programs");
    printf("%" PRIu64 " %s", entries, entries_word(entries));
    if (programs) printf(" and %" PRIu64 " registered program%s", programs, text_plural(programs));
}

static bool export(const struct arguments *arguments, struct report *report) {
    const char *path = arguments->texts[FLAG_BUNDLE_OUTPUT];
    if (!path) return usage_error(report, "name the bundle with -o FILE");
    if (is_stdout(path) && (report->as_json || isatty(STDOUT_FILENO)))
        return usage_error(report, "stdout is %s; name a file",
                           report->as_json ? "for --json" : "a terminal");
    if (!open_output(path, &report->err) ||
        !replacement_end(&output, gather(arguments, report) && download(report), &report->err))
        return false;
    json_add_text(report->root, "output", path);
    if (is_stdout(path) || !report_begin_text(report)) return true;
    printf("%s: ", escaped(path));
    print_contents(report->root, "entries");
    printf(", in %s%s%s\n", size_field(report->root, "bytes").text,
           HAS(arguments, NO_SOURCE) ? ", without source" : "",
           json_flag(report->root, "signed") ? ", signed" : "");
    return true;
}

/* An empty file is sent too, for the daemon to refuse. */
static bool upload(int fd, uint64_t *ret_size, struct report *report) {
    static uint8_t chunk[CHUNK_SIZE];
    struct stat status = {0};
    fstat(fd, &status);
    *ret_size = 0;
    for (ssize_t got = 1; got; *ret_size += (uint64_t)got) {
        got = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk));
        if (got < 0) return fail_errno(&report->err, ERROR_IO, "cannot read it");
        cJSON *query = query_new("upload");
        struct query_answer answer;
        json_add_count(query, "position", *ret_size);
        bool ok = query_send(query, (struct slice){chunk, (size_t)got}, &answer, report);
        answer_free(&answer);
        cJSON_Delete(query);
        if (!ok) return false;
        progress_show_bytes(&report->progress, got ? "reading" : "checking and importing",
                            *ret_size, S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0);
    }
    return true;
}

static cJSON *import_file(const char *path, bool pins, struct report *report) {
    int fd =
        text_equals(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    uint64_t size;
    bool sent =
        fd >= 0 ? upload(fd, &size, report) : fail_errno(&report->err, ERROR_IO, "cannot read it");
    fd_close(&fd);
    if (!sent) return NULL;
    cJSON *query = query_new("import");
    json_add_count(query, "position", size);
    json_add_flag(query, "pin", pins);
    return query_json(query, report);
}

static void print_import(const char *name, const cJSON *counts) {
    printf("%s: imported ", escaped(name));
    print_contents(counts, "imported");
    if (json_count(counts, "present"))
        printf("; %" PRIu64 " already there", json_count(counts, "present"));
    if (json_count(counts, "evicted")) printf("; evicted %" PRIu64, json_count(counts, "evicted"));
    if (json_count(counts, "programs_kept"))
        printf("; kept your own of %" PRIu64 " program%s", json_count(counts, "programs_kept"),
               text_plural(json_count(counts, "programs_kept")));
    putchar('\n');
}

static bool import(const struct arguments *arguments, struct report *report) {
    report_begin_list(report, "bundles");
    for (struct text_list paths = list_built(&arguments->words); paths.count;) {
        const char *path = list_next(&paths);
        cJSON *counts = import_file(path, HAS(arguments, PIN), report);
        if (!counts) {
            error_prefix(&report->err, "nothing was imported from %s", input_name(path));
            return false;
        }
        json_add_text(counts, "path", path);
        if (report_item(report, counts)) print_import(input_name(path), counts);
        cJSON_Delete(counts);
    }
    return true;
}

const struct command export_command = {
    .name = "export",
    .summary = "write entries to a bundle, which is one file",
    .help = "Usage: kiln export -o FILE [ID or PATTERN]... [OPTIONS]\n"
            "\n"
            "Writes the entries that `kiln ls` lists for the same arguments. With no pattern or "
            "filter,\n"
            "it adds the registered programs. `kiln import` reads a bundle, and KILN_BUNDLES "
            "mounts one.\n",
    .example = "  kiln export -o kernels.kiln --arch sm_90 --no-source\n",
    .report = export,
    .flags = TAKES(BUNDLE_OUTPUT) | TAKES(NO_SOURCE) | TAKES_FILTERS | TAKES(USER),
    .max_operands = SIZE_MAX};

const struct command import_command = {.name = "import",
                                       .summary = "add a bundle's entries to the cache",
                                       .help = "Usage: kiln import FILE... [OPTIONS]\n"
                                               "\n"
                                               "Checks each bundle, and adds all of it or none. "
                                               "The file - is stdin. Its code will run on\n"
                                               "your GPU, so import only what you trust.\n",
                                       .example = "  kiln import kernels.kiln --pin\n",
                                       .report = import,
                                       .flags = TAKES(PIN) | TAKES(USER),
                                       .min_operands = 1,
                                       .max_operands = SIZE_MAX};
