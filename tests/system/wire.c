/* The daemon as a client with its own protocol code meets it. */
#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/elf.h"
#include "proto/endpoint.h"
#include "proto/files.h"
#include "proto/limits.h"
#include "proto/message.h"
#include "proto/stream.h"
#include "tests/support/rig.h"

static struct error err;

static struct stream connect_raw(void) {
    int fd = endpoint_connect(daemon_text("socket"), &err);
    ck_assert_msg(fd >= 0, "%s", err.text);
    return STREAM_ON(fd);
}

static void send_frame(const struct stream *stream, uint32_t opcode, uint32_t id,
                       struct buffer *payload) {
    ck_assert_msg(stream_send_buffer(stream, opcode, id, payload, &err), "%s", err.text);
    buffer_free(payload);
}

static struct slice receive(const struct stream *stream, uint32_t opcode, uint32_t *ret_id) {
    struct frame frame;
    ck_assert_int_eq(stream_receive(stream, LIMIT_RESULT, &frame, &err), STREAM_FRAME);
    ck_assert_uint_eq(frame.opcode, opcode);
    struct slice payload = {(const uint8_t *)keep(block_slice(frame.payload)), frame.payload->size};
    block_drop(frame.payload);
    if (ret_id) *ret_id = frame.id;
    return payload;
}

static struct stream connect_and_greet(void) {
    struct stream stream = connect_raw();
    struct buffer payload = BUFFER_UP_TO(KIB);
    hello_encode(&payload, &(struct hello){PROTOCOL_VERSION + 5, "future", "here"});
    buffer_text(&payload, "a field from the future");
    send_frame(&stream, OP_HELLO, 0, &payload);
    struct hello reply;
    ck_assert(hello_decode(receive(&stream, OP_HELLO, NULL), &reply));
    ck_assert_uint_eq(reply.version, PROTOCOL_VERSION);
    return stream;
}

static void expect_error(const struct stream *stream, enum error_code code, const char *part) {
    error_decode(receive(stream, OP_ERROR, NULL), &err);
    ck_assert_int_eq(err.code, code);
    assert_contains(err.text, part);
}

static void expect_end(struct stream *stream) {
    ck_assert_int_ne(stream_receive(stream, KIB, &(struct frame){0}, &err), STREAM_FRAME);
    stream_close(stream);
}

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

static void send_compile(const struct stream *stream, uint32_t id, const char *source,
                         const char *identity) {
    char builtins[PATH_MAX];
    struct build_id ids[2];
    const char *library = nvrtc_library(NVRTC_12_9);
    ck_assert(path_beside(library, "libnvrtc-builtins.so.12.9", builtins) &&
              elf_identify(library, &ids[0], NULL, &err) &&
              elf_identify(builtins, &ids[1], NULL, &err));
    if (!identity) identity = format("%s+%s", ids[0].hex, ids[1].hex);
    struct buffer payload = BUFFER_UP_TO(MIB);
    request_encode(&payload,
                   &(struct compile_request){.compiler = {library, builtins, identity, "12.9"},
                                             .name = "k.cu",
                                             .cwd = "",
                                             .pwd = "",
                                             .source = source});
    send_frame(stream, OP_COMPILE, id, &payload);
}

static void answer_absent(const struct stream *stream, uint32_t id) {
    struct buffer payload = BUFFER_UP_TO(KIB);
    buffer_u32(&payload, 1);
    file_answer_encode(&payload, &(struct file_answer){.status.error = ENOENT});
    send_frame(stream, OP_FILES, id, &payload);
}

static void send_header(const struct stream *stream, uint32_t opcode, size_t size) {
    uint8_t header[FRAME_HEADER_SIZE];
    frame_header_encode(header, opcode, 1, size);
    ck_assert(fd_write_all(stream->out, (struct slice){header, sizeof header}));
}

TEST(bad_frames_get_a_message_and_harm_nothing) {
    struct job job = {.text = kernel_storing("", "1")};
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
    send_compile(&stream, 10, kernel_storing("", "10"), NULL);
    receive(&stream, OP_STAT, &held);
    send_compile(&stream, 20, kernel_storing("", "20"), NULL);
    receive(&stream, OP_STAT, &id);
    ck_assert(held == 10 && id == 20);

    for (uint32_t due = 20; due; due -= 10) {
        struct frame frame = {.opcode = OP_STAT};
        while (frame.opcode != OP_RESULT) {
            block_drop(frame.payload);
            answer_absent(&stream, due);
            ck_assert_int_eq(stream_receive(&stream, MIB, &frame, &err), STREAM_FRAME);
            ck_assert_uint_eq(frame.id, due);
        }
        ck_assert(slice_contains(block_slice(frame.payload), format(" stored = %u;", due)));
        block_drop(frame.payload);
    }
    stream_close(&stream);
}

TEST(misuse_in_mid_request_ends_only_that_request) {
    struct stream stream = connect_and_greet();
    send_compile(&stream, 1, "", "not+this");
    expect_error(&stream, ERROR_NO_COMPILER, "not the build that the client saw");

    send_compile(&stream, 1, "", NULL);
    receive(&stream, OP_STAT, NULL);
    send_header(&stream, OP_FILES, 0);
    expect_error(&stream, ERROR_PROTOCOL, "answer about files is malformed");

    send_compile(&stream, 2, "", NULL);
    receive(&stream, OP_STAT, NULL);
    send_compile(&stream, 2, "", NULL);
    expect_error(&stream, ERROR_PROTOCOL, "id 2 is in flight");
    expect_end(&stream);
    ck_assert_int_eq(daemon_count("entries"), 0);
}
