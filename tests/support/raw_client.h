/* For tests that speak the protocol themselves, as a client in another language would. */
#pragma once

#include "proto/message.h"
#include "proto/stream.h"
#include "tests/support/harness.h"

/* These two connect to the daemon that the library would use. */
struct stream connect_raw(void);
struct stream connect_and_greet(void);

struct stream connect_to(const char *path);
void send_hello(const struct stream *stream);
void greet(const struct stream *stream);

/* Frees the payload. */
void send_frame(const struct stream *stream, uint32_t opcode, uint32_t id, struct buffer *payload);
void send_header(const struct stream *stream, uint32_t opcode, size_t size);

/* Fills in a missing name, and the compiler of KILN_NVRTC where it has none. */
void send_request(const struct stream *stream, uint32_t id, struct compile_request request);
#define send_source(stream, id, text) \
    send_request(stream, id, (struct compile_request){.source = (text)})
void answer_absent(const struct stream *stream, uint32_t id);

/* The payload lasts as long as the test. `ret_id` may be NULL. */
struct slice receive(const struct stream *stream, uint32_t opcode, uint32_t *ret_id);

/* Returns the next result. Until it comes, answers each question about a file with "absent". */
struct compile_result receive_result(const struct stream *stream, uint32_t *ret_id);

void expect_error(const struct stream *stream, enum error_code code, const char *part);
void expect_end(struct stream *stream);
