/* The remote cache, as nodes see it that come one after another. */
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "base/fs.h"
#include "cache/remote/remote_entry.h"
#include "tests/support/host_programs.h"
#include "tests/support/service.h"
#include "tests/system/remote/nodes.h"

static void check_sharing(const char *url) {
    use_remote(url);
    put_file("v.h", "#define V 7\n");
    struct test_job job = {"blas.cu", kernel_storing("#include \"v.h\"\n" AXPY, "V"),
                           .expressions = {"axpy<float, 2>"}};
    const kiln_result *made = expect(&job, KILN_MISS);
    move_to_new_node();

    const kiln_result *fetched = expect(&job, KILN_REMOTE);
    assert_same_results(made, fetched);
    assert_equals_nvrtc(&job, fetched);
    ck_assert_str_eq(kiln_result_id(fetched), kiln_result_id(made));
    ck_assert(daemon_count("compiles") == 0 && daemon_count("remote_hits") == 1);
    ck_assert_str_eq(remote_text("state"), "up");
    expect_finding("shared tier", "ok", "is up");

    unsetenv("KILN_REMOTE");
    restart_daemon();
    assert_same_results(made, expect(&job, KILN_HIT));
    ck_assert_str_eq(LABELS("ls"), "blas.axpy<float, 2>");
    RUN_KILN(0, "verify");
}

TEST(a_new_node_starts_warm_from_a_dir) {
    check_sharing(format("file://%s", dir_url()));
}

TEST(a_new_node_starts_warm_from_redis) {
    check_sharing(start_redis(PASSWORD).url);
}

TEST(a_new_node_starts_warm_from_webdav) {
    check_sharing(start_webdav_tls("p@s/ %41#?").url);
}

TEST_WITH_BUCKET(a_new_node_starts_warm_from_s3) {
    check_sharing(start_s3().url);
}

TEST(failed_compiles_and_links_are_shared_too) {
    use_remote(dir_url());
    put_file("k.cu", kernel_storing("", "1"));
    RUN_KILN(0, "compile", "k.cu", "--arch", "80", "-o", "part.ptx", "--", "-rdc=true");
    for (int round = 0; round < 2; round++) {
        const kiln_result *result =
            expect(&(struct test_job){.text = "nonsense"}, round ? KILN_REMOTE : KILN_MISS);
        assert_contains(kiln_result_log(result), "error");
        RUN_KILN(0, "link", "part.ptx", "--arch", "80");
        ck_assert_int_eq(daemon_count("remote_hits"), round ? 2 : 0);
        move_to_new_node();
    }
}

TEST(an_entry_is_checked_against_the_callers_own_files) {
    use_remote(dir_url());
    struct test_job job = {.text = kernel_storing("#include <v.h>", "V"),
                           .options = {"-Ifirst", "-Isecond"}};
    for (int round = 0; round < 2; round++) {
        for (int value = 1; value <= 3; value++) {
            if (access("first", F_OK) == 0) remove_tree("first");
            put_file("second/v.h", format("#define V %d\n", value < 3 ? value : 1));
            if (value == 3) put_file("first/v.h", "#define V 3\n");
            expect_value(&job, round ? KILN_REMOTE : KILN_MISS, value);
            if (!round && value == 2) assert_contains(RUN_KILN(0, "why").out, "second/v.h");
            move_to_new_node();
        }
        ck_assert_uint_eq(count_objects("shared"), 3);
    }
}

TEST(the_oldest_of_a_keys_entries_makes_room) {
    use_remote(dir_url());
    struct test_job job = {.text = kernel_storing("#include \"v.h\"", "V")};
    for (int value = 0; value <= SLOTS_PER_KEY; value++) {
        put_file("v.h", format("#define V %d\n", value));
        expect_value(&job, KILN_MISS, value);
        await_count("remote_uploads", value + 1);
    }
    move_to_new_node();
    ck_assert_uint_eq(count_objects("shared"), SLOTS_PER_KEY);
    for (int value = SLOTS_PER_KEY; value >= 0; value--) {
        put_file("v.h", format("#define V %d\n", value));
        expect_value(&job, value ? KILN_REMOTE : KILN_MISS, value);
    }
}

TEST(an_object_under_another_keys_name_is_refused_and_replaced) {
    use_remote(dir_url());
    upload_storing(1);
    const char *first = only_object("shared");
    ck_assert_int_eq(rename(first, "first.object"), 0);
    upload_storing(2);
    ck_assert_int_eq(rename("first.object", only_object("shared")), 0);
    assert_contains(kiln_result_reason(expect_miss_for(2, "remote_damaged")), "another request's");
    ck_assert_int_eq(daemon_count("remote_rejected"), 1);
    move_to_new_node();
    struct test_job job = job_storing(2);
    expect_value(&job, KILN_REMOTE, 2);
}

static const char *redis_says(const struct test_server *redis, const char *const command[]) {
    return run_program(joined(ARGV("redis-cli", "-p", format("%d", redis->port)), command)).out;
}

TEST(a_local_hit_never_touches_the_network) {
    struct test_server redis = start_redis(NULL);
    use_remote(redis.url);
    struct test_job job = job_storing(1);
    expect(&job, KILN_MISS);
    restart_daemon();
    redis_says(&redis, ARGV("config", "resetstat"));
    expect(&job, KILN_HIT);
    expect(&job, KILN_HIT);
    ck_assert_str_eq(remote_text("state"), "untried");
    restart_daemon();
    assert_contains(redis_says(&redis, ARGV("info", "stats")), "total_connections_received:1\r");
}

TEST(what_is_never_cached_is_never_shared) {
    use_remote(dir_url());
    expect(&(struct test_job){.text = "__device__ const char *when = __TIME__;"}, KILN_BYPASS);
    ck_assert_str_eq(remote_text("state"), "untried");
    restart_daemon();
    ck_assert_uint_eq(count_objects("shared"), 0);
}

TEST(an_upload_delays_no_answer_and_ends_before_an_idle_exit) {
    struct test_server redis = start_redis(NULL);
    use_remote(redis.url);
    setenv("KILN_IDLE_TIMEOUT", "0.3", 1);
    setenv("KILN_UPLOAD_WAIT", "0", 1);
    pid_t worker = freeze_worker(), daemon = (pid_t)daemon_count("pid");
    await_count("remote_uploads", 1);
    put_file("k.cu", kernel_storing("", "5"));
    pid_t client = start_program(ARGV(KILN, "compile", "k.cu", "--arch", "80"), "out");
    await_count("compiles", 2);
    kill(redis.pid, SIGSTOP);
    kill(worker, SIGCONT);
    ck_assert_int_eq(finish_program(client), 0);
    ck_assert_int_eq(json_number(json_member(daemon_stats(), "remote"), "uploading"), 1);
    kiln_disconnect();
    sleep(1);
    kill(redis.pid, SIGCONT);
    await_exit(daemon);
    move_to_new_node();
    ck_assert_str_eq(json_text(KILN_JSON(0, "compile", "k.cu", "--arch", "80"), "cache"), "remote");
}

TEST(a_read_only_node_fetches_and_writes_nothing) {
    use_remote(dir_url());
    upload_storing(1);
    const char *before = RUN("find", "shared", "-printf", "%p %T@\n").out;
    setenv("KILN_REMOTE_READ_ONLY", "1", 1);
    struct test_job job = job_storing(1);
    expect_value(&job, KILN_REMOTE, 1);
    expect_finding("shared tier", "ok", "read-only");
    assert_contains(RUN_KILN(3, "gc", "--remote").err, "read-only");
    upload_storing(2);
    ck_assert_str_eq(RUN("find", "shared", "-printf", "%p %T@\n").out, before);
}

TEST_WITH_BUCKET(a_remote_cache_that_refuses_writes_still_serves) {
    use_remote(start_s3().url);
    upload_storing(1);
    setenv("AWS_ACCESS_KEY_ID", S3_READER, 1);
    expect_miss_for(2, "new");
    await_count("remote_unsent", 1);
    struct test_job job = job_storing(1);
    expect_value(&job, KILN_REMOTE, 1);
    assert_contains(RUN_KILN(0, "stats").out, "takes no writes");
    expect_finding("shared tier", "warning", "takes no writes");
}

/* The body, which is compressed, follows four numbers. */
static bool object_holds(const char *path, const char *text) {
    struct buffer object = BUFFER_UP_TO(GIB);
    ck_assert(file_read(path, &object, &(struct error){0}));
    struct reader in = reader_of(buffer_slice(&object));
    reader_take(&in, 2 * sizeof(uint32_t));
    struct block *body = block_new(reader_u32(&in));
    struct slice packed = reader_bytes(&in);
    ck_assert_uint_eq(ZSTD_decompress(body->bytes, body->size, packed.at, packed.size), body->size);
    bool holds = slice_contains(block_slice(body), text);
    block_unref(body);
    buffer_free(&object);
    return holds;
}

TEST_EACH(source_is_uploaded_only_on_request, 2) {
    use_remote(dir_url());
    if (_i) setenv("KILN_REMOTE_SOURCE", "1", 1);
    put_file("v.h", "// on disk\n");
    struct test_job job = {.text =
                               kernel_storing("#include \"v.h\"\n#include \"m.h\" // in text", "1"),
                           .headers = {{"m.h", "// in memory\n"}}};
    expect(&job, KILN_MISS);
    move_to_new_node();
    const char *object = only_object("shared");
    ck_assert(object_holds(object, "stored = 1"));
    ck_assert_int_eq(object_holds(object, "on disk"), _i);
    ck_assert_int_eq(object_holds(object, "in text"), _i);
    ck_assert_int_eq(object_holds(object, "in memory"), _i);

    expect(&job, KILN_REMOTE);
    restart_daemon();
    assert_contains(RUN_KILN(_i ? 0 : 3, "warm", "--arch", "90").out,
                    _i ? "1 compiled" : "or the remote cache without source");
    put_file("v.h", "// edited\n");
    expect(&job, KILN_MISS);
    ck_assert_int_eq(!!strstr(RUN_KILN(0, "why").out, "-// on disk"), _i);
    RUN_KILN(0, "verify");
}

static void expect_no_secret(struct run run) {
    ck_assert_msg(!strstr(run.out, "hush") && !strstr(run.err, "hush"), "%s%s", run.out, run.err);
}

TEST(secrets_show_nowhere) {
    struct test_server redis = start_redis("another");
    use_remote(format("redis://:hush%%40@127.0.0.1:%d/2", redis.port));
    setenv("AWS_SECRET_ACCESS_KEY", "hush", 1);

    pid_t daemon = start_program(ARGV(KILND), "log");
    await_text("log.err", "listening");
    expect_miss_for(1, "new");
    expect_finding("shared tier", "failure", format("redis://***@127.0.0.1:%d/2", redis.port));
    const char *const commands[] = {"config", "stats", "doctor", "why"};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        expect_no_secret(RUN(KILN, commands[i]));
        expect_no_secret(RUN(KILN, commands[i], "--json"));
    }
    expect_no_secret(RUN(KILN, "stats", "--prometheus"));
    expect_no_secret(RUN(KILN, "gc", "--remote"));
    const pid_t processes[] = {daemon, daemon_worker()};
    for (size_t i = 0; i < COUNT_OF(processes); i++)
        expect_no_secret(RUN("sh", "-c", "cat /proc/$0/cmdline /proc/$0/environ | tr '\\0' ' '",
                             format("%d", processes[i])));
    restart_daemon();
    ck_assert_int_eq(finish_program(daemon), 0);
    assert_contains(get_file("log.err"), "the remote cache is down");
    expect_no_secret((struct run){0, get_file("log"), get_file("log.err")});
}

TEST(a_password_in_the_wrong_place_is_not_shown_either) {
    const char *const urls[][2] = {
        {"redis://127.0.0.1:1,password=hush", "redis://127.0.0.1:1***"},
        {"127.0.0.1:1/0;password=hush", "127.0.0.1:1/0***"},
        {"redis://127.0.0.1 -a hush", "redis://127.0.0.1***"},
        {"redis://user:12hush", "redis://user***"},
        {"redis://:hush", "redis://***"},
        {"redis://127.0.0.1?password=hush", "redis://127.0.0.1?***"},
        {"file://user:hush@server/kiln", "file://***@server/kiln"},
        {"redis://:hush@[::1]:1/2?prefix=ci:", "redis://***@[::1]:1/2?prefix=ci:"},
        {"s3://team-cache/a%20b/kiln", "s3://team-cache/a%20b/kiln"}};
    for (size_t i = 0; i < COUNT_OF(urls); i++) {
        setenv("KILN_REMOTE", urls[i][0], 1);
        ck_assert_str_eq(column_of(KILN_JSON(0, "config", "remote"), "settings", "value"),
                         urls[i][1]);
    }
    unsetenv("KILN_REMOTE");
    put_file("kiln.conf", "remote: redis://:hush@127.0.0.1?prefix=a\n");
    setenv("KILN_CONFIG", "kiln.conf", 1);
    struct run run = RUN_KILN(0, "config");
    assert_contains(run.err, "kiln.conf:1: write a setting as NAME = VALUE");
    expect_no_secret(run);
}

TEST(a_remote_cache_that_is_down_is_left_alone_until_it_is_back) {
    struct test_server redis = start_redis(NULL);
    use_remote(redis.url);
    kill_server(&redis);
    assert_contains(kiln_result_reason(expect_miss_for(1, "new")), "(the remote cache was down)");
    assert_contains(RUN_KILN(0, "why").out, "(the remote cache was down)");
    ck_assert_str_eq(remote_text("state"), "down");
    assert_contains(RUN_KILN(0, "stats").out, "is down: ");
    assert_contains(RUN_KILN(0, "stats", "--prometheus").out, "\nkiln_remote_failing 1\n");
    expect_finding("shared tier", "failure", "is down");
    ck_assert_int_eq(daemon_count("remote_unsent"), 1);

    restart_redis(&redis);
    await_remote_state("up");
    struct test_job job = job_storing(2);
    ck_assert_ptr_null(strstr(kiln_result_reason(expect(&job, KILN_MISS)), "tier"));
    move_to_new_node();
    expect_value(&job, KILN_REMOTE, 2);
}

TEST(a_silent_server_costs_one_request_one_time_out) {
    struct test_server silent = start_canned_server("redis", "", NULL, 0);
    setenv("KILN_REMOTE_TIMEOUT", "0.3", 1);
    use_remote(silent.url);
    struct test_job jobs[] = {job_storing(1), job_storing(2), job_storing(3)};
    for (int i = 0; i < 3; i++) expect_value(&jobs[i], KILN_MISS, i + 1);
    ck_assert_str_eq(remote_text("state"), "down");
    /* Probes all ask for one name, which is no request's. */
    const char *probe = slot_name(&(struct remote_address){0}, 0).text + 3;
    const char *script = "grep -a '^kiln:' \"$0/requests\" | grep -v \"$1\" | sort -u | wc -l";
    ck_assert_str_eq(RUN("sh", "-c", script, silent.dir, format("%s", probe)).out, "1\n");
}

/* OpenSSL's exit handler frees locks that a thread inside libcurl may be about to take. */
TEST_EACH(exit_handlers_run_only_if_no_remote_operation_is_running, 2) {
    struct test_server silent = start_canned_server("redis", "", NULL, 0);
    setenv("KILN_REMOTE_TIMEOUT", "600", 1);
    use_remote(silent.url);
    build_host("exit_watcher.so", "exit_watcher", "-shared -fPIC -fno-sanitize=all");
    const char *watched = "LD_PRELOAD=$PWD/exit_watcher.so "
                          "ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0 exec \"$0\"";
    pid_t daemon = start_program(ARGV("sh", "-c", watched, KILND), "log");
    await_text("log.err", "listening");
    if (_i) {
        pid_t gc = start_program(ARGV(KILN, "gc", "--remote"), "gc");
        await_text(format("%s/requests", silent.dir), "SCAN");
        kill(gc, SIGKILL);
        finish_program(gc);
    }
    kill(daemon, SIGTERM);
    ck_assert_int_eq(finish_program(daemon), 0);
    ck_assert_int_eq(strstr(get_file("log.err"), "exit handlers ran") != NULL, !_i);
}

TEST(waiting_for_the_lease_is_not_counted_against_the_compile) {
    struct test_server redis = start_redis(NULL);
    setenv("KILN_TIMEOUT", "4", 1);
    setenv("KILN_REMOTE_TIMEOUT", "5", 1);
    setenv("KILN_REMOTE_EXPIRY", "0", 1); /* so that a lookup only reads */
    use_remote(redis.url);
    ck_assert_str_eq(redis_says(&redis, ARGV("client", "pause", "600000", "write")), "OK\n");
    expect_miss_for(1, "new");
    kill_server(&redis);
}

TEST(a_node_whose_upload_fails_gives_up_its_lease) {
    use_remote(dir_url());
    preload("flaky-fs.so");
    setenv("FLAKY_FOLDER", dir_url(), 1);
    setenv("FLAKY_ERRORS", "EIO", 1);
    setenv("FLAKY_CALLS", "fsync", 1); /* which a lease does without */
    expect_miss_for(1, "new");
    await_count("remote_unsent", 1);
    restart_daemon();
    ck_assert_str_eq(RUN("find", "shared", "-type", "f").out, "");
}

TEST(a_node_that_cannot_read_after_taking_a_lease_gives_it_up) {
    use_remote(dir_url());
    put_file("k.cu", kernel_storing("", "1"));
    const char *const *compile = ARGV(KILN, "compile", "k.cu", "--arch", "80");
    run_program(compile);
    move_to_new_node();
    const char *object = only_object("shared");
    ck_assert_int_eq(unlink(object), 0);

    /* The object turns unreadable between the lookup and the lease, while the job is queued. */
    obey_file_modes();
    setenv("KILN_WORKERS", "1", 1);
    pid_t worker = freeze_worker();
    put_file("other.cu", "");
    pid_t other = start_program(ARGV(KILN, "compile", "other.cu", "--arch", "80"), "other");
    await_count("compiles", 2);
    pid_t client = start_program(compile, "out");
    while (json_number(KILN_JSON(0, "top"), "queued") == 0) continue;
    put_file(object, "");
    ck_assert_int_eq(chmod(object, 0), 0);
    kill(worker, SIGCONT);
    ck_assert(finish_program(other) == 0 && finish_program(client) == 0);
    ck_assert_int_ge(json_number(json_member(daemon_stats(), "remote"), "failures"), 1);
    restart_daemon();
    ck_assert_str_eq(RUN("find", "shared", "-type", "f", "-path", "*lease*").out, "");
}

TEST(a_wrong_url_stops_no_compile) {
    use_remote("ftp://127.0.0.1/cache");
    assert_contains(kiln_result_reason(expect_miss_for(1, "new")),
                    "(the remote cache is unusable)");
    ck_assert_str_eq(remote_text("state"), "unusable");
    expect_finding("shared tier", "failure", "scheme");
    assert_contains(RUN_KILN(3, "gc", "--remote").err, "scheme");
}

TEST_EACH(a_period_of_nothing_stops_no_compile, 2) {
    const char *variable = _i ? "KILN_REMOTE_LEASE" : "KILN_REMOTE_TIMEOUT";
    use_remote(dir_url());
    setenv(variable, "0", 1);
    expect_miss_for(1, "new");
    expect_finding("shared tier", "failure", format("%s must be at least 0.1", variable));
}

TEST(redis_expires_entries_itself) {
    struct test_server redis = start_redis(NULL);
    use_remote(redis.url);
    setenv("KILN_REMOTE_EXPIRY", "2h", 1);
    upload_storing(1);
    const char *keys = redis_says(&redis, ARGV("keys", "*"));
    ck_assert_ptr_eq(strchr(keys, '\n'), keys + strlen(keys) - 1);
    const char *key = format("%.*s", (int)strlen(keys) - 1, keys);
    long seconds = strtol(redis_says(&redis, ARGV("ttl", key)), NULL, 10);
    ck_assert(seconds > 3600 && seconds <= 7200);
}

TEST(rm_and_clear_say_that_the_remote_cache_keeps_its_copies) {
    use_remote(dir_url());
    upload_storing(1);
    struct test_job job = job_storing(1);
    for (int i = 0; i < 2; i++) {
        expect_value(&job, KILN_REMOTE, 1);
        struct run run = i ? RUN_KILN(0, "clear") : RUN_KILN(0, "rm", "*");
        assert_contains(run.out, "`kiln gc --remote --max-size 0` empties it");
    }
    ck_assert_uint_eq(count_objects("shared"), 1);
    RUN_KILN(0, "gc", "--remote", "--max-size", "0");
    expect_value(&job, KILN_MISS, 1);
}

TEST(gc_sweeps_the_remote_cache_by_age_and_by_size) {
    assert_contains(RUN_KILN(3, "gc", "--remote").err, "there is no remote cache");
    restart_daemon();
    use_remote(dir_url());
    upload_storing(1);
    const char *old = only_object("shared");
    upload_storing(2);
    ck_assert_int_eq(RUN("touch", "-d", "40 days ago", old).status, 0);
    put_file("shared/notes.txt", "not Kiln's");

    assert_contains(RUN_KILN(0, "gc", "--remote", "--dry-run").out, "would remove 1 entry");
    ck_assert_int_eq(json_number(KILN_JSON(0, "gc", "--remote", "--older-than", "50d"), "count"),
                     0);
    ck_assert_int_eq(json_number(KILN_JSON(0, "gc", "--remote"), "kept"), 1);
    ck_assert_str_ne(only_object("shared"), old);
    ck_assert_int_eq(json_number(KILN_JSON(0, "gc", "--remote", "--max-size", "1"), "count"), 1);
    ck_assert_uint_eq(count_objects("shared"), 0);
    ck_assert_str_eq(get_file("shared/notes.txt"), "not Kiln's");
}

static const char *outcome_for(uid_t user) {
    struct run run = run_program(AS(user, "compile", "k.cu", "--arch", "80", "--json"));
    return json_text(parse_json(run.out), "cache");
}

TEST_WITH_USERS(the_services_users_share_with_themselves_alone) {
    const char *lines = format("remote = %s\nremote_timeout = 60\n", start_redis(NULL).url);
    set_up_users();
    start_service(lines);
    ck_assert_str_eq(outcome_for(ALICE), "miss");
    assert_contains(run_program(AS(ALICE, "gc", "--remote")).err, "only root");
    ck_assert_int_eq(run_program(AS(ALICE, "clear")).status, 0);
    stop_service();
    start_service(lines);
    ck_assert_str_eq(outcome_for(BOB), "miss");
    ck_assert_str_eq(outcome_for(ALICE), "remote");
    stop_service();
}
