/* A daemon that is busy, and one that has many clients. */
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/log.h"
#include "base/process.h"
#include "client/lib/conn/call.h"
#include "client/lib/conn/conn_pool.h"
#include "tests/bench/bench.h"

#define LARGE_REQUEST 6000000
#define CLIENTS 1000

/* As Jitify does, with headers in memory. These do not compress, and each request has new ones. */
static _Noreturn void send_large_requests(int turn) {
    char *noise = must(calloc(LARGE_REQUEST + 1, 1));
    uint64_t state = (uint64_t)turn;
    for (size_t i = 0; i < LARGE_REQUEST; i++)
        noise[i] = (char)('!' + ((state = state * 6364136223846793005U + 1) >> 33) % 90);
    struct bench_kernel kernel = kernel_named("plain");
    kernel.source.headers = &(kiln_header){"unused.h", noise};
    kernel.source.header_count = 1;
    for (size_t i = 0;; i++) {
        noise[i] = ' ';
        time_kiln(&kernel, KILN_MISS, NULL);
    }
}

/* Gives the figures of the loop's steps since the last call. */
static cJSON *time_steps(bool from_now) {
    cJSON *question = json_new_object();
    struct buffer payload = BUFFER_UP_TO(KIB);
    struct error err;
    json_add_text(question, "do", "steps");
    json_add_flag(question, "on", from_now);
    json_message_encode(&payload, question, (struct slice){0});
    struct block *reply =
        daemon_call(&(struct daemon_call){OP_INSPECT, OP_JSON, .payload = &payload}, &err);
    require(reply, err.text);
    cJSON *steps = json_message_decode(block_slice(reply), &(struct slice){0});
    block_unref(reply);
    buffer_free(&payload);
    cJSON_Delete(question);
    return steps;
}

/* A program does other work between its kernels, and so leaves the daemon's other clients a core.
 */
static void time_hits_for(int64_t ms, const struct bench_kernel *kernel, struct bench_side *side) {
    for (int64_t end_ms = clock_monotonic_ms() + ms; clock_monotonic_ms() < end_ms;
         clock_sleep_ms(1))
        time_kiln(kernel, KILN_HIT, side);
}

static void measure_busy(void) {
    struct bench_side busy = {.name = "6 MB requests coming in"}, idle = {.name = "an idle daemon"};
    struct bench_kernel kernel = kernel_named("plain");
    uint64_t steps = 0, long_steps = 0, longest_us = 0;
    setenv("KILN_MAX_SIZE", "32M", 1);
    make_cached(&kernel);
    unsetenv("KILN_MAX_SIZE");
    for (int turn = 0; turn < 5; turn++) {
        time_hits_for(1500, &kernel, &idle);
        cJSON_Delete(time_steps(true));
        pid_t sender = fork();
        if (sender == 0) send_large_requests(turn);
        time_hits_for(3000, &kernel, &busy);
        cJSON *figures = time_steps(false);
        steps += json_count(figures, "steps");
        long_steps += json_count(figures, "over_1_ms");
        if (json_count(figures, "longest_us") > longest_us)
            longest_us = json_count(figures, "longest_us");
        cJSON_Delete(figures);
        require(process_finish(sender, 0) == 128 + SIGKILL, "the large requests failed");
        time_hits_for(500, &kernel, NULL);
    }
    require(steps && longest_us, "no step was timed");
    require(daemon_stat("evictions") > 0, "nothing was evicted");
    print_work("hit, while the daemon commits and evicts",
               format("%d such requests, %d evictions", (int)daemon_stat("misses") - 1,
                      (int)daemon_stat("evictions")));
    print_side(&busy);
    print_side(&idle);
    print_fact("the loop's longest step meanwhile",
               format("%.2f ms of CPU; %d of %d over 1 ms: %s", (double)longest_us / 1000,
                      (int)long_steps, (int)steps, verdict(!long_steps)));
}

/* The library gives a request the one connection that is idle. */
static void measure_clients(void) {
    static struct pooled_conn *held[CLIENTS];
    struct bench_kernel kernel = kernel_named("plain");
    struct rlimit files;
    struct error err;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    stop_daemon();
    time_kiln(&kernel, KILN_HIT, NULL);
    uint64_t before = daemon_resident_bytes();
    for (size_t i = 0; i < CLIENTS; i++) {
        time_kiln(&kernel, KILN_HIT, NULL);
        require((held[i] =
                     conn_pool_take(&(struct connect_options){.mode = CONNECT_NOT_PRIVATE}, &err)),
                err.text);
    }
    double each_kb = (double)(daemon_resident_bytes() - before) / CLIENTS / 1000;
    kiln_disconnect();
    for (size_t i = 0; i < CLIENTS; i++) {
        conn_pool_return(held[i], true);
        time_kiln(&kernel, KILN_HIT, NULL);
        require(conn_pool_take(&(struct connect_options){.mode = CONNECT_NOT_PRIVATE}, &err) ==
                    held[i],
                "a connection was lost");
    }
    uint64_t errors = daemon_stat("errors");
    for (size_t i = 0; i < CLIENTS; i++) conn_pool_return(held[i], true);
    kiln_disconnect();
    print_fact("1,000 connected clients, two hits each",
               format("%d errors, %.1f KB each; under 20 KB: %s", (int)errors, each_kb,
                      verdict(!errors && each_kb < 20)));
    print_fact(
        "a daemon after its first hit",
        format("%.1f MB; under 20 MB: %s", (double)before / 1e6, verdict(before < 20000000)));
}

void measure_load(void) {
    measure_busy();
    measure_clients();
}
