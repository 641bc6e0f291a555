#include "tests/support/harness.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/settings.h"

#define POLL_MS 5

/* GCC 12's leak checker now and then misjudges a loaded library's thread storage, and crashes. */
#define NO_TLS_GUESSING "intercept_tls_get_addr=0"

/* Tests fork with threads running, as programs do. */
#define THREAD_CHECKS "die_after_fork=0:atexit_sleep_ms=0"

static const char *default_nvrtc;
static bool crashes_allowed;
static cJSON *parsed;

/* NVRTC, called directly or as libkiln's private copy, keeps memory that it never frees. */
/* NOLINTBEGIN(*-reserved-identifier) */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void) {
    return "leak:libnvrtc\nleak:libnvJitLink\nleak:/proc/*/fd/\n";
}
__attribute__((visibility("default"))) const char *__lsan_default_options(void);
const char *__lsan_default_options(void) {
    return "print_suppressions=0";
}
__attribute__((visibility("default"))) const char *__asan_default_options(void);
const char *__asan_default_options(void) {
    return NO_TLS_GUESSING
        ":quarantine_size_mb=4"; /* the sweeps fork this process for each trial */
}
__attribute__((visibility("default"))) const char *__tsan_default_options(void);
const char *__tsan_default_options(void) {
    /* Halt at once, since a forked child may never reach the exit that would report a race. */
    return THREAD_CHECKS ":halt_on_error=1";
}
/* NOLINTEND(*-reserved-identifier) */

void test_setup(void) {
    const char *found = strstr(RUN(KILN, "--version").out, "\nNVRTC ");
    ck_assert_msg(found, "no NVRTC is found; run the tests with `make test`");
    found = strchr(found, '/');
    default_nvrtc = format("%.*s", (int)strcspn(found, "\n"), found);

    for (size_t i = 0; i < SETTING_COUNT; i++) unsetenv(setting_table[i].variable);
    use_nvrtc(NVRTC_DEFAULT);
    setenv("KILN_CACHE_PATH", format("%s/cache", test_dir()), 1);
    setenv("KILN_LOCAL_PATH", format("%s/local", test_dir()), 1);
    setenv("HOME", format("%s/home", test_dir()), 1);
    setenv("XDG_RUNTIME_DIR", test_dir(), 1);
    unsetenv("CUPY_CACHE_IN_MEMORY");
    unsetenv("CUPY_CACHE_DIR");
    unsetenv("XDG_CACHE_HOME");
    unsetenv("XDG_CONFIG_HOME");
    setenv("KILN_CONFIG", "/dev/null", 1);
    setenv("KILN_SERVICE", "off", 1);
    /* With a driver, NVRTC 12.9 and later would answer from a cache of their own. */
    setenv("CUDA_CACHE_DISABLE", "1", 1);
    setenv("KILN_WORKERS", "2", 1);
    /* A test that fails skips its teardown, so its daemon must exit by itself. */
    setenv("KILN_IDLE_TIMEOUT", "60", 1);
    /* A detached daemon has no stderr, so the sanitizers report to files, which teardown looks for.
     */
    setenv("ASAN_OPTIONS",
           format(NO_TLS_GUESSING ":quarantine_size_mb=32:log_path=%s/sanitizer", test_dir()), 1);
    setenv("UBSAN_OPTIONS", format("log_path=%s/sanitizer", test_dir()), 1);
    setenv("TSAN_OPTIONS", format(THREAD_CHECKS ":log_path=%s/sanitizer", test_dir()), 1);
}

void allow_crashes(void) {
    crashes_allowed = true;
}

static bool daemon_is_listening(void) {
    glob_t sockets;
    bool any = glob(format("%s/kiln/*.sock", test_dir()), 0, NULL, &sockets) == 0;
    globfree(&sockets);
    return any;
}

void restart_daemon(void) {
    const char *sqlite = getenv("KILN_TEST_SQLITE");
    if (sqlite && daemon_is_listening()) ck_assert_str_eq(daemon_text("sqlite"), sqlite);
    if (!crashes_allowed && daemon_is_listening()) ck_assert_int_eq(daemon_count("crashes"), 0);
    kiln_error err;
    ck_assert_msg(kiln_stop(&err) == KILN_OK, "%s", err.text);
}

void test_teardown(void) {
    restart_daemon();
    glob_t reports;
    if (glob(format("%s/sanitizer.*", test_dir()), 0, NULL, &reports) == 0) {
        fputs(get_file(reports.gl_pathv[0]), stderr);
        ck_abort_msg("a sanitizer made a report");
    }
    remove_tree(test_dir());
}

const char *nvrtc_library(int version) {
    static const char *const wheels[NVRTC_VERSIONS] = {
        [NVRTC_12_0] = TEST_SOURCE "/build/nvrtc/12.0/nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
        [NVRTC_12_9] = TEST_SOURCE "/build/nvrtc/12.9/nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
        [NVRTC_13_5] = TEST_SOURCE "/build/nvrtc/13.5/nvidia/cu13/lib/libnvrtc.so.13",
    };
    return version == NVRTC_DEFAULT ? default_nvrtc : wheels[version];
}

void use_nvrtc(int version) {
    setenv("KILN_NVRTC", nvrtc_library(version), 1);
}

const cJSON *parse_json(const char *text) {
    cJSON *value = cJSON_ParseWithOpts(text, NULL, true);
    ck_assert_msg(value, "not JSON: %.500s", text);
    if (!parsed) parsed = cJSON_CreateArray();
    cJSON_AddItemToArray(parsed, value);
    return value;
}

const char *json_text(const cJSON *object, const char *name) {
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, name));
    ck_assert_msg(text, "%s is not a string", name);
    return text;
}

long json_number(const cJSON *object, const char *name) {
    const cJSON *item = json_member(object, name);
    ck_assert_msg(cJSON_IsNumber(item), "%s is not a number", name);
    return (long)cJSON_GetNumberValue(item);
}

const cJSON *daemon_stats(void) {
    char *json;
    kiln_error err;
    ck_assert_msg(kiln_stats(&json, &err) == KILN_OK, "%s", err.text);
    const cJSON *stats = parse_json(json);
    free(json);
    return stats;
}

long daemon_count(const char *name) {
    return json_number(daemon_stats(), name);
}

const char *daemon_text(const char *name) {
    return json_text(daemon_stats(), name);
}

pid_t daemon_worker(void) {
    const cJSON *workers = cJSON_GetObjectItemCaseSensitive(daemon_stats(), "workers");
    return (pid_t)json_number(cJSON_GetArrayItem(workers, 0), "pid");
}

void await_count(const char *name, long value) {
    while (daemon_count(name) != value) clock_sleep_ms(POLL_MS);
}

pid_t freeze_worker(void) {
    expect(&(struct test_job){.text = "// starts a worker\n"}, KILN_MISS);
    pid_t worker = daemon_worker();
    ck_assert_int_eq(kill(worker, SIGSTOP), 0);
    return worker;
}

void wait_until_files_are_old(void) {
    clock_sleep_ms(3100);
}

void await_exit(pid_t pid) {
    while (process_is_running(pid)) clock_sleep_ms(POLL_MS);
}

struct run run_program(const char *const argv[]) {
    struct process_output output;
    struct error err;
    ck_assert_msg(process_run(argv, 170000, CAPTURE_ALL, &output, &err), "%s", err.text);
    struct run run = {output.status, keep(buffer_slice(&output.out)),
                      keep(buffer_slice(&output.err))};
    process_output_free(&output);
    return run;
}

pid_t start_program(const char *const argv[], const char *out_path) {
    int out = open(out_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    int log = open(format("%s.err", out_path), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    pid_t pid;
    struct error err;
    struct process_spec spec = {.argv = argv, .fds = (int[]){-1, out, log}, .fd_count = 3};
    ck_assert_msg(process_launch(&spec, &pid, &err), "%s", err.text);
    fd_close(&out);
    fd_close(&log);
    return pid;
}

int finish_program(pid_t pid) {
    return process_finish(pid, NO_DEADLINE);
}
