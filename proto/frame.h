/* Frames: u32 payload size, u32 opcode, u32 request id, then the payload. No I/O happens here. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

#define FRAME_HEADER_SIZE 12

/* Numbers are never reused or changed. */
enum opcode {
    OP_HELLO = 1,
    OP_ERROR = 2,
    OP_COMPILE = 3,
    OP_RESULT = 4,
    OP_STAT = 5,
    OP_READ = 6,
    OP_FILES = 7,
    OP_STATS = 8,
    OP_JSON = 9,
    OP_STOP = 10,
    OP_PING = 11,
    OP_CANCEL = 12,
    OP_REGISTER = 13,
    OP_OPEN = 14,
    OP_PROGRAM = 15,
    OP_HURRY = 16,
    OP_INSPECT = 17,
    OP_SETTINGS = 18,

    /* Between the daemon and its workers only. */
    OP_WORK = 128,
    OP_WORK_DONE = 129,
};

struct frame {
    uint32_t opcode, id;
    struct block *payload; /* the receiver unrefs it */
};

void frame_header_encode(uint8_t out[FRAME_HEADER_SIZE], uint32_t opcode, uint32_t id, size_t size);

/* Says where the next bytes belong, so that a large payload is read straight into place.
 * Start it zeroed, with a limit. */
struct frame_parser {
    size_t limit, filled;
    uint8_t header[FRAME_HEADER_SIZE];
    struct frame frame;
};

enum frame_step { FRAME_PARTIAL, FRAME_WHOLE, FRAME_REFUSED };

uint8_t *frame_parser_reserve(struct frame_parser *parser, size_t *ret_size);

/* Counts `size` bytes put in the reserved space. After FRAME_REFUSED only a reset is allowed. */
enum frame_step frame_parser_advance(struct frame_parser *parser, size_t size,
                                     struct frame *ret_frame, struct error *err);

/* Whether an end of input here would cut a frame. */
bool frame_parser_is_inside(const struct frame_parser *parser);
void frame_parser_reset(struct frame_parser *parser);
