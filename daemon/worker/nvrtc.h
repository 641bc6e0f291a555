/* The one NVRTC of this process, and a single call of it. */
#pragma once

#include "proto/message.h"

/* Fails unless what gets loaded has the identity that the client saw. */
bool nvrtc_load(const struct compiler_name *name, struct error *err);
bool nvrtc_has_pch(void);

struct compilation {
    struct outputs outputs;
    size_t tile_ir_size;
    bool pch_created;

    /* What `outputs` points into. */
    struct buffer log, advice, code[CODE_KIND_COUNT];
    struct list_builder lowered;
};

/* `pch_option` is NULL for a plain compile. */
void nvrtc_compile(const struct compile_request *request, const char *pch_option,
                   struct compilation *ret);
void compilation_free(struct compilation *compilation);
