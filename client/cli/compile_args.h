/* The command lines of `kiln compile`, `register` and `link`, and the files that they name. */
#pragma once

#include "client/cli/cli.h"
#include "proto/list.h"

struct code_format {
    const char *name; /* for --emit, and as a file extension */
    kiln_code code;
    const char *option; /* that makes NVRTC give this code, or NULL */
};

extern const struct code_format code_formats[5];
const struct code_format *format_of_path(const char *path);
bool is_fatbin_path(const char *path);

extern const struct flag flag_include, flag_define, flag_undefine, flag_no_std_headers;
#define SOURCE_FLAGS &flag_include, &flag_define, &flag_undefine, &flag_no_std_headers

struct compile_args {
    struct list_builder files, archs, kernels, options;
    const char *program, *output, *depfile, *dep_target;
    const struct code_format *format; /* NULL for whichever the options give */
    bool is_fatbin;                   /* the code goes into a fatbin */
    uint32_t source_flags;
    bool json, each, remove;
};

/* Fails if the arguments have an error. Free `ret_args` whatever the result. */
bool compile_args_read(const struct arguments *arguments, struct compile_args *ret_args,
                       struct error *err);
void compile_args_free(struct compile_args *args);

/* Lets the extension of the output, which is a file, decide what --emit has left open. */
void compile_args_follow_extension(struct compile_args *args);

/* Counts the architectures of --arch, and one more if the options name any. */
size_t compile_args_arch_count(const struct compile_args *args);

/* Fails if one of the input files is `output`, which may be NULL, or stdin is named twice. */
bool inputs_check(struct text_list paths, const char *output, struct error *err);

bool input_read(const char *path, struct buffer *content, struct error *err);

/* Reads the file into `text`, and points the source at it. */
bool input_read_source(const char *path, struct buffer *text, kiln_source *source,
                       struct error *err);
