#include <stdarg.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "client/cli/arch.h"
#include "client/cli/service.h"
#include "client/lib/compile.h"
#include "client/lib/link.h"
#include "client/lib/result.h"
#include "client/lib/toolkit/install.h"
#include "proto/endpoint.h"

#define LOW_FREE_SPACE (64 * MIB)

enum severity { SEVERITY_OK, SEVERITY_NOTE, SEVERITY_WARNING, SEVERITY_FAILURE };

struct doctor {
    struct report *report;
    const cJSON *stats; /* NULL if no daemon answers */
    size_t failures;
};

/* `fix` may be NULL. */
PRINTF_LIKE(5)
static void add_finding(struct doctor *doctor, const char *check, enum severity severity,
                        const char *fix, const char *format, ...) {
    static const char *const names[] = {"ok", "note", "warning", "failure"};
    static const enum style styles[] = {GREEN, CYAN, YELLOW, RED};
    char text[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (severity == SEVERITY_FAILURE) doctor->failures++;
    cJSON *item = json_new_object();
    json_add_text(item, "check", check);
    json_add_text(item, "verdict", names[severity]);
    json_add_text(item, "detail", text);
    json_add_text(item, "fix", fix);
    if (report_item(doctor->report, item)) {
        printf("%s%-8s%s%-12s%s\n", ansi(styles[severity]), names[severity], ansi(PLAIN), check,
               escaped(text));
        if (fix) printf("%20s%s%s%s\n", "", ansi(FAINT), fix, ansi(PLAIN));
        fflush(stdout);
    }
    cJSON_Delete(item);
}

static void check_settings(struct doctor *doctor) {
    uint64_t before = doctor->report->listed;
    struct buffer warnings = BUFFER_UP_TO(MIB);
    list_setting_warnings(&warnings);
    for (const char *line = buffer_string(&warnings); *line; line += strcspn(line, "\n") + 1)
        add_finding(doctor, "settings", SEVERITY_WARNING,
                    "it has no effect; correct it or remove it", "%.*s", (int)strcspn(line, "\n"),
                    line);
    buffer_free(&warnings);
    for (enum setting each = 0; each < SETTING_COUNT; each++) {
        struct error err;
        const char *daemon_value = daemon_setting_if_different(doctor->stats, each);
        if (!setting_number(each, &(uint64_t){0}, &err))
            add_finding(doctor, "settings", SEVERITY_FAILURE,
                        "no daemon starts until that is corrected", "%s", err.text);
        else if (daemon_value)
            add_finding(doctor, "settings", SEVERITY_WARNING,
                        "run `kiln stop`; in kiln.conf, a setting holds whoever starts the daemon",
                        "the running daemon has another %s: \"%s\"", setting_table[each].name,
                        daemon_value);
    }
    if (setting_is_on(SETTING_DISABLE))
        add_finding(doctor, "settings", SEVERITY_WARNING, "unset it",
                    "the cache is turned off, by %s", setting_value(SETTING_DISABLE).location);
    if (doctor->report->listed == before)
        add_finding(doctor, "settings", SEVERITY_OK, NULL, "all are sound");
}

static const char *fix_for_unreachable(const struct error *failure) {
    if (setting_text(SETTING_SERVER)) return "start that daemon, or unset KILN_SERVER";
    if (failure->code == ERROR_PROTOCOL)
        return "after `kiln stop`, the next command starts a daemon of this release";
    return "run `kilnd` in a terminal, to see what stops it";
}

static void check_socket(struct doctor *doctor, const struct error *failure) {
    const cJSON *stats = doctor->stats;
    char dir[PATH_MAX], path[SOCKET_PATH_MAX];
    struct error err;
    endpoint_cache_dir(dir);
    if (!stats)
        add_finding(doctor, "socket", SEVERITY_FAILURE, fix_for_unreachable(failure), "%s",
                    failure->text);
    else if (!*json_string(stats, "socket") && !setting_text(SETTING_SERVER))
        add_finding(doctor, "socket", SEVERITY_WARNING,
                    "until there is a socket, each process has a daemon of its own", "%s",
                    endpoint_socket_path(dir, path, &err) ? "no shared daemon answers" : err.text);
    else if (!text_equals(json_string(stats, "version"), KILN_RELEASE))
        add_finding(
            doctor, "socket", SEVERITY_WARNING,
            json_flag(stats, "service") ? "they work together; its administrator can upgrade it"
                                        : "run `kiln stop`",
            "the daemon is release %s, and this is " KILN_RELEASE, json_string(stats, "version"));
    else
        add_finding(doctor, "socket", SEVERITY_OK, NULL, "kilnd %" PRIu64 " answers on %s",
                    json_count(stats, "pid"),
                    *json_string(stats, "socket") ? json_string(stats, "socket") : "its pipes");
}

static void check_service(struct doctor *doctor) {
    struct error reason;
    if (!json_flag(doctor->stats, "service")) return;
    for (enum setting each = FIRST_DAEMON_SETTING; each < FIRST_CLIENT_SETTING; each++)
        if (setting_is_personal(each))
            add_finding(
                doctor, "service", SEVERITY_WARNING, "set KILN_SERVICE=off to have your own",
                "your %s has no effect, and the service's is \"%s\"", setting_table[each].name,
                json_string(json_member(doctor->stats, "settings"), setting_table[each].name));
    int count = cJSON_GetArraySize(json_member(doctor->stats, "compilers"));
    if (service_is_partial(&reason))
        add_finding(doctor, "service", SEVERITY_NOTE,
                    "its administrator can list more in `compilers`, in /etc/kiln/kiln.conf", "%s",
                    reason.text);
    else
        add_finding(doctor, "service", SEVERITY_OK, NULL, "it is in use, and offers %d compiler%s",
                    count, text_plural((uint64_t)count));
}

/* Returns false if it adds a finding. The daemon of KILN_SERVER may have its directory on another
 * machine. */
static bool check_local_dir(struct doctor *doctor, const char *dir) {
    struct stat status;
    struct statvfs fs;
    if (setting_text(SETTING_SERVER) || json_flag(doctor->stats, "service") ||
        stat(dir, &status) < 0)
        return true;
    if (status.st_mode & (S_IWGRP | S_IWOTH))
        add_finding(doctor, "folder", SEVERITY_WARNING, "run `chmod 700` on it",
                    "others can write to %s, and so choose the code that you run", dir);
    else if (statvfs(dir, &fs) == 0 && fs.f_blocks && fs.f_bavail * fs.f_frsize < LOW_FREE_SPACE)
        add_finding(
            doctor, "folder", SEVERITY_WARNING, "run `kiln gc --max-size`, or move KILN_CACHE_PATH",
            "the file system of %s has %s free", dir, text_of_size(fs.f_bavail * fs.f_frsize).text);
    else
        return true;
    return false;
}

#define SQLITE_REMEDY "upgrade libsqlite3, then run `kiln stop`"

static void check_dir(struct doctor *doctor) {
    const cJSON *stats = doctor->stats;
    const char *state = json_string(stats, "store"), *note = json_string(stats, "store_note");
    const char *dir = json_string(stats, "cache_path");
    if (*json_string(stats, "store_moved"))
        add_finding(doctor, "folder", SEVERITY_NOTE, NULL, "the store is in %s, since %s",
                    json_string(stats, "store_path"), json_string(stats, "store_moved"));
    if (json_flag(stats, "sqlite_too_old"))
        add_finding(doctor, "folder", SEVERITY_FAILURE,
                    "new results stay in memory; " SQLITE_REMEDY, "%s", note);
    else if (text_equals(state, "none") || text_equals(state, "read-only"))
        add_finding(
            doctor, "folder", text_equals(state, "none") ? SEVERITY_FAILURE : SEVERITY_WARNING,
            "new results stay in memory; set KILN_CACHE_PATH to a directory that you can write",
            "%s", note);
    else if (*json_string(stats, "damaged_store"))
        add_finding(doctor, "folder", SEVERITY_WARNING,
                    "`kiln verify --repair` saves what is sound in it",
                    "a damaged store was set aside as %s", json_string(stats, "damaged_store"));
    else if (*note && text_equals(state, "writable"))
        add_finding(
            doctor, "folder", SEVERITY_WARNING,
            "check the disk's space and KILN_MAX_SIZE; `kiln unpin` and `kiln gc` make room", "%s",
            note);
    else if (check_local_dir(doctor, dir))
        add_finding(doctor, "folder", SEVERITY_OK, NULL, "%s, with %" PRIu64 " %s in %s", dir,
                    json_count(stats, "entries"), entries_word(json_count(stats, "entries")),
                    size_field(stats, "bytes").text);

    if (text_equals(state, "busy"))
        add_finding(doctor, "lock", SEVERITY_FAILURE, "stop that daemon, or wait until it has left",
                    "%s", note);
    else if (text_equals(state, "writable"))
        add_finding(doctor, "lock", SEVERITY_OK, NULL, "that daemon holds it");
}

static void check_bundles(struct doctor *doctor) {
    const char *fix = json_flag(doctor->stats, "sqlite_too_old")
                          ? SQLITE_REMEDY
                          : "copy it again, or take it out of KILN_BUNDLES";
    JSON_EACH (bundle, json_member(doctor->stats, "bundles")) {
        uint64_t entries = json_count(bundle, "entries");
        if (*json_string(bundle, "error"))
            add_finding(doctor, "bundle", SEVERITY_FAILURE, fix, "%s is not mounted: %s",
                        json_string(bundle, "path"), json_string(bundle, "error"));
        else
            add_finding(doctor, "bundle", SEVERITY_OK, NULL, "%s, with %" PRIu64 " %s",
                        json_string(bundle, "path"), entries, entries_word(entries));
    }
}

static void check_remote_state(struct doctor *doctor, const cJSON *remote) {
    const char *check = "shared tier", *url = json_string(remote, "url");
    const char *error = json_string(remote, "error"),
               *write_error = json_string(remote, "write_error");
    const char *uploads =
        json_flag(remote, "signs") ? "gets signed entries" : "gets unsigned entries";
    if (text_equals(json_string(remote, "state"), "unusable"))
        add_finding(doctor, check, SEVERITY_FAILURE, "correct that setting", "%s", error);
    else if (*error)
        add_finding(doctor, check, SEVERITY_FAILURE,
                    "until it answers, each machine compiles for itself", "%s is down: %s", url,
                    error);
    else if (*write_error)
        add_finding(doctor, check, SEVERITY_WARNING,
                    "give it the right, or set KILN_REMOTE_READ_ONLY", "%s takes no writes: %s",
                    url, write_error);
    else if (*url && json_flag(remote, "signs") && !json_flag(remote, "verifies"))
        add_finding(doctor, check, SEVERITY_WARNING, "set KILN_TRUSTED_KEYS here too",
                    "%s is trusted as it is, so `kiln export` would sign whatever came from it",
                    url);
    else if (!*url)
        add_finding(doctor, check, SEVERITY_OK, NULL, "none is set");
    else
        add_finding(
            doctor, check, SEVERITY_OK, NULL, "%s is %s, %s, and %s", url,
            json_string(remote, "state"), json_flag(remote, "read_only") ? "read-only" : uploads,
            json_flag(remote, "verifies") ? "its signatures are checked" : "is trusted as it is");
}

static void check_remote(struct doctor *doctor) {
    struct query_answer answer;
    struct error err;
    if (!query_try(query_new("check_remote"), NULL, &answer, &err))
        add_finding(doctor, "shared tier", SEVERITY_WARNING, NULL, "%s", err.text);
    else if (*json_string(answer.json, "key_error"))
        add_finding(doctor, "keys", SEVERITY_FAILURE,
                    "correct that; until then the remote cache is not used", "%s",
                    json_string(answer.json, "key_error"));
    else
        check_remote_state(doctor, answer.json);
    answer_free(&answer);
}

/* Compiles through the daemon and a worker, but past the cache. `arch` may be NULL. */
static bool compiles(const struct toolkit *toolkit, const char *text, const char *arch,
                     struct error *err) {
    kiln_source given = KILN_SOURCE_INIT;
    given.name = "doctor.cu";
    given.text = text;
    given.arch = arch;
    struct source source;
    struct prepared_request prepared_request = {0};
    struct block *reply = NULL;
    kiln_result *result = NULL;
    if (source_import(&given, &source, err) &&
        compile_prepare(&source, toolkit, (struct text_list){0}, &prepared_request, err)) {
        store_u32(prepared_request.payload.at, REQUEST_NO_CACHE | REQUEST_TRIAL);
        reply = prepared_request_run(&prepared_request, CONNECT_NO_FALLBACK, err);
    }
    bool ok = reply && prepared_request_finish(&prepared_request, reply, &result, err);
    kiln_result_free(result);
    prepared_request_free(&prepared_request);
    source_free(&source);
    return ok;
}

#define KERNEL "extern \"C\" __global__ void k(int *p) { *p = 1; }\n"

static void check_headers(struct doctor *doctor, const struct toolkit *toolkit) {
    struct error err;
    struct text_list dirs = list_built(&toolkit->include_options);
    const char *dir = dirs.count ? text_after(list_next(&dirs), "-I") : "";
    if (!compiles(toolkit, "#include <cuda_fp16.h>\n" KERNEL, NULL, &err))
        add_finding(doctor, "headers", SEVERITY_WARNING,
                    "install the toolkit's headers beside NVRTC: `pip install nvidia-cuda-runtime "
                    "nvidia-cuda-crt`; programs under `kiln run` bring their own",
                    "%s", err.text);
    else if (!compiles(toolkit, "#include <cuda/std/version>\n" KERNEL, NULL, &err))
        add_finding(doctor, "headers", SEVERITY_WARNING,
                    "for CUB and the standard headers, `pip install nvidia-cuda-cccl`", "%s",
                    err.text);
    else
        add_finding(doctor, "headers", SEVERITY_OK, NULL, "cuda_fp16.h and CCCL compile, from %s",
                    dir);
}

static void check_driver(struct doctor *doctor, const struct toolkit *toolkit, bool can_compile) {
    struct local_gpu gpu = gpu_find();
    unsigned major = (unsigned)gpu.driver_version / 1000,
             minor = (unsigned)gpu.driver_version % 1000 / 10;
    struct error err;
    if (gpu.state == GPU_NO_DRIVER)
        add_finding(doctor, "driver", SEVERITY_NOTE,
                    "compiling needs none, but name a target with --arch",
                    "there is no NVIDIA driver: %s", gpu.cause);
    else if (gpu.state == GPU_DRIVER_BROKEN)
        add_finding(doctor, "driver", SEVERITY_WARNING,
                    "check nvidia-smi; until the driver works, name a target with --arch",
                    "the NVIDIA driver does not work: %s", gpu.cause);
    else if (gpu.state == GPU_NO_DEVICE)
        add_finding(doctor, "driver", SEVERITY_WARNING,
                    "check nvidia-smi and CUDA_VISIBLE_DEVICES; compiling needs no GPU",
                    "the NVIDIA driver has no usable GPU: %s", gpu.cause);
    else if (can_compile && !compiles(toolkit, KERNEL, gpu.arch, &err))
        add_finding(
            doctor, "driver", SEVERITY_FAILURE, "set KILN_NVRTC to a version that knows this GPU",
            "NVRTC %s cannot compile for %s: %s", toolkit->nvrtc.version, gpu.arch, err.text);
    else if (toolkit && major && major < toolkit->nvrtc.major)
        add_finding(doctor, "driver", SEVERITY_FAILURE,
                    "update the driver, or set KILN_NVRTC to an NVRTC of its version",
                    "the driver is for CUDA %u.%u, and cannot load the code of NVRTC %s", major,
                    minor, toolkit->nvrtc.version);
    else if (toolkit && major == toolkit->nvrtc.major && minor < toolkit->nvrtc.minor)
        add_finding(
            doctor, "driver", SEVERITY_WARNING, "compile for sm_ targets, or update the driver",
            "the driver is for CUDA %u.%u, and loads the cubins of NVRTC %s but not its PTX", major,
            minor, toolkit->nvrtc.version);
    else
        add_finding(doctor, "driver", SEVERITY_OK, NULL, "CUDA %u.%u, and GPU 0 is %s", major,
                    minor, gpu.arch);
}

static void check_extras(struct doctor *doctor, const struct toolkit *toolkit) {
    struct compiler linker;
    struct error err;
    char path[PATH_MAX];
    if (toolkit && linker_find(NULL, &linker, &err))
        add_finding(doctor, "linker", SEVERITY_OK, NULL, "%s", linker.library);
    else if (toolkit)
        add_finding(doctor, "linker", SEVERITY_NOTE, "only linking needs it", "%s", err.text);
    if (install_find("lib/kiln/" DROPIN_NAME, path))
        add_finding(doctor, "drop-in", SEVERITY_OK, NULL, "%s", path);
    else
        add_finding(doctor, "drop-in", SEVERITY_FAILURE, "install Kiln again",
                    "lib/kiln/" DROPIN_NAME " is missing, so `kiln run` caches nothing");
}

/* The compiler, its headers, the linker and the driver. */
static void check_tools(struct doctor *doctor) {
    struct error err;
    const struct toolkit *toolkit = toolkit_find(NULL, &err);
    bool can_compile = toolkit && doctor->stats && compiles(toolkit, KERNEL, NULL, &err);
    if (!toolkit)
        add_finding(doctor, "compiler", SEVERITY_FAILURE,
                    "programs under `kiln run` bring their own", "%s", err.text);
    else if (doctor->stats && !can_compile)
        add_finding(doctor, "compiler", SEVERITY_FAILURE,
                    "install it again, or set KILN_NVRTC to another", "%s does not work: %s",
                    toolkit->nvrtc.library, err.text);
    else if (toolkit->nvrtc.major == 12 && toolkit->nvrtc.minor < 8)
        add_finding(doctor, "compiler", SEVERITY_NOTE,
                    "with 12.8 or later, parsed headers are reused", "NVRTC %s, %s",
                    toolkit->nvrtc.version, toolkit->nvrtc.library);
    else
        add_finding(doctor, "compiler", SEVERITY_OK, NULL, "NVRTC %s, %s", toolkit->nvrtc.version,
                    toolkit->nvrtc.library);
    if (can_compile) check_headers(doctor, toolkit);
    check_extras(doctor, toolkit);
    check_driver(doctor, toolkit, can_compile);
}

static bool run(const struct arguments *arguments, struct report *report) {
    (void)arguments;
    struct query_answer stats;
    struct error failure;
    query_stats(false, &stats, &failure);
    struct doctor doctor = {report, stats.json, 0};
    report_begin_list(report, "checks");
    check_settings(&doctor);
    check_socket(&doctor, &failure);
    check_service(&doctor);
    if (doctor.stats) check_dir(&doctor);
    check_bundles(&doctor);
    if (doctor.stats) check_remote(&doctor);
    check_tools(&doctor);
    answer_free(&stats);
    return !doctor.failures || fail(&report->err, ERROR_INVALID, "%zu check%s failed",
                                    doctor.failures, text_plural(doctor.failures));
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "check the installation, and say how to fix it",
    .synopsis = "kiln doctor [--json]",
    .description =
        "Checks the settings, socket, service, directory, lock, bundles, keys and remote cache. "
        "It then tries NVRTC and its headers with real compiles through the daemon, and compares "
        "the driver and GPU with that NVRTC. It says how to fix what it finds. A failure exits 3, "
        "and a warning does not.",
    .example = "kiln doctor",
    .flags = FLAGS(&flag_json),
    .report = run};
