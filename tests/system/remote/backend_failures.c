/* Servers that are dead, stalled, endless or mad: each call ends, with an error that fits. */
#include <signal.h>
#include <sys/wait.h>

#include "tests/system/remote/backend_helpers.h"

#define SHORT_TIMEOUT ((struct remote_options){.timeout_ms = 100})

static const char *const schemes[] = {"redis", "http", "s3"};

/* A busy machine may take longer than HASTY allows. */
static const char *fetch_with_retries(struct remote *remote, const char *name) {
    struct error err;
    struct block *object;
    while (!remote_get(remote, name, &object, &err)) ck_assert_int_eq(err.code, ERROR_TIMEOUT);
    const char *text = keep(block_slice(object));
    block_unref(object);
    return text;
}

static struct test_server (*const server_starters[])(const char *password) = {
    start_redis, start_webdav, start_webdav_tls};

TEST_EACH(a_stalled_server_times_out_and_its_late_reply_is_not_taken, COUNT_OF(server_starters)) {
    struct test_server server = server_starters[_i]("x");
    struct remote *remote = open_remote_with(server.url, SHORT_TIMEOUT),
                  *unhurried = open_remote(server.url);
    struct error err;
    store(unhurried, object_name(1), "one");
    store(unhurried, object_name(2), "two");
    ck_assert_str_eq(fetch_with_retries(remote, object_name(2)), "two");
    kill(server.pid, SIGSTOP);
    siginfo_t stopped;
    ck_assert_int_eq(waitid(P_PID, (id_t)server.pid, &stopped, WSTOPPED), 0);
    for (int round = 0; round < 2; round++)
        ck_assert_str_eq(fetch_error(remote), "the server was silent for 100 ms");
    assert_fails(remote_put(remote, object_name(3), slice_of_text(repeat('x', 32 * MIB)), &err),
                 "silent");
    kill(server.pid, SIGCONT);
    ck_assert_str_eq(fetch_with_retries(remote, object_name(2)), "two");
}

TEST_EACH(a_dead_server_is_named, COUNT_OF(schemes)) {
    struct test_server server = start_garbage(schemes[_i], 1);
    kill_server(&server);
    assert_contains(fetch_error(open_remote(server.url)), format("to 127.0.0.1:%d", server.port));
}

TEST(a_trickle_counts_as_silence) {
    static const char *const trickles[][3] = {
        {"redis", "$1000000\r\n", "x"},
        {"http", "HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\n", "x"},
        {"s3", "HTTP/1.1 200 OK\r\n", "A: b\r\n"},
    };
    for (size_t i = 0; i < COUNT_OF(trickles); i++) {
        struct test_server server =
            start_canned_server(trickles[i][0], trickles[i][1], trickles[i][2], 10);
        assert_contains(fetch_error(open_remote_with(server.url, SHORT_TIMEOUT)), "silent");
        kill_server(&server);
    }
}

TEST(a_flood_is_cut_off) {
    static const char *const floods[][4] = {
        {"redis", "+", "x", "not what Redis would give"},
        {"redis", "*2147483647\r\n", "x", "not what Redis would give"},
        {"redis", "$1\r\nx\r\n$1\r\ny\r\n", NULL, "not what Redis would give"},
        {"http", "HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\n", "x", "too large"},
        {"http", "HTTP/1.1 503 Busy\r\n\r\n", "x", "status 503"},
    };
    for (size_t i = 0; i < COUNT_OF(floods); i++) {
        const char *endless = floods[i][2] ? repeat(*floods[i][2], 4 * KIB) : NULL;
        struct test_server server = start_canned_server(floods[i][0], floods[i][1], endless, 0);
        assert_contains(fetch_error(open_remote(server.url)), floods[i][3]);
        kill_server(&server);
    }
}

TEST(an_error_of_redis_that_repeats_the_password_is_not_quoted) {
    struct test_server server = start_canned_server("redis", "+OK\r\n-ERR hunter2\r\n", NULL, 0);
    ck_assert_str_eq(
        fetch_error(open_remote(format("redis://:hunter2@127.0.0.1:%d/1", server.port))),
        "the server said: (words that hold a secret)");
}

static bool call_by_number(struct remote *remote, unsigned number, struct error *err) {
    const char *name = object_name(number);
    struct lease_holder self = {"a"}, holder;
    struct block *object = NULL;
    switch (number % 5) {
    case 0: return remote_put(remote, name, slice_of_text("text"), err);
    case 1: return remote_lease(remote, name, &self, HOUR_MS, &holder, err);
    case 2: return remote_release(remote, name, &self, err);
    case 3: return remote_gc_run(remote, &(struct remote_gc){0}, err);
    }
    bool ok = remote_get(remote, name, &object, err);
    ck_assert(ok || !object);
    block_unref(object);
    return ok;
}

/* Some of it passes for an object, which only the checksum can refuse. */
TEST_EACH(garbage_gives_printable_errors, COUNT_OF(schemes)) {
    struct remote *remote = open_remote_with(start_garbage(schemes[_i], 7).url,
                                             (struct remote_options){.timeout_ms = 30});
    unsigned failures = 0;
    for (unsigned number = 0; number < 200; number++) {
        struct error err = {0};
        if (call_by_number(remote, number, &err)) continue;
        failures++;
        ck_assert(err.code && *err.text);
        for (const char *at = err.text; *at; at++) ck_assert(*at >= ' ' && *at <= '~');
    }
    ck_assert_uint_gt(failures, 100);
}
