#include "proto/link_input.h"

void link_input_encode(struct buffer *out, const struct link_input *input) {
    buffer_u32(out, input->kind);
    buffer_text(out, input->name);
    buffer_bytes(out, input->code);
}

bool link_input_next(struct reader *inputs, struct link_input *ret) {
    if (!inputs->left) return false;
    ret->kind = reader_u32(inputs);
    ret->name = reader_text(inputs);
    ret->code = reader_bytes(inputs);
    if (ret->kind > CODE_LTOIR) inputs->bad = true;
    return !inputs->bad;
}
