/* The inputs of a link, as a request holds them. */
#pragma once

#include <stddef.h>

#include "base/bytes.h"

/* Each but the last is one less than its nvJitLinkInputType. */
enum link_input_kind {
    LINK_INPUT_CUBIN,
    LINK_INPUT_PTX,
    LINK_INPUT_LTOIR,
    LINK_INPUT_FATBIN,
    LINK_INPUT_OBJECT,
    LINK_INPUT_ARCHIVE,
    LINK_INPUT_ANY = 9, /* nvJitLink goes by the bytes */

    /* No input, but the end of an unfinished link. Its request asks only whether nvJitLink accepts
     * the inputs before this mark, and its result has logs and no code. */
    LINK_INPUT_UNFINISHED = 255,
};

struct link_input {
    uint32_t kind;
    const char *name;
    struct slice code;
    bool is_unnamed; /* nvJitLink is to get NULL for the name */
};

void link_input_encode(struct buffer *out, const struct link_input *input);
void link_inputs_mark_unfinished(struct buffer *inputs);

/* False at the end, and on an error, which the reader then shows. */
bool link_input_next(struct reader *inputs, struct link_input *ret);

bool link_is_unfinished(struct slice inputs);

/* Whether version 1 of the protocol has the means to say all of this. */
bool link_inputs_fit_version_1(struct slice inputs);

/* nvJitLink reads code as aligned structs and PTX up to a NUL, and it may read code and names until
 * the link is destroyed. So it is given copies, which the link keeps in a list. */
struct link_input_copy;

typedef int link_add_fn(void *handle, uint32_t type, const void *data, size_t size,
                        const char *name);

/* Copies the input, and calls nvJitLinkAddData with the copy. Returns that call's status, or
 * NVJITLINK_INTERNAL_ERROR if there is no memory for the copy. */
int link_input_add(link_add_fn *add, void *handle, const struct link_input *input,
                   struct link_input_copy **copies);
void link_input_copies_free(struct link_input_copy *copies);

/* The values of nvJitLinkResult that Kiln acts on. */
enum { NVJITLINK_OK = 0, NVJITLINK_INTERNAL_ERROR = 6, NVJITLINK_NO_THREADS = 7 };
