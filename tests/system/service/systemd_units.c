/* Life under systemd, with systemd's own tools. */
#include <signal.h>
#include <sys/stat.h>

#include "proto/endpoint.h"
#include "tests/support/host_programs.h"
#include "tests/support/service.h"
#include "tests/system/remote/nodes.h"

#define UNITS TEST_SOURCE "/systemd"

static const struct test_job one = {.text = "__global__ void one() {}\n"};

TEST(the_system_unit_is_rated_safe) {
    const char *unit = UNITS "/system/kiln.service";
    struct run run = RUN("systemd-analyze", "security", "--offline=true", "--threshold=20", unit);
    ck_assert_msg(run.status == 0, "%s", run.err);
    assert_contains(run.out, "Overall exposure level");
}

/* Each system call of `word`, a name or a group, is allowed or taken out. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as systemd nests its groups */
static void apply(struct buffer *allowed, const char *word, bool allows) {
    if (*word != '@') {
        const char *line = format("\n%s\n", word);
        char *at = strstr(buffer_string(allowed), line);
        if (allows && !at) buffer_append_string(allowed, line);
        if (!allows && at) memset(at, ' ', strlen(line));
        return;
    }
    char *members = strchr(RUN("systemd-analyze", "syscall-filter", word).out, '\n');
    for (const char *line; (line = strsep(&members, "\n"));)
        if (text_after(line, "    ") && line[4] != '#') apply(allowed, line + 4, allows);
}

static void write_allowed_calls(const char *unit, const char *path) {
    struct buffer allowed = BUFFER_UP_TO(MIB);
    apply(&allowed, "@default", true);
    for (char *rest = (char *)get_file(unit), *line; (line = strsep(&rest, "\n"));) {
        char *words = (char *)text_after(line, "SystemCallFilter=");
        bool allows = words && *words != '~';
        if (words) words += !allows;
        for (const char *word; (word = strsep(&words, " "));) apply(&allowed, word, allows);
    }
    /* SQLite does this only as root, which the unit never is. */
    if (geteuid() == 0) apply(&allowed, "fchown", true);
#if IS_SANITIZED
    apply(&allowed, "ptrace", true);
#endif
    put_file(path, buffer_string(&allowed));
    buffer_free(&allowed);
}

TEST_SPLIT(nvrtc_works_under_the_units_filter, 1, NVRTC_VERSIONS) {
    use_nvrtc(_i);
    write_allowed_calls(UNITS "/system/kiln.service", "allowed");
    build_host("filtered", "seccomp_exec", "-lseccomp");
    ck_assert_int_eq(RUN("./filtered", "allowed", "chroot", "/", "true").status, 128 + SIGSYS);
    const char *linker = strstr(RUN(KILN, "--version").out, "nvJitLink: ") + strlen("nvJitLink: ");
    pid_t service = start_service_in(ARGV("./filtered", "allowed"),
                                     format("compilers = %s:%s", nvrtc_library(_i), linker));

    /* The second uses a precompiled header, and the third has threads. */
    for (int i = 0; i < 3; i++) {
        struct test_job job = {.text = kernel_storing("#include <cuda_fp16.h>", format("%d", i)),
                               .options = {i == 2 && _i != NVRTC_12_0 ? "--split-compile=2" : NULL},
                               .toolkit_headers = true};
        assert_equals_nvrtc(&job, compile(&job));
    }
    put_file("k.cu", one.text);
    RUN_KILN(0, "compile", "k.cu", "--arch", "sm_80", "-o", "k.ltoir");
    RUN_KILN(0, "link", "k.ltoir", "--arch", "sm_80", "-o", "k.cubin");
    RUN_KILN(0, "export", "-o", "all.kiln");
    RUN_KILN(0, "import", "all.kiln");
    RUN_KILN(0, "verify");
    ck_assert_int_eq(daemon_count("pid"), service);
    ck_assert(daemon_count("compiles") == 5 && daemon_count("crashes") == 0);
    ck_assert_int_eq(daemon_count("pch_used") > 0, _i != NVRTC_12_0);
    reload_service("");
    stop_service();

    start_service_in(ARGV("./filtered", "allowed"), format("compilers = %s", nvrtc_library(_i)));
    struct test_job later = {.text = kernel_storing("#include <cuda_fp16.h>", "9"),
                             .toolkit_headers = true};
    ck_assert_int_eq(kiln_result_pch(compile(&later)) == KILN_PCH_USED, _i != NVRTC_12_0);
    stop_service();
}

static void share_under_the_units_filter(const char *url) {
    write_allowed_calls(UNITS "/system/kiln.service", "allowed");
    build_host("filtered", "seccomp_exec", "-lseccomp");
    RUN_KILN(0, "keygen", "ci.key");
    const char *lines = format(
        "remote = %s\nremote_timeout = 60\nsigning_key = ci.key\ntrusted_keys = ci.key.pub", url);
    for (int round = 0; round < 2; round++) {
        pid_t service = start_service_in(ARGV("./filtered", "allowed"), lines);
        assert_equals_nvrtc(&one, expect(&one, round ? KILN_REMOTE : KILN_MISS));
        ck_assert_int_eq(daemon_count("pid"), service);
        stop_service();
        remove_tree("served");
    }
}

/* By name, so that the resolver runs too. */
TEST(redis_works_under_the_units_filter) {
    share_under_the_units_filter(format("redis://:x@localhost:%d", start_redis("x").port));
}

TEST(https_works_under_the_units_filter) {
    share_under_the_units_filter(start_webdav_tls("x").url);
}

TEST(a_groups_dir_stays_open_to_it_under_the_units_filter) {
    ck_assert(mkdir("shared", 0) == 0 && chmod("shared", 02770) == 0);
    share_under_the_units_filter(dir_url());
    ck_assert_str_eq(RUN("find", "shared", "-mindepth", "1", "-printf", "%m ").out, "2770 660 ");
}

static int listen_for_notices(void) {
    struct sockaddr_un address;
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    ck_assert(endpoint_address("notices", &address, &(struct error){0}) &&
              bind(fd, (struct sockaddr *)&address, sizeof address) == 0);
    return fd;
}

/* Only the watchdog's may come in between. */
static void expect_notice(int fd, const char *wanted) {
    for (;;) {
        char notice[256] = "";
        ck_assert_int_gt(recv(fd, notice, sizeof notice - 1, 0), 0);
        if (text_after(notice, wanted)) return;
        ck_assert_str_eq(notice, "WATCHDOG=1");
    }
}

/* systemd-socket-activate passes on only the variables that it is given. */
static pid_t activate(const char *socket_path, const char *const arguments[]) {
    const char *const *tool =
        ARGV("setpriv", "--pdeathsig", "KILL", "systemd-socket-activate", "-l",
             format("%s/%s", test_dir(), socket_path), "-EASAN_OPTIONS", "-EUBSAN_OPTIONS");
    pid_t pid = start_program(joined(tool, arguments), "activated");
    await_text("activated.err", "Listening on");
    return pid;
}

TEST(the_service_is_activated_and_keeps_its_supervisor_informed) {
    configure_service("");
    use_service();
    int notices = listen_for_notices();
    pid_t service = activate(
        SERVICE_PATH, ARGV("-EKILN_CONFIG=service.conf", "-EWATCHDOG_USEC=900000",
                           format("-ENOTIFY_SOCKET=%s/notices", test_dir()), KILND, "--system"));
    ck_assert_int_ne(access("served", F_OK), 0);
    assert_equals_nvrtc(&one, expect(&one, KILN_MISS));
    ck_assert_int_eq(daemon_count("pid"), service);
    expect_notice(notices, "READY=1");
    for (int i = 0; i < 3; i++) expect_notice(notices, "WATCHDOG=1");

    configure_service("workers = 7");
    kill(service, SIGHUP);
    expect_notice(notices, "RELOADING=1\nMONOTONIC_USEC=");
    expect_notice(notices, "READY=1");
    ck_assert_int_eq(daemon_count("max_workers"), 7);
    expect(&one, KILN_HIT);

    kill(service, SIGTERM);
    expect_notice(notices, "STOPPING=1");
    ck_assert_int_eq(finish_program(service), 0);
    ck_assert_msg(access(SERVICE_PATH, F_OK) == 0, "the supervisor's socket was removed");
}

TEST(the_user_unit_is_used_for_its_own_cache_dir_alone) {
    unsetenv("KILN_CACHE_PATH");
    mkdir("kiln", 0700);
    pid_t unit = activate("kiln/kiln.sock", ARGV(KILND));
    RUN_KILN(0, "stop");
    ck_assert_int_ne(access("home", F_OK), 0);

    setenv("XDG_CACHE_HOME", format("%s/elsewhere", test_dir()), 1);
    ck_assert_int_ne(daemon_count("pid"), unit);
    RUN_KILN(0, "stop");
    unsetenv("XDG_CACHE_HOME");
    expect(&one, KILN_MISS);
    ck_assert_int_eq(daemon_count("pid"), unit);
    ck_assert_str_eq(RUN(KILND, "--detach").out, format("%s/kiln/kiln.sock\n", test_dir()));
    RUN_KILN(0, "stop");
    ck_assert_int_eq(finish_program(unit), 0);
    expect(&one, KILN_HIT);
}

TEST_EACH(the_user_unit_is_not_started_for_a_remote_cache_or_keys_that_it_would_not_have, 2) {
    unsetenv("KILN_CACHE_PATH");
    mkdir("kiln", 0700);
    pid_t unit = activate("kiln/kiln.sock", ARGV(KILND));
    RUN_KILN(0, "keygen");
    if (_i)
        setenv("KILN_TRUSTED_KEYS", "kiln.key.pub", 1);
    else
        use_remote(dir_url());
    ck_assert(json_flag(json_member(daemon_stats(), "remote"), _i ? "verifies" : "leases"));
    kill(unit, SIGKILL);
    finish_program(unit);
}

TEST(a_socket_without_credentials_is_refused) {
    pid_t daemon = activate("packets", ARGV("--seqpacket", KILND, "--system"));
    struct sockaddr_un address;
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    ck_assert(endpoint_address("packets", &address, &(struct error){0}) &&
              connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    ck_assert_int_eq(finish_program(daemon), 3);
    assert_contains(get_file("activated.err"), "one ListenStream=");
}

TEST(lines_for_the_journal_have_a_level_and_cannot_be_forged) {
    struct stat log;
    put_file(SERVICE_LOG, "");
    ck_assert_int_eq(stat(SERVICE_LOG, &log), 0);
    start_service_in(ARGV("env", format("JOURNAL_STREAM=%lu:%lu", log.st_dev, log.st_ino)), "");
    put_file("a\n<0>forged.h", "");
    ck_assert_int_eq(truncate("a\n<0>forged.h", (off_t)(64 * MIB + 1)), 0);
    put_file("k.cu", "");
    RUN_KILN(3, "compile", "k.cu", "--arch", "sm_80", "--", "--pre-include=a\n<0>forged.h");
    reload_service("workers = many");
    stop_service();
    const char *lines = get_file(SERVICE_LOG);
    assert_contains(lines, "\n<6>listening on ");
    assert_contains(lines, "\n<4>a compile for user ");
    assert_contains(lines, "a\\x0a<0>forged.h");
    assert_contains(lines, "\n<3>keeping the old settings: ");
}

TEST(during_a_long_restart_newcomers_are_told_to_go_elsewhere) {
    configure_service("");
    use_service();
    put_file("k.cu", one.text);
    pid_t service = activate(SERVICE_PATH, ARGV("-EKILN_CONFIG=service.conf", KILND, "--system"));
    pid_t worker = freeze_worker();
    pid_t client = start_program(ARGV(KILN, "compile", "k.cu", "--arch", "sm_80"), "out");
    await_count("compiles", 2);
    kill(service, SIGTERM);
    while (!strstr(RUN_KILN(0, "compile", "k.cu", "--arch", "sm_90").err, "before a restart"))
        continue;
    kill(worker, SIGCONT);
    ck_assert(finish_program(client) == 0 && finish_program(service) == 0);
    ck_assert_str_eq(get_file("out.err"), "");
}
