#include "tests/support/raw_client.h"

#include <errno.h>

#include "proto/endpoint.h"
#include "proto/files.h"
#include "proto/limits.h"
#include "proto/tools/compiler.h"

static struct error err;

struct stream connect_to(const char *path) {
    int fd = endpoint_connect(path, &err);
    ck_assert_msg(fd >= 0, "%s", err.text);
    return STREAM_ON(fd);
}

struct stream connect_raw(void) {
    return connect_to(daemon_text("socket"));
}

void send_frame(const struct stream *stream, uint32_t opcode, uint32_t id, struct buffer *payload) {
    ck_assert_msg(stream_send_buffer(stream, opcode, id, payload, &err), "%s", err.text);
    buffer_free(payload);
}

void send_header(const struct stream *stream, uint32_t opcode, size_t size) {
    uint8_t header[FRAME_HEADER_SIZE];
    frame_header_encode(header, opcode, 1, size);
    ck_assert(fd_write_all(stream->out, (struct slice){header, sizeof header}));
}

static struct slice receive_any(const struct stream *stream, struct frame *ret_frame) {
    ck_assert_msg(stream_receive(stream, LIMIT_RESULT, ret_frame, &err), "%s", err.text);
    struct slice payload = block_slice(ret_frame->payload);
    payload.at = (const uint8_t *)keep(payload);
    block_unref(ret_frame->payload);
    return payload;
}

static void assert_opcode(uint32_t got, uint32_t wanted, struct slice payload) {
    error_decode(payload, &err);
    ck_assert_msg(got == wanted, "got opcode %u, not %u: %s", got, wanted,
                  got == OP_ERROR ? err.text : "");
}

struct slice receive(const struct stream *stream, uint32_t opcode, uint32_t *ret_id) {
    struct frame frame;
    struct slice payload = receive_any(stream, &frame);
    assert_opcode(frame.opcode, opcode, payload);
    if (ret_id) *ret_id = frame.id;
    return payload;
}

struct compile_result receive_result(const struct stream *stream, uint32_t *ret_id) {
    struct frame frame;
    struct slice payload = receive_any(stream, &frame);
    for (; frame.opcode == OP_STAT || frame.opcode == OP_READ;
         payload = receive_any(stream, &frame))
        answer_absent(stream, frame.id);
    assert_opcode(frame.opcode, OP_RESULT, payload);
    struct compile_result result;
    ck_assert(result_decode(payload, &result));
    if (ret_id) *ret_id = frame.id;
    return result;
}

/* Sends a higher version and an extra field, as a newer client would. */
void send_hello(const struct stream *stream) {
    struct buffer payload = BUFFER_UP_TO(KIB);
    hello_encode(&payload, &(struct hello){PROTOCOL_VERSION + 5, "future", "here"});
    buffer_text(&payload, "a field from the future");
    send_frame(stream, OP_HELLO, 0, &payload);
}

void greet(const struct stream *stream) {
    struct hello reply;
    send_hello(stream);
    ck_assert(hello_decode(receive(stream, OP_HELLO, NULL), &reply));
    ck_assert_uint_eq(reply.version, PROTOCOL_VERSION);
}

struct stream connect_and_greet(void) {
    struct stream stream = connect_raw();
    greet(&stream);
    return stream;
}

void expect_error(const struct stream *stream, enum error_code code, const char *part) {
    error_decode(receive(stream, OP_ERROR, NULL), &err);
    assert_contains(err.text, part);
    ck_assert_int_eq(err.code, code);
}

void expect_end(struct stream *stream) {
    ck_assert(!stream_receive(stream, KIB, &(struct frame){0}, &err));
    stream_close(stream);
}

void send_request(const struct stream *stream, uint32_t id, struct compile_request request) {
    static struct compiler nvrtc;
    ck_assert(compiler_identify_nvrtc(&nvrtc, getenv("KILN_NVRTC"), &err) &&
              compiler_identify_builtins(&nvrtc, &err));
    struct compiler_name given = request.compiler;
    request.compiler = compiler_name(&nvrtc);
    if (given.library) request.compiler.library = given.library;
    if (given.identity) request.compiler.identity = given.identity;
    if (!request.name) request.name = "k.cu";
    request.cwd = request.pwd = "";
    struct buffer payload = BUFFER_UP_TO(LIMIT_REQUEST);
    request_encode(&payload, &request);
    send_frame(stream, OP_COMPILE, id, &payload);
}

void answer_absent(const struct stream *stream, uint32_t id) {
    struct buffer payload = BUFFER_UP_TO(KIB);
    buffer_u32(&payload, 1);
    file_answer_encode(&payload, &(struct file_answer){.status.error = ENOENT});
    send_frame(stream, OP_FILES, id, &payload);
}
