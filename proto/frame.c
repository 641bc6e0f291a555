#include "proto/frame.h"

void frame_header_encode(uint8_t out[FRAME_HEADER_SIZE], uint32_t opcode, uint32_t id,
                         size_t size) {
    store_u32(out, (uint32_t)size);
    store_u32(out + 4, opcode);
    store_u32(out + 8, id);
}

uint8_t *frame_parser_reserve(struct frame_parser *parser, size_t *ret_size) {
    struct block *payload = parser->frame.payload;
    *ret_size = (payload ? payload->size : FRAME_HEADER_SIZE) - parser->filled;
    return (payload ? payload->bytes : parser->header) + parser->filled;
}

static bool begin_payload(struct frame_parser *parser, struct error *err) {
    struct reader header = reader_of((struct slice){parser->header, FRAME_HEADER_SIZE});
    size_t size = reader_u32(&header);
    parser->frame.opcode = reader_u32(&header);
    parser->frame.id = reader_u32(&header);
    if (size > parser->limit)
        return fail(err, ERROR_LIMIT,
                    "a frame of %zu bytes is over the limit of %zu; send less, or check that the "
                    "peer speaks Kiln's protocol",
                    size, parser->limit);
    parser->filled = 0;
    parser->frame.payload = block_new(size);
    if (parser->frame.payload) return true;
    return fail_memory(err);
}

enum frame_step frame_parser_advance(struct frame_parser *parser, size_t size,
                                     struct frame *ret_frame, struct error *err) {
    parser->filled += size;
    if (!parser->frame.payload) {
        if (parser->filled < FRAME_HEADER_SIZE) return FRAME_PARTIAL;
        if (!begin_payload(parser, err)) return FRAME_REFUSED;
    }
    if (parser->filled < parser->frame.payload->size) return FRAME_PARTIAL;
    *ret_frame = parser->frame;
    parser->frame.payload = NULL;
    parser->filled = 0;
    return FRAME_WHOLE;
}

bool frame_parser_is_inside(const struct frame_parser *parser) {
    return parser->filled || parser->frame.payload;
}

void frame_parser_reset(struct frame_parser *parser) {
    block_unref(parser->frame.payload);
    *parser = (struct frame_parser){.limit = parser->limit};
}
