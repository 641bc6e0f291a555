/* `kiln stats` and `kiln top`. */
#include <signal.h>
#include <termios.h>
#include <unistd.h>

#include "base/clock.h"
#include "tests/system/cache_helpers.h"

static void hit_axpy(void) {
    expect(&(struct test_job){"blas.cu", AXPY, .expressions = {"axpy<int, 1>"}}, KILN_HIT);
}

TEST(totals_outlast_the_daemon_until_they_are_zeroed) {
    add_axpy("axpy<int, 1>", NULL);
    hit_axpy();
    restart_daemon();
    hit_axpy();
    hit_axpy();
    const cJSON *stats = KILN_JSON(0, "stats"), *total = json_member(stats, "total");
    const cJSON *costliest = item_of(stats, "costliest", 0);
    ck_assert(json_number(stats, "hits") == 2 && json_number(total, "hits") == 3);
    ck_assert(json_number(stats, "compiles") == 0 && json_number(total, "compiles") == 1);
    ck_assert_int_eq(json_number(total, "saved_ms"), 3 * json_number(costliest, "compile_ms"));
    ck_assert_int_eq(json_number(costliest, "hits"), 3);
    const char *text = RUN_KILN(0, "stats").out;
    assert_contains(text, "75.0%       100.0%\n");
    assert_contains(text, "\n  new                       1            0\n");

    RUN_KILN(0, "stats", "--zero");
    hit_axpy();
    ck_assert_int_eq(daemon_count("requests"), 1);
    restart_daemon();
    ck_assert_int_eq(json_number(json_member(daemon_stats(), "total"), "requests"), 1);
    ck_assert_int_eq(daemon_count("entries"), 1);
}

TEST(every_prometheus_sample_is_declared_and_a_number) {
    add_axpy("axpy<int, 1>", NULL);
    hit_axpy();
    char *text = (char *)RUN_KILN(0, "stats", "--prometheus").out;
    assert_contains(text, "\nkiln_results_total{outcome=\"hit\"} 1\n");
    assert_contains(text, "\nkiln_reasons_total{reason=\"new\"} 1\n");
    assert_contains(text, "# TYPE kiln_entries gauge\nkiln_entries 1\n");
    const char *declared = "none";
    for (char *line, *end; *(line = strsep(&text, "\n"));) {
        const char *type = text_after(line, "# TYPE ");
        if (type) declared = format("%.*s", (int)strcspn(type, " "), type);
        if (*line == '#') continue;
        ck_assert_str_eq(format("%.*s", (int)strcspn(line, " {"), line), declared);
        ck_assert(strtod(strrchr(line, ' '), &end) >= 0 && !*end);
    }
}

TEST(a_busy_cache_is_shown_and_can_be_changed) {
    setenv("KILN_WORKERS", "1", 1);
    pid_t worker = freeze_worker(), clients[3];
    put_file("k.cu", AXPY);
    for (int i = 0; i < 3; i++) {
        const char *kernel = i < 2 ? "axpy<int, 1>" : "axpy<int, 2>";
        clients[i] =
            start_program(ARGV(KILN, "compile", "k.cu", "--arch", "90", "--kernel", kernel), "out");
        await_count("compiles", 2);
    }
    const cJSON *now;
    do now = KILN_JSON(0, "top");
    while (json_count(now, "queued") < 1 ||
           json_count(json_member(item_of(now, "workers", 0), "job"), "waiters") < 2);
    ck_assert_str_eq(column_of(now, "queue", "label"), "k.axpy<int, 2>");
    ck_assert_str_eq(column_of(now, "recent", "outcome"), "miss");
    assert_contains(RUN_KILN(0, "top").out, "sm_90      k.axpy<int, 1> (2 wait)\n");
    RUN_KILN(0, "verify");
    RUN_KILN(0, "export", "-o", "busy.kiln");
    RUN_KILN(0, "clear");
    kill(worker, SIGCONT);
    for (int i = 0; i < 3; i++) ck_assert_int_eq(finish_program(clients[i]), 0);
    ck_assert_str_eq(LABELS("ls"), "k.axpy<int, 1> | k.axpy<int, 2>");
}

static const cJSON *await_queued_job(uint64_t waiters) {
    for (;;) {
        const cJSON *job = cJSON_GetArrayItem(json_member(KILN_JSON(0, "top"), "queue"), 0);
        if (json_count(job, "waiters") == waiters) return job;
    }
}

TEST(a_queued_job_is_as_old_as_its_oldest_remaining_request) {
    setenv("KILN_WORKERS", "1", 1);
    pid_t worker = freeze_worker();
    put_file("k.cu", AXPY);
    pid_t running = start_program(ARGV(KILN, "compile", "k.cu", "--arch", "80"), "out");
    await_count("compiles", 2);
    pid_t first = start_program(ARGV(KILN, "compile", "k.cu", "--arch", "90"), "out");
    await_queued_job(1);
    clock_sleep_ms(500);
    int64_t began_ms = clock_monotonic_ms();
    pid_t second = start_program(ARGV(KILN, "compile", "k.cu", "--arch", "90"), "out");
    await_queued_job(2);
    kill(first, SIGKILL);
    finish_program(first);
    int64_t age_ms = (int64_t)json_count(await_queued_job(1), "age_ms");
    ck_assert_int_le(age_ms, clock_monotonic_ms() - began_ms);
    kill(worker, SIGCONT);
    ck_assert_int_eq(finish_program(running), 0);
    ck_assert_int_eq(finish_program(second), 0);
}

TEST_EACH(top_follows_requests_and_leaves_the_terminal_as_it_was, 2) {
    struct terminal terminal = terminal_start(ARGV(KILN, "top", "--interval", "0.05"));
    terminal_await(&terminal, "0 requests");
    add_axpy("axpy<int, 1>", NULL);
    terminal_await(&terminal, "blas.axpy<int, 1> ");
    ck_assert_int_eq(write(terminal.fd, _i ? "\x03" : "q", 1), 1);
    terminal_await(&terminal, "\x1b[?25h\x1b[?1049l");
    await_exit(terminal.pid);
    struct termios after;
    ck_assert(tcgetattr(terminal.fd, &after) == 0 && (after.c_lflag & ECHO));
    ck_assert_int_eq(terminal_finish(&terminal).status, 0);
}
