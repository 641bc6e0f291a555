#include <stdarg.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "client/cli/arch.h"
#include "client/cli/client_caches.h"
#include "client/cli/service.h"
#include "client/lib/compile.h"
#include "client/lib/result.h"
#include "client/lib/toolkit/install.h"
#include "proto/endpoint.h"

#define LOW_FREE_SPACE (64 * MIB)
#define CUB_PCH_SIZE (180 * MIB)

enum severity { OK, NOTE, WARNING, FAILURE };

struct doctor {
    struct report *report;
    const cJSON *stats; /* NULL if no daemon answers */
    size_t failures;
};

/* Reports one finding. `fix` may be NULL. */
PRINTF_LIKE(5)
static void diagnose(struct doctor *doctor, const char *check, enum severity severity,
                     const char *fix, const char *format, ...) {
    static const char *const names[] = {"ok", "note", "warning", "failure"};
    static const enum style styles[] = {GREEN, CYAN, YELLOW, RED};
    char text[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (severity == FAILURE) doctor->failures++;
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
        diagnose(doctor, "settings", WARNING, "it has no effect; correct it or remove it", "%.*s",
                 (int)strcspn(line, "\n"), line);
    buffer_free(&warnings);
    for (enum setting each = 0; each < SETTING_COUNT; each++) {
        struct error err;
        const char *daemon_value = daemon_setting_if_different(doctor->stats, each);
        if (!setting_number(each, &(uint64_t){0}, &err))
            diagnose(doctor, "settings", FAILURE, "no daemon starts until that is corrected", "%s",
                     err.text);
        else if (daemon_value)
            diagnose(doctor, "settings", WARNING,
                     "run `kiln stop`; in kiln.conf, a setting holds whoever starts the daemon",
                     "the running daemon has another %s: \"%s\"", setting_table[each].name,
                     daemon_value);
    }
    if (setting_is_on(SETTING_DISABLE))
        diagnose(doctor, "settings", WARNING, "unset it", "the cache is turned off, by %s",
                 setting_value(SETTING_DISABLE).location);
    if (doctor->report->listed == before) diagnose(doctor, "settings", OK, NULL, "all are sound");
}

static const char *fix_for_unreachable(const struct error *failure) {
    if (setting_text(SETTING_SERVER)) return "start that daemon, or unset KILN_SERVER";
    if (failure->code == ERROR_PROTOCOL)
        return "after `kiln stop`, the next command starts a daemon of this release";
    return "run `kilnd` in a terminal, to see what stops it";
}

static void check_socket(struct doctor *doctor, const struct error *failure) {
    const cJSON *stats = doctor->stats;
    const char *socket = json_string(stats, "socket"), *version = json_string(stats, "version");
    char dir[PATH_MAX], path[SOCKET_PATH_MAX];
    struct error err;
    endpoint_cache_dir(dir);
    if (!stats)
        diagnose(doctor, "socket", FAILURE, fix_for_unreachable(failure), "%s", failure->text);
    else if (!*socket && !setting_text(SETTING_SERVER))
        diagnose(doctor, "socket", WARNING,
                 "until there is a socket, each process has a daemon of its own", "%s",
                 endpoint_socket_path(dir, ANY_CONTEXT, path, &err) ? "no shared daemon answers"
                                                                    : err.text);
    else if (!text_equals(version, KILN_RELEASE))
        diagnose(doctor, "socket", WARNING,
                 json_flag(stats, "service")
                     ? "they work together; its administrator can upgrade it"
                     : "run `kiln stop`",
                 "the daemon is release %s, and this is " KILN_RELEASE, version);
    else
        diagnose(doctor, "socket", OK, NULL, "kilnd %" PRIu64 " answers on %s",
                 json_count(stats, "pid"), *socket ? socket : "its pipes");
}

static void check_service(struct doctor *doctor) {
    struct error reason;
    if (!json_flag(doctor->stats, "service")) return;
    for (enum setting each = FIRST_DAEMON_SETTING; each < FIRST_CLIENT_SETTING; each++)
        if (setting_is_personal(each))
            diagnose(doctor, "service", WARNING, "set KILN_SERVICE=off to have your own",
                     "your %s has no effect, and the service's is \"%s\"", setting_table[each].name,
                     json_string(json_member(doctor->stats, "settings"), setting_table[each].name));
    int count = cJSON_GetArraySize(json_member(doctor->stats, "compilers"));
    if (service_is_partial(&reason))
        diagnose(doctor, "service", NOTE,
                 "its administrator can list more in `compilers`, in /etc/kiln/kiln.conf", "%s",
                 reason.text);
    else
        diagnose(doctor, "service", OK, NULL, "it is in use, and offers %s",
                 counted((uint64_t)count, "compiler"));
}

/* Returns false if it adds a finding. The daemon of KILN_SERVER may have its directory on another
 * machine. */
static bool check_local_dir(struct doctor *doctor, const char *dir) {
    struct stat status;
    struct statvfs fs;
    if (setting_text(SETTING_SERVER) || json_flag(doctor->stats, "service") ||
        stat(dir, &status) < 0)
        return true;
    if ((status.st_mode & (S_ISGID | S_IWGRP | S_IWOTH)) == (S_ISGID | S_IWGRP))
        diagnose(doctor, "folder", NOTE, "`chmod 700` on it would end that",
                 "%s is shared with its group, whose members can choose the code that you run",
                 dir);
    else if (status.st_mode & (S_IWGRP | S_IWOTH))
        diagnose(doctor, "folder", WARNING, "run `chmod 700` on it",
                 "others can write to %s, and so choose the code that you run", dir);
    else if (statvfs(dir, &fs) == 0 && fs.f_blocks && fs.f_bavail * fs.f_frsize < LOW_FREE_SPACE)
        diagnose(doctor, "folder", WARNING, "run `kiln gc --max-size`, or move KILN_CACHE_PATH",
                 "the file system of %s has %s free", dir,
                 text_of_size(fs.f_bavail * fs.f_frsize).text);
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
        diagnose(doctor, "folder", NOTE, NULL, "the store is in %s, since %s",
                 json_string(stats, "store_path"), json_string(stats, "store_moved"));
    if (json_flag(stats, "sqlite_too_old"))
        diagnose(doctor, "folder", FAILURE, "new results stay in memory; " SQLITE_REMEDY, "%s",
                 note);
    else if (text_equals(state, "none") || text_equals(state, "read-only"))
        diagnose(
            doctor, "folder", text_equals(state, "none") ? FAILURE : WARNING,
            "new results stay in memory; set KILN_CACHE_PATH to a directory that you can write",
            "%s", note);
    else if (*json_string(stats, "damaged_store"))
        diagnose(doctor, "folder", WARNING, "`kiln verify --repair` saves what is sound in it",
                 "a damaged store was set aside as %s", json_string(stats, "damaged_store"));
    else if (*note && text_equals(state, "writable"))
        diagnose(doctor, "folder", WARNING,
                 "check the disk's space and KILN_MAX_SIZE; `kiln unpin` and `kiln gc` make room",
                 "%s", note);
    else if (check_local_dir(doctor, dir))
        diagnose(doctor, "folder", OK, NULL, "%s, with %s in %s", dir,
                 counted(json_count(stats, "entries"), "entry"), size_field(stats, "bytes").text);

    if (text_equals(state, "busy"))
        diagnose(doctor, "lock", FAILURE, "stop that daemon, or wait until it has left", "%s",
                 note);
    else if (text_equals(state, "writable"))
        diagnose(doctor, "lock", OK, NULL, "that daemon holds it");
}

static void check_bundles(struct doctor *doctor) {
    const char *fix = json_flag(doctor->stats, "sqlite_too_old")
                          ? SQLITE_REMEDY
                          : "copy it again, or take it out of KILN_BUNDLES";
    JSON_EACH (bundle, json_member(doctor->stats, "bundles")) {
        const char *path = json_string(bundle, "path"), *error = json_string(bundle, "error");
        if (*error)
            diagnose(doctor, "bundle", FAILURE, fix, "%s is not mounted: %s", path, error);
        else
            diagnose(doctor, "bundle", OK, NULL, "%s, with %s", path,
                     counted(json_count(bundle, "entries"), "entry"));
    }
}

/* Returns whether it adds a finding. Each of these keeps entries or leases from being shared. */
static bool check_remote_faults(struct doctor *doctor, const cJSON *remote) {
    const char *check = "shared tier", *url = json_string(remote, "url");
    const char *error = json_string(remote, "error");
    const char *write_error = json_string(remote, "write_error");
    const char *read_back_error = json_string(remote, "read_back_error");
    const char *lease_error = json_string(remote, "lease_error");
    bool is_anonymous = json_flag(remote, "anonymous");
    const char *anonymous = is_anonymous ? "; requests are anonymous" : "";
    const char *give_keys = "set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
    if (text_equals(json_string(remote, "state"), "unusable"))
        diagnose(doctor, check, FAILURE, "correct that setting", "%s", error);
    else if (*error)
        diagnose(doctor, check, FAILURE, "until it answers, each machine compiles for itself",
                 "%s is down: %s%s", url, error, anonymous);
    else if (*read_back_error)
        diagnose(doctor, check, FAILURE,
                 "until that is corrected, no entry is fetched; check the rights, and any proxy",
                 "%s takes writes, but %s%s", url, read_back_error, anonymous);
    else if (json_flag(remote, "read_denied") && is_anonymous)
        diagnose(doctor, check, FAILURE, give_keys, "%s denies reading%s", url, anonymous);
    else if (json_flag(remote, "read_denied"))
        diagnose(
            doctor, check, WARNING,
            "allow s3:GetObject and s3:ListBucket, or run `kiln doctor` once where it can write",
            "%s denies reading the probe, so entries may not be readable either%s%s", url,
            *write_error ? "; it takes no writes: " : "", write_error);
    else if (*write_error)
        diagnose(doctor, check, WARNING, "give it the right, or set KILN_REMOTE_READ_ONLY",
                 "%s takes no writes: %s%s", url, write_error, anonymous);
    else if (*lease_error)
        diagnose(
            doctor, check, WARNING,
            "machines that miss together all compile; Redis needs EVAL, and a directory hard links",
            "%s gives no leases: %s", url, lease_error);
    else
        return false;
    return true;
}

static void check_remote_state(struct doctor *doctor, const cJSON *remote) {
    const char *check = "shared tier", *url = json_string(remote, "url");
    const char *uploads =
        json_flag(remote, "signs") ? "gets signed entries" : "gets unsigned entries";
    if (check_remote_faults(doctor, remote)) return;
    if (*url && json_flag(remote, "signs") && !json_flag(remote, "verifies"))
        diagnose(doctor, check, WARNING, "set KILN_TRUSTED_KEYS here too",
                 "%s is trusted as it is, so `kiln export` would sign whatever came from it", url);
    else if (!*url)
        diagnose(doctor, check, OK, NULL, "none is set");
    else
        diagnose(
            doctor, check, OK, NULL, "%s is %s, %s, and %s%s", url, json_string(remote, "state"),
            json_flag(remote, "read_only") ? "read-only" : uploads,
            json_flag(remote, "verifies") ? "its signatures are checked" : "is trusted as it is",
            json_flag(remote, "anonymous") ? "; requests are anonymous" : "");
}

static void check_remote(struct doctor *doctor) {
    struct query_answer answer;
    struct error err;
    if (!query_try(query_new("check_remote"), NULL, &answer, &err))
        diagnose(doctor, "shared tier", WARNING, NULL, "%s", err.text);
    else if (*json_string(answer.json, "key_error"))
        diagnose(doctor, "keys", FAILURE, "correct that; until then the remote cache is not used",
                 "%s", json_string(answer.json, "key_error"));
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
    struct prepared_request request = {0};
    struct block *reply = NULL;
    kiln_result *result = NULL;
    if (source_import(&given, &source, err) &&
        compile_prepare(&source, toolkit, (struct text_list){0}, &request, err)) {
        store_u32(request.payload.at, REQUEST_NO_CACHE | REQUEST_TRIAL);
        reply = prepared_request_send(&request, CONNECT_NO_FALLBACK, err);
    }
    bool ok = reply && prepared_request_decode_reply(&request, reply, &result, err);
    kiln_result_free(result);
    prepared_request_free(&request);
    source_free(&source);
    return ok;
}

#define KERNEL "extern \"C\" __global__ void k(int *p) { *p = 1; }\n"

static void check_headers(struct doctor *doctor, const struct toolkit *toolkit) {
    struct error err;
    struct text_list dirs = list_built(&toolkit->include_options);
    const char *dir = dirs.count ? text_after(list_next(&dirs), "-I") : "";
    if (!compiles(toolkit, "#include <cuda_fp16.h>\n" KERNEL, NULL, &err))
        diagnose(doctor, "headers", WARNING,
                 "install the toolkit's headers beside NVRTC: `pip install nvidia-cuda-runtime "
                 "nvidia-cuda-crt`; programs under `kiln run` bring their own",
                 "%s", err.text);
    else if (!compiles(toolkit, "#include <cuda/std/version>\n" KERNEL, NULL, &err))
        diagnose(doctor, "headers", WARNING,
                 "for CUB and the standard headers, `pip install nvidia-cuda-cccl`", "%s",
                 err.text);
    else
        diagnose(doctor, "headers", OK, NULL, "cuda_fp16.h and CCCL compile, from %s", dir);
}

static void check_pch_dir(struct doctor *doctor, const cJSON *pchs) {
    const char *path = json_string(pchs, "path");
    if (!*path)
        diagnose(doctor, "pch", WARNING,
                 "set KILN_CACHE_PATH or KILN_LOCAL_PATH to a directory that you can write",
                 "no directory can hold precompiled headers");
    else if (json_count(pchs, "budget") < min_u64(json_count(pchs, "max_bytes"), CUB_PCH_SIZE))
        diagnose(doctor, "pch", WARNING, "free some space, or move KILN_CACHE_PATH",
                 "the free space of %s allows %s of precompiled headers, and CUB's takes about %s",
                 path, size_field(pchs, "budget").text, text_of_size(CUB_PCH_SIZE).text);
    else if (json_flag(pchs, "moved"))
        diagnose(doctor, "pch", WARNING, "make pch/ in the store's directory yours, and writable",
                 "the store's directory cannot hold precompiled headers, so they are in %s", path);
    else
        diagnose(doctor, "pch", OK, NULL, "%s, with %s in %s of %s", path,
                 counted(json_count(pchs, "count"), "precompiled header"),
                 size_field(pchs, "bytes").text, size_field(pchs, "budget").text);
}

static void check_pch_sharing(struct doctor *doctor, const cJSON *pchs,
                              const struct compiler *nvrtc) {
    char tag[24];
    text_format(tag, sizeof tag, "%016" PRIx64, text_tag(nvrtc->identity));
    const char *check = "pch sharing", *verdict = json_string(json_member(pchs, "probes"), tag);
    if (!json_flag(pchs, "shared"))
        diagnose(doctor, check, NOTE, "KILN_PCH_SHARE turns it on",
                 "it is off, so each worker makes its own precompiled headers");
    else if (text_equals(verdict, "failed"))
        diagnose(doctor, check, NOTE, "after `kiln clear` and `kiln stop`, it is probed again",
                 "NVRTC %s failed the probe, so each worker makes its own precompiled headers",
                 nvrtc->version);
    else
        diagnose(doctor, check, OK, NULL, "it is on, and NVRTC %s %s", nvrtc->version,
                 *verdict ? "passed the probe" : "has not been probed yet");
}

static bool has_pchs(const struct compiler *nvrtc) {
    return nvrtc->major != 12 || nvrtc->minor >= 8;
}

/* A daemon of an older release says nothing of them. */
static void check_pchs(struct doctor *doctor, const struct toolkit *toolkit) {
    const cJSON *pchs = json_member(doctor->stats, "pchs");
    if (!pchs) return;
    if (!setting_is_on(SETTING_PCH) || !json_count(pchs, "max_bytes")) {
        diagnose(doctor, "pch", NOTE, NULL, "precompiled headers are turned off, by %s",
                 setting_is_on(SETTING_PCH) ? "the daemon's pch_size of 0"
                                            : setting_value(SETTING_PCH).location);
        return;
    }
    check_pch_dir(doctor, pchs);
    if (toolkit && has_pchs(&toolkit->nvrtc)) check_pch_sharing(doctor, pchs, &toolkit->nvrtc);
}

static void check_driver(struct doctor *doctor, const struct toolkit *toolkit, bool can_compile) {
    struct local_gpu gpu = gpu_find();
    unsigned major = (unsigned)gpu.driver_version / 1000,
             minor = (unsigned)gpu.driver_version % 1000 / 10;
    struct error err;
    if (gpu.state == GPU_NO_DRIVER)
        diagnose(doctor, "driver", NOTE, "compiling needs none, but name a target with --arch",
                 "there is no NVIDIA driver: %s", gpu.cause);
    else if (gpu.state == GPU_DRIVER_BROKEN)
        diagnose(doctor, "driver", WARNING,
                 "check nvidia-smi; until the driver works, name a target with --arch",
                 "the NVIDIA driver does not work: %s", gpu.cause);
    else if (gpu.state == GPU_NO_DEVICE)
        diagnose(doctor, "driver", WARNING,
                 "check nvidia-smi and CUDA_VISIBLE_DEVICES; compiling needs no GPU",
                 "the NVIDIA driver has no usable GPU: %s", gpu.cause);
    else if (can_compile && !compiles(toolkit, KERNEL, gpu.arch, &err))
        diagnose(doctor, "driver", FAILURE, "set KILN_NVRTC to a version that knows this GPU",
                 "NVRTC %s cannot compile for %s: %s", toolkit->nvrtc.version, gpu.arch, err.text);
    else if (toolkit && major && major < toolkit->nvrtc.major)
        diagnose(doctor, "driver", FAILURE,
                 "update the driver, or set KILN_NVRTC to an NVRTC of its version",
                 "the driver is for CUDA %u.%u, and cannot load the code of NVRTC %s", major, minor,
                 toolkit->nvrtc.version);
    else if (toolkit && major == toolkit->nvrtc.major && minor < toolkit->nvrtc.minor)
        diagnose(doctor, "driver", WARNING, "compile for sm_ targets, or update the driver",
                 "the driver is for CUDA %u.%u, and loads the cubins of NVRTC %s but not its PTX",
                 major, minor, toolkit->nvrtc.version);
    else
        diagnose(doctor, "driver", OK, NULL, "CUDA %u.%u, and GPU 0 is %s", major, minor, gpu.arch);
}

static void check_extras(struct doctor *doctor, const struct toolkit *toolkit) {
    struct compiler linker;
    struct error err;
    char path[PATH_MAX];
    if (toolkit && linker_find(NULL, &linker, &err))
        diagnose(doctor, "linker", OK, NULL, "%s", linker.library);
    else if (toolkit)
        diagnose(doctor, "linker", NOTE, "only linking needs it", "%s", err.text);
    if (install_find("lib/kiln/" DROPIN_NAME, path))
        diagnose(doctor, "drop-in", OK, NULL, "%s", path);
    else
        diagnose(doctor, "drop-in", FAILURE, "install Kiln again",
                 "lib/kiln/" DROPIN_NAME " is missing, so `kiln run` caches nothing");
}

/* An older release's `kiln env` preloads the drop-in, and leaves the caches on. */
static void check_client_caches(struct doctor *doctor) {
    const char *preloaded = env_text("LD_PRELOAD");
    bool has_dropin = preloaded && strstr(preloaded, DROPIN_NAME);
    for (const struct client_cache *cache = client_caches; cache->client; cache++) {
        const char *why_kept = client_cache_why_kept(cache);
        char fix[128];
        text_format(fix, sizeof fix, "set %s=%s", cache->variable, cache->off);
        if (why_kept || (has_dropin && !client_cache_is_off(cache)))
            diagnose(doctor, "clients", WARNING, fix,
                     "%s's own disk cache is on%s%s, and gives old code after a header is edited",
                     cache->client, why_kept ? " because of " : "", why_kept ? why_kept : "");
        else
            diagnose(doctor, "clients", OK, NULL, "under `kiln run`, %s's own disk cache is off",
                     cache->client);
    }
}

/* The compiler, its headers, its PCHs, the linker and the driver. */
static void check_tools(struct doctor *doctor) {
    struct error err;
    const struct toolkit *toolkit = toolkit_find(NULL, &err);
    bool can_compile = toolkit && doctor->stats && compiles(toolkit, KERNEL, NULL, &err);
    if (!toolkit)
        diagnose(doctor, "compiler", FAILURE, "programs under `kiln run` bring their own", "%s",
                 err.text);
    else if (doctor->stats && !can_compile)
        diagnose(doctor, "compiler", FAILURE, "install it again, or set KILN_NVRTC to another",
                 "%s does not work: %s", toolkit->nvrtc.library, err.text);
    else if (!has_pchs(&toolkit->nvrtc))
        diagnose(doctor, "compiler", NOTE, "with 12.8 or later, parsed headers are reused",
                 "NVRTC %s, %s", toolkit->nvrtc.version, toolkit->nvrtc.library);
    else
        diagnose(doctor, "compiler", OK, NULL, "NVRTC %s, %s", toolkit->nvrtc.version,
                 toolkit->nvrtc.library);
    if (can_compile) check_headers(doctor, toolkit);
    check_pchs(doctor, toolkit);
    check_extras(doctor, toolkit);
    check_driver(doctor, toolkit, can_compile);
}

static bool run(const struct arguments *arguments, struct report *report) {
    (void)arguments;
    struct error failure;
    query_stats(false, &report->answer, &failure);
    struct doctor doctor = {.report = report, .stats = report->answer.json};
    report_begin_list(report, "checks");
    check_settings(&doctor);
    check_socket(&doctor, &failure);
    check_service(&doctor);
    if (doctor.stats) check_dir(&doctor);
    check_bundles(&doctor);
    if (doctor.stats) check_remote(&doctor);
    check_tools(&doctor);
    check_client_caches(&doctor);
    if (!doctor.failures) return true;
    return fail(&report->err, ERROR_INVALID, "%s failed", counted(doctor.failures, "check"));
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "check the installation, and say how to fix it",
    .synopsis = "kiln doctor [--json]",
    .description =
        "Checks the settings, socket, service, directory, lock, bundles, keys, remote cache, "
        "precompiled headers and clients' own caches. "
        "It then tries NVRTC and its headers with real compiles through the daemon, and compares "
        "the driver and GPU with that NVRTC. It says how to fix what it finds. A failure exits 3, "
        "and a warning does not.",
    .example = "kiln doctor",
    .flags = FLAGS(&flag_json),
    .report = run};
