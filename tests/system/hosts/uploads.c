/* What is compiled reaches the remote cache, though containers end and servers fail. */
#include <signal.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "tests/system/hosts/containers.h"

static long unsent_count(void) {
    return json_number(json_member(daemon_stats(), "remote"), "unsent");
}

static void await_uploads(void) {
    while (unsent_count()) clock_sleep_ms(10);
}

static const char *files_in(const char *dir, const char *pattern) {
    return RUN("find", dir, "-type", "f", "-name", pattern).out;
}

static void make_remote_dir_fail(const char *errors, const char *calls, const char *percent) {
    use_remote(dir_url());
    preload("flaky-fs.so");
    setenv("FLAKY_FOLDER", dir_url(), 1);
    setenv("FLAKY_ERRORS", errors, 1);
    setenv("FLAKY_CALLS", calls, 1);
    setenv("FLAKY_PERCENT", percent, 1);
    setenv("FLAKY_LOG", format("%s/failures", test_dir()), 1);
}

TEST_IN_CONTAINERS(a_container_that_ends_with_its_command_uploads_and_leaves_no_lease) {
    use_remote(dir_url());
    put_kernels(1);
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    const char *const *const commands[] = {
        ARGV(COMPILE("k1.cu")), joined(ARGV(KILN, "run", "--"), USER("a.cu", get_file("k1.cu"))),
        ARGV(TEST_BUILD "/examples/hello"),
        /* The process that compiles does not wait here, as if it had called _exit. */
        joined(ARGV(KILN, "run", "--", "timeout", "100", "env", "KILN_UPLOAD_WAIT=0"),
               USER("b.cu", get_file("k1.cu"))),
        joined(ARGV(KILN, "run", "--summary", "nice", "env", "KILN_UPLOAD_WAIT=0"),
               USER("c.cu", get_file("k1.cu")))};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        use_node((int)i);
        ck_assert_int_eq(run_program(in_container_after(":", commands[i])).status, 0);
        ck_assert_uint_eq(count_objects("shared"), i + 1);
        ck_assert_str_eq(files_in("shared", "*lease*"), "");
    }
}

/* Returns a client that has had its result, while the upload is held up by a stopped server. */
static pid_t compile_and_stall_upload(const struct test_server *redis, const char *const argv[]) {
    use_remote(redis->url);
    put_kernels(1);
    pid_t worker = freeze_worker();
    await_uploads();
    pid_t client = start_program(argv, "out");
    await_count("compiles", 2);
    kill(redis->pid, SIGSTOP);
    kill(worker, SIGCONT);
    await_text("out", "miss");
    return client;
}

/* The second client is a library, whose own cache directory is the test's. */
TEST_EACH(a_process_waits_for_its_upload_as_it_exits, 2) {
    struct test_server redis = start_redis(NULL);
    setenv("KILN_UPLOAD_WAIT", "600", 1);
    if (_i) build_library_user(TEST_BUILD "/lib");
    const char *const *const clients[] = {
        ARGV(COMPILE("k1.cu")), ARGV("env", format("OWN_CACHE=%s", getenv("KILN_CACHE_PATH")),
                                     "KILN_CACHE_PATH=other", "./user")};
    pid_t client = compile_and_stall_upload(&redis, clients[_i]);
    clock_sleep_ms(200);
    ck_assert(process_is_running(client));
    kill(redis.pid, SIGCONT);
    ck_assert_int_eq(finish_program(client), 0);
    ck_assert_int_eq(unsent_count(), 0);
}

TEST(the_wait_is_bounded_and_a_later_daemon_sends_what_a_killed_one_did_not) {
    struct test_server redis = start_redis(NULL);
    setenv("KILN_UPLOAD_WAIT", "0.1", 1);
    ck_assert_int_eq(finish_program(compile_and_stall_upload(&redis, ARGV(COMPILE("k1.cu")))), 0);
    pid_t daemon = (pid_t)daemon_count("pid");
    kill(daemon, SIGKILL);
    await_exit(daemon);
    restart_redis(&redis);

    /* Neither another remote cache nor an upload with source is what the first client chose. */
    use_remote(dir_url());
    ck_assert_int_eq(unsent_count(), 0);
    use_remote(redis.url);
    setenv("KILN_REMOTE_SOURCE", "1", 1);
    ck_assert_int_eq(unsent_count(), 0);
    unsetenv("KILN_REMOTE_SOURCE");
    await_count("remote_uploads", 1);
    move_to_new_node();
    ck_assert_str_eq(files_in("cache/unsent", "*"), "");
    ck_assert_str_eq(OUTCOME_OF(ARGV(COMPILE("k1.cu"))), "remote");
}

TEST(what_was_compiled_during_an_outage_is_uploaded_after_it) {
    struct test_server redis = start_redis(NULL);
    use_remote(redis.url);
    kill_server(&redis);
    for (int value = 1; value <= 3; value++)
        expect_miss_for(value, value == 1 ? "new" : "source_changed");
    assert_contains(RUN_KILN(0, "stats").out, "3 entries to upload");
    restart_redis(&redis);
    await_uploads();
    ck_assert_int_eq(daemon_count("remote_uploads"), 3);
}

TEST(a_client_with_a_new_password_sends_what_the_old_one_could_not) {
    struct test_server redis = start_redis("new");
    use_remote(format("redis://:old@127.0.0.1:%d", redis.port));
    expect_miss_for(1, "new");
    use_remote(redis.url);
    await_uploads();
    move_to_new_node();
    struct test_job job = job_storing(1);
    expect_value(&job, KILN_REMOTE, 1);
}

static void compile_twenty_and_await_uploads(void) {
    for (int value = 1; value <= 20; value++) {
        struct test_job job = job_storing(value);
        expect_value(&job, KILN_MISS, value);
    }
    await_uploads();
    ck_assert_int_eq(daemon_count("remote_uploads"), 20);
}

TEST(every_entry_arrives_in_a_directory_that_fails_one_call_in_ten) {
    make_remote_dir_fail("EIO", "open read write fsync link rename unlink mkdir", "10");
    compile_twenty_and_await_uploads();
    ck_assert_uint_eq(count_objects("shared"), 20);
    ck_assert_uint_ge(count_of_text(get_file("failures"), "EIO"), 10);
}

TEST_WITH_BUCKET(every_entry_arrives_in_a_bucket_that_answers_one_call_in_ten_with_503) {
    struct test_server s3 = start_s3(), proxy = start_busy_proxy(&s3);
    use_remote(proxy.url);
    compile_twenty_and_await_uploads();
    ck_assert_uint_ge(count_of_text(get_file(format("%s/requests", proxy.dir)), " 503 "), 2);
    move_to_new_node();
    for (int value = 1; value <= 20; value++) {
        struct test_job job = job_storing(value);
        expect_value(&job, KILN_REMOTE, value);
    }
}

static void check_uploads_without_leases(void) {
    for (int value = 1; value <= 3; value++) {
        struct test_job job = job_storing(value);
        expect_value(&job, KILN_MISS, value);
    }
    await_uploads();
    ck_assert(daemon_count("remote_uploads") == 3 && daemon_count("remote_unsent") == 0);
    assert_contains(RUN_KILN(0, "stats").out, "is up, but gives no leases");
    expect_finding("shared tier", "warning", "gives no leases");
}

TEST(a_directory_without_hard_links_gets_every_upload) {
    make_remote_dir_fail("EPERM", "link", "100");
    check_uploads_without_leases();
}

TEST(a_redis_without_eval_gets_every_upload) {
    use_remote(start_redis_with(NULL, "rename-command EVAL \"\"").url);
    check_uploads_without_leases();
}

TEST(a_wait_for_a_node_that_has_died_is_in_the_reason) {
    use_remote(start_redis(NULL).url);
    setenv("KILN_REMOTE_LEASE", "2", 1);
    put_kernels(1);
    freeze_worker();
    pid_t daemon = (pid_t)daemon_count("pid");
    pid_t holder = start_program(ARGV(COMPILE("k1.cu")), "holder");
    await_count("compiles", 2);
    use_node(1);
    pid_t waiter = start_program(ARGV(COMPILE("k1.cu")), "waiter");
    await_count("remote_waits", 1);
    kill(holder, SIGKILL);
    kill(daemon, SIGKILL);
    finish_program(holder);
    ck_assert_int_eq(finish_program(waiter), 0);
    assert_contains(get_file("waiter"), "s for other nodes gave no entry that suits)");
}

TEST(push_uploads_what_the_store_holds_once) {
    struct test_job job = {.text = kernel_storing("#include \"v.h\"", "V")};
    for (int value = 1; value <= 3; value++) {
        put_file("v.h", format("#define V %d\n", value));
        expect_value(&job, KILN_MISS, value);
    }
    add_axpy("axpy<float, 1>", "sm_80");
    assert_contains(RUN_KILN(3, "push").err, "there is no remote cache");
    use_remote(dir_url());
    setenv("KILN_REMOTE_SOURCE", "1", 1);
    ck_assert_str_eq(RUN_KILN(0, "push", "blas*").out, "uploaded 1 entry\n");
    ck_assert_str_eq(RUN_KILN(0, "push").out, "uploaded 3 entries; 1 already there\n");
    ck_assert_int_eq(json_number(KILN_JSON(0, "push"), "present"), 4);
    ck_assert_uint_eq(count_objects("shared"), 4);

    move_to_new_node();
    for (int value = 1; value <= 3; value++) {
        put_file("v.h", format("#define V %d\n", value));
        expect_value(&job, KILN_REMOTE, value);
    }
    assert_contains(RUN_KILN(0, "warm", "--arch", "90").out, "3 compiled");
    setenv("KILN_REMOTE_READ_ONLY", "1", 1);
    assert_contains(RUN_KILN(3, "push").err, "read-only");
}

TEST(push_signs_nothing_that_came_unsigned) {
    use_remote(dir_url());
    upload_storing(1);
    struct test_job fetched = job_storing(1), own = job_storing(2);
    expect(&fetched, KILN_REMOTE);
    expect(&own, KILN_MISS);
    RUN_KILN(0, "keygen", "ci.key");
    use_keys("ci.key", NULL);
    ck_assert_str_eq(RUN_KILN(0, "push").out, "uploaded 1 entry; passed over 1 untrusted\n");
    move_to_new_node();
    use_keys(NULL, "ci.key.pub");
    expect(&own, KILN_REMOTE);
    expect(&fetched, KILN_MISS);
}

TEST(push_fails_with_the_cause_if_the_remote_cache_takes_no_writes) {
    add_axpy("axpy<float, 1>", "sm_80");
    use_remote(start_redis_with(NULL, "maxmemory 1").url);
    const cJSON *report = KILN_JSON(3, "push");
    assert_contains(json_text(report, "error"), "OOM");
    ck_assert(json_number(report, "failed") == 1 && json_number(report, "uploaded") == 0);
}

TEST(an_entry_that_the_server_refuses_stops_neither_a_push_nor_the_leases) {
    struct test_server redis = start_redis_with(NULL, "proto-max-bulk-len 1mb");
    struct buffer noise = BUFFER_UP_TO(4 * MIB);
    for (uint64_t state = 1; noise.size < 3 * MIB;)
        text_append(&noise, "%08x", random_below(&state, UINT32_MAX));
    expect(&(struct test_job){"a.cu", .text = format("// %s\n", buffer_string(&noise))}, KILN_MISS);
    buffer_free(&noise);
    add_axpy("axpy<float, 1>", "sm_80");
    use_remote(redis.url);
    setenv("KILN_REMOTE_SOURCE", "1", 1);
    const cJSON *report = KILN_JSON(3, "push");
    ck_assert(json_number(report, "failed") == 1 && json_number(report, "uploaded") == 1);
    add_axpy("axpy<float, 2>", "sm_80");
    const char *port = format("%d", redis.port);
    assert_contains(RUN("redis-cli", "-p", port, "info", "commandstats").out, "cmdstat_eval");
}

TEST(a_release_that_never_returns_holds_up_no_exit) {
    make_remote_dir_fail("EIO", "unlink", "100");
    setenv("FLAKY_HANG", "-lease", 1);
    setenv("KILN_REMOTE_TIMEOUT", "0.5", 1);
    setenv("KILN_UPLOAD_WAIT", "600", 1);
    put_kernels(1);
    compiled_by(ARGV(COMPILE("k1.cu")));
    restart_daemon();
}

#define HTTP_REPLY(status, length, body) \
    "HTTP/1.1 " status "\r\nContent-Length: " #length "\r\n\r\n" body

TEST(doctor_notices_a_server_that_gives_back_other_bytes) {
    use_remote(start_canned_server("http", HTTP_REPLY("200 OK", 4, "text"), NULL, 0).url);
    expect_finding("shared tier", "failure", "came back changed");
}

TEST(doctor_notices_a_bucket_that_it_cannot_read) {
    const char *denial = HTTP_REPLY("403 Forbidden", 25, "<Code>AccessDenied</Code>");
    use_remote(start_canned_server("s3", denial, NULL, 0).url);
    setenv("KILN_REMOTE_READ_ONLY", "1", 1);
    expect_finding("shared tier", "warning", "denies reading");
    unsetenv("AWS_ACCESS_KEY_ID");
    unsetenv("AWS_SECRET_ACCESS_KEY");
    expect_finding("shared tier", "failure", "denies reading; requests are anonymous");
}
