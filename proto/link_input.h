/* The inputs of a link, as a request holds them. */
#pragma once

#include "proto/outputs.h"

struct link_input {
    uint32_t kind; /* a code_kind */
    const char *name;
    struct slice code;
};

void link_input_encode(struct buffer *out, const struct link_input *input);

/* False at the end, and on an error, which the reader then shows. */
bool link_input_next(struct reader *inputs, struct link_input *ret);
