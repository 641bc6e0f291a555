/* Uses of the standard headers, which nvcc and Kiln must both compile. */
#pragma once

#include <stddef.h>

enum snippet_kind {
    SNIPPET_PLAIN,      /* works from C++11 on, and without libcu++ */
    SNIPPET_LIBCUDACXX, /* needs libcu++ and C++17 */
    SNIPPET_RARE,       /* likewise, and only `make test-long` tries it alone */
};

struct snippet {
    enum snippet_kind kind;
    const char *headers; /* separated by spaces */
    const char *body;    /* of a kernel that has `float *p` */
    const char *declarations;
};

extern const struct snippet snippets[];
extern const size_t snippet_count;
