/* The variables that put a program under Kiln: what `kiln run` sets and `kiln env` prints. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

struct preload {
    size_t count;
    struct preload_variable {
        const char *name;
        struct buffer value; /* with what this process's environment has already */
    } variables[3];
};

/* Free `ret_preload` whatever the result. */
bool preload_plan(struct preload *ret_preload, struct error *err);
void preload_free(struct preload *preload);
