/* Identifies a compiler from its files, which are read and not loaded. A client and the
 * service must come to the same identity. */
#pragma once

#include <glob.h>

#include "base/elf.h"
#include "base/fs.h"
#include "proto/message.h"

struct compiler {
    char library[PATH_MAX], builtins[PATH_MAX];
    char identity[2 * sizeof(struct build_id)], version[24];
    struct build_id library_id, builtins_id;
    unsigned major, minor;
};

/* Borrows from the compiler. */
struct compiler_name compiler_name(const struct compiler *compiler);

/* NVRTC takes both calls, in this order. The first finds where its builtins should be. */
bool compiler_identify_nvrtc(struct compiler *compiler, const char *path, struct error *err);
bool compiler_identify_builtins(struct compiler *compiler, struct error *err);

/* For a tool that is one library, with no builtins. */
bool compiler_identify_library(struct compiler *compiler, const char *path, struct error *err);

/* Where the libraries lie under a root: toolkits, conda, then NVIDIA's wheels for 13 and 12. */
#define UNDER_ROOT                                                             \
    "{lib64,lib,targets/*/lib,.,{.,lib/python3*/{site,dist}-packages}/nvidia/" \
    "{cu1[3-9],cuda_nvrtc,nvjitlink}/lib}"

/* `root` is literal, and `rest` is a pattern. Whatever the result, globfree `ret_found`. */
bool glob_under(struct slice root, const char *rest, glob_t *ret_found);

/* The same for a tool's libraries. `dirs` is a pattern, and `stem` is such as "nvrtc". */
bool compiler_glob(struct slice root, const char *dirs, const char *stem, glob_t *ret_found);
