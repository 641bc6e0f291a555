/* A hit from Redis, against a bare GET of the same bytes and a local hit. */
#include <netinet/in.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/bench/bench.h"
#include "tests/support/servers.h"

#define KERNELS 50
#define TURNS 20

/* For the store's commit of a fetched entry, which follows the answer. */
#define REST_MS 3

struct redis_getter {
    int fd;
    char command[256];
    struct buffer reply;
};

/* The kernels differ only in a macro that they do not use, so any one entry stands for all. */
static struct redis_getter getter_start(const struct test_server *redis) {
    struct redis_getter getter = {socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0),
                                  .reply = BUFFER_UP_TO(MIB)};
    struct sockaddr_in address = {AF_INET, htons((uint16_t)redis->port),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};
    require(connect(getter.fd, (struct sockaddr *)&address, sizeof address) == 0, "no Redis");
    const char *port = format("%d", redis->port);
    const char *key = time_command(ARGV("redis-cli", "-p", port, "randomkey"), NULL);
    key = format("%.*s", (int)strcspn(key, "\n"), key);
    text_format(getter.command, sizeof getter.command, "GET %s\r\n", key);
    size_t size =
        strtoul(time_command(ARGV("redis-cli", "-p", port, "strlen", key), NULL), NULL, 10);
    size += strlen(format("$%zu\r\n\r\n", size));
    require(buffer_reserve(&getter.reply, size), "the entry is too large");
    getter.reply.size = size;
    return getter;
}

static void time_get(struct redis_getter *getter, struct bench_side *side) {
    int64_t start_ns = clock_monotonic_ns();
    require(write(getter->fd, getter->command, strlen(getter->command)) > 0 &&
                recv(getter->fd, getter->reply.at, getter->reply.size, MSG_WAITALL) ==
                    (ssize_t)getter->reply.size,
            "Redis did not answer");
    add_sample_since(side, start_ns);
}

static void time_variant(int number, kiln_outcome outcome, struct bench_side *side) {
    struct bench_kernel kernel = kernel_named("plain");
    const char *option = format("-DUNUSED=%d", 1000 + number);
    kernel.source.options = &option;
    kernel.source.option_count = 1;
    clock_sleep_ms(REST_MS);
    time_kiln(&kernel, outcome, side);
}

void measure_remote(void) {
    struct bench_side fetched = {.name = "Kiln"}, local = {.name = "a local hit"},
                      bare = {.name = "a bare GET"};
    struct test_server redis = start_redis(NULL);
    setenv("KILN_REMOTE", redis.url, 1);
    for (int i = 0; i < KERNELS; i++) time_variant(i, KILN_MISS, NULL);
    stop_daemon();
    struct redis_getter getter = getter_start(&redis);
    for (int turn = 0; turn < TURNS; turn++) {
        time_command(ARGV(KILN, "clear"), NULL);
        for (int i = 0; i < KERNELS; i++) {
            time_variant(i, KILN_REMOTE, &fetched);
            time_variant(i, KILN_HIT, &local);
            clock_sleep_ms(REST_MS);
            time_get(&getter, &bare);
        }
    }
    print_work(format("hit from Redis, %s", text_of_size(getter.reply.size).text),
               format("a local hit and %s",
                      at_most((median_ns(&fetched) - median_ns(&local)) / median_ns(&bare),
                              bare.name, 5)));
    print_side(&fetched);
    print_side(&local);
    print_side(&bare);
    fd_close(&getter.fd);
    buffer_free(&getter.reply);
    unsetenv("KILN_REMOTE");
    kill_server(&redis);
}
