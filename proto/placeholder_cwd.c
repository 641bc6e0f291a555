#include "proto/placeholder_cwd.h"

#include <errno.h>

const char *path_without_placeholder_cwd(const char *path, char translated[PATH_MAX]) {
    size_t depth = 0;
    for (const char *rest;
         depth < PLACEHOLDER_CWD_DEPTH && (rest = text_after(path, PLACEHOLDER_CWD_STEP)); depth++)
        path = rest;
    if (depth == 0) return path;
    if (*path == '/') path++;
    if (depth == PLACEHOLDER_CWD_DEPTH) return *path ? path : ".";
    char *end = translated;
    for (; depth < PLACEHOLDER_CWD_DEPTH; depth++) end = stpcpy(end, "../");
    text_format(end, PATH_MAX - (size_t)(end - translated), "%s", path);
    return translated;
}

char *cwd_as_getcwd(const char *cwd, char *out, size_t capacity) {
    if (*cwd && !out) return strdup(cwd);
    if (*cwd && text_format(out, capacity, "%s", cwd)) return out;
    errno = *cwd ? ERANGE : ENOENT;
    return NULL;
}
