#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/query.h"

static const struct flag flag_pin = {"--pin", .help = "pin the entries"};

/* An empty file is sent too, for the daemon to refuse. */
static bool upload(int fd, uint64_t *ret_size, struct report *report) {
    static uint8_t chunk[MIB];
    struct stat status = {0};
    fstat(fd, &status);
    *ret_size = 0;
    for (ssize_t got = 1; got; *ret_size += (uint64_t)got) {
        got = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk));
        if (got < 0) return fail_errno(&report->err, ERROR_IO, "cannot read it");
        if (!query_upload(*ret_size, (struct slice){chunk, (size_t)got}, report)) return false;
        progress_show_bytes(&report->progress, got ? "reading" : "checking and importing",
                            *ret_size, S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0);
    }
    return true;
}

/* The result is the report's answer. */
static cJSON *import_file(const char *path, bool pins, struct report *report) {
    int fd = is_stdin(path) ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    uint64_t size;
    bool sent =
        fd >= 0 ? upload(fd, &size, report) : fail_errno(&report->err, ERROR_IO, "cannot read it");
    fd_close(&fd);
    if (!sent) return NULL;
    cJSON *query = query_new("import");
    json_add_count(query, "position", size);
    json_add_flag(query, "pin", pins);
    return query_send(query, NULL, report);
}

static void print_import(const char *name, const cJSON *counts) {
    printf("%s: imported ", escaped(name));
    print_bundle_contents(counts, "imported");
    if (json_count(counts, "present"))
        printf("; %" PRIu64 " already there", json_count(counts, "present"));
    if (json_count(counts, "evicted")) printf("; evicted %" PRIu64, json_count(counts, "evicted"));
    if (json_count(counts, "programs_kept"))
        printf("; kept your own of %s", counted(json_count(counts, "programs_kept"), "program"));
    putchar('\n');
}

static bool import(const struct arguments *arguments, struct report *report) {
    report_begin_list(report, "bundles");
    for (size_t i = 0; i < arguments->operand_count; i++) {
        const char *path = arguments->operands[i];
        cJSON *counts = import_file(path, has_flag(arguments, &flag_pin), report);
        if (!counts) {
            error_prefix(&report->err, "nothing was imported from %s", input_name(path));
            return false;
        }
        json_add_text(counts, "path", path);
        if (report_item(report, counts)) print_import(input_name(path), counts);
    }
    return true;
}

const struct command import_command = {
    .name = "import",
    .summary = "add a bundle's entries to the cache",
    .synopsis = "kiln import FILE... [OPTIONS]",
    .description =
        "Checks each bundle, and adds all of it or none. The file - is stdin. A bundle's code "
        "will run on your GPU, so import only what you trust.",
    .example = "kiln import kernels.kiln --pin",
    .flags = FLAGS(&flag_pin, &flag_user, &flag_json),
    .report = import,
    .min_operands = 1,
    .max_operands = SIZE_MAX};
