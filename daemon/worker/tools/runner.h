/* Loading the compiler, which is declared by hand so that building Kiln needs no NVIDIA header. */
#pragma once

#include "base/elf.h"
#include "proto/message.h"

/* Loads the library, after its builtins if it has any, and checks that they are the builds that
 * the client saw. NULL on failure. */
void *library_load(const struct compiler_name *name, struct error *err);

/* A pair of functions that give an output. */
struct output_getter {
    int (*size)(void *handle, size_t *ret_size);
    int (*copy)(void *handle, char *out);
};

/* An absent output leaves `out` empty. False if there is one that cannot be had. */
bool output_getter_fetch(const struct output_getter *getter, void *handle, struct buffer *out);

/* `outputs` points into the buffers once it is finished. */
struct compilation {
    struct outputs outputs;
    size_t tile_ir_size;
    bool pch_created;
    struct buffer log, advice, code[CODE_KIND_COUNT];
    struct list_builder lowered;
};

void compilation_begin(struct compilation *compilation);
void compilation_finish(struct compilation *compilation, int status);
void compilation_free(struct compilation *compilation);
