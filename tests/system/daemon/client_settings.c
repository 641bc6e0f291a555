/* Clients with different remote caches, keys, credentials and bundles on one running daemon. */
#include "proto/client_settings.h"

#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "daemon/remote/profile.h"
#include "proto/limits.h"
#include "tests/support/host_programs.h"
#include "tests/support/service.h"
#include "tests/system/remote/nodes.h"

static const char *make_remote_dir(const char *name) {
    ck_assert(dir_make(name, &(struct error){0}));
    return format("%s/%s", test_dir(), name);
}

static void expect_storing(int value, kiln_outcome outcome) {
    struct test_job job = job_storing(value);
    expect_value(&job, outcome, value);
}

/* The daemon must be the one that this returns until the test ends it. */
static long start_daemon(void) {
    return daemon_count("pid");
}

static void stop_daemon(long pid) {
    ck_assert_int_eq(daemon_count("pid"), pid);
    restart_daemon();
}

TEST(each_client_uploads_to_its_own_remote_cache_or_to_none) {
    use_remote(make_remote_dir("first"));
    long daemon = start_daemon();
    expect_storing(1, KILN_MISS);
    use_remote(make_remote_dir("second"));
    expect_storing(2, KILN_MISS);
    expect_storing(3, KILN_MISS);
    assert_contains(remote_text("url"), "/second");
    setenv("KILN_REMOTE_READ_ONLY", "1", 1);
    expect_storing(4, KILN_MISS);
    unsetenv("KILN_REMOTE_READ_ONLY");
    use_remote("off");
    expect_storing(5, KILN_MISS);
    unsetenv("KILN_REMOTE");
    expect_storing(6, KILN_MISS);
    ck_assert_str_eq(remote_text("state"), "none");
    stop_daemon(daemon);
    ck_assert_uint_eq(count_objects("first"), 1);
    ck_assert_uint_eq(count_objects("second"), 2);
}

TEST(links_and_commands_use_the_clients_remote_cache) {
    use_remote(make_remote_dir("first"));
    long daemon = start_daemon();
    put_file("k.cu", kernel_storing("", "1"));
    RUN_KILN(0, "compile", "k.cu", "--arch", "80", "-o", "part.ptx", "--", "-rdc=true");
    use_remote(make_remote_dir("second"));
    RUN_KILN(0, "link", "part.ptx", "--arch", "80");
    await_count("remote_uploads", 2);
    ck_assert_uint_eq(count_objects("second"), 1);
    ck_assert_int_eq(json_number(KILN_JSON(0, "gc", "--remote", "--max-size", "0"), "count"), 1);
    ck_assert(count_objects("first") == 1 && count_objects("second") == 0);
    expect_finding("shared tier", "ok", "/second is up");
    expect_finding("settings", "ok", "all are sound");
    stop_daemon(daemon);
}

TEST(a_clients_mistake_spoils_only_its_own_remote_cache) {
    use_remote(dir_url());
    long daemon = start_daemon();
    setenv("KILN_REMOTE_LEASE", "soon", 1);
    assert_contains(kiln_result_reason(expect_miss_for(1, "new")), "is unusable");
    assert_contains(remote_text("error"), "KILN_REMOTE_LEASE is \"soon\"");
    unsetenv("KILN_REMOTE_LEASE");
    expect_storing(2, KILN_MISS);
    stop_daemon(daemon);
    ck_assert_uint_eq(count_objects("shared"), 1);
}

TEST(only_the_client_that_asks_has_its_source_uploaded) {
    use_remote(dir_url());
    setenv("KILN_REMOTE_SOURCE", "1", 1);
    struct test_job jobs[] = {{"with.cu", .text = kernel_storing("#include \"v.h\"", "V")},
                              {"without.cu", .text = kernel_storing("#include \"w.h\"", "V")}};
    put_file("w.h", "#define V 2\n");
    put_file("v.h", "#define V 1\n");
    expect(&jobs[0], KILN_MISS);
    unsetenv("KILN_REMOTE_SOURCE");
    expect(&jobs[1], KILN_MISS);
    move_to_new_node();
    for (size_t i = 0; i < COUNT_OF(jobs); i++) expect(&jobs[i], KILN_REMOTE);
    ck_assert(json_flag(KILN_JSON(0, "show", "with"), "has_source"));
    ck_assert(!json_flag(KILN_JSON(0, "show", "without"), "has_source"));
}

TEST(passwords_and_certificates_are_the_clients) {
    struct test_server server = start_webdav_tls("hush");
    const char *certificate = format("%s", getenv("CURL_CA_BUNDLE"));
    use_remote(server.url);
    long daemon = start_daemon();
    expect_finding("shared tier", "ok", "is up");
    unsetenv("CURL_CA_BUNDLE");
    expect_finding("shared tier", "failure", "certificate");

    copy_file(certificate, "deep/ca.pem");
    ck_assert_int_eq(chdir("deep"), 0);
    setenv("CURL_CA_BUNDLE", "ca.pem", 1);
    expect_finding("shared tier", "ok", "is up");
    use_remote(format("https://kiln:hush2@%s", strrchr(server.url, '@') + 1));
    expect_finding("shared tier", "failure", "check the user and password");
    ck_assert_ptr_null(strstr(RUN_KILN(0, "stats", "--json").out, "hush"));
    stop_daemon(daemon);
}

TEST(aws_keys_and_proxies_are_the_clients) {
    struct test_server server =
        start_canned_server("s3", "HTTP/1.1 404 No\r\nContent-Length: 0\r\n\r\n", NULL, 0);
    const char *requests = format("%s/requests", server.dir);
    use_remote(server.url);
    setenv("AWS_ACCESS_KEY_ID", "STARTER", 1);
    long daemon = start_daemon();
    setenv("AWS_ACCESS_KEY_ID", "SECOND", 1);
    expect_storing(1, KILN_MISS);
    assert_contains(get_file(requests), "Credential=SECOND/");
    ck_assert_ptr_null(strstr(get_file(requests), "STARTER"));

    /* The server acts as a proxy to itself, and so is sent the whole URL. */
    const char *address = format("http://127.0.0.1:%d", server.port);
    ck_assert_ptr_null(strstr(get_file(requests), format("GET %s/", address)));
    setenv("http_proxy", address, 1);
    unsetenv("no_proxy");
    unsetenv("NO_PROXY");
    expect_storing(2, KILN_MISS);
    assert_contains(get_file(requests), format("GET %s/", address));
    stop_daemon(daemon);
}

/* Leaves a bundle with that job's entry, and an empty cache. */
static void export_storing(int value, const char *path) {
    expect_storing(value, KILN_MISS);
    RUN_KILN(0, "export", "-o", path);
    move_to_new_node();
}

TEST(each_client_sees_only_its_own_bundles) {
    export_storing(1, "one.kiln");
    export_storing(2, "two.kiln");
    setenv("KILN_BUNDLES", "one.kiln", 1);
    long daemon = start_daemon();
    for (int round = 0; round < 4; round++) {
        const char *name = round % 2 ? "two.kiln" : "one.kiln";
        setenv("KILN_BUNDLES", name, 1);
        expect_storing(round % 2 + 1, KILN_HIT);
        ck_assert_str_eq(column_of(KILN_JSON(0, "ls"), "entries", "bundle"),
                         format("%s/%s", test_dir(), name));
    }
    expect_storing(1, KILN_MISS);
    unsetenv("KILN_BUNDLES");
    ck_assert_int_eq(count_of(daemon_stats(), "bundles"), 0);
    expect_storing(2, KILN_MISS);
    stop_daemon(daemon);
}

static long bytes_read_by(long pid) {
    const char *counts = RUN("cat", format("/proc/%ld/io", pid)).out;
    return strtol(counts + strlen("rchar:"), NULL, 10);
}

TEST(a_bundle_is_read_once_for_clients_that_take_turns_though_one_refuses_it) {
    RUN_KILN(0, "keygen", "ci.key");
    export_storing(1, "unsigned.kiln");
    struct stat bundle;
    ck_assert_int_eq(stat("unsigned.kiln", &bundle), 0);
    setenv("KILN_BUNDLES", "unsigned.kiln", 1);
    long daemon = start_daemon(), before = 0;
    for (int round = 0; round < 3; round++) {
        use_keys(NULL, "ci.key.pub");
        assert_contains(column_of(daemon_stats(), "bundles", "error"), "it is not signed");
        use_keys(NULL, NULL);
        ck_assert_int_eq(json_number(item_of(daemon_stats(), "bundles", 0), "entries"), 1);
        if (round == 0) before = bytes_read_by(daemon);
    }
    ck_assert_int_lt(bytes_read_by(daemon) - before, bundle.st_size);
}

TEST(relative_paths_start_at_the_client_or_at_its_file) {
    put_file("a/kiln.conf", "bundles = app.kiln\ntrusted_keys = ci.key.pub\n");
    RUN_KILN(0, "keygen", "a/ci.key");
    use_keys("a/ci.key", NULL);
    export_storing(1, "a/app.kiln");
    use_keys(NULL, NULL);
    long daemon = start_daemon();
    put_file("k.cu", job_storing(1).text);
    const char *const *stats = ARGV(KILN, "stats", "--json");
    const char *const *const clients[] = {
        joined(ARGV("env", "KILN_CONFIG=a/kiln.conf"), stats),
        joined(ARGV("env", "-C", "a", "KILN_BUNDLES=app.kiln", "KILN_TRUSTED_KEYS=ci.key.pub"),
               stats),
        joined(ARGV("env", "KILN_BUNDLES=a/app.kiln", "KILN_TRUSTED_KEYS=a/ci.key.pub", KILN, "run",
                    "env", "-u", "LD_PRELOAD", "-C", "/"),
               stats)};
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        const cJSON *seen = parse_json(run_program(clients[i]).out);
        ck_assert_int_eq(json_number(item_of(seen, "bundles", 0), "entries"), 1);
        ck_assert(json_flag(json_member(seen, "remote"), "verifies"));
    }

    setenv("KILN_BUNDLES", "app.kiln", 1);
    assert_contains(column_of(daemon_stats(), "bundles", "error"), "No such file");
    ck_assert_int_eq(chdir("a"), 0);
    expect_storing(1, KILN_HIT);
    stop_daemon(daemon);
}

enum { FETCHED, IMPORTED, MOUNTED, WAYS_IN };

/* Has a client without keys take in the entry for `value`, which `signing` has signed. */
static void receive_without_keys(int way, int value, const char *signing) {
    use_keys(signing, NULL);
    use_remote(way == FETCHED ? dir_url() : "off");
    export_storing(value, "in.kiln");
    use_keys(NULL, NULL);
    if (way == IMPORTED) RUN_KILN(0, "import", "in.kiln");
    if (way == MOUNTED) setenv("KILN_BUNDLES", "in.kiln", 1);
    expect_storing(value, way == FETCHED ? KILN_REMOTE : KILN_HIT);
}

TEST_EACH(unsigned_code_that_another_client_took_in_is_not_served, 2 * WAYS_IN) {
    int way = _i / 2;
    RUN_KILN(0, "keygen", "ci.key");
    receive_without_keys(way, 1, NULL);
    if (_i % 2) restart_daemon(); /* so that only the store has it */
    use_keys(NULL, "ci.key.pub");
    if (way != MOUNTED) assert_contains(RUN_KILN(3, "show", "*", "-o", "k.ptx").err, "not signed");
    expect_miss_for(1, way == MOUNTED ? "new" : "untrusted");
    expect_storing(1, KILN_HIT);
    restart_daemon();
    expect_storing(1, KILN_HIT);
}

TEST_EACH(signed_code_that_another_client_took_in_serves_those_who_trust_its_key, WAYS_IN) {
    RUN_KILN(0, "keygen", "ci.key");
    RUN_KILN(0, "keygen", "other.key");
    receive_without_keys(_i, 1, "ci.key");
    use_remote("off");
    copy_file("ci.key.pub", "trusted.pub");
    use_keys(NULL, "trusted.pub");
    expect_storing(1, KILN_HIT);
    restart_daemon();
    expect_storing(1, KILN_HIT);

    /* Withdrawing a key takes only an edit of the file. */
    put_file("trusted.pub", get_file("other.key.pub"));
    kiln_disconnect();
    expect_storing(1, KILN_MISS);
}

TEST(a_signed_copy_replaces_an_unsigned_one) {
    setenv("KILN_PCH", "0", 1); /* an entry made with one is no copy of an entry made without */
    RUN_KILN(0, "keygen", "ci.key");
    use_keys("ci.key", NULL);
    use_remote(make_remote_dir("signed"));
    expect_storing(2, KILN_MISS);
    move_to_new_node();
    export_storing(1, "signed.kiln");
    use_keys(NULL, NULL);
    use_remote("off");
    expect_storing(1, KILN_MISS);
    export_storing(2, "unsigned.kiln");
    RUN_KILN(0, "import", "unsigned.kiln", "--pin");
    expect_storing(1, KILN_HIT);
    expect_storing(2, KILN_HIT);

    use_keys(NULL, "ci.key.pub");
    ck_assert_int_eq(
        json_number(item_of(KILN_JSON(0, "import", "signed.kiln"), "bundles", 0), "imported"), 1);
    expect_storing(1, KILN_HIT);
    use_remote(make_remote_dir("signed"));
    expect_storing(2, KILN_REMOTE);
    expect_storing(2, KILN_HIT);
    ck_assert(daemon_count("entries") == 2 && daemon_count("pinned") == 2);
    RUN_KILN(0, "verify");
}

TEST(a_signer_passes_on_no_entry_or_program_that_it_does_not_trust) {
    RUN_KILN(0, "keygen", "ci.key");
    put_file("p.cu", kernel_storing("", "3"));
    RUN_KILN(0, "register", "theirs", "p.cu");
    receive_without_keys(IMPORTED, 1, NULL);
    RUN_KILN(0, "register", "ours", "p.cu");
    expect_storing(2, KILN_MISS);

    use_keys("ci.key", "ci.key.pub");
    struct run run = RUN_KILN(0, "export", "-o", "out.kiln", "--json");
    assert_contains(run.err, "left out 2 of the entries and programs");
    const cJSON *exported = parse_json(run.out);
    ck_assert(json_flag(exported, "signed"));
    ck_assert(json_number(exported, "entries") == 1 && json_number(exported, "programs") == 1);
    assert_contains(RUN(KILN, "compile", "--program", "theirs", "--arch", "80").err,
                    "came in a bundle that is not trusted");
    RUN_KILN(0, "register", "theirs", "p.cu");
    RUN_KILN(0, "compile", "--program", "theirs", "--arch", "80");
    assert_contains(RUN_KILN(3, "import", "in.kiln").err, "it is not signed");
}

TEST(a_salvaged_entry_is_trusted_no_more_than_before) {
    RUN_KILN(0, "keygen", "ci.key");
    use_keys("ci.key", NULL);
    export_storing(2, "signed.kiln");
    receive_without_keys(IMPORTED, 1, NULL);
    RUN_KILN(0, "import", "signed.kiln");
    const char *store = format("%s/kiln.db", daemon_text("store_path"));
    restart_daemon();
    ck_assert_int_eq(rename(store, format("%s.damaged", store)), 0);
    RUN_KILN(0, "verify", "--repair");
    use_keys(NULL, "ci.key.pub");
    expect_storing(2, KILN_HIT);
    expect_miss_for(1, "untrusted");
}

/* Compiles k.cu in a directory whose v.h has that value, with one more variable. */
static pid_t start_client(const char *dir, int value, const char *variable) {
    put_file(format("%s/k.cu", dir), kernel_storing("#include \"v.h\"", "V"));
    put_file(format("%s/v.h", dir), format("#define V %d\n", value));
    return start_program(
        ARGV("env", "-C", dir, variable, KILN, "compile", "k.cu", "--arch", "80", "--json"),
        format("%s/out", dir));
}

static const char *finish_client(pid_t client, const char *dir) {
    ck_assert_int_eq(finish_program(client), 0);
    return json_text(parse_json(get_file(format("%s/out", dir))), "cache");
}

static void await_waiters(long count) {
    for (;; clock_sleep_ms(5)) {
        const cJSON *job = json_member(item_of(daemon_stats(), "workers", 0), "job");
        if (job && json_number(job, "waiters") == count) return;
    }
}

static const char *remote_assignment(const char *name) {
    return format("KILN_REMOTE=%s", make_remote_dir(name));
}

TEST(clients_that_join_a_compile_get_it_uploaded_once_to_their_own_remote_caches) {
    setenv("KILN_WORKERS", "1", 1);
    pid_t worker = freeze_worker();
    const char *const variables[] = {"KILN_REMOTE=off", remote_assignment("first"),
                                     remote_assignment("first"), remote_assignment("second")};
    pid_t clients[COUNT_OF(variables)];
    for (int i = 0; i < (int)COUNT_OF(clients); i++) {
        clients[i] = start_client(format("%d", i), 1, variables[i]);
        await_waiters(i + 1);
    }
    kill(worker, SIGCONT);
    for (int i = 0; i < (int)COUNT_OF(clients); i++)
        ck_assert_str_eq(finish_client(clients[i], format("%d", i)), i ? "joined" : "miss");
    ck_assert_int_eq(daemon_count("compiles"), 2);
    restart_daemon();
    ck_assert(count_objects("first") == 1 && count_objects("second") == 1);
}

TEST_EACH(a_signed_upload_survives_an_unsigned_one_of_the_same_compile, 2) {
    RUN_KILN(0, "keygen", "ci.key");
    struct test_server redis = start_redis(NULL);
    setenv("KILN_WORKERS", "1", 1);
    setenv("KILN_REMOTE_EXPIRY", "0", 1); /* so that a lookup only reads */
    setenv("KILN_UPLOAD_WAIT", "0", 1);
    use_remote(redis.url);
    pid_t worker = freeze_worker();
    const char *const variables[] = {"KILN_SIGNING_KEY=../ci.key", "A=1"};
    pid_t leader = start_client("leader", 1, variables[_i]);
    await_count("compiles", 2);
    pid_t joiner = start_client("joiner", 1, variables[!_i]);
    await_waiters(2);

    /* Reads go on, so both uploads would find the first slot empty. */
    const char *port = format("%d", redis.port);
    RUN("redis-cli", "-p", port, "client", "pause", "600000", "write");
    kill(worker, SIGCONT);
    ck_assert_str_eq(finish_client(leader, "leader"), "miss");
    ck_assert_str_eq(finish_client(joiner, "joiner"), "joined");
    RUN("redis-cli", "-p", port, "client", "unpause");
    move_to_new_node();
    pid_t careful = start_client("careful", 1, "KILN_TRUSTED_KEYS=../ci.key.pub");
    ck_assert_str_eq(finish_client(careful, "careful"), "remote");
    /* An unsigned copy adds nothing to a signed one. */
    ck_assert_uint_eq(count_of_text(RUN("redis-cli", "-p", port, "keys", "*.1").out, ".1"),
                      (size_t)_i);
}

TEST(a_private_result_is_not_uploaded_for_a_joiner_that_it_does_not_suit) {
    setenv("KILN_WORKERS", "1", 1);
    pid_t worker = freeze_worker();
    pid_t private = start_client("private", 1, "KILN_REMOTE=off");
    await_waiters(1);
    pid_t public = start_client("public", 2, remote_assignment("tier"));
    await_waiters(2);
    kill(worker, SIGCONT);
    ck_assert_str_eq(finish_client(private, "private"), "miss");
    ck_assert_str_eq(finish_client(public, "public"), "miss");
    move_to_new_node();
    ck_assert_uint_eq(count_objects("tier"), 1);
    ck_assert_str_eq(finish_client(start_client("public", 2, remote_assignment("tier")), "public"),
                     "remote");
}

TEST(a_private_client_that_takes_over_a_compile_uploads_nothing) {
    setenv("KILN_WORKERS", "1", 1);
    pid_t worker = freeze_worker();
    pid_t public = start_client("public", 2, remote_assignment("tier"));
    await_count("compiles", 2);
    pid_t private = start_client("private", 1, "KILN_REMOTE=off");
    await_waiters(2);
    kill(public, SIGKILL);
    finish_program(public);
    await_waiters(1);
    kill(worker, SIGCONT);
    ck_assert_str_eq(finish_client(private, "private"), "miss");
    restart_daemon();
    ck_assert_uint_eq(count_objects("tier"), 0);
}

TEST(a_client_asks_its_own_remote_cache_before_it_joins_a_compile) {
    ck_assert_str_eq(finish_client(start_client("a", 1, remote_assignment("tier")), "a"), "miss");
    setenv("KILN_WORKERS", "1", 1);
    move_to_new_node();
    pid_t worker = freeze_worker();
    pid_t private = start_client("private", 1, "KILN_REMOTE=off");
    await_waiters(1);
    ck_assert_str_eq(finish_client(start_client("a", 1, remote_assignment("tier")), "a"), "remote");
    kill(worker, SIGCONT);
    ck_assert_str_eq(finish_client(private, "private"), "miss");
}

TEST(a_client_does_not_wait_for_the_lease_of_anothers_remote_cache) {
    use_node(0);
    pid_t worker = freeze_worker();
    pid_t holder = start_client("holder", 1, remote_assignment("tier"));
    await_count("compiles", 2);
    use_node(1);
    pid_t waiter = start_client("waiter", 1, remote_assignment("tier"));
    await_count("remote_waits", 1);
    ck_assert_str_eq(finish_client(start_client("private", 2, "KILN_REMOTE=off"), "private"),
                     "miss");
    kill(worker, SIGCONT);
    ck_assert_str_eq(finish_client(holder, "holder"), "miss");
    ck_assert_str_eq(finish_client(waiter, "waiter"), "remote");
    restart_daemon();
    use_node(0);
}

TEST_EACH(clients_with_other_keys_do_not_share_a_fetch, 2) {
    RUN_KILN(0, "keygen", "ci.key");
    struct test_server redis = start_redis(NULL);
    use_remote(redis.url);
    ck_assert_str_eq(finish_client(start_client("a", 1, "A=1"), "a"), "miss");
    setenv("KILN_WORKERS", "1", 1);
    move_to_new_node();
    pid_t worker = freeze_worker();
    kill(redis.pid, SIGSTOP);
    const char *const dirs[] = {"careless", "careful"};
    const char *const variables[] = {"A=1", "KILN_TRUSTED_KEYS=../ci.key.pub"};
    pid_t clients[2];
    for (int started = 0; started < 2; started++) {
        int which = (_i + started) % 2;
        clients[which] = start_client(dirs[which], 1, variables[which]);
        await_count("in_flight", started + 1);
    }
    kill(redis.pid, SIGCONT);
    ck_assert_str_eq(finish_client(clients[0], dirs[0]), "remote");
    kill(worker, SIGCONT);
    ck_assert_str_eq(finish_client(clients[1], dirs[1]), "miss");
}

static long count_threads(long pid) {
    return (long)count_of_text(RUN("ls", format("/proc/%ld/task", pid)).out, "\n");
}

TEST(the_remote_caches_of_clients_that_have_gone_are_closed) {
    enum { CLIENTS = 4 * MAX_UNUSED_PROFILES };
    use_remote(dir_url());
    upload_storing(1);
    long daemon = start_daemon();
    long before = count_threads(daemon);
    for (int i = 0; i < CLIENTS; i++) {
        setenv("KILN_REMOTE_TIMEOUT", format("%d", 100 + i), 1);
        RUN_KILN(0, "gc", "--remote", "--dry-run");
    }
    while (count_threads(daemon) > before + MAX_UNUSED_PROFILES) clock_sleep_ms(20);
    expect_storing(1, KILN_REMOTE);
    stop_daemon(daemon);
}

static struct stream connect_with(const char *socket_path, const struct client_settings *settings) {
    struct stream stream = connect_to(socket_path);
    struct buffer payload = BUFFER_UP_TO(LIMIT_REQUEST);
    greet(&stream);
    client_settings_encode(&payload, settings);
    send_frame(&stream, OP_SETTINGS, 0, &payload);
    return stream;
}

static void ping(const struct stream *stream) {
    send_frame(stream, OP_PING, 1, &BUFFER_UP_TO(0));
    receive(stream, OP_PING, NULL);
}

TEST(one_set_of_settings_too_many_is_turned_to_a_private_daemon) {
    const char *socket_path = daemon_text("socket");
    struct stream streams[MAX_PROFILES - 1]; /* the daemon has its own too */
    struct client_settings settings = {0};
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        settings.values[SETTING_REMOTE_LEASE] = format("%zu", i + 1);
        streams[i] = connect_with(socket_path, &settings);
        ping(&streams[i]);
    }
    put_file("k.cu", kernel_storing("", "1"));
    const char *const *client =
        ARGV("env", remote_assignment("tier"), KILN, "compile", "k.cu", "--arch", "80");
    assert_contains(run_program(client).err, "already have 128 different sets of settings");
    ck_assert_uint_eq(count_objects("tier"), 1);
    stream_close(&streams[0]);
    ping(&streams[1]);
    ck_assert_str_eq(run_program(client).err, "");
}

TEST(settings_that_cannot_be_taken_end_the_connection) {
    struct stream stream = connect_and_greet();
    struct buffer payload = BUFFER_UP_TO(KIB);
    buffer_u64(&payload, UINT64_MAX);
    send_frame(&stream, OP_SETTINGS, 0, &payload);
    expect_error(&stream, ERROR_PROTOCOL, "malformed");
    expect_end(&stream);

    struct client_settings settings = {0};
    stream = connect_with(daemon_text("socket"), &settings);
    client_settings_encode(&payload, &settings);
    send_frame(&stream, OP_SETTINGS, 0, &payload);
    expect_error(&stream, ERROR_PROTOCOL, "sent twice");
    expect_end(&stream);

    settings.values[SETTING_BUNDLES] = repeat('/', LIMIT_SETTINGS);
    stream = connect_with(daemon_text("socket"), &settings);
    expect_error(&stream, ERROR_LIMIT, "over the limit");
    expect_end(&stream);
}

TEST(the_service_is_sent_no_settings_and_takes_none) {
    start_service(format("remote = %s\nremote_timeout = 60", make_remote_dir("theirs")));
    struct client_settings settings = {.values[SETTING_REMOTE] = make_remote_dir("ours")};
    struct stream stream = connect_with(SERVICE_PATH, &settings);
    expect_error(&stream, ERROR_PROTOCOL, "takes no client's settings");
    expect_end(&stream);

    const char *const cases[][3] = {
        {"KILN_REMOTE_READ_ONLY", "1", "own"},     {"KILN_REMOTE_READ_ONLY", "no", "service"},
        {"KILN_REMOTE_SOURCE", "1", "own"},        {"KILN_REMOTE_TIMEOUT", "60.0", "service"},
        {"KILN_REMOTE_TIMEOUT", "1", "own"},       {"KILN_REMOTE", "off", "own"},
        {"KILN_BUNDLES", "app.kiln", "own"},       {"KILN_SIGNING_KEY", "ci.key", "own"},
        {"KILN_TRUSTED_KEYS", "ci.key.pub", "own"}};
    for (int is_named = 0; is_named < 2; is_named++) {
        if (is_named) setenv("KILN_SERVER", SERVICE_PATH, 1);
        for (size_t i = 0; i < COUNT_OF(cases); i++) {
            setenv(cases[i][0], cases[i][1], 1);
            ck_assert_str_eq(json_flag(daemon_stats(), "service") ? "service" : "own", cases[i][2]);
            unsetenv(cases[i][0]);
        }
    }
    unsetenv("KILN_SERVER");
    stop_service();
}

TEST(options_for_a_remote_cache_do_not_matter_to_a_service_without_one) {
    start_service("");
    setenv("KILN_REMOTE_READ_ONLY", "1", 1);
    ck_assert(json_flag(daemon_stats(), "service"));
    stop_service();
}

TEST_EACH(an_operators_daemon_supplies_what_a_client_leaves_unset, 2) {
    const char *const *daemon =
        ARGV("env", remote_assignment("theirs"), "KILN_REMOTE_SOURCE=1", KILND);
    if (_i) daemon = joined(daemon, ARGV("--detach", "--socket", "named.sock"));
    pid_t pid = start_program(daemon, "log");
    await_text(_i ? "log" : "log.err", _i ? "named.sock" : "listening");
    if (_i) setenv("KILN_SERVER", "named.sock", 1);
    expect_storing(1, KILN_MISS);
    setenv("KILN_REMOTE_READ_ONLY", "1", 1);
    expect_storing(2, KILN_MISS);
    unsetenv("KILN_REMOTE_READ_ONLY");
    use_remote("off");
    expect_storing(3, KILN_MISS);
    use_remote(make_remote_dir("ours"));
    expect_storing(4, KILN_MISS);
    ck_assert_str_eq(json_text(json_member(daemon_stats(), "settings"), "remote_source"), "off");
    restart_daemon();
    ck_assert_int_eq(finish_program(pid), 0);
    ck_assert(count_objects("theirs") == 1 && count_objects("ours") == 1);
    unsetenv("KILN_SERVER");
}

TEST(a_bucket_of_the_same_name_on_another_server_gets_nothing_of_the_daemons) {
    const char *reply = "HTTP/1.1 404 No\r\nContent-Length: 0\r\n\r\n";
    struct test_server theirs = start_canned_server("s3", reply, NULL, 0);
    use_remote(theirs.url);
    pid_t pid = start_program(
        ARGV("env", "AWS_ACCESS_KEY_ID=OPERATOR", "KILN_REMOTE_SOURCE=1", KILND), "log");
    await_text("log.err", "listening");
    unsetenv("AWS_ACCESS_KEY_ID");
    unsetenv("AWS_SECRET_ACCESS_KEY");
    expect_storing(1, KILN_MISS);
    assert_contains(get_file(format("%s/requests", theirs.dir)), "Credential=OPERATOR/");

    struct test_server ours = start_canned_server("s3", reply, NULL, 0);
    ck_assert_str_eq(ours.url, theirs.url);
    unsetenv("AWS_ACCESS_KEY_ID");
    unsetenv("AWS_SECRET_ACCESS_KEY");
    expect_storing(2, KILN_MISS);
    const char *requests = get_file(format("%s/requests", ours.dir));
    assert_contains(requests, "GET ");
    ck_assert_ptr_null(strstr(requests, "OPERATOR"));
    ck_assert_str_eq(json_text(json_member(daemon_stats(), "settings"), "remote_source"), "off");
    restart_daemon();
    ck_assert_int_eq(finish_program(pid), 0);
}

TEST(a_setting_that_is_the_daemons_is_said_once_to_differ) {
    setenv("KILN_MAX_SIZE", "1g", 1);
    start_daemon();
    put_file("k.cu", kernel_storing("", "1"));
    const char *const *compile = ARGV(KILN, "compile", "k.cu", "--arch", "80,90");
    setenv("KILN_MAX_SIZE", "1024 MiB", 1);
    ck_assert_str_eq(run_program(compile).err, "");
    unsetenv("KILN_MAX_SIZE");
    ck_assert_str_eq(run_program(compile).err, "");
    ck_assert_ptr_null(kiln_warning());

    setenv("KILN_MAX_SIZE", "2g", 1);
    setenv("KILN_TIMEOUT", "5", 1);
    const char *warning = "the running daemon has a different KILN_MAX_SIZE, KILN_TIMEOUT; yours "
                          "has no effect until `kiln stop`";
    const char *const *const commands[] = {compile, ARGV(KILN, "ls"), ARGV(KILN, "run", "true")};
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        ck_assert_str_eq(run_program(commands[i]).err, format("kiln: warning: %s\n", warning));
    for (int round = 0; round < 2; round++) {
        kiln_disconnect();
        expect_storing(round, KILN_MISS);
        ck_assert_pstr_eq(kiln_warning(), round ? NULL : warning);
    }
}
