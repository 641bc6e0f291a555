/* Many requests at once. Tests with two rounds run with the queue's thread and without. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "tests/support/harness.h"

static kiln_queue *queue;
static kiln_error err;

static void open_queue(int round) {
    ck_assert_int_eq(kiln_queue_create(round ? KILN_NO_THREAD : 0, &queue, &err), KILN_OK);
}

static kiln_job *start(struct test_job job, bool prefetch) {
    kiln_source source = source_of(&job);
    kiln_request request = KILN_REQUEST_INIT;
    request.source = &source;
    request.tag = (void *)job.text;
    kiln_job *started;
    kiln_status status = (prefetch ? kiln_prefetch : kiln_submit)(queue, &request, &started, &err);
    ck_assert_msg(status == KILN_OK, "%s", err.text);
    return started;
}

static kiln_job *submit_value(long value) {
    return start((struct test_job){.text = kernel_storing("", format("%ld", value))}, false);
}

static long finish(kiln_job *job) {
    kiln_result *result;
    ck_assert_msg(kiln_wait(job, -1, &result, &err) == KILN_OK, "%s", err.text);
    long value = kiln_result_code(result, KILN_PTX, NULL) ? stored_value(result) : 0;
    kiln_result_free(result);
    return value;
}

static bool is_readable(int timeout_ms) {
    return poll(&(struct pollfd){kiln_queue_fd(queue), POLLIN, 0}, 1, timeout_ms) == 1;
}

/* Keeps a queue with no thread going meanwhile. */
static void await_count_beside(const char *name, long value) {
    while (daemon_count(name) != value)
        ck_assert_int_eq(kiln_wait_any(queue, 2, &(kiln_job *){NULL}, NULL), KILN_EPENDING);
}

TEST_EACH(an_event_loop_gets_each_job_once, 2) {
    put_file("h.h", "#define BASE 100\n");
    open_queue(_i);
    ck_assert(!is_readable(0));
    for (int i = 0; i < 6; i++)
        start((struct test_job){.text = kernel_storing("#include \"h.h\"", format("BASE + %d", i))},
              false);
    long sum = 0;
    for (int taken = 0; taken < 6 && is_readable(-1);) {
        kiln_job *job;
        if (kiln_wait_any(queue, 0, &job, &err) != KILN_OK) continue;
        const char *text = kiln_job_tag(job);
        long value = finish(job);
        assert_contains(text, format("BASE + %ld", value - 100));
        sum += value;
        taken++;
    }
    ck_assert_int_eq(sum, 615);
    ck_assert_int_eq(kiln_wait_any(queue, -1, &(kiln_job *){NULL}, &err), KILN_ENOTFOUND);
    ck_assert(!is_readable(0));
    kiln_queue_free(queue);
}
END_TEST

TEST_EACH(a_hit_overtakes_a_compile_and_a_wait_can_time_out, 2) {
    setenv("KILN_WORKERS", "1", 1);
    open_queue(_i);
    finish(submit_value(1));
    pid_t worker = freeze_worker();
    kiln_job *slow = submit_value(2), *quick = submit_value(1), *first;
    ck_assert_int_eq(kiln_wait_any(queue, -1, &first, &err), KILN_OK);
    ck_assert_ptr_eq(first, quick);
    ck_assert_int_eq(finish(quick), 1);
    ck_assert_int_eq(kiln_wait(slow, 20, NULL, &err), KILN_EPENDING);
    ck_assert_int_eq(kiln_wait_any(queue, 0, &first, &err), KILN_EPENDING);
    kill(worker, SIGCONT);
    ck_assert_int_eq(finish(slow), 2);
    kiln_queue_free(queue);
}
END_TEST

TEST_EACH(a_cancelled_job_ends_at_once_and_frees_its_worker, 2) {
    setenv("KILN_WORKERS", "1", 1);
    freeze_worker();
    open_queue(_i);
    kiln_job *running = submit_value(1), *queued = submit_value(2), *wanted = submit_value(3);
    await_count_beside("in_flight", 3);
    await_count_beside("compiles", 2); /* or `wanted` could be the one to get the frozen worker */
    kiln_cancel(queued);
    kiln_cancel(running);
    kiln_cancel(running);
    ck_assert_int_eq(kiln_wait(running, 0, NULL, &err), KILN_ECANCELLED);
    ck_assert_int_eq(kiln_wait(queued, 0, NULL, &err), KILN_ECANCELLED);
    ck_assert_int_eq(finish(wanted), 3);
    ck_assert_int_eq(daemon_count("compiles"), 3);
    ck_assert_int_eq(daemon_count("errors"), 0);
    kiln_queue_free(queue);
}
END_TEST

TEST_EACH(jobs_survive_the_daemons_death, 2) {
    freeze_worker();
    pid_t daemon = (pid_t)daemon_count("pid");
    open_queue(_i);
    kiln_job *jobs[] = {submit_value(0), submit_value(1), submit_value(2), submit_value(3)};
    kill(daemon, SIGKILL);
    for (long i = 0; i < 4; i++) ck_assert_int_eq(finish(jobs[i]), i);
    kiln_queue_free(queue);
}
END_TEST

TEST(jobs_get_past_a_frozen_daemon) {
    open_queue(0);
    finish(submit_value(1));
    pid_t daemon = (pid_t)daemon_count("pid");
    kill(daemon, SIGSTOP);
    ck_assert_int_eq(finish(submit_value(2)), 2);
    kill(daemon, SIGCONT);
    kiln_queue_free(queue);
}
END_TEST

TEST_EACH(a_job_sees_the_dir_that_it_was_submitted_in, 2) {
    put_file("h.h", "#define VALUE 1\n");
    put_file("other/h.h", "#define VALUE 2\n");
    setenv("KILN_WORKERS", "1", 1);
    pid_t worker = freeze_worker();
    open_queue(_i);
    kiln_job *job =
        start((struct test_job){.text = kernel_storing("#include \"h.h\"", "VALUE")}, false);
    ck_assert_int_eq(chdir("other"), 0);
    kill(worker, SIGCONT);
    ck_assert_int_eq(finish(job), 1);
    kiln_queue_free(queue);
}
END_TEST

TEST_EACH(more_jobs_than_may_be_in_flight_all_finish, 2) {
    open_queue(_i);
    for (int i = 0; i < 1500; i++) submit_value(i % 3);
    long sum = 0;
    for (kiln_job *job; kiln_wait_any(queue, -1, &job, NULL) == KILN_OK;) sum += finish(job);
    ck_assert_int_eq(sum, 1500);
    ck_assert_int_eq(daemon_count("compiles"), 3);
    kiln_queue_free(queue);
}
END_TEST

static void *submit_and_cancel(void *request) {
    for (int i = 0; i < 200; i++) {
        kiln_job *job;
        if (kiln_submit(queue, request, &job, NULL) != KILN_OK) return request;
        if (i % 2) usleep((useconds_t)i);
        if (i % 3) kiln_cancel(job);
        kiln_status status = kiln_wait(job, -1, NULL, NULL);
        if (status != KILN_OK && (status != KILN_ECANCELLED || i % 3 == 0)) return request;
    }
    return NULL;
}

TEST(threads_share_a_queue) {
    put_file("h.h", "");
    struct test_job job = {.text = kernel_storing("#include \"h.h\"", "1")};
    expect(&job, KILN_MISS);
    kiln_source source = source_of(&job);
    kiln_request request = {sizeof request, .source = &source};
    open_queue(0);
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_create(&threads[i], NULL, submit_and_cancel, &request);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *failed;
        pthread_join(threads[i], &failed);
        ck_assert_ptr_null(failed);
    }
    kiln_queue_free(queue);
}
END_TEST

TEST(a_forked_child_is_refused_and_harms_nothing) {
    setenv("KILN_WORKERS", "1", 1);
    pid_t worker = freeze_worker();
    open_queue(0);
    kiln_job *job = submit_value(1);
    await_count_beside("in_flight", 1);
    pid_t child = fork();
    if (child == 0) {
        kiln_cancel(job);
        kiln_status status = kiln_wait(job, -1, NULL, NULL);
        kiln_queue_free(queue);
        _exit((int)status);
    }
    ck_assert_int_eq(finish_program(child), KILN_EINVAL);
    kill(worker, SIGCONT);
    ck_assert_int_eq(finish(job), 1);
    kiln_queue_free(queue);
}
END_TEST

TEST_EACH(a_prefetch_that_never_ends_delays_no_caller, 2) {
    setenv("KILN_WORKERS", "1", 1);
    setenv("KILN_NVRTC", FAKE_NVRTC, 1);
    open_queue(_i);
    kiln_job *running = start((struct test_job){.text = "hang 1"}, true);
    start((struct test_job){.text = "hang 2"}, true);
    await_count_beside("compiles", 1);
    await_count_beside("in_flight", 2);
    expect(&(struct test_job){.text = "from another connection"}, KILN_MISS);
    finish(start((struct test_job){.text = "from the same queue"}, false));
    ck_assert_int_eq(kiln_wait(running, 0, NULL, NULL), KILN_EPENDING);
    kiln_queue_free(queue);
    await_count("in_flight", 0);
}
END_TEST

/* The second is still in the library when it is waited for. */
TEST_EACH(a_prefetch_that_is_waited_for_goes_ahead_of_the_others, 2) {
    setenv("KILN_WORKERS", "1", 1);
    setenv("KILN_NVRTC", FAKE_NVRTC, 1);
    open_queue(_i);
    start((struct test_job){.text = "hang"}, true);
    kiln_job *sent = start((struct test_job){.text = "one"}, true);
    for (int i = 0; i < 200; i++) start((struct test_job){.text = "hang"}, true);
    kiln_job *unsent = start((struct test_job){.text = "two"}, true);
    await_count_beside("in_flight", 128);
    finish(unsent);
    finish(sent);
    kiln_queue_free(queue);
}
END_TEST

TEST(a_prefetch_fills_the_cache_and_leaves_the_callers_worker_alone) {
    setenv("KILN_WORKERS", "1", 1);
    pid_t worker = freeze_worker();
    struct test_job job = {.text = kernel_storing("", "5")};
    kiln_source source = source_of(&job);
    open_queue(0);
    ck_assert_int_eq(
        kiln_prefetch(queue, &(kiln_request){sizeof(kiln_request), .source = &source}, NULL, &err),
        KILN_OK);
    ck_assert_int_eq(kiln_wait_any(queue, -1, &(kiln_job *){NULL}, &err), KILN_ENOTFOUND);
    await_count("misses", 2);
    expect_value(&job, KILN_HIT, 5);
    ck_assert(process_is_stopped(worker));
    kiln_queue_free(queue);
}
END_TEST

TEST(a_caller_takes_over_a_prefetch_that_nobody_serves) {
    put_file("h.h", "#define VALUE 1\n");
    struct test_job job = {.text = kernel_storing("#include \"h.h\"", "VALUE")};
    open_queue(1);
    kiln_job *prefetch = start(job, true);
    await_count("compiles", 1);
    expect_value(&job, KILN_MISS, 1);
    ck_assert_int_eq(finish(prefetch), 1);
    kiln_queue_free(queue);
}
END_TEST

TEST(a_program_keeps_what_its_jobs_gave_and_may_be_freed_first) {
    kiln_source source =
        source_of(&(struct test_job){.text = "template <int A, int B> __global__ void k() {}"});
    kiln_request request = {sizeof request, .expressions = ARGV("k<1, 2>"), .expression_count = 1};
    ck_assert_int_eq(kiln_program_create(&source, &request.program, &err), KILN_OK);
    kiln_result *first, *again;
    ck_assert_int_eq(kiln_compile_batch(&request, 1, &first, &err), KILN_OK);
    ck_assert_int_eq(kiln_program_kernel(request.program, "k", ARGV("1", "2"), 2, &again, &err),
                     KILN_OK);
    ck_assert_ptr_eq(first, again);
    kiln_result_free(first);
    kiln_result_free(again);

    open_queue(0);
    kiln_job *kept, *fresh;
    ck_assert_int_eq(kiln_submit(queue, &request, &kept, &err), KILN_OK);
    ck_assert_int_eq(kiln_wait(kept, 0, NULL, &err), KILN_OK);
    request.expressions = ARGV("k<3, 4>");
    ck_assert_int_eq(kiln_submit(queue, &request, &fresh, &err), KILN_OK);
    kiln_program_free(request.program);
    finish(fresh);
    ck_assert_int_eq(daemon_count("requests"), 2);
    kiln_queue_free(queue);
}
END_TEST

TEST(a_batch_runs_in_parallel_and_reports_each_request) {
    kiln_source good = source_of(&(struct test_job){.text = kernel_storing("", "4")});
    kiln_source bad = source_of(&(struct test_job){.text = "not code"});
    kiln_request requests[] = {{sizeof *requests, .source = &good},
                               {sizeof *requests, .source = &bad},
                               {.size = sizeof *requests},
                               {sizeof *requests, .source = &good}};
    kiln_result *results[COUNT_OF(requests)];
    kiln_error errors[COUNT_OF(requests)];
    ck_assert_int_eq(kiln_compile_batch(requests, COUNT_OF(requests), results, errors),
                     KILN_ECOMPILE);
    ck_assert(!errors[0].code && errors[1].code == KILN_ECOMPILE && errors[2].code == KILN_EINVAL &&
              !errors[3].code);
    ck_assert_int_eq(stored_value(results[3]), 4);
    assert_contains(kiln_result_log(results[1]), "error");
    ck_assert_ptr_null(results[2]);
    ck_assert_int_eq(daemon_count("compiles"), 2);
    ck_assert_int_eq(cJSON_GetArraySize(cJSON_GetObjectItem(daemon_stats(), "workers")), 2);
    for (size_t i = 0; i < COUNT_OF(results); i++) kiln_result_free(results[i]);
}
END_TEST

TEST(wrong_calls_about_queues_get_a_code_and_a_sentence) {
    kiln_request request = KILN_REQUEST_INIT;
    kiln_result *result;
    kiln_job *job;
    ck_assert_int_eq(kiln_queue_create(0, NULL, &err), KILN_EINVAL);
    ck_assert_int_eq(kiln_queue_create(64, &queue, &err), KILN_EINVAL);
    ck_assert_int_eq(kiln_submit(NULL, &request, &job, &err), KILN_EINVAL);
    ck_assert_int_eq(kiln_wait(NULL, 0, &result, &err), KILN_EINVAL);
    ck_assert_int_eq(kiln_wait_any(NULL, 0, &job, &err), KILN_EINVAL);
    ck_assert_int_eq(kiln_compile_batch(NULL, 1, &result, &err), KILN_EINVAL);
    ck_assert_int_eq(kiln_compile_batch(&request, 1, NULL, NULL), KILN_EINVAL);
    ck_assert_int_eq(kiln_compile_batch(NULL, 0, NULL, NULL), KILN_OK);
    ck_assert_int_eq(kiln_queue_fd(NULL), -1);
    ck_assert_ptr_null(kiln_job_tag(NULL));
    kiln_cancel(NULL);
    kiln_queue_free(NULL);

    open_queue(0);
    ck_assert_int_eq(kiln_prefetch(queue, NULL, &job, &err), KILN_EINVAL);
    ck_assert_int_eq(kiln_submit(queue, &request, &job, &err), KILN_EINVAL);
    assert_contains(err.text, "exactly one of");
    ck_assert_int_eq(kiln_submit(queue, &(kiln_request){0}, &job, &err), KILN_EINVAL);
    assert_contains(err.text, "KILN_REQUEST_INIT");
    setenv("KILN_MAX_SIZE", "plenty", 1);
    kiln_source source = source_of(&(struct test_job){.text = "", .settings = &never_in_process});
    request.source = &source;
    ck_assert_int_eq(kiln_submit(queue, &request, &job, &err), KILN_OK);
    ck_assert_int_eq(kiln_wait(job, -1, &result, &err), KILN_EDAEMON);
    assert_contains(err.text, "KILN_MAX_SIZE");
    kiln_queue_free(queue);
}
END_TEST
