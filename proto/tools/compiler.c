#include "proto/tools/compiler.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define OLDEST_MAJOR 12

struct compiler_name compiler_name(const struct compiler *compiler) {
    return (struct compiler_name){compiler->library, compiler->builtins, compiler->identity,
                                  compiler->version};
}

/* NVRTC's imports from its builtins carry its version: __nvrtc_builtins__12_9_getArchBuiltins. */
static bool read_version(struct compiler *compiler, struct buffer *symbol_names) {
    static const char prefix[] = "__nvrtc_builtins__";
    const char *names = buffer_string(symbol_names);
    char *at = memmem(names, symbol_names->size, prefix, strlen(prefix));
    if (!at) return false;
    compiler->major = (unsigned)strtoul(at + strlen(prefix), &at, 10);
    compiler->minor = *at ? (unsigned)strtoul(at + 1, NULL, 10) : 0;
    return text_format(compiler->version, sizeof compiler->version, "%u.%u", compiler->major,
                       compiler->minor);
}

static bool identify_library(struct compiler *compiler, const char *path,
                             struct buffer *symbol_names, struct error *err) {
    *compiler = (struct compiler){0};
    if (!realpath(path, compiler->library)) return fail_errno(err, ERROR_IO, "cannot use %s", path);
    return elf_identify(compiler->library, &compiler->library_id, symbol_names, err);
}

static bool join_ids(struct compiler *compiler) {
    return text_format(compiler->identity, sizeof compiler->identity, "%s+%s",
                       compiler->library_id.hex, compiler->builtins_id.hex);
}

bool compiler_identify_nvrtc(struct compiler *compiler, const char *path, struct error *err) {
    struct buffer symbol_names = BUFFER_UP_TO(16 * MIB);
    bool is_library = identify_library(compiler, path, &symbol_names, err);
    bool has_version = is_library && read_version(compiler, &symbol_names);
    buffer_free(&symbol_names);
    if (!is_library) return false;
    if (!has_version) return fail(err, ERROR_INVALID, "%s is not NVRTC 12.0 or later", path);
    if (compiler->major < OLDEST_MAJOR)
        return fail(err, ERROR_INVALID, "%s is NVRTC %s, and Kiln needs 12.0 or later", path,
                    compiler->version);
    size_t dir = path_dir_length(compiler->library);
    text_format(compiler->builtins, PATH_MAX, "%.*slibnvrtc-builtins%s.so.%s", (int)dir,
                compiler->library, strstr(compiler->library + dir, ".alt.") ? ".alt" : "",
                compiler->version);
    return true;
}

bool compiler_identify_builtins(struct compiler *compiler, struct error *err) {
    return elf_identify(compiler->builtins, &compiler->builtins_id, NULL, err) &&
           join_ids(compiler);
}

bool compiler_identify_library(struct compiler *compiler, const char *path, struct error *err) {
    return identify_library(compiler, path, NULL, err) && join_ids(compiler);
}

bool glob_under(struct slice root, const char *rest, glob_t *ret_found) {
    struct buffer pattern = BUFFER_UP_TO(4 * (size_t)PATH_MAX);
    for (size_t i = 0; i < root.size; i++) {
        if (strchr("*?[]{},\\", root.at[i])) buffer_append(&pattern, "\\", 1);
        buffer_append(&pattern, root.at + i, 1);
    }
    buffer_append_string(&pattern, rest);
    *ret_found = (glob_t){0};
    bool any = glob(buffer_string(&pattern), GLOB_BRACE, NULL, ret_found) == 0;
    buffer_free(&pattern);
    return any;
}

bool compiler_glob(struct slice root, const char *dirs, const char *stem, glob_t *ret_found) {
    char rest[PATH_MAX];
    text_format(rest, sizeof rest, "%s/lib%s.so.1[2-9]", dirs, stem);
    return glob_under(root, rest, ret_found);
}
