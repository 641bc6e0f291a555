/* A source's leading directives: all that a precompiled header can cover. */
#pragma once

#include "base/bytes.h"

struct preamble {
    struct slice text; /* from the first byte to the end of the last leading directive */
    size_t lines;
    bool worth_precompiling; /* it includes something, and this scan could follow all of it */
};

struct preamble preamble_of(const char *source);

/* Whether the text has something that NVRTC gets wrong with a precompiled header. */
bool is_unfit_for_pch(struct slice text);

/* Whether the text names a file like the last part of `path`, as #include or #line would. */
bool quotes_file(struct slice text, const char *path);
