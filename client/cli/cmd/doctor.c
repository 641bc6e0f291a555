#include "client/cli/cmd/doctor.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "client/cli/cmd/config.h"
#include "client/cli/service.h"
#include "proto/endpoint.h"

#define LITTLE_ROOM (64 * MIB)

void finding(struct visit *visit, const char *check, enum verdict verdict, const char *fix,
             const char *format, ...) {
    static const char *const names[] = {"ok", "note", "warning", "failure"};
    static const enum style styles[] = {GREEN, CYAN, YELLOW, RED};
    char text[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    visit->failures += verdict == VERDICT_FAILURE;
    cJSON *item = json_new_object();
    json_add_text(item, "check", check);
    json_add_text(item, "verdict", names[verdict]);
    json_add_text(item, "detail", text);
    json_add_text(item, "fix", fix);
    if (report_item(visit->report, item)) {
        printf("%s%-8s%s%-12s%s\n", paint(styles[verdict]), names[verdict], paint(PLAIN), check,
               clean(text));
        if (fix) printf("%20s%s%s%s\n", "", paint(FAINT), fix, paint(PLAIN));
        fflush(stdout);
    }
    cJSON_Delete(item);
}

static void check_settings(struct visit *visit) {
    uint64_t before = visit->report->listed;
    struct buffer mistakes = BUFFER_UP_TO(MIB);
    cli_list_setting_mistakes(&mistakes);
    for (const char *line = buffer_string(&mistakes); *line; line += strcspn(line, "\n") + 1)
        finding(visit, "settings", VERDICT_WARNING, "it has no effect; correct it or remove it",
                "%.*s", (int)strcspn(line, "\n"), line);
    buffer_free(&mistakes);
    for (enum setting each = 0; each < SETTING_COUNT; each++) {
        struct error err;
        const char *drift = config_drift(visit->stats, each);
        if (!setting_number(each, &(uint64_t){0}, &err))
            finding(visit, "settings", VERDICT_FAILURE, "no daemon starts until that is corrected",
                    "%s", err.text);
        else if (drift)
            finding(visit, "settings", VERDICT_WARNING,
                    "run `kiln stop`; in kiln.conf, a setting holds whoever starts the daemon",
                    "the running daemon has another %s: \"%s\"", setting_table[each].name, drift);
    }
    if (setting_is_on(SETTING_DISABLE))
        finding(visit, "settings", VERDICT_WARNING, "unset it", "the cache is turned off, by %s",
                setting_value(SETTING_DISABLE).location);
    if (visit->report->listed == before)
        finding(visit, "settings", VERDICT_OK, NULL, "all are sound");
}

static const char *fix_for_unreachable(const struct error *failure) {
    if (setting_text(SETTING_SERVER)) return "start that daemon, or unset KILN_SERVER";
    if (failure->code == ERROR_PROTOCOL)
        return "after `kiln stop`, the next command starts a daemon of this release";
    return "run `kilnd` in a terminal, to see what stops it";
}

static void check_socket(struct visit *visit, const struct error *failure) {
    const cJSON *stats = visit->stats;
    char dir[PATH_MAX], path[SOCKET_PATH_MAX];
    struct error err;
    endpoint_cache_dir(dir);
    if (!stats)
        finding(visit, "socket", VERDICT_FAILURE, fix_for_unreachable(failure), "%s",
                failure->text);
    else if (!*json_string(stats, "socket") && !setting_text(SETTING_SERVER))
        finding(visit, "socket", VERDICT_WARNING,
                "until there is a socket, each process has a daemon of its own", "%s",
                endpoint_socket_path(dir, path, &err) ? "no shared daemon answers" : err.text);
    else if (!text_equals(json_string(stats, "version"), KILN_RELEASE))
        finding(visit, "socket", VERDICT_WARNING,
                json_flag(stats, "service") ? "they work together; its administrator can upgrade it"
                                            : "run `kiln stop`",
                "the daemon is release %s, and this is " KILN_RELEASE,
                json_string(stats, "version"));
    else
        finding(visit, "socket", VERDICT_OK, NULL, "kilnd %" PRIu64 " answers on %s",
                json_count(stats, "pid"),
                *json_string(stats, "socket") ? json_string(stats, "socket") : "its pipes");
}

static void check_service(struct visit *visit) {
    struct error gap;
    if (!json_flag(visit->stats, "service")) return;
    for (enum setting each = FIRST_DAEMON_SETTING; each < FIRST_CLIENT_SETTING; each++)
        if (setting_is_personal(each))
            finding(visit, "service", VERDICT_WARNING, "set KILN_SERVICE=off to have your own",
                    "your %s has no effect, and the service's is \"%s\"", setting_table[each].name,
                    json_string(json_member(visit->stats, "settings"), setting_table[each].name));
    int count = cJSON_GetArraySize(json_member(visit->stats, "compilers"));
    if (service_has_gap(&gap))
        finding(visit, "service", VERDICT_NOTE,
                "its administrator can list more in `compilers`, in /etc/kiln/kiln.conf", "%s",
                gap.text);
    else
        finding(visit, "service", VERDICT_OK, NULL, "it is in use, and offers %d compiler%s", count,
                text_plural((uint64_t)count));
}

/* A daemon that was named may have its directory on another machine. */
static bool check_local_dir(struct visit *visit, const char *dir) {
    struct stat status;
    struct statvfs room;
    if (setting_text(SETTING_SERVER) || json_flag(visit->stats, "service") ||
        stat(dir, &status) < 0)
        return true;
    if (status.st_mode & (S_IWGRP | S_IWOTH))
        finding(visit, "folder", VERDICT_WARNING, "run `chmod 700` on it",
                "others can write to %s, and so choose the code that you run", dir);
    else if (statvfs(dir, &room) == 0 && room.f_blocks &&
             room.f_bavail * room.f_frsize < LITTLE_ROOM)
        finding(visit, "folder", VERDICT_WARNING,
                "run `kiln gc --max-size`, or move KILN_CACHE_PATH",
                "the file system of %s has %s free", dir,
                text_of_size(room.f_bavail * room.f_frsize).text);
    else
        return true;
    return false;
}

#define SQLITE_REMEDY "upgrade libsqlite3, then run `kiln stop`"

static void check_dir(struct visit *visit) {
    const cJSON *stats = visit->stats;
    const char *state = json_string(stats, "store"), *note = json_string(stats, "store_note");
    const char *dir = json_string(stats, "cache_path");
    if (*json_string(stats, "store_moved"))
        finding(visit, "folder", VERDICT_NOTE, NULL, "the store is in %s, since %s",
                json_string(stats, "store_path"), json_string(stats, "store_moved"));
    if (json_flag(stats, "sqlite_too_old"))
        finding(visit, "folder", VERDICT_FAILURE, "new results stay in memory; " SQLITE_REMEDY,
                "%s", note);
    else if (text_equals(state, "none") || text_equals(state, "read-only"))
        finding(visit, "folder", text_equals(state, "none") ? VERDICT_FAILURE : VERDICT_WARNING,
                "new results stay in memory; set KILN_CACHE_PATH to a directory that you can write",
                "%s", note);
    else if (*json_string(stats, "damaged_store"))
        finding(visit, "folder", VERDICT_WARNING,
                "`kiln verify --repair` saves what is sound in it",
                "a damaged store was set aside as %s", json_string(stats, "damaged_store"));
    else if (*note && text_equals(state, "writable"))
        finding(visit, "folder", VERDICT_WARNING,
                "check the disk's space and KILN_MAX_SIZE; `kiln unpin` and `kiln gc` make room",
                "%s", note);
    else if (check_local_dir(visit, dir))
        finding(visit, "folder", VERDICT_OK, NULL, "%s, with %" PRIu64 " %s in %s", dir,
                json_count(stats, "entries"), entries_word(json_count(stats, "entries")),
                size_field(stats, "bytes").text);

    if (text_equals(state, "busy"))
        finding(visit, "lock", VERDICT_FAILURE, "stop that daemon, or wait until it has left", "%s",
                note);
    else if (text_equals(state, "writable"))
        finding(visit, "lock", VERDICT_OK, NULL, "that daemon holds it");
}

static void check_bundles(struct visit *visit) {
    const char *remedy = json_flag(visit->stats, "sqlite_too_old")
                             ? SQLITE_REMEDY
                             : "copy it again, or take it out of KILN_BUNDLES";
    JSON_EACH (bundle, json_member(visit->stats, "bundles")) {
        uint64_t entries = json_count(bundle, "entries");
        if (*json_string(bundle, "error"))
            finding(visit, "bundle", VERDICT_FAILURE, remedy, "%s is not mounted: %s",
                    json_string(bundle, "path"), json_string(bundle, "error"));
        else
            finding(visit, "bundle", VERDICT_OK, NULL, "%s, with %" PRIu64 " %s",
                    json_string(bundle, "path"), entries, entries_word(entries));
    }
}

static void judge_tier(struct visit *visit, const cJSON *tier) {
    const char *check = "shared tier", *url = json_string(tier, "url");
    const char *error = json_string(tier, "error"), *write_error = json_string(tier, "write_error");
    if (text_equals(json_string(tier, "state"), "unusable"))
        finding(visit, check, VERDICT_FAILURE, "correct that setting", "%s", error);
    else if (*error)
        finding(visit, check, VERDICT_FAILURE, "until it answers, each machine compiles for itself",
                "%s is down: %s", url, error);
    else if (*write_error)
        finding(visit, check, VERDICT_WARNING, "give it the right, or set KILN_REMOTE_READ_ONLY",
                "%s takes no writes: %s", url, write_error);
    else if (*url && json_flag(tier, "signs") && !json_flag(tier, "verifies"))
        finding(visit, check, VERDICT_WARNING, "set KILN_TRUSTED_KEYS here too",
                "%s is trusted as it is, so `kiln export` would sign whatever came from it", url);
    else if (!*url)
        finding(visit, check, VERDICT_OK, NULL, "none is set");
    else
        finding(visit, check, VERDICT_OK, NULL, "%s is %s, %s, and %s", url,
                json_string(tier, "state"),
                json_flag(tier, "read_only") ? "read-only"
                : json_flag(tier, "signs")   ? "gets signed entries"
                                             : "gets unsigned entries",
                json_flag(tier, "verifies") ? "its signatures are checked" : "is trusted as it is");
}

static void check_shared_tier(struct visit *visit) {
    cJSON *question = question_new("check_remote");
    struct answer answer;
    struct error err;
    if (!ask_quietly(question, (struct slice){0}, &answer, &err))
        finding(visit, "shared tier", VERDICT_WARNING, NULL, "%s", err.text);
    else if (*json_string(answer.json, "key_error"))
        finding(visit, "keys", VERDICT_FAILURE,
                "correct that; until then the remote cache is not used", "%s",
                json_string(answer.json, "key_error"));
    else
        judge_tier(visit, answer.json);
    answer_free(&answer);
    cJSON_Delete(question);
}

static bool doctor(const struct arguments *arguments, struct report *report) {
    (void)arguments;
    struct answer stats;
    struct error failure;
    ask_stats(false, &stats, &failure);
    struct visit visit = {report, stats.json, 0};
    report_begin_list(report, "checks");
    check_settings(&visit);
    check_socket(&visit, &failure);
    check_service(&visit);
    if (visit.stats) check_dir(&visit);
    check_bundles(&visit);
    if (visit.stats) check_shared_tier(&visit);
    check_tools(&visit);
    answer_free(&stats);
    return !visit.failures || fail(&report->err, ERROR_INVALID, "%zu check%s failed",
                                   visit.failures, text_plural(visit.failures));
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "check the installation, and say how to fix it",
    .help = "Usage: kiln doctor [--json]\n"
            "\n"
            "Checks the settings, socket, directory, lock, bundles and remote cache, and then the "
            "compiler,\n"
            "its headers and the driver, with real compiles. Warnings do not make it fail.\n",
    .example = "  kiln doctor\n",
    .report = doctor};
