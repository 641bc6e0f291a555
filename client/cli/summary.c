#include "client/cli/summary.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/text.h"
#include "client/cli/cli.h"
#include "client/dropin/summary.h"

static char path[PATH_MAX];
static const char *outer_path; /* that of a `kiln run --summary` around this one */

static bool make_file_in(const char *dir) {
    int fd = dir && *dir == '/' && text_format(path, sizeof path, "%s/kiln-run-XXXXXX", dir)
                 ? mkstemp(path)
                 : -1;
    bool made = fd >= 0;
    fd_close(&fd);
    return made;
}

bool summary_begin(struct error *err) {
    outer_path = env_text(SUMMARY_FILE_VARIABLE);
    if (!make_file_in(env_text("TMPDIR")) && !make_file_in(P_tmpdir) && !make_file_in("/dev/shm"))
        return fail_errno(err, ERROR_IO, "cannot make a temporary file");
    setenv(SUMMARY_FILE_VARIABLE, path, 1);
    return true;
}

void summary_abandon(void) {
    unlink(path);
}

static void print_json(const size_t counts[SUMMARY_KIND_COUNT], uint64_t saved_ms) {
    cJSON *root = json_new_object();
    json_add_count(root, "hits", counts[SUMMARY_HIT]);
    json_add_count(root, "compiles", counts[SUMMARY_COMPILE] + counts[SUMMARY_DIRECT]);
    json_add_count(root, "direct", counts[SUMMARY_DIRECT]);
    json_add_count(root, "saved_ms", saved_ms);
    char *text = json_format(root);
    fprintf(stderr, "%s\n", text);
    free(text);
    cJSON_Delete(root);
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
    if (as_json)
        print_json(counts, saved_ms);
    else if (hits || compiles)
        log_line("%zu hit%s, %zu compile%s%s, %.2f s saved", hits, text_plural(hits), compiles,
                 text_plural(compiles), direct, (double)saved_ms / 1000);
    else
        log_line("NVRTC was never reached; if the program does compile with it, static linking "
                 "is the likely cause");
}

void summary_print(bool as_json) {
    struct buffer records = BUFFER_UP_TO(GIB);
    struct error err;
    if (!file_read(path, &records, &err))
        log_line("no summary: %s", err.text);
    else
        print_totals(buffer_slice(&records), as_json);
    unlink(path);
    if (outer_path) file_append(outer_path, O_NOFOLLOW, buffer_slice(&records));
    buffer_free(&records);
}
