/* Each limit holds what real clients bring, refuses one more, and costs nobody else. */
#include "proto/limits.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/fs.h"
#include "tests/support/raw_client.h"
#include "tests/system/cache_helpers.h"

/* A daemon that kept what it should refuse would run out of this. Sanitizers reserve terabytes. */
static pid_t start_capped_daemon(uint64_t bytes) {
    pid_t daemon = (pid_t)daemon_count("pid");
#if IS_SANITIZED
    bytes = RLIM_INFINITY;
#endif
    freeze_worker(); /* started now, it is free of the cap */
    kill(daemon_worker(), SIGCONT);
    ck_assert_int_eq(prlimit(daemon, RLIMIT_DATA, &(struct rlimit){bytes, RLIM_INFINITY}, NULL), 0);
    return daemon;
}

static void assert_others_are_served(pid_t daemon) {
    expect_value(&(struct test_job){.text = kernel_storing("", "42")}, KILN_MISS, 42);
    ck_assert_int_eq(daemon_count("pid"), daemon);
    RUN_KILN(0, "verify");
}

enum part { SOURCE, NAME, EXPRESSION, HEADER_SIZE, HEADER_COUNT, PART_COUNT };

static const char *const refusals[PART_COUNT] = {
    "the source is over the limit of 64.0 MiB", "name is over the limit of 1.0 MiB",
    "expression is over the limit of 1.0 MiB", "0.h is over the limit of 64.0 MiB",
    "more than 16384 in-memory headers"};

/* Only a look, so that NVRTC has no say. */
static void send_with_excess(const struct stream *stream, enum part part, size_t excess) {
    struct list_builder headers = LIST_BUILDER_UP_TO(GIB), expressions = LIST_BUILDER_UP_TO(GIB);
    for (size_t i = 0; i < (part == HEADER_COUNT ? LIMIT_MEMORY_HEADERS + excess : 1); i++) {
        list_add(&headers, format("%zu.h", i));
        list_add(&headers, repeat(' ', part == HEADER_SIZE ? LIMIT_HEADER + excess : 1));
    }
    list_add(&expressions, repeat('k', part == EXPRESSION ? LIMIT_NAME + excess : 1));
    send_request(
        stream, 1,
        (struct compile_request){.flags = REQUEST_LOOKUP_ONLY,
                                 .name = repeat('n', part == NAME ? LIMIT_NAME + excess : 1),
                                 .source = repeat(' ', part == SOURCE ? LIMIT_SOURCE + excess : 1),
                                 .headers = list_built(&headers),
                                 .expressions = list_built(&expressions)});
    list_builder_free(&headers);
    list_builder_free(&expressions);
}

TEST_EACH(a_request_may_reach_a_limit_but_not_pass_it, PART_COUNT) {
    pid_t daemon = start_capped_daemon(256 * MIB);
    struct stream stream = connect_and_greet();
    send_with_excess(&stream, _i, 0);
    ck_assert(receive_result(&stream, NULL).flags & RESULT_DECLINED);
    send_with_excess(&stream, _i, 1);
    expect_error(&stream, ERROR_LIMIT, refusals[_i]);
    stream_close(&stream);
    assert_others_are_served(daemon);
}

TEST(the_library_refuses_before_it_sends) {
    kiln_error err;
    ck_assert_ptr_null(
        try_compile(&(struct test_job){.text = repeat(' ', LIMIT_SOURCE + 1)}, &err));
    ck_assert_int_eq(err.code, KILN_ELIMIT);
    assert_contains(err.text, refusals[SOURCE]);
    ck_assert_int_eq(daemon_count("requests"), 0);
}

TEST(a_cubin_of_100_mb_is_stored_and_served) {
    struct test_job job = {.text = "__device__ long long big[13000000] = {1};\n"
                                   "__global__ void k(int i) { big[i]++; }\n"};
    size_t size;
    const kiln_result *made = expect(&job, KILN_MISS);
    kiln_result_code(made, KILN_CUBIN, &size);
    ck_assert_uint_gt(size, 100000000);
    restart_daemon();
    assert_same_results(made, expect(&job, KILN_HIT));
}

TEST(a_compile_may_look_at_only_so_many_paths) {
    pid_t daemon = (pid_t)daemon_count("pid");
    struct buffer source = BUFFER_UP_TO(GIB);
    for (int i = 0; i <= LIMIT_PATHS; i++)
        text_append(&source, "#if __has_include(\"/kiln-absent/%d.h\")\n#endif\n", i);
    kiln_error err;
    ck_assert_ptr_null(try_compile(&(struct test_job){.text = buffer_string(&source)}, &err));
    ck_assert_int_eq(err.code, KILN_ELIMIT);
    assert_contains(err.text, "more than 65536 paths");
    buffer_free(&source);
    assert_others_are_served(daemon);
}

TEST(a_compile_may_read_only_so_much) {
    pid_t daemon = start_capped_daemon(256 * MIB);
    put_file("blank.h", repeat(' ', LIMIT_HEADER));
    const char *source = "";
    for (uint64_t i = 0; i <= LIMIT_HEADERS / LIMIT_HEADER; i++) {
        put_link(format("%d.h", (int)i), "blank.h");
        source = format("%s#include \"%d.h\"\n", source, (int)i);
    }
    kiln_error err;
    setenv("KILN_PCH", "0", 1);
    ck_assert_ptr_null(try_compile(&(struct test_job){.text = source}, &err));
    assert_contains(err.text, "the headers come to more than 256.0 MiB");
    ck_assert_int_eq(daemon_count("pid"), daemon);
}

TEST(a_key_keeps_its_32_latest_entries) {
    struct test_job job = {.text = kernel_storing("#include \"v.h\"", "V")};
    setenv("KILN_PCH", "0", 1);
    for (int i = 1; i <= 33; i++) {
        put_file("v.h", format("#define V %d\n", i));
        expect_value(&job, KILN_MISS, i);
        ck_assert_int_eq(daemon_count("entries"), (long)min_u64((uint64_t)i, 32));
    }
    put_file("v.h", "#define V 2\n");
    expect_value(&job, KILN_HIT, 2);
    put_file("v.h", "#define V 1\n");
    expect_value(&job, KILN_MISS, 1);
}

TEST_EACH(a_header_that_never_ends_is_not_read, 2) {
    pid_t daemon = start_capped_daemon(256 * MIB);
    ck_assert_int_eq(mkfifo("fifo", 0600), 0);
    struct test_job job = {.text = format("#include \"%s\"\n", _i ? "fifo" : "/dev/zero")};
    const kiln_result *result = compile(&job);
    ck_assert_int_eq(kiln_result_nvrtc_status(result), NVRTC_BAD_SOURCE);
    assert_contains(kiln_result_log(result), _i ? "fifo" : "/dev/zero");
    assert_others_are_served(daemon);
}

TEST(a_client_that_stops_reading_is_owed_only_so_much) {
    struct list_builder options = LIST_BUILDER_UP_TO(KIB);
    list_add(&options, "-arch=sm_80");
    struct compile_request big = {.source = "__device__ long long big[3000000] = {1};\n",
                                  .options = list_built(&options)};
    struct stream stream = connect_and_greet();
    send_request(&stream, 1, big);
    size_t size = receive_result(&stream, NULL).outputs.size;
    pid_t daemon = start_capped_daemon(256 * MIB);

    /* Stopped, the daemon finds all the requests in one read, before it can stop reading. */
    uint32_t owed = (uint32_t)(LIMIT_UNSENT / size) + 1, count = owed + 8;
    kill(daemon, SIGSTOP);
    while (!process_is_stopped(daemon)) clock_sleep_ms(1);
    for (uint32_t id = 1; id <= count; id++) send_request(&stream, id, big);
    kill(daemon, SIGCONT);
    list_builder_free(&options);
    await_count("requests", count + 2);
    ck_assert_int_gt(daemon_count("errors"), 0);
    assert_others_are_served(daemon);

    struct frame frame = {.opcode = OP_RESULT};
    struct error err;
    for (uint32_t results = 0; frame.opcode == OP_RESULT; results++) {
        ck_assert_uint_le(results, owed + 1);
        block_unref(frame.payload);
        ck_assert(stream_receive(&stream, LIMIT_RESULT, &frame, &err));
    }
    error_decode(block_slice(frame.payload), &err);
    assert_contains(err.text, "1.0 GiB of answers are unread");
    block_unref(frame.payload);
    stream_close(&stream);
}

/* At the 2 s that each is first given, these would take longer than a test may. */
TEST(a_client_that_never_answers_goes_to_the_back) {
    setenv("KILN_WORKERS", "1", 1);
    pid_t daemon = (pid_t)daemon_count("pid");
    struct stream stream = connect_and_greet();
    for (uint32_t id = 1; id <= LIMIT_IN_FLIGHT; id++)
        send_source(&stream, id, format("// %u", id));
    send_source(&stream, LIMIT_IN_FLIGHT + 1, "");
    assert_others_are_served(daemon);
    ck_assert_int_eq(daemon_count("in_flight"), LIMIT_IN_FLIGHT);
    ck_assert_int_eq(daemon_count("errors"), 1);
    stream_close(&stream);
}

TEST(idle_connections_make_way_when_descriptors_run_short) {
    pid_t daemon = (pid_t)daemon_count("pid");
    const char *path = daemon_text("socket");
    ck_assert_int_eq(prlimit(daemon, RLIMIT_NOFILE, &(struct rlimit){64, 64}, NULL), 0);
    struct stream idle[200];
    for (size_t i = 0; i < COUNT_OF(idle); i++) idle[i] = connect_to(path);
    expect_error(&idle[0], ERROR_DAEMON, "connect again");
    assert_others_are_served(daemon);
    ck_assert_int_eq(daemon_count("entries"), 1);
    for (size_t i = 0; i < COUNT_OF(idle); i++) stream_close(&idle[i]);
}

TEST(with_every_connection_busy_a_newcomer_is_told_and_gets_a_daemon_of_its_own) {
    pid_t daemon = (pid_t)daemon_count("pid");
    const char *path = daemon_text("socket");
    kiln_disconnect();
    ck_assert_int_eq(prlimit(daemon, RLIMIT_NOFILE, &(struct rlimit){64, 64}, NULL), 0);
    struct stream busy[32];
    for (size_t i = 0; i < COUNT_OF(busy); i++) {
        busy[i] = connect_to(path);
        greet(&busy[i]);
        /* The answer to the ping shows that the start of the next frame has been read too. */
        uint8_t frames[FRAME_HEADER_SIZE + 1] = {0};
        frame_header_encode(frames, OP_PING, 0, 0);
        ck_assert(fd_write_all(busy[i].out, (struct slice){frames, sizeof frames}));
        receive(&busy[i], OP_PING, NULL);
    }
    struct stream newcomer = connect_to(path);
    expect_error(&newcomer, ERROR_LIMIT, "descriptors for only 32 connections");
    expect_end(&newcomer);
    expect_value(&(struct test_job){.text = kernel_storing("", "5")}, KILN_MISS, 5);
    kiln_disconnect();
    for (size_t i = 0; i < COUNT_OF(busy); i++) stream_close(&busy[i]);
    while (daemon_count("pid") != daemon) kiln_disconnect();
}
