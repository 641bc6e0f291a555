/* The daemon as a client with its own protocol code meets it. */
#include <sys/socket.h>
#include <unistd.h>

#include "base/fs.h"
#include "proto/limits.h"
#include "tests/support/raw_client.h"

static struct error err;

TEST(a_bad_inspection_costs_only_its_own_answer) {
    static const char *const cases[][2] = {
        {"[1", "not a JSON object"},
        {"{\"do\":\"levitate\"}", "cannot do \"levitate\""},
        {"{\"do\":\"list\",\"after\":\"00\"}", "place in the listing is malformed"},
        {"{\"do\":\"list\",\"sort\":\"1; DROP\"}", "cannot be sorted"},
        {"{\"do\":\"entry\"}", "no entry"},
        {"{\"do\":\"download\"}", "half way"},
        {"{\"do\":\"upload\",\"position\":1e99}", "half way"},
        {"{\"do\":\"import\"}", "half way"},
    };
    struct stream stream = connect_and_greet();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer payload = BUFFER_UP_TO(KIB);
        buffer_text(&payload, cases[i][0]);
        buffer_u32(&payload, 0);
        send_frame(&stream, OP_INSPECT, 1, &payload);
        error_decode(receive(&stream, OP_ERROR, NULL), &err);
        assert_contains(err.text, cases[i][1]);
    }
    /* A client that leaves in the middle of an import leaves nothing behind. */
    struct buffer payload = BUFFER_UP_TO(KIB);
    buffer_text(&payload, "{\"do\":\"upload\"}");
    buffer_bytes(&payload, slice_of_text("the start"));
    send_frame(&stream, OP_INSPECT, 1, &payload);
    receive(&stream, OP_JSON, NULL);
    assert_contains(RUN("ls", "cache").out, "spool");
    stream_close(&stream);
    restart_daemon();
    ck_assert_ptr_null(strstr(RUN("ls", "cache").out, "spool"));
}

TEST(bad_frames_get_a_message_and_harm_nothing) {
    struct test_job job = {.text = kernel_storing("", "1")};
    expect(&job, KILN_MISS);
    long pid = daemon_count("pid");

    struct stream stream = connect_raw();
    ck_assert(fd_write_all(stream.out, slice_of_text("GET / HTTP/1.1\r\n\r\n")));
    expect_error(&stream, ERROR_LIMIT, "speaks Kiln's protocol");
    expect_end(&stream);

    stream = connect_raw();
    send_header(&stream, OP_COMPILE, 0);
    expect_error(&stream, ERROR_PROTOCOL, "start with a hello");
    expect_end(&stream);

    stream = connect_and_greet();
    send_header(&stream, OP_COMPILE, LIMIT_REQUEST + 1);
    expect_error(&stream, ERROR_LIMIT, "over the limit of 134217728");
    expect_end(&stream);

    stream = connect_and_greet();
    send_header(&stream, OP_COMPILE, LIMIT_REQUEST);
    shutdown(stream.out, SHUT_WR);
    expect_error(&stream, ERROR_PROTOCOL, "in the middle of a frame");
    expect_end(&stream);

    /* These leave the framing sound, so the connection goes on. */
    stream = connect_and_greet();
    send_header(&stream, OP_COMPILE, 0);
    expect_error(&stream, ERROR_PROTOCOL, "request is malformed");
    send_header(&stream, 99, 0);
    expect_error(&stream, ERROR_PROTOCOL, "does not take opcode 99");
    send_header(&stream, OP_STATS, 0);
    receive(&stream, OP_JSON, NULL);
    stream_close(&stream);

    ck_assert_int_eq(daemon_count("pid"), pid);
    restart_daemon();
    expect(&job, KILN_HIT);
}

TEST(random_frames_do_not_end_the_daemon) {
    long pid = daemon_count("pid");
    uint64_t seed = 7;
    for (int round = 0; round < 200; round++) {
        struct stream stream = connect_and_greet();
        for (int frame = 0; frame < 8; frame++) {
            uint8_t noise[96];
            for (size_t i = 0; i < sizeof noise; i++)
                noise[i] = (uint8_t)(random_below(&seed, 4) ? 0 : random_below(&seed, 8));
            stream_send(&stream, random_below(&seed, OP_STOP), random_below(&seed, 3),
                        (struct slice){noise, random_below(&seed, sizeof noise)}, &err);
        }
        stream_close(&stream);
    }
    await_count("in_flight", 0);
    ck_assert_int_eq(daemon_count("pid"), pid);
}

TEST(one_connection_carries_many_requests_out_of_order) {
    struct stream stream = connect_and_greet();
    uint32_t held, id;
    send_source(&stream, 10, kernel_storing("", "10"));
    receive(&stream, OP_STAT, &held);
    send_source(&stream, 20, kernel_storing("", "20"));
    receive(&stream, OP_STAT, &id);
    ck_assert(held == 10 && id == 20);

    for (uint32_t due = 20; due; due -= 10) {
        struct frame frame = {.opcode = OP_STAT};
        while (frame.opcode != OP_RESULT) {
            block_unref(frame.payload);
            answer_absent(&stream, due);
            ck_assert(stream_receive(&stream, MIB, &frame, &err));
            ck_assert_uint_eq(frame.id, due);
        }
        ck_assert(slice_contains(block_slice(frame.payload), format(" stored = %u;", due)));
        block_unref(frame.payload);
    }
    stream_close(&stream);
}

TEST(misuse_in_mid_request_ends_only_that_request) {
    struct stream stream = connect_and_greet();
    send_request(&stream, 1,
                 (struct compile_request){.compiler.identity = "not+this", .source = ""});
    expect_error(&stream, ERROR_NO_COMPILER, "not the build that the client saw");

    send_source(&stream, 1, "");
    receive(&stream, OP_STAT, NULL);
    send_header(&stream, OP_FILES, 0);
    expect_error(&stream, ERROR_PROTOCOL, "answer about files is malformed");

    send_source(&stream, 2, "");
    receive(&stream, OP_STAT, NULL);
    send_source(&stream, 2, "");
    expect_error(&stream, ERROR_PROTOCOL, "id 2 is in flight");
    expect_end(&stream);
    ck_assert_int_eq(daemon_count("entries"), 0);
}
