/* The command lines of `kiln compile`, `register` and `link`, which are cuts of one. */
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
const struct code_format *format_of_path(const char *path);

struct compile_args {
    struct list_builder files, archs, kernels, options;
    const char *program, *output, *depfile, *dep_target;
    const struct code_format *format; /* NULL for whichever the options give */
    uint32_t source_flags;
    bool json, each, remove;
};

/* `accepted` has the letter of each flag that the command takes. Borrows from argv. Free
 * `ret_args` whatever the result. */
bool compile_args_parse(int argc, char **argv, const char *accepted, struct compile_args *ret_args,
                        struct error *err);
void compile_args_free(struct compile_args *args);

/* Adds it to the options, unless it is there. */
void compile_args_require(struct compile_args *args, const char *option);

/* Those of --arch, and one more if the options name any. */
size_t compile_args_arch_count(const struct compile_args *args);
