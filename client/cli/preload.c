#include "client/cli/preload.h"

#include <string.h>

#include "base/settings.h"
#include "base/text.h"
#include "client/lib/toolkit/install.h"

static struct buffer *add_variable(struct preload *preload, const char *name) {
    struct preload_variable *variable = &preload->variables[preload->count++];
    *variable = (struct preload_variable){name, BUFFER_UP_TO(MIB)};
    return &variable->value;
}

/* Kiln's item goes last, since a sanitizer's runtime or a user's own interposer expects to come
 * first. It replaces any item that ends with `replaced`. */
static void extend_list(struct preload *preload, const char *name, const char *separators,
                        const char *replaced, const char *item) {
    struct buffer *value = add_variable(preload, name);
    size_t tail = strlen(replaced);
    for (const char *rest = env_text(name); rest;) {
        size_t length = strcspn(rest, separators);
        if (length < tail || memcmp(rest + length - tail, replaced, tail) != 0) {
            buffer_append(value, rest, length);
            buffer_append_string(value, ":");
        }
        rest = rest[length] ? rest + length + 1 : NULL;
    }
    buffer_append_string(value, item);
}

/* A program's own default options for AddressSanitizer would hide the drop-in's. */
static void allow_for_asan(struct preload *preload) {
    struct buffer *value = add_variable(preload, "ASAN_OPTIONS");
    const char *before = env_text("ASAN_OPTIONS");
    if (before) buffer_append_string(value, before);
    if (before && strstr(before, "verify_asan_link_order")) return;
    if (before) buffer_append_string(value, ":");
    buffer_append_string(value, "verify_asan_link_order=0");
}

bool preload_plan(struct preload *ret_preload, struct error *err) {
    *ret_preload = (struct preload){0};
    char path[PATH_MAX];
    if (!install_find("lib/kiln/" DROPIN_NAME, path))
        return fail_errno(err, ERROR_IO,
                          "cannot find lib/kiln/" DROPIN_NAME " in Kiln's directory");
    if (strpbrk(path, ":;$\n"))
        return fail(err, ERROR_INVALID,
                    "the loader cannot take the path %s; move Kiln to one without : ; or $", path);

    /* LD_PRELOAD is split at spaces, and LD_LIBRARY_PATH is not. */
    bool by_name = strchr(path, ' ');
    extend_list(ret_preload, "LD_PRELOAD", ": ", DROPIN_NAME, by_name ? DROPIN_NAME : path);
    path[path_dir_length(path) - 1] = '\0';
    if (by_name) extend_list(ret_preload, "LD_LIBRARY_PATH", ":;", path, path);
    allow_for_asan(ret_preload);
    for (size_t i = 0; i < ret_preload->count; i++)
        if (ret_preload->variables[i].value.error) return fail_memory(err);
    return true;
}

void preload_free(struct preload *preload) {
    while (preload->count) buffer_free(&preload->variables[--preload->count].value);
}
