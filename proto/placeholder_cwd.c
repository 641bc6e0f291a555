#include "proto/placeholder_cwd.h"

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
