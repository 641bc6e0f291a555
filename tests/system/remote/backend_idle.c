/* Connections that a NAT drops while they are idle. The timeout is an hour, so a test hangs if a
 * call waits for it. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "cache/remote/redis/resp.h"
#include "tests/system/remote/backend_helpers.h"

#define REDIS_IDLE_MS 110
#define HTTP_IDLE_MS 2010

static struct test_server (*const redis_starters[])(const char *password) = {start_redis,
                                                                             start_redis_tls};

static struct remote *open_and_store(const struct test_server *relay) {
    struct remote *remote =
        open_remote_with(relay->url, (struct remote_options){.timeout_ms = HOUR_MS});
    store(remote, object_name(1), "one");
    return remote;
}

static uint64_t count_connections(const struct test_server *relay) {
    return size_of_file(format("%s/connections", relay->dir));
}

TEST_EACH(a_dropped_connection_to_redis_is_replaced, COUNT_OF(redis_starters)) {
    struct test_server server = redis_starters[_i](PASSWORD), relay = start_relay(&server);
    struct remote *reader = open_and_store(&relay), *writer = open_and_store(&relay);
    drop_connections(&relay);
    clock_sleep_ms(REDIS_IDLE_MS);
    ck_assert_str_eq(fetch(reader, object_name(1)), "one");
    /* This is more than the socket takes, so the wait is for room to send. */
    store(writer, object_name(2), repeat('x', 8 * MIB));
    ck_assert_uint_eq(count_connections(&relay), 4);
}

/* Stops the server until the relay has had that many connections, and then for `more_ms`. */
static void pause_server(const struct test_server *server, const struct test_server *relay,
                         uint64_t connections, unsigned more_ms) {
    kill(server->pid, SIGSTOP);
    ck_assert_int_eq(waitid(P_PID, (id_t)server->pid, &(siginfo_t){0}, WSTOPPED), 0);
    pid_t pid = fork();
    ck_assert_int_ge(pid, 0);
    if (pid) return;
    while (count_connections(relay) < connections) clock_sleep_ms(5);
    clock_sleep_ms(more_ms);
    kill(server->pid, SIGCONT);
    _exit(EXIT_SUCCESS);
}

TEST_EACH(a_server_that_misses_the_short_wait_has_not_failed, COUNT_OF(redis_starters)) {
    struct test_server server = redis_starters[_i](PASSWORD), relay = start_relay(&server);
    struct remote *remote = open_and_store(&relay);
    clock_sleep_ms(REDIS_IDLE_MS);
    pause_server(&server, &relay, 2, 400);
    ck_assert_str_eq(fetch(remote, object_name(1)), "one");
}

TEST(a_server_that_is_known_to_be_slow_keeps_its_connection) {
    struct test_server server = start_redis(NULL), relay = start_relay(&server);
    struct remote *remote = open_and_store(&relay);
    ((struct resp *)remote)->reply_ms = LONG_TIMEOUT_MS;
    clock_sleep_ms(REDIS_IDLE_MS);
    pause_server(&server, &relay, 1, 400);
    ck_assert_str_eq(fetch(remote, object_name(1)), "one");
    ck_assert_uint_eq(count_connections(&relay), 1);
}

TEST_EACH(an_idle_http_connection_is_not_used_again, 2) {
    struct test_server server = (_i ? start_webdav_tls : start_webdav)(NULL);
    struct test_server relay = start_relay(&server);
    struct remote *remote = open_and_store(&relay);
    drop_connections(&relay);
    clock_sleep_ms(HTTP_IDLE_MS);
    ck_assert_str_eq(fetch(remote, object_name(1)), "one");
}
