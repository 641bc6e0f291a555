#include "proto/link_input.h"

#include <stdlib.h>

#define UNNAMED_BIT 0x100U /* on the wire, in the kind */

void link_input_encode(struct buffer *out, const struct link_input *input) {
    buffer_u32(out, input->kind | (input->is_unnamed ? UNNAMED_BIT : 0));
    buffer_text(out, input->name);
    buffer_bytes(out, input->code);
}

void link_inputs_mark_unfinished(struct buffer *inputs) {
    link_input_encode(inputs,
                      &(struct link_input){.kind = LINK_INPUT_UNFINISHED, .name = "(unfinished)"});
}

bool link_input_next(struct reader *inputs, struct link_input *ret) {
    if (!inputs->left) return false;
    uint32_t kind = reader_u32(inputs);
    ret->kind = kind & ~UNNAMED_BIT;
    ret->is_unnamed = kind & UNNAMED_BIT;
    ret->name = reader_text(inputs);
    ret->code = reader_bytes(inputs);
    bool is_code = ret->kind <= LINK_INPUT_ARCHIVE || ret->kind == LINK_INPUT_ANY;
    bool is_last_mark = ret->kind == LINK_INPUT_UNFINISHED && !inputs->left;
    if (!is_code && !is_last_mark) inputs->bad = true;
    return !inputs->bad;
}

bool link_is_unfinished(struct slice inputs) {
    struct reader in = reader_of(inputs);
    for (struct link_input input; link_input_next(&in, &input);)
        if (input.kind == LINK_INPUT_UNFINISHED) return true;
    return false;
}

bool link_inputs_fit_version_1(struct slice inputs) {
    struct reader in = reader_of(inputs);
    for (struct link_input input; link_input_next(&in, &input);)
        if (input.kind > LINK_INPUT_LTOIR || input.is_unnamed) return false;
    return true;
}

struct link_input_copy {
    struct link_input_copy *next;
    _Alignas(max_align_t) char bytes[]; /* the code, a NUL, and the name */
};

int link_input_add(link_add_fn *add, void *handle, const struct link_input *input,
                   struct link_input_copy **copies) {
    size_t size = input->code.size, name_size = strlen(input->name) + 1;
    struct link_input_copy *copy = calloc(1, sizeof *copy + size + 1 + name_size);
    if (!copy) return NVJITLINK_INTERNAL_ERROR;
    copy->next = *copies;
    *copies = copy;
    if (size) memcpy(copy->bytes, input->code.at, size);
    const char *name = memcpy(copy->bytes + size + 1, input->name, name_size);
    return add(handle, input->kind + 1, copy->bytes, size, input->is_unnamed ? NULL : name);
}

void link_input_copies_free(struct link_input_copy *copies) {
    for (struct link_input_copy *next; copies; copies = next) {
        next = copies->next;
        free(copies);
    }
}
