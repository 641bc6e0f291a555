#include "tests/support/service.h"

#include <signal.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/fs.h"

static pid_t service;
static bool has_users;
static int reloads;

static const char *in_test_dir(const char *name) {
    return format("%s/%s", test_dir(), name);
}

const char *const *joined(const char *const first[], const char *const rest[]) {
    const char *all[48];
    size_t count = 0;
    while (first && *first) all[count++] = *first++;
    do all[count++] = *rest;
    while (*rest++);
    return (const char *const *)keep((struct slice){(const uint8_t *)all, count * sizeof *all});
}

void await_text(const char *path, const char *part) {
    while (!strstr(RUN("cat", path).out, part)) clock_sleep_ms(10);
}

void configure_service(const char *lines) {
    put_file("service.conf", format("cache_path = served\nworkers = 2\nidle_timeout = 60\n"
                                    "compilers = %s\n%s\n",
                                    getenv("KILN_NVRTC"), lines));
}

void use_service(void) {
    unsetenv("KILN_CACHE_PATH");
    unsetenv("KILN_LOCAL_PATH");
    setenv("KILN_SERVICE", in_test_dir(SERVICE_PATH), 1);
}

pid_t start_service_in(const char *const wrapper[], const char *lines) {
    configure_service(lines);
    use_service();
    ck_assert(dir_make_with_mode("run/kiln", 0755, &(struct error){0}));
    const char *const *daemon =
        joined(ARGV("env", "-u", "KILN_WORKERS", "-u", "KILN_IDLE_TIMEOUT",
                    format("KILN_CONFIG=%s", in_test_dir("service.conf")), "setpriv", "--pdeathsig",
                    "KILL"),
               joined(wrapper, ARGV(has_users ? in_test_dir("opt/bin/kilnd") : KILND, "--system",
                                    "--socket", in_test_dir(SERVICE_PATH))));
    if (has_users) {
        ck_assert_int_eq(chown("run/kiln", SERVICE_USER, SERVICE_USER), 0);
        daemon = as_user(SERVICE_USER, daemon);
    }
    service = start_program(daemon, "service");
    reloads = 0;
    while (!strstr(get_file(SERVICE_LOG), "listening on")) {
        ck_assert_msg(process_is_running(service), "it ended: %.900s", get_file(SERVICE_LOG));
        clock_sleep_ms(10);
    }
    return service;
}

static int count_reloads(void) {
    int count = 0;
    for (const char *at = get_file(SERVICE_LOG); (at = strstr(at, " settings")); at++) count++;
    return count;
}

void reload_service(const char *lines) {
    configure_service(lines);
    ck_assert_int_eq(kill(service, SIGHUP), 0);
    for (reloads++; count_reloads() < reloads;) clock_sleep_ms(10);
}

void stop_service(void) {
    ck_assert_int_eq(kill(service, SIGTERM), 0);
    ck_assert_msg(finish_program(service) == 0, "%.2000s", get_file(SERVICE_LOG));
}

/* The checkout may be in a directory that is closed to others. */
static void install(const char *from, const char *to) {
    ck_assert(dir_make_with_mode(format("%.*s.", (int)path_dir_length(to), to), 0755,
                                 &(struct error){0}));
    if (link(from, to) < 0) copy_file(from, to);
    ck_assert_int_eq(chmod(to, 0755), 0);
}

void set_up_users(void) {
    char builtins[PATH_MAX];
    const char *nvrtc = nvrtc_library(NVRTC_12_9);
    has_users = true;
    umask(022);
    ck_assert(chmod("..", 0711) == 0 && chmod(".", 01777) == 0 &&
              path_beside(nvrtc, "libnvrtc-builtins.so.12.9", builtins));
    install(KILN, "opt/bin/kiln");
    install(KILND, "opt/bin/kilnd");
    install(TEST_BUILD "/lib/kiln/kiln-worker", "opt/lib/kiln/kiln-worker");
    install(nvrtc, "opt/lib/libnvrtc.so.12");
    install(builtins, "opt/lib/libnvrtc-builtins.so.12.9");
    setenv("KILN_NVRTC", in_test_dir("opt/lib/libnvrtc.so.12"), 1);
    for (uid_t user = ALICE; user <= SERVICE_USER; user++) {
        put_file(format("%u/k.cu", user), kernel_storing("#include \"v.h\"", "V"));
        put_file(format("%u/v.h", user), "#define V 17\n");
        ck_assert_int_eq(chown(format("%u", user), user, user), 0);
    }
}

const char *const *as_user(uid_t user, const char *const argv[]) {
    const char *id = format("%u", user), *home = in_test_dir(id);
    return joined(ARGV("setpriv", "--reuid", id, "--regid", id, "--clear-groups", "env", "-C", home,
                       format("HOME=%s", home), format("XDG_RUNTIME_DIR=%s", home),
                       format("PATH=%s:/usr/bin:/bin", in_test_dir("opt/bin"))),
                  argv);
}

struct stream connect_as(uid_t user, const char *path) {
    ck_assert_int_eq(seteuid(user), 0);
    struct stream stream = connect_to(path);
    ck_assert_int_eq(seteuid(getuid()), 0);
    return stream;
}

struct stream greet_service_as(uid_t user) {
    struct stream stream = connect_as(user, SERVICE_PATH);
    greet(&stream);
    return stream;
}
