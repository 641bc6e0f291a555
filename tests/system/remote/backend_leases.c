/* Leases, on Redis and in a directory alike. */
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "tests/system/remote/backend_helpers.h"

#define CONTENDERS 12
#define ROUNDS 40

static const char *site_url(int kind) {
    return kind ? format("%s", start_redis(PASSWORD).url) : dir_url();
}

TEST_EACH(a_site_with_leases_keeps_objects_too, 2) {
    check_round_trips(site_url(_i));
}
END_TEST

TEST_EACH(a_lease_has_one_holder_until_it_is_released, 2) {
    const char *url = site_url(_i), *name = object_name(1);
    struct remote *a = open_remote(url), *b = open_remote(url);
    ck_assert_str_eq(lease(a, name, NULL, 0), "");
    release(a, name, "a");
    ck_assert_str_eq(lease(a, name, "a", HOUR_MS), "a");
    ck_assert_str_eq(lease(b, name, "b", HOUR_MS), "a");
    ck_assert_str_eq(lease(b, object_name(4), "b", HOUR_MS), "b");
    ck_assert_str_eq(fetch(a, name), "(none)");
    store(a, name, "done");
    release(b, name, "b");
    ck_assert_str_eq(lease(b, name, NULL, 0), "a");
    release(a, name, "a");
    ck_assert_str_eq(lease(b, name, NULL, 0), "");
    ck_assert_str_eq(lease(b, name, "b", HOUR_MS), "b");
    ck_assert_str_eq(fetch(b, name), "done");
}
END_TEST

TEST_EACH(a_lease_lapses_unless_it_is_renewed, 2) {
    const char *url = site_url(_i), *renewed = object_name(1), *left = object_name(2);
    struct remote *a = open_remote(url), *b = open_remote(url);
    ck_assert_str_eq(lease(a, renewed, "a", 50), "a");
    ck_assert_str_eq(lease(a, renewed, "a", HOUR_MS), "a");
    ck_assert_str_eq(lease(a, left, "a", 50), "a");
    clock_sleep_ms(100);
    ck_assert_str_eq(lease(b, renewed, "b", HOUR_MS), "a");
    while (*lease(b, left, NULL, 0)) clock_sleep_ms(10);
    ck_assert_str_eq(lease(b, left, "b", HOUR_MS), "b");
    ck_assert_str_eq(lease(a, left, "a", HOUR_MS), "b");
    release(a, left, "a");
    ck_assert_str_eq(lease(a, left, NULL, 0), "b");
}
END_TEST

TEST_EACH(a_read_only_site_sees_leases_and_takes_none, 2) {
    const char *url = site_url(_i), *name = object_name(1);
    struct remote *reader = open_remote_with(url, (struct remote_options){.is_read_only = true});
    struct error err;
    struct lease_holder holder;
    ck_assert_str_eq(lease(open_remote(url), name, "a", HOUR_MS), "a");
    ck_assert_str_eq(lease(reader, name, NULL, 0), "a");
    assert_fails(remote_lease(reader, name, &(struct lease_holder){"b"}, 1, &holder, &err),
                 "read-only");
    assert_fails(remote_release(reader, name, &(struct lease_holder){"a"}, &err), "read-only");
}
END_TEST

struct race {
    pthread_barrier_t start;
    _Atomic int winners[ROUNDS];
};

static _Noreturn void contend(struct race *race, const char *url, int number) {
    struct remote *remote = open_remote(url);
    const char *self = format("%x", number);
    for (unsigned round = 0; round < ROUNDS; round++) {
        pthread_barrier_wait(&race->start);
        const char *holder;
        while (text_equals(holder = lease(remote, object_name(round), self, HOUR_MS), "dead"))
            clock_sleep_ms(1);
        race->winners[round] += text_equals(holder, self);
    }
    _exit(0);
}

/* Every other lease is there already, and its holder is dead. */
TEST_EACH(one_of_many_processes_wins_a_free_or_lapsed_lease, 2) {
    const char *url = site_url(_i);
    struct race *race =
        mmap(NULL, sizeof *race, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&race->start, &shared, CONTENDERS);
    struct remote *dead = open_remote(url);
    for (unsigned round = 1; round < ROUNDS; round += 2) lease(dead, object_name(round), "dead", 1);

    pid_t pids[CONTENDERS];
    for (int i = 0; i < CONTENDERS; i++)
        if (!(pids[i] = fork())) contend(race, url, i);
    for (int i = 0; i < CONTENDERS; i++) ck_assert_int_eq(finish_program(pids[i]), 0);
    for (int round = 0; round < ROUNDS; round++) ck_assert_int_eq(race->winners[round], 1);
}
END_TEST
