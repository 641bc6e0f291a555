#pragma once

#include <kiln.h>
#include <stdatomic.h>

#include "proto/message.h"

struct kiln_result {
    atomic_size_t refcount;
    struct compile_result summary;
    struct outputs outputs;
    const char **lowered, **files;
    size_t file_count;
    struct block *payload;
    const char *why_path_dependent; /* for the drop-in's log; may be NULL */
    void *aligned[CODE_KIND_COUNT]; /* copies of code that is unaligned in the payload */
};

/* Takes the payload of an OP_RESULT, even on failure. */
kiln_result *result_new(struct block *payload, struct error *err);
kiln_result *result_ref(kiln_result *result);

/* False, with an error, if the compiler rejected the request. */
bool result_succeeded(const kiln_result *result, const struct compile_request *request,
                      struct error *err);
