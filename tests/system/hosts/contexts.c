/* Clients whose limits, priority or namespaces differ from those of a running daemon. */
#include <sys/stat.h>

#include "base/fs.h"
#include "proto/endpoint.h"
#include "tests/system/hosts/containers.h"

static pid_t daemon_of(const char *const wrapper[]) {
    struct run run = run_program(joined(wrapper, ARGV(KILN, "stats", "--json")));
    return (pid_t)json_number(parse_json(run.out), "pid");
}

static const char *limits_of(pid_t pid) {
    const char *script =
        "grep -E 'cpu time|file size|stack' /proc/$0/limits | cut -c 1-26,48-; "
        "cut -d ' ' -f 19,41 /proc/$0/stat; grep Groups /proc/$0/status; ionice -p $0; "
        "cat /proc/$0/cgroup; readlink /proc/$0/ns/mnt /proc/$0/ns/net";
    return RUN("sh", "-c", script, format("%d", pid)).out;
}

static void check_own_daemon(const char *const starter[]) {
    put_kernels(2);
    ck_assert_str_eq(OUTCOME_OF(joined(starter, ARGV(COMPILE("k1.cu")))), "miss");
    pid_t theirs = (pid_t)strtol(RUN("sh", "-c", "sed -n '2s/.* //p' kiln/*.lock").out, NULL, 10);
    ck_assert_str_ne(limits_of(theirs), limits_of(getpid()));

    ck_assert_str_eq(OUTCOME_OF(ARGV(COMPILE("k1.cu"))), "hit");
    ck_assert_str_eq(OUTCOME_OF(ARGV(COMPILE("k2.cu"))), "miss");
    ck_assert_str_eq(limits_of(daemon_worker()), limits_of(getpid()));
    ck_assert_str_eq(daemon_text("store_path"), format("%s/cache", test_dir()));
    ck_assert(process_is_running(theirs));
    restart_daemon();
    await_exit(theirs);
}

TEST_EACH(a_client_does_not_get_the_limits_or_priority_of_the_first_client, 5) {
    const char *const *const starters[] = {
        ARGV("prlimit", "--cpu=1000"), ARGV("prlimit", "--fsize=1000000000"),
        ARGV("chrt", "--batch", "0"), ARGV("nice", "-n", "1"), ARGV("ionice", "-c", "3")};
    check_own_daemon(starters[_i]);
}

TEST_EACH_IN_CONTAINERS(a_client_does_not_get_the_namespaces_or_groups_of_the_first_client, 3) {
    const char *const *const starters[] = {ARGV("unshare", "--mount"), ARGV("unshare", "--net"),
                                           ARGV("setpriv", "--groups", "61009")};
    check_own_daemon(starters[_i]);
}

/* The directory of this process's cgroup for the CPU, if a child of it can have a quota. */
static bool find_cpu_cgroup(char out[PATH_MAX], bool *ret_is_v2) {
    struct buffer text = BUFFER_UP_TO(MIB);
    file_read("/proc/self/cgroup", &text, &(struct error){0});
    const char *all = buffer_string(&text), *line = strstr(all, ":cpu:");
    if (!line) line = strstr(all, ":cpu,cpuacct:");
    *ret_is_v2 = !line;
    const char *group = strchr(line ? line : all, '/');
    char enabled[256] = "", path[PATH_MAX];
    text_format(out, PATH_MAX, "/sys/fs/cgroup%s%.*s", line ? "/cpu" : "",
                group ? (int)strcspn(group, "\n") : 0, group ? group : "");
    text_format(path, sizeof path, "%s/cgroup.subtree_control", out);
    buffer_free(&text);
    if (*ret_is_v2) file_first_line(path, enabled, sizeof enabled);
    return access(out, W_OK) == 0 &&
           (!*ret_is_v2 || strstr(enabled, "cpu ") || text_ends_with(enabled, "cpu"));
}

TEST_NEEDING(a_client_does_not_get_the_cpu_quota_of_the_first_client,
             find_cpu_cgroup((char[PATH_MAX]){0}, &(bool){0}),
             "the right to make a cgroup with a CPU quota") {
    char parent[PATH_MAX];
    bool is_v2;
    find_cpu_cgroup(parent, &is_v2);
    const char *group = format("%s/kiln-test-%d", parent, getpid());
    const char *const *member = ARGV("sh", "-c", "echo $$ >$0/cgroup.procs && exec \"$@\"", group);
    ck_assert_int_eq(mkdir(group, 0755), 0);
    /* A cgroup with no limit, as each terminal of a desktop has, makes no other context. */
    ck_assert_int_eq(daemon_count("pid"), daemon_of(member));
    restart_daemon();
    file_append(format("%s/%s", group, is_v2 ? "cpu.max" : "cpu.cfs_quota_us"), 0,
                slice_of_text("90000"));
    ck_assert_int_eq(RUN("sh", "-c", "rm kiln/*.lock").status, 0);
    check_own_daemon(member);
    while (rmdir(group) < 0) continue;
}

TEST(limits_that_a_daemon_can_raise_make_no_other_context) {
    pid_t first = daemon_of(ARGV("prlimit", "--cpu=1000:", "--nofile=100:"));
    ck_assert_int_eq(daemon_count("pid"), first);
}

TEST(a_daemon_that_was_started_by_hand_serves_clients_with_any_limits) {
    pid_t daemon = start_program(ARGV(KILND), "log");
    await_text("log.err", "listening");
    ck_assert_int_eq(daemon_of(ARGV("prlimit", "--cpu=1000", "nice")), daemon);
    restart_daemon();
    ck_assert_int_eq(finish_program(daemon), 0);
}

TEST_EACH_IN_CONTAINERS(a_container_is_served_with_an_nvrtc_and_a_bundle_that_only_it_has, 2) {
    const char *nvrtc = nvrtc_library(NVRTC_12_9);
    const char *script = "mount --bind \"$0\" image && mount --bind made bundles && exec \"$@\"";
    const char *const *inside =
        ARGV("unshare", "--mount", "sh", "-c", script,
             format("%.*s", (int)path_dir_length(nvrtc), nvrtc), "env",
             format("KILN_NVRTC=%s/image/libnvrtc.so.12", test_dir()), "KILN_BUNDLES=bundles");
    put_kernels(2);
    ck_assert(mkdir("image", 0700) == 0 && mkdir("made", 0700) == 0 && mkdir("bundles", 0700) == 0);
    compiled_by(joined(inside, ARGV(COMPILE("k1.cu"))));
    RUN_KILN(0, "export", "-o", "made/app.kiln");
    use_cache("other");
    pid_t by_hand = _i ? start_program(ARGV(KILND), "log") : 0;
    if (by_hand) await_text("log.err", "listening");
    daemon_stats();

    ck_assert_str_eq(OUTCOME_OF(joined(inside, ARGV(COMPILE("k1.cu")))), "hit");
    ck_assert_str_eq(run_program(joined(inside, ARGV(COMPILE("k2.cu")))).err, "");
    ck_assert_str_eq(OUTCOME_OF(joined(inside, ARGV(COMPILE("k2.cu")))), "hit");
    ck_assert_int_eq(daemon_count("requests"), 0);
    restart_daemon();
    if (by_hand) ck_assert_int_eq(finish_program(by_hand), 0);
}

TEST(the_lock_files_of_contexts_that_are_gone_are_removed) {
    pid_t running = daemon_of(ARGV("prlimit", "--cpu=1000"));
    char gone[SOCKET_PATH_MAX];
    ck_assert(endpoint_socket_path(getenv("KILN_CACHE_PATH"), 7, gone, &(struct error){0}));
    put_file(endpoint_lock_path(gone).text, "");
    ck_assert_int_eq(RUN("sh", "-c", "touch -d '2 days ago' kiln/*.lock").status, 0);
    daemon_stats();
    ck_assert_int_ne(access(endpoint_lock_path(gone).text, F_OK), 0);
    ck_assert_int_eq(daemon_of(ARGV("prlimit", "--cpu=1000")), running);
}

/* A sanitizer needs more address space than any of these limits leaves. */
TEST_EACH_NEEDING(a_lack_of_memory_is_not_a_source_that_does_not_compile, 2, !IS_SANITIZED,
                  "a build without sanitizers") {
    put_file("k.cu", kernel_storing("#include <cub/block/block_reduce.cuh>", "1"));
    const char *limit = format("--as=%d", (_i ? 180 : 80) << 20);
    struct run run = RUN("prlimit", limit, COMPILE("k.cu"), "--json");
    ck_assert_int_eq(run.status, 3);
    assert_contains(json_text(parse_json(run.out), "error"), "memory");
    assert_contains(json_text(parse_json(run.out), "error"), "under a ulimit of");
    ck_assert_int_eq(daemon_count("entries"), 0);
}

TEST(a_source_that_speaks_of_memory_still_does_not_compile) {
    put_file("k.cu", "#error catastrophic error: out of memory\n");
    ck_assert_int_eq(RUN(COMPILE("k.cu")).status, 1);
}

TEST_IN_CONTAINERS(with_a_read_only_root_the_cache_and_the_bundle_are_used) {
    const char *script = "for k in 1 2 2; do \"$0\" run --summary -- ./user k.cu \"$(cat k$k.cu)\" "
                         "-arch=sm_80 >/dev/null; done";
    put_kernels(2);
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    run_under_kiln(ARGV("sh", "-c", "./user k.cu \"$(cat k1.cu)\" -arch=sm_80"));
    RUN_KILN(0, "export", "-o", "app.kiln");
    struct run run = run_program(in_container_after(
        read_only_root, ARGV("env", "KILN_CACHE_PATH=volume/kiln", "KILN_BUNDLES=app.kiln",
                             "KILN_LOG=1", "sh", "-c", script, KILN)));
    ck_assert_uint_eq(count_of_text(run.err, "kiln: 1 hit, 0 compiles"), 2);
    ck_assert_uint_eq(count_of_text(run.err, "kiln: 0 hits, 1 compile"), 1);
    ck_assert_ptr_null(strstr(run.err, "warning"));
}

/* The sanitizers need /proc themselves. */
TEST_NEEDING(without_proc_each_command_says_so, may_make_containers() && !IS_SANITIZED,
             "root, and no sanitizer") {
    const char *setup = "mount -t tmpfs none /proc";
    put_kernels(1);
    const char *const *const commands[] = {ARGV(COMPILE("k1.cu")), ARGV(KILN, "doctor"),
                                           ARGV(KILN, "run", "true")};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        struct run run = run_program(in_container_after(setup, commands[i]));
        ck_assert_int_eq(run.status, i == 2 ? 0 : 3);
        assert_contains(format("%s%s", run.out, run.err), "/proc is not mounted");
    }
}
