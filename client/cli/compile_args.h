/* The command line of `kiln compile`. */
#pragma once

#include <kiln.h>

#include "base/error.h"
#include "proto/list.h"

struct code_format {
    const char *name; /* for --emit, and as a file extension */
    kiln_code code;
    const char *option; /* what makes NVRTC give it, if anything must */
};

extern const struct code_format code_formats[4];

struct compile_args {
    const char *file, *arch, *output;
    const struct code_format *format; /* NULL for whichever the options give */
    struct list_builder kernels, options;
    bool json;
};

/* Borrows from argv. Free `ret_args` whatever the result. */
bool compile_args_parse(int argc, char **argv, struct compile_args *ret_args, struct error *err);
void compile_args_free(struct compile_args *args);
