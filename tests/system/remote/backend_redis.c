/* redis://, against the real server. */
#include "base/clock.h"
#include "tests/system/remote/backend_helpers.h"

/* The reply, without its newline. */
#define ADMIN(server, ...) \
    reply_to(ARGV("redis-cli", "-h", "127.0.0.1", "-p", format("%d", (server).port), __VA_ARGS__))

static const char *reply_to(const char *const argv[]) {
    struct run run = run_program(argv);
    ck_assert_msg(run.status == 0, "%s", run.err);
    return format("%.*s", (int)strcspn(run.out, "\n"), run.out);
}

static const char *url_as(const struct test_server *server, const char *credentials) {
    return format("redis://%s127.0.0.1:%d", credentials, server->port);
}

static const char *key_of(unsigned number) {
    return format("kiln:%s", object_name(number));
}

TEST(a_wrong_or_missing_password_is_reported) {
    struct test_server server = start_redis("right");
    assert_contains(fetch_error(open_remote(url_as(&server, ""))), "NOAUTH");
    for (const char *const *given = ARGV(":hunter2@", "hunter2:right@"); *given; given++)
        ck_assert_str_eq(fetch_error(open_remote(url_as(&server, *given))),
                         "the server refused the user or password");
    ck_assert_str_eq(fetch(open_remote(url_as(&server, "default:right@")), object_name(1)),
                     "(none)");
}

TEST(a_server_without_auth_does_not_get_the_password_into_an_error) {
    struct test_server server = start_redis_with(NULL, "rename-command AUTH ''");
    ck_assert_str_eq(fetch_error(open_remote(url_as(&server, format(":%s@", repeat('s', 200))))),
                     "the server refused the user or password");
}

TEST(a_server_with_too_many_clients_does_not_blame_the_password) {
    struct test_server server = start_redis_with(PASSWORD, "maxclients 1");
    struct remote *first = open_remote(server.url);
    struct error err;
    struct block *object;
    /* The probe of the server's start may still hold the place. */
    while (!remote_get(first, object_name(1), &object, &err)) clock_sleep_ms(10);
    /* The refusal can be lost in the reset that follows it. */
    struct remote *second = open_remote(server.url);
    const char *error;
    do error = fetch_error(second);
    while (strstr(error, "the connection"));
    assert_contains(error, "max number of clients");
}

TEST(a_user_who_may_only_read_gets_objects) {
    struct test_server server = start_redis_with(NULL, "user ada on >pw ~kiln:* +get");
    struct remote *reader =
        open_remote_with(url_as(&server, "ada:pw@"), (struct remote_options){.expiry_ms = HOUR_MS});
    struct error err;
    store(open_remote(server.url), object_name(1), "one");
    assert_fails(remote_put(reader, object_name(1), slice_of_text("two"), &err), "NOPERM");
    ck_assert_str_eq(fetch(reader, object_name(1)), "one");
}

TEST(databases_and_prefixes_keep_sites_apart) {
    struct test_server server = start_redis(NULL);
    static const char *const ends[] = {"", "/3", "?prefix=ab", "?prefix=a*", "/3?prefix=%5B%20"};
    for (size_t i = 0; i < COUNT_OF(ends); i++)
        store(open_remote(format("%s%s", server.url, ends[i])), object_name(1), ends[i]);
    ck_assert_str_eq(ADMIN(server, "-n", "3", "GET", key_of(1)), "/3");
    ck_assert_str_eq(ADMIN(server, "GET", format("a*%s", object_name(1))), "?prefix=a*");
    for (size_t i = COUNT_OF(ends); i--;) {
        struct remote *remote = open_remote(format("%s%s", server.url, ends[i]));
        ck_assert_str_eq(fetch(remote, object_name(1)), ends[i]);
        ck_assert_uint_eq(sweep(remote, UINT64_MAX, 0, false).removed, 1);
    }
    assert_contains(fetch_error(open_remote(format("%s/99", server.url))), "out of range");
}

static long hours_left(struct test_server server, unsigned number) {
    long ms = strtol(ADMIN(server, "PTTL", key_of(number)), NULL, 10);
    return ms < 0 ? ms : (ms + (long)HOUR_MS / 2) / (long)HOUR_MS;
}

TEST(a_read_renews_the_expiry_unless_the_site_is_read_only) {
    struct test_server server = start_redis(NULL);
    struct remote_options options = {.expiry_ms = HOUR_MS};
    store(open_remote(server.url), object_name(1), "for ever");
    store(open_remote_with(server.url, options), object_name(2), "for an hour");
    ck_assert_int_eq(hours_left(server, 1), -1);
    ck_assert_int_eq(hours_left(server, 2), 1);
    options = (struct remote_options){.expiry_ms = 5 * HOUR_MS, .is_read_only = true};
    fetch(open_remote_with(server.url, options), object_name(2));
    ck_assert_int_eq(hours_left(server, 2), 1);
    options.is_read_only = false;
    fetch(open_remote_with(server.url, options), object_name(2));
    ck_assert_int_eq(hours_left(server, 2), 5);

    store(open_remote_with(server.url, (struct remote_options){.expiry_ms = UINT64_MAX}),
          object_name(3), "the longest");
    ck_assert_int_gt(hours_left(server, 3), 1000000);
}

TEST(a_restart_is_survived_with_password_and_database) {
    struct test_server server = start_redis(PASSWORD);
    const char *url = format("%s/2", server.url);
    struct remote *remote = open_remote(url);
    store(remote, object_name(1), "before");
    restart_redis(&server);
    store(remote, object_name(2), "after");
    ck_assert_str_eq(fetch(remote, object_name(1)), "(none)");
    ck_assert_str_eq(fetch(open_remote(url), object_name(2)), "after");
    kill_server(&server);
    ck_assert_str_eq(fetch_error(remote),
                     format("cannot connect to 127.0.0.1:%d: Connection refused", server.port));
    restart_redis(&server);
    ck_assert_str_eq(fetch(remote, object_name(2)), "(none)");
}

/* After a failover, only a new connection finds the new primary under the old name. */
TEST(a_server_that_refuses_a_write_is_dialled_again) {
    struct test_server server = start_redis(NULL), primary = start_redis(NULL);
    struct remote *remote = open_remote(server.url);
    struct error err;
    kill_server(&primary);
    store(remote, object_name(1), "one");
    ck_assert_str_eq(ADMIN(server, "REPLICAOF", "127.0.0.1", format("%d", primary.port)), "OK");
    assert_fails(remote_put(remote, object_name(1), slice_of_text("two"), &err), "READONLY");
    ck_assert_str_eq(ADMIN(server, "CLIENT", "KILL", "TYPE", "normal"), "0");
    ck_assert_str_eq(fetch(remote, object_name(1)), "one");
}

TEST(keys_that_are_not_kilns_do_no_harm) {
    struct test_server server = start_redis(NULL);
    struct remote *remote = open_remote(server.url);
    ADMIN(server, "LPUSH", key_of(1), "item");
    assert_contains(fetch_error(remote), "WRONGTYPE");
    store(remote, object_name(1), "one");
    ck_assert_str_eq(fetch(remote, object_name(1)), "one");
    ADMIN(server, "SET", format("%s:lease", key_of(1)), "without an expiry");
    ck_assert_str_eq(lease(remote, object_name(1), "a", HOUR_MS), "a");
}

TEST(a_sweep_goes_through_every_page) {
    check_sweeps(start_redis(PASSWORD).url, 2500);
}

/* On a server that evicts by frequency, the sweep has only the expiry to go by. */
TEST_EACH(a_sweep_takes_the_idlest, 2) {
    struct test_server server = start_redis_with(NULL, _i ? "maxmemory-policy allkeys-lfu" : "");
    struct remote *remote =
        open_remote_with(server.url, (struct remote_options){.expiry_ms = 10 * HOUR_MS});
    for (unsigned hours = 0; hours < 4; hours++) {
        store(remote, object_name(hours), "text");
        const char *age = "redis.call('RESTORE', KEYS[1], (10 - ARGV[1]) * 3600000, "
                          "redis.call('DUMP', KEYS[1]), 'REPLACE', 'IDLETIME', ARGV[1] * 3600)";
        ADMIN(server, "EVAL", age, "1", key_of(hours), format("%u", hours));
    }
    ck_assert_uint_eq(sweep(remote, 5 * HOUR_MS / 2, UINT64_MAX, true).removed, 1);
    struct remote_gc rest = sweep(remote, 5 * HOUR_MS / 2, UINT64_MAX, false);
    ck_assert_uint_eq(rest.removed, 1);
    ck_assert_uint_eq(sweep(remote, UINT64_MAX, rest.kept_bytes - 1, false).removed, 1);
    for (unsigned hours = 0; hours < 4; hours++)
        ck_assert_str_eq(fetch(remote, object_name(hours)), hours < 2 ? "text" : "(none)");
}
